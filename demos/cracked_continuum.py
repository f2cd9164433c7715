"""A concrete wall that is too large to resolve its cracks. Their predicted statistics degrade the stiffness of its law.

Each cell stands for one of the surrogate's plates, with cracks of its own, pulled at that plate's rate.

python demos/cracked_continuum.py
"""

import numpy as np
import ufl
from dolfinx import fem, mesh
from mpi4py import MPI

import fem_ml
from fem_ml import fracture, laws

plate = fracture.Case()
concrete, (width, height), cells = plate.material, plate.size, 8
wall = mesh.create_rectangle(
    MPI.COMM_WORLD, [[0, 0], [cells * width, cells * height]], [cells, cells], mesh.CellType.quadrilateral
)


def moduli(quantities):
    """In each frame, of a solid whose cracks do not interact: E / (1 + pi * the sum of half lengths squared / area)."""
    edges = np.minimum(quantities.length_edges, width)
    # A phase field smears each tip over about its length scale.
    half_lengths = (edges[:-1] + edges[1:]) / 4 + plate.length
    density = quantities.length_counts @ half_lengths**2 / (width * height)
    return np.minimum.accumulate(concrete.E / (1 + np.pi * density))


predicted = fracture.Predictor().quantities(fracture.random_cracks(cells**2))
curves = np.array([moduli(quantities) for quantities in predicted])[wall.topology.original_cell_index]
frame_strains = plate.loading.velocity * predicted[0].times / height

V, Q = fem.functionspace(wall, ("Lagrange", 1, (2,))), fem.functionspace(wall, ("DG", 0))
u, v, E, strain = fem.Function(V), ufl.TestFunction(V), fem.Function(Q), fem.Function(Q)
bottom, top = (
    fem.locate_dofs_topological(V.sub(1), 1, mesh.locate_entities_boundary(wall, 1, lambda x, y=y: np.isclose(x[1], y)))
    for y in (0, cells * height)
)
corner = fem.locate_dofs_geometrical(V, lambda x: np.isclose(x[0] + x[1], 0))
pull = fem.Constant(wall, 0.0)
bcs = [fem.dirichletbc(np.zeros(2), corner, V), fem.dirichletbc(0.0, bottom, V.sub(1))]
bcs.append(fem.dirichletbc(pull, top, V.sub(1)))

E.x.array[:] = curves[:, 0]
sigma = fem_ml.stress(laws.Linear(concrete.E, concrete.nu), u, E=E)
problem = fem_ml.NonlinearProblem(ufl.inner(sigma, ufl.grad(v)) * ufl.dx, u, bcs=bcs)
stretching = fem.Expression(u[1].dx(1), Q.element.interpolation_points)

stiffness = []
for mean_strain in np.linspace(0, frame_strains[-1], 15)[1:]:
    pull.value = mean_strain * cells * height
    problem.solve()
    stiffness.append(problem.reaction(bcs[-1])[1] / (cells * width) / mean_strain)
    strain.interpolate(stretching)
    reached = [np.interp(value, frame_strains, curve) for value, curve in zip(strain.x.array, curves, strict=True)]
    E.x.array[:] = np.minimum(E.x.array, reached)
    if wall.comm.rank == 0:
        print(f"strain {mean_strain:.1e}: secant modulus {stiffness[-1] / 1e9:.1f} GPa")
