"""A strip that is steel at one end and a fibre-reinforced rubber at the other, pulled along its length.

python demos/two_materials.py
"""

import numpy as np
import torch
import ufl
from dolfinx import fem, mesh
from mpi4py import MPI

import fem_ml
from fem_ml import laws

strip = mesh.create_rectangle(MPI.COMM_WORLD, [[0, 0], [4, 1]], [32, 8])
cells = mesh.locate_entities(strip, 2, lambda x: x[0] >= 0)
halves = mesh.meshtags(
    strip, 2, cells, np.where(mesh.compute_midpoints(strip, 2, cells)[:, 0] < 2, 1, 2).astype(np.int32)
)
dx = ufl.Measure("dx", strip, subdomain_data=halves)

V = fem.functionspace(strip, ("Lagrange", 2, (2,)))
u, v = fem.Function(V), ufl.TestFunction(V)
held = fem.dirichletbc(np.zeros(2), fem.locate_dofs_geometrical(V, lambda x: np.isclose(x[0], 0)), V)
pulled = fem.dirichletbc(np.array([0.3, 0]), fem.locate_dofs_geometrical(V, lambda x: np.isclose(x[0], 4)), V)


def reinforced(F, mu, fibre):
    """An incompressible energy. `fibre` arrives as (3,), or as (n, 3) when it varies in space."""
    stretch_squared = (F @ fibre[..., None]).square().sum((-2, -1))
    return mu / 2 * (F.square().sum((-2, -1)) - 3) + 2 * mu * torch.relu(stretch_squared - 1) ** 3


fibres = fem.Function(fem.functionspace(strip, ("DG", 0, (3,))))
fibres.interpolate(lambda x: np.stack([np.cos(x[1] - 0.5), np.sin(x[1] - 0.5), 0 * x[1]]))

steel = laws.Linear(E=210e3, nu=0.3)
rubber = laws.Hyperelastic(reinforced, incompressible=True, mu=1.0, fibre=[1.0, 0.0, 0.0])
sigma = fem_ml.stress(steel.plane_stress(), u)
P = fem_ml.stress(rubber.plane_stress(), u, fibre=fibres)

R = ufl.inner(sigma, ufl.grad(v)) * dx(1) + ufl.inner(P, ufl.grad(v)) * dx(2)
problem = fem_ml.NonlinearProblem(R, u, bcs=[held, pulled])
problem.solve()

force = problem.reaction(pulled)[0]
if strip.comm.rank == 0:
    print(f"pulling force: {force:.4f}")
