"""Small problems written twice: in native UFL, and with a fem_ml law."""

import basix.ufl
import numpy as np
import ufl
from dolfinx import fem, graph
from dolfinx import mesh as meshes
from dolfinx.fem.petsc import NonlinearProblem
from mpi4py import MPI

import fem_ml

NATIVE_OPTIONS = {
    "snes_linesearch_type": "none",
    "snes_rtol": 1e-13,
    "snes_stol": 1e-11,
    "snes_error_if_not_converged": True,
    "ksp_type": "preonly",
    "pc_type": "lu",
    "pc_factor_mat_solver_type": "mumps",
}
QUICK_BUILD = {"cffi_extra_compile_args": ["-O0"]}


def unit_mesh(cell, n=3, comm=MPI.COMM_WORLD):
    kind = meshes.CellType[cell]
    if cell in ("triangle", "quadrilateral"):
        return meshes.create_unit_square(comm, n, n, kind)
    return meshes.create_unit_cube(comm, n, 2, 2, kind)


def mesh_on_one_rank():
    """A square of four cells, all on rank 0."""

    def partitioner(comm, ranks, cell_types, cells):
        return graph.adjacencylist(np.zeros((len(cells[0]) // 4, 1), np.int32))._cpp_object

    return meshes.create_unit_square(MPI.COMM_WORLD, 2, 2, meshes.CellType.quadrilateral, partitioner=partitioner)


def bent(mesh, degree):
    """The mesh with geometry of this degree, sheared and bent. The face x = 0 stays in its plane."""
    d = mesh.geometry.dim
    element = basix.ufl.element("Lagrange", mesh.basix_cell(), degree, basix.LagrangeVariant.equispaced)
    mesh = fem.interpolate_geometry(mesh, fem.coordinate_element(element.basix_element))
    x = mesh.geometry.x
    x[:, 1] += 0.2 * x[:, 0] ** 2 * (1 + x[:, 1])
    x[:, d - 1] += 0.1 * np.sin(x[:, 0] * x[:, 1])
    return mesh


def displacement(mesh, degree=1):
    V = fem.functionspace(mesh, ("Lagrange", degree, (mesh.geometry.dim,)))
    return fem.Function(V), ufl.TestFunction(V)


def facets(mesh, axis, at):
    return meshes.locate_entities_boundary(mesh, mesh.topology.dim - 1, lambda x: np.isclose(x[axis], at))


def boundary(mesh, axis, at):
    """The measure of one face."""
    found = facets(mesh, axis, at)
    tags = meshes.meshtags(mesh, mesh.topology.dim - 1, np.sort(found), 1)
    return ufl.Measure("ds", mesh, subdomain_data=tags, metadata={"quadrature_degree": 3})(1)


def hold(V, axis, at, value=0.0, component=None):
    """A Dirichlet condition on a face, for all components or for one."""
    space = V if component is None else V.sub(component)
    if not isinstance(value, fem.Constant):
        value = fem.Constant(V.mesh, np.full(V.value_shape, value) if component is None else value)
    dofs = fem.locate_dofs_topological(space, V.mesh.topology.dim - 1, facets(V.mesh, axis, at))
    return fem.dirichletbc(value, dofs, space)


def neo_hookean(grad_u, mu=1.0, lam=4.0):
    F = ufl.Identity(grad_u.ufl_shape[0]) + grad_u
    return mu * F + (lam * ufl.ln(ufl.det(F)) - mu) * ufl.inv(F).T


def hooke(grad_u, mu=1.0, lam=1.5):
    return 2 * mu * ufl.sym(grad_u) + lam * ufl.tr(grad_u) * ufl.Identity(grad_u.ufl_shape[0])


def native(residual, u, bcs):
    return NonlinearProblem(
        residual, u, bcs=bcs, petsc_options_prefix="native_", petsc_options=NATIVE_OPTIONS, jit_options=QUICK_BUILD
    )


def bridged(residual, u, bcs, **options):
    return fem_ml.NonlinearProblem(residual, u, bcs=bcs, jit_options=QUICK_BUILD, **options)


def integral(form):
    compiled = fem.form(form, jit_options=QUICK_BUILD)
    return compiled.mesh.comm.allreduce(fem.assemble_scalar(compiled))


def assert_same(function, expected, tolerance=1e-9):
    comm = function.function_space.mesh.comm
    error, size = (comm.allreduce(abs(x).max(initial=0), MPI.MAX) for x in (function.x.array - expected, expected))
    assert size > 0 and error <= tolerance * size


def assert_twins(residual, ufl_stress, stress, u, bcs, **options):
    """Solve `residual(stress)` both ways from zero, compare, and return the fem_ml problem."""
    unknowns = u if isinstance(u, list) else [u]
    reference = native(residual(ufl_stress), u, bcs)
    reference.solve()
    expected = [function.x.array.copy() for function in unknowns]
    for function in unknowns:
        function.x.array[:] = 0
    problem = bridged(residual(stress), u, bcs, **options)
    problem.solve()
    for function, values in zip(unknowns, expected, strict=True):
        assert_same(function, values)
    # An inexact tangent would reach the same solution, in more steps.
    assert problem.solver.getIterationNumber() <= reference.solver.getIterationNumber()
    return problem
