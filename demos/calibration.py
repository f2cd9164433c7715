"""Find a rubber's two constants from a measured field and force, by differentiating through the solver.

python demos/calibration.py
"""

import numpy as np
import torch
import ufl
from dolfinx import fem, mesh
from mpi4py import MPI

import fem_ml
from fem_ml import laws

block = mesh.create_unit_square(MPI.COMM_WORLD, 12, 12)
V = fem.functionspace(block, ("Lagrange", 1, (2,)))
u, v = fem.Function(V), ufl.TestFunction(V)
held = fem.dirichletbc(np.zeros(2), fem.locate_dofs_geometrical(V, lambda x: np.isclose(x[0], 0)), V)
pulled = fem.dirichletbc(np.array([0.3, 0]), fem.locate_dofs_geometrical(V, lambda x: np.isclose(x[0], 1)), V)


def tensile_test(law):
    return fem_ml.NonlinearProblem(ufl.inner(fem_ml.stress(law, u), ufl.grad(v)) * ufl.dx, u, bcs=[held, pulled])


# A simulation stands in for the laboratory.
laboratory = tensile_test(laws.NeoHookean(mu=1.3, lam=4.0))
measured_field, measured_force = laboratory.solve().copy(), laboratory.reaction(pulled)[0]

law = laws.NeoHookean(mu=1.0, lam=2.0)
problem = tensile_test(law)
optimiser = torch.optim.LBFGS(law.parameters(), max_iter=40, tolerance_change=1e-14, line_search_fn="strong_wolfe")


def loss():
    optimiser.zero_grad()
    solution = problem.solve_differentiable()
    field_misfit = solution.integral(ufl.inner(u - measured_field, u - measured_field) * ufl.dx) / 0.03**2
    value = field_misfit + (solution.reaction(pulled)[0] / measured_force - 1) ** 2
    value.backward()
    return value


optimiser.step(loss)
if block.comm.rank == 0:
    print(f"mu = {law.mu.item():.4f}, lam = {law.lam.item():.4f}")
