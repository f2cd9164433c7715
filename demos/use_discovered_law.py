"""A plain FEniCS script, with a law from `fem-ml discover` in place of a hand-written one.

python demos/use_discovered_law.py discovered/law.safetensors
"""

import sys

import numpy as np
import ufl
from dolfinx import fem, mesh
from mpi4py import MPI

import fem_ml

law = fem_ml.load(sys.argv[1])

strip = mesh.create_rectangle(MPI.COMM_WORLD, [[0, 0], [2, 1]], [24, 12])
V = fem.functionspace(strip, ("Lagrange", 2, (2,)))
u, v = fem.Function(V), ufl.TestFunction(V)


def roller(axis, at, displacement):
    edge = mesh.locate_entities_boundary(strip, 1, lambda x: np.isclose(x[axis], at))
    return fem.dirichletbc(displacement, fem.locate_dofs_topological(V.sub(axis), 1, edge), V.sub(axis))


bcs = [roller(0, 0, 0.0), roller(1, 0, 0.0), roller(1, 1, 0.1), roller(0, 2, 0.3)]

P = fem_ml.stress(law, u)  # was: P = ufl.diff(psi, F)
R = ufl.inner(P, ufl.grad(v)) * ufl.dx
problem = fem_ml.NonlinearProblem(R, u, bcs=bcs)  # was: dolfinx.fem.petsc.NonlinearProblem
problem.solve()

mean_stress = strip.comm.allreduce(fem.assemble_scalar(fem.form(P[0, 0] * ufl.dx))) / 2
if strip.comm.rank == 0:
    print(f"mean stress xx: {mean_stress:.5f}")
