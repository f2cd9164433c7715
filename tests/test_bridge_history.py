"""Laws with memory, load stepping and checkpoints, against closed forms."""

import numpy as np
import pytest
import torch
import ufl
from catalogue import HISTORY
from dolfinx import fem
from dolfinx import mesh as meshes
from mpi4py import MPI
from scipy.optimize import brentq
from twins import assert_same, boundary, bridged, displacement, hold, integral, unit_mesh
from ufl import grad, inner

import fem_ml
from fem_ml import laws

pytestmark = pytest.mark.parallel


def tensile_test(law, cell="hexahedron", comm=MPI.COMM_WORLD):
    """A unit body on rollers, whose face x = 1 is moved by `pull`."""
    mesh = unit_mesh(cell, comm=comm)
    u, v = displacement(mesh)
    V, pull = u.function_space, fem.Constant(mesh, 0.0)
    bcs = [hold(V, axis, 0.0, component=axis) for axis in range(mesh.geometry.dim)] + [hold(V, 0, 1.0, pull, 0)]
    residual = inner(fem_ml.stress(law, u), grad(v)) * ufl.dx
    return bridged(residual, u, bcs), pull, bcs, residual


def bent_beam(law, comm=MPI.COMM_WORLD):
    mesh = unit_mesh("triangle", 4, comm)
    u, v = displacement(mesh, 3)
    load = fem.Constant(mesh, 0.0)
    residual = inner(fem_ml.stress(law, u), grad(v)) * ufl.dx + load * v[1] * ufl.dx
    return bridged(residual, u, [hold(u.function_space, 0, 0.0)]), load


@pytest.mark.parametrize("thin", [False, True])
def test_plastic_bar_hardens_and_unloads_elastically(thin):
    law = laws.J2Plasticity(E=200.0, nu=0.3, yield_stress=1.0, hardening=20.0)
    problem, pull, bcs, _ = tensile_test(law.plane_stress(), "quadrilateral") if thin else tensile_test(law)
    plastic_strain = problem.field("equivalent_plastic_strain")
    problem.ramp(pull, 0.016, steps=3)
    assert problem.reaction(bcs[-1])[0] == pytest.approx(1.2, rel=1e-9)
    problem.ramp(pull, 0.012)
    assert problem.reaction(bcs[-1])[0] == pytest.approx(0.4, rel=1e-9)
    assert integral(plastic_strain * ufl.dx) == pytest.approx(0.01, rel=1e-9)


def test_elastoplastic_thick_cylinder():
    """Hill's solution for an incompressible tube in plane strain, radii 1 and 2, yield stress in shear 1."""
    mesh = meshes.create_rectangle(MPI.COMM_WORLD, [[1, 0], [2, 0.1]], [40, 1], meshes.CellType.quadrilateral)
    u, v = displacement(mesh, 2)
    r, pressure = ufl.SpatialCoordinate(mesh)[0], fem.Constant(mesh, 0.0)

    def gradient(w):
        return ufl.as_matrix([[w[0].dx(0), w[0].dx(1), 0], [w[1].dx(0), w[1].dx(1), 0], [0, 0, w[0] / r]])

    shear_modulus, nu = 1000.0, 0.4999
    sigma = fem_ml.stress(laws.J2Plasticity(2 * shear_modulus * (1 + nu), nu, 3**0.5), gradient(u))
    residual = inner(sigma, gradient(v)) * r * ufl.dx(degree=3) - pressure * v[0] * r * boundary(mesh, 0, 1.0)
    axial, cells = u.function_space.sub(1), meshes.locate_entities(mesh, 2, lambda x: x[0] > 0)
    mesh.topology.create_connectivity(2, 2)
    problem = bridged(residual, u, [fem.dirichletbc(0.0, fem.locate_dofs_topological(axial, 2, cells), axial)])

    problem.ramp(pressure, 1.25, steps=4)
    front = brentq(lambda c: 2 * np.log(c) + 1 - c**2 / 4 - 1.25, 1, 2)
    assert integral(u[0] * boundary(mesh, 0, 2.0)) / 0.1 == pytest.approx(front**2 / (4 * shear_modulus), rel=1e-3)

    with pytest.raises(fem_ml.ConvergenceError, match=r"no equilibrium beyond load 1\.38"):
        problem.ramp(pressure, 1.5, cutbacks=6)
    assert float(pressure.value) == pytest.approx(2 * np.log(2), rel=5e-3)


def test_stress_relaxation():
    problem, pull, bcs, _ = tensile_test(laws.Viscoelastic(E=1.0, nu=0.3, moduli=[2.0, 3.0], times=[0.1, 1.0]))
    pull.value, forces = 0.01, {}
    with pytest.raises(ValueError, match="time step"):
        problem.solve()
    problem.solve(dt=0.0)
    problem.ramp(lambda t: None, 1.0, steps=4, after_step=lambda t: forces.update({t: problem.reaction(bcs[-1])[0]}))
    expected = {t: 0.01 * (1 + 2 * np.exp(-10 * t) + 3 * np.exp(-t)) for t in (0.25, 0.5, 0.75, 1.0)}
    assert forces == pytest.approx(expected, rel=1e-9)


def test_a_users_gru_steps_once_for_each_converged_solve():
    law, state = HISTORY["gru"](), {}
    mesh = unit_mesh("quadrilateral")
    u, v = displacement(mesh)
    V, sigma, edge = u.function_space, fem_ml.stress(law, u), fem.Function(u.function_space)
    mesh.topology.create_connectivity(1, 2)
    bc = fem.dirichletbc(edge, fem.locate_dofs_topological(V, 1, meshes.exterior_facet_indices(mesh.topology)))
    problem = bridged(inner(sigma, grad(v)) * ufl.dx, u, [bc])
    for shear in (0.1, 0.3, -0.2):
        edge.interpolate(lambda x, shear=shear: np.stack([shear * x[1], 0 * x[1]]))
        problem.solve()
        stress, _, state = law.respond(torch.tensor([[0, shear], [0, 0]], dtype=torch.float64), state)
        assert integral(sigma[0, 1] * ufl.dx) == pytest.approx(stress[0, 1].item(), rel=1e-9)


@pytest.mark.parametrize("name", ["plastic", "gru"])
def test_newton_converges_quadratically(name):
    problem, load = bent_beam(HISTORY[name]())
    problem.solver.setTolerances(stol=1e-14)
    problem.ramp(load, 0.3)
    norms = np.array(problem.residuals) / problem.residuals[0]
    assert norms[-1] < 1e-11 and np.count_nonzero((norms < 1e-3) & (norms > 1e-11)) <= 2


def test_history_outlives_the_problem():
    problem, pull, bcs, residual = tensile_test(laws.J2Plasticity(200.0, 0.3, 1.0, hardening=20.0))
    problem.ramp(pull, 0.016)
    again = bridged(residual, problem.u, bcs)
    again.ramp(pull, 0.012)
    assert again.reaction(bcs[-1])[0] == pytest.approx(0.4, rel=1e-9)


def test_ramp_cuts_back_and_failed_steps_leave_no_trace():
    problem, load = bent_beam(HISTORY["plastic"]())
    problem.solver.setTolerances(max_it=4)
    reached = problem.ramp(load, 0.5, steps=2)
    assert len(reached) > 2 and {0.25, 0.5} <= set(reached)
    replay, load = bent_beam(HISTORY["plastic"]())
    for value in reached:
        replay.ramp(load, value, cutbacks=0)
    assert_same(problem.u, replay.u.x.array)


def test_checkpoints_in_memory_and_across_rank_counts(shared_path):
    problem, load = bent_beam(HISTORY["plastic"]())
    problem.ramp(load, 0.4, steps=2)
    checkpoint = problem.checkpoint(shared_path / "step.h5")
    problem.ramp(load, 0.1)
    expected, deflection = problem.u.x.array.copy(), integral(problem.u[1] * ufl.dx)

    problem.ramp(load, -0.4, steps=2)
    problem.restore(checkpoint)
    load.value = 0.1
    assert_same(problem.solve(), expected)

    alone, load = bent_beam(HISTORY["plastic"](), MPI.COMM_SELF)
    alone.restore(shared_path / "step.h5")
    load.value = 0.1
    assert integral(alone.solve()[1] * ufl.dx) == pytest.approx(deflection, rel=1e-9)

    with pytest.raises(ValueError, match="other elements, laws"):
        bent_beam(HISTORY["gru"]())[0].restore(shared_path / "step.h5")
    with pytest.raises(ValueError, match="another mesh"):
        tensile_test(HISTORY["plastic"]())[0].restore(shared_path / "step.h5")


def test_asking_for_the_stress_again_keeps_its_history_until_u_is_reset():
    law = laws.J2Plasticity(200.0, 0.3, 1.0, hardening=20.0)
    problem, pull, bcs, _ = tensile_test(law)
    u, v = problem.u, ufl.TestFunction(problem.u.function_space)
    problem.ramp(pull, 0.016)
    pull.value = 0.012
    for expected in (0.4, 1 + 0.007 * 200 / 11):
        again = bridged(inner(fem_ml.stress(law, u), grad(v)) * ufl.dx, u, bcs)
        again.solve()
        assert integral(fem_ml.stress(law, u)[0, 0] * ufl.dx) == pytest.approx(expected, rel=1e-9)
        u.x.array[:] = 0
