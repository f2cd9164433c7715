"""Twist a rubber beam by half a turn, and write the result for ParaView.

mpiexec -n 2 python demos/twisted_beam.py
"""

import numpy as np
import ufl
from dolfinx import fem, io, mesh
from mpi4py import MPI

import fem_ml
from fem_ml import laws

beam = mesh.create_box(MPI.COMM_WORLD, [[0, -0.5, -0.5], [5, 0.5, 0.5]], [20, 4, 4], mesh.CellType.hexahedron)
V = fem.functionspace(beam, ("Lagrange", 1, (3,)))
u, v, turned = fem.Function(V, name="u"), ufl.TestFunction(V), fem.Function(V)
bcs = [
    fem.dirichletbc(np.zeros(3), fem.locate_dofs_geometrical(V, lambda x: np.isclose(x[0], 0)), V),
    fem.dirichletbc(turned, fem.locate_dofs_geometrical(V, lambda x: np.isclose(x[0], 5))),
]

P = fem_ml.stress(laws.NeoHookean(mu=1.0, lam=10.0), u)
problem = fem_ml.NonlinearProblem(ufl.inner(P, ufl.grad(v)) * ufl.dx, u, bcs=bcs)


def turn(angle):
    cos, sin = np.cos(angle) - 1, np.sin(angle)
    turned.interpolate(lambda x: np.stack([0 * x[0], cos * x[1] - sin * x[2], sin * x[1] + cos * x[2]]))


energy = problem.field("energy")
with io.XDMFFile(beam.comm, "results/twisted_beam.xdmf", "w") as file:
    file.write_mesh(beam)

    def write(angle):
        file.write_function(u, angle)
        file.write_function(energy, angle)

    problem.ramp(turn, to=np.pi, steps=8, after_step=write)

stored = beam.comm.allreduce(fem.assemble_scalar(fem.form(energy * ufl.dx)))
if beam.comm.rank == 0:
    print(f"stored energy: {stored:.4f}")
