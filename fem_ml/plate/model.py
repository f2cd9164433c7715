"""The plate in DOLFINx: symmetry on the left and bottom, parabolic tractions on the right and top."""

from collections.abc import Callable
from functools import cache

import basix.ufl
import numpy as np
import ufl
from dolfinx import fem
from dolfinx import mesh as meshes
from dolfinx.fem.petsc import NonlinearProblem
from mpi4py import MPI
from scipy.spatial import KDTree
from ufl.core.expr import Expr

from fem_ml.learn import Mesh
from fem_ml.plate import reference
from fem_ml.plate.data import EDGES, SYMMETRY, parabolas
from fem_ml.plate.form_cache import jit_options
from fem_ml.plate.materials import Material

# VTK goes round a quadrilateral and DOLFINx goes row by row. The swap is its own inverse.
_ORDER = {3: [0, 1, 2], 4: [0, 1, 3, 2], 8: [0, 1, 3, 2, 4, 5, 7, 6]}
_CELLS = {3: "triangle", 4: "quadrilateral", 8: "hexahedron"}
_NEWTON = {"snes_rtol": 1e-12, "snes_stol": 1e-10, "snes_max_it": 100, "ksp_type": "preonly", "pc_type": "lu"}


def paper_mesh(refinement: int = 1) -> Mesh:
    """The paper's quarter plate: 10 x 8 cm, with 11 x 9 nodes before refinement."""
    size = np.array([0.10, 0.08])
    domain = meshes.create_rectangle(
        MPI.COMM_SELF, [[0, 0], size], [10 * refinement, 8 * refinement], meshes.CellType.quadrilateral
    )
    points, tags = domain.geometry.x[:, :2].copy(), {}
    for name, axis, at in zip(EDGES, (0, 1, 0, 1), (0, 0, *size), strict=True):
        nodes = np.flatnonzero(np.isclose(points[:, axis], at))
        nodes = nodes[points[nodes, 1 - axis].argsort()]
        tags[name] = np.stack([nodes[:-1], nodes[1:]], 1)
    return Mesh(points, domain.geometry.dofmaps[0][:, _ORDER[4]], tags)


class Plate:
    """The boundary-value problem on one rank, for any stress. Fields (n, d) follow the `Mesh`'s nodes.

    A mesh of hexahedra makes it a block, whose face "back" is a plane of symmetry too.
    """

    def __init__(self, mesh: Mesh) -> None:
        self.mesh, corners, d = mesh, mesh.cells.shape[1], mesh.dimension
        element = basix.ufl.element("Lagrange", _CELLS[corners], 1, shape=(d,))
        self.domain = meshes.create_mesh(
            MPI.COMM_SELF, mesh.cells[:, _ORDER[corners]].astype(np.int64), element, mesh.points
        )
        space = fem.functionspace(self.domain, element)
        self.u, self._v = fem.Function(space), ufl.TestFunction(space)
        self._dofs = KDTree(space.tabulate_dof_coordinates()[:, :d]).query(mesh.points)[1]
        if len(np.unique(self._dofs)) < len(self._dofs):
            raise ValueError("the mesh has nodes that coincide; merge them")
        self.degree = 1 if corners == 3 else 2

        self.bcs = [
            fem.dirichletbc(0.0, fem.locate_dofs_topological(part, d - 1, self._facets(name)), part)
            for part, name in zip(map(space.sub, range(d)), SYMMETRY, strict=False)
        ]
        self._tractions = fem.Constant(self.domain, np.zeros((2, 7)))
        sides = [self._sides(self._facets(name)) for name in EDGES[2:]]
        ds = ufl.ds(self.domain, subdomain_data=list(enumerate(sides)), degree=3)
        n = ufl.FacetNormal(self.domain)
        v = self._v
        self._load = (self._tractions[0, 6] * v[0] + self._tractions[1, 6] * v[1]) * ufl.dx(degree=self.degree)
        for edge in range(2):
            normal, shear = self._profiles(edge)
            self._load += (normal * ufl.dot(n, v) + (1 - 2 * edge) * shear * (n[0] * v[1] - n[1] * v[0])) * ds(edge)
        self._compiled_load = fem.form(self._load, jit_options=jit_options())

    def apply(self, tractions: np.ndarray) -> None:
        """(2, 3) or (2, 7), as `Material.draw_tractions` gives them."""
        self._tractions.value = np.pad(tractions, ((0, 0), (0, 7 - tractions.shape[1])))

    def residual(self, stress: Expr) -> ufl.Form:
        return ufl.inner(stress, ufl.grad(self._v)) * ufl.dx(degree=self.degree) - self._load

    def sampler(self, expression: Expr) -> Callable[[], np.ndarray]:
        """A function that evaluates the expression at the cells' centres: (c, ...), in the `Mesh`'s order."""
        centre = basix.geometry(self.domain.basix_cell()).mean(0, keepdims=True)
        compiled = fem.Expression(expression, centre, jit_options=jit_options())
        cells = self.domain.topology.original_cell_index.argsort()
        return lambda: compiled.eval(self.domain, cells)[:, 0]

    @property
    def displacement(self) -> np.ndarray:
        return self.u.x.array.reshape(-1, len(self.u))[self._dofs]

    @displacement.setter
    def displacement(self, values: np.ndarray | float) -> None:
        self.u.x.array.reshape(-1, len(self.u))[self._dofs] = values

    def loads(self) -> np.ndarray:
        """The nodal forces of the present tractions, per unit thickness."""
        return fem.assemble_vector(self._compiled_load).array.reshape(-1, len(self.u))[self._dofs]

    def _facets(self, name: str) -> np.ndarray:
        topology = self.domain.topology
        topology.create_connectivity(topology.dim - 1, topology.dim)
        outer = meshes.exterior_facet_indices(topology)
        ends = self.domain.geometry.input_global_indices[
            meshes.entities_to_geometry(self.domain, topology.dim - 1, outer)
        ]
        facets = outer[np.isin(ends, self.mesh.tagged(name)).all(1)]
        if not len(facets):
            raise ValueError(f"the mesh's tag {name!r} holds no edge of its boundary")
        return facets

    def _sides(self, facets: np.ndarray) -> np.ndarray:
        return fem.compute_integration_domains(fem.IntegralType.exterior_facet, self.domain.topology, facets)

    def _profiles(self, edge: int) -> list[Expr]:
        """The parabolas of normal and of shear traction, along y on the right and along x on top."""
        along = self.mesh.points[self.mesh.tagged(EDGES[2 + edge]), 1 - edge]
        if np.ptp(along) == 0:
            raise ValueError(f"the mesh's edge {EDGES[2 + edge]!r} must run along {'yx'[edge]}")
        # Constants, so that all meshes share one compiled form.
        start, length = (fem.Constant(self.domain, float(value)) for value in (along.min(), np.ptp(along)))
        s = (ufl.SpatialCoordinate(self.domain)[1 - edge] - start) / length
        return [sum(self._tractions[edge, first + k] * b for k, b in enumerate(parabolas(s))) for first in (0, 3)]


class ReferenceSolver:
    """Solves the plate with the true law, in DOLFINx alone. A result does not depend on earlier ones."""

    def __init__(self, plate: Plate, material: Material) -> None:
        self.plate, self._material = plate, material
        self.stress = reference.true_stress(material, ufl.grad(plate.u))
        self._problem = self._newton(self.stress)
        if material.kinematics == "small":
            # A power law's tangent is no use at zero strain, so Newton starts from a scaled linear solution.
            self._linear = self._newton(reference.power_law(ufl.grad(plate.u), 1.0, 1.0, material.parameters["nu"]))
            self._response = cache(lambda entry: self._run(self._linear, np.eye(14)[entry].reshape(2, 7), 0.0))

    def solve(self, tractions: np.ndarray) -> np.ndarray:
        """The displacement (n, d) under tractions (2, 3) or (2, 7)."""
        if self._material.kinematics == "finite":
            return self._run(self._problem, tractions, 0.0)
        level, law = abs(tractions[:, :3]).mean(), self._material.parameters
        linear = sum(value * self._response(7 * edge + k) for (edge, k), value in np.ndenumerate(tractions))
        return self._run(self._problem, tractions, linear * (level / law["K"]) ** (1 / law["n"]) / level)

    def _newton(self, stress: Expr) -> NonlinearProblem:
        plate = self.plate
        options = _NEWTON | ({"pc_factor_mat_solver_type": "mumps"} if len(plate.mesh.points) > 1000 else {})
        return NonlinearProblem(
            plate.residual(stress),
            plate.u,
            bcs=plate.bcs,
            petsc_options_prefix="plate_",
            petsc_options=options,
            jit_options=jit_options(),
        )

    def _run(self, problem: NonlinearProblem, tractions: np.ndarray, guess: np.ndarray | float) -> np.ndarray:
        self.plate.apply(tractions)
        self.plate.displacement = guess
        problem.solve()
        balanced = problem.solver.getFunctionNorm() <= 1e-8 * np.linalg.norm(self.plate.loads())
        if not balanced:
            raise RuntimeError(
                f"the reference solve did not converge (SNES reason {problem.solver.getConvergedReason()})"
            )
        return self.plate.displacement
