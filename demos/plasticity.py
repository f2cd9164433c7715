"""Bend a steel cantilever past yield and let go. Millimetres and newtons.

python demos/plasticity.py
"""

import numpy as np
import ufl
from dolfinx import fem, io, mesh
from mpi4py import MPI

import fem_ml
from fem_ml import laws

beam = mesh.create_rectangle(MPI.COMM_WORLD, [[0, -5], [100, 5]], [30, 6], mesh.CellType.quadrilateral)
V = fem.functionspace(beam, ("Lagrange", 2, (2,)))
u, v = fem.Function(V), ufl.TestFunction(V)
clamp = fem.dirichletbc(np.zeros(2), fem.locate_dofs_geometrical(V, lambda x: np.isclose(x[0], 0)), V)
tip = mesh.meshtags(beam, 1, mesh.locate_entities_boundary(beam, 1, lambda x: np.isclose(x[0], 100)), 1)
ds = ufl.Measure("ds", beam, subdomain_data=tip)

steel = laws.J2Plasticity(E=210e3, nu=0.3, yield_stress=250.0, hardening=2e3)
sigma = fem_ml.stress(steel.plane_stress(), u)
force = fem.Constant(beam, 0.0)
problem = fem_ml.NonlinearProblem(ufl.inner(sigma, ufl.grad(v)) * ufl.dx - force / 10 * v[1] * ds(1), u, bcs=[clamp])

deflection = fem.form(u[1] / 10 * ds(1))
curve = []


def record(value):
    curve.append((value, beam.comm.allreduce(fem.assemble_scalar(deflection))))


problem.ramp(force, to=65.0, steps=5, after_step=record)
problem.checkpoint("results/plasticity_loaded.h5")
problem.ramp(force, to=0.0, after_step=record)

with io.XDMFFile(beam.comm, "results/plasticity.xdmf", "w") as file:
    file.write_mesh(beam)
    file.write_function(problem.field("equivalent_plastic_strain"))
if beam.comm.rank == 0:
    print("\n".join(f"{value:5.1f} N  {sag:.3f} mm" for value, sag in curve))
