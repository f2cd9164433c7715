"""Solve a membrane under random loads, on all ranks. Kill it and start it again: it goes on.

mpiexec -n 2 python demos/generate_samples.py
"""

import numpy as np
import ufl
from dolfinx import fem, mesh
from dolfinx.fem.petsc import LinearProblem
from mpi4py import MPI

import fem_ml

# Each rank solves its own samples, so it has its own mesh.
square = mesh.create_unit_square(MPI.COMM_SELF, 24, 24)
V = fem.functionspace(square, ("Lagrange", 1))
w, v, x = ufl.TrialFunction(V), ufl.TestFunction(V), ufl.SpatialCoordinate(square)
rim = fem.dirichletbc(0.0, fem.locate_dofs_geometrical(V, lambda x: np.isclose(abs(x[:2] - 0.5).max(0), 0.5)), V)
centre = fem.Constant(square, np.zeros(2))
pressure = ufl.exp(-50 * ufl.dot(x - centre, x - centre))
problem = LinearProblem(
    ufl.dot(ufl.grad(w), ufl.grad(v)) * ufl.dx,
    pressure * v * ufl.dx,
    bcs=[rim],
    petsc_options_prefix="membrane_",
    petsc_options={"ksp_type": "preonly", "pc_type": "lu"},
)


def sample(rng):
    centre.value = rng.uniform(0.2, 0.8, 2)
    return {"centre": centre.value, "deflection": problem.solve().x.array}


batch = fem_ml.generate(sample, 200, "results/membranes.h5", seed=0)
if MPI.COMM_WORLD.rank == 0:
    print(f"{batch.stored} samples in {batch.path}")
