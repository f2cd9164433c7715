"""Failures raise on every rank and change nothing; hard problems converge with default options."""

import numpy as np
import pytest
import torch
import ufl
from catalogue import OGDEN, neo_hookean_energy, random_gradients
from dolfinx import fem
from dolfinx import mesh as meshes
from mpi4py import MPI
from twins import (
    assert_same,
    assert_twins,
    boundary,
    bridged,
    displacement,
    hold,
    integral,
    native,
    neo_hookean,
    unit_mesh,
)
from ufl import grad, inner

import fem_ml
from fem_ml import laws
from fem_ml.bridge import linear_solver
from fem_ml.parallel import cores

pytestmark = pytest.mark.parallel
LAST_RANK = MPI.COMM_WORLD.rank == MPI.COMM_WORLD.size - 1


def pressed_block(law, pressure, cell="quadrilateral", **options):
    mesh = unit_mesh(cell, 4)
    u, v = displacement(mesh)
    load, V = fem.Constant(mesh, pressure), u.function_space
    residual = inner(fem_ml.stress(law, u), grad(v)) * ufl.dx + load * v[0] * boundary(mesh, 0, 1.0)
    bcs = [hold(V, 0, 0.0, component=0)] + [hold(V, i, 0.0, component=i) for i in range(1, mesh.geometry.dim)]
    return bridged(residual, u, bcs, **options), load


def test_divergence_raises_with_its_reason_and_restores_u():
    problem, load = pressed_block(laws.NeoHookean(1.0, 4.0), 0.1)
    converged, load.value = problem.solve().x.array.copy(), -3.0
    problem.solver.setTolerances(max_it=2)
    with pytest.raises(fem_ml.ConvergenceError, match="after 2 iterations with DIVERGED_MAX_IT"):
        problem.solve()
    assert np.array_equal(problem.u.x.array, converged)


def test_a_body_that_nothing_holds():
    u, v = displacement(unit_mesh("triangle"))
    with pytest.raises(fem_ml.ConvergenceError):
        bridged((inner(fem_ml.stress(laws.Linear(1.0, 0.3), u), grad(v)) + v[0]) * ufl.dx, u, []).solve()


@pytest.mark.parametrize("options", [{}, {"snes_linesearch_type": "none"}, {"snes_linesearch_type": "bt"}])
def test_a_step_that_inverts_elements_is_shortened(options):
    """The first Newton step compresses by 150%. With lam = 0, stretch l carries the stress l - 1/l."""
    problem, _ = pressed_block(laws.NeoHookean(1.0, 0.0), 3.0, petsc_options=options)
    assert integral(problem.solve()[0].dx(0) * ufl.dx) == pytest.approx((13**0.5 - 3) / 2 - 1, rel=1e-9)


def test_nan_on_one_rank_backs_off():
    def energy(F):
        return neo_hookean_energy(F, 1.0, 0.0) * torch.where((F[:, 0, 0] < 0.58) & LAST_RANK, torch.nan, 1.0)

    problem, load = pressed_block(laws.Hyperelastic(energy), 1.0)
    assert integral(problem.solve()[0].dx(0) * ufl.dx) == pytest.approx((5**0.5 - 1) / 2 - 1, rel=1e-9)
    load.value = 2.0
    with pytest.raises(fem_ml.ConvergenceError, match="stress is NaN"):
        problem.solve()


@pytest.mark.parametrize("calls", [0, 1, 2])
def test_an_exception_on_one_rank_reaches_all(calls):
    """It strikes in the first residual, in the Jacobian, and in the line search."""
    seen = []

    def energy(F):
        seen.append(1)
        if LAST_RANK and len(seen) == calls + 1:
            raise KeyError("the user's own bug")
        return neo_hookean_energy(F, 1.0, 0.0)

    problem, _ = pressed_block(laws.Hyperelastic(energy), 1.0)
    with pytest.raises(KeyError, match="own bug"):
        problem.solve()
    assert not problem.u.x.array.any()
    assert integral(problem.solve()[0].dx(0) * ufl.dx) == pytest.approx((5**0.5 - 1) / 2 - 1, rel=1e-9)


@pytest.mark.parametrize("thin", [False, True])
def test_leaving_the_data_raises_unless_accepted(thin):
    law = laws.Linear(1.0, 0.3)
    law.coverage = laws.Coverage.around(random_gradients(3, 2000, 0.01), "small", isotropic=True)
    problem, load = pressed_block(law.plane_stress() if thin else law, 0.01)
    inside, load.value = problem.solve().x.array.copy(), 0.2
    with pytest.raises(fem_ml.ExtrapolationError, match=r"100.0% of the volume .* up to \d\.\d+ times"):
        problem.solve()
    assert np.array_equal(problem.u.x.array, inside)
    problem.extrapolate = True
    assert_same(problem.solve(), 20 * inside)
    assert problem.extrapolation.share == 1


@pytest.mark.parametrize(("K", "n"), [(18.69, 0.45), (1.869e12, 3.5)])
def test_power_laws_converge_from_zero(K, n):
    problem, _ = pressed_block(laws.PowerLaw(K, n, 0.5).plane_stress(), 0.5)
    assert integral(problem.solve()[0].dx(0) * ufl.dx) == pytest.approx(-((0.5 / K) ** (1 / n)), rel=1e-7)


@pytest.mark.parametrize("law", [laws.Ogden(**OGDEN, kappa=1e3), laws.EnergyNetwork(), laws.EnergyNetwork(seed=1)])
def test_at_rest_under_a_tiny_load_and_solved_twice(law):
    problem, load = pressed_block(law, 0.0, "hexahedron")
    assert abs(problem.solve().x.array).max(initial=0) < 1e-14
    load.value = 1e-9
    tiny, load.value = problem.solve().x.array.copy(), 1e-5
    assert_same(problem.solve(), 1e4 * tiny, 1e-4)
    load.value = 0.3
    assert_same(problem.u, problem.solve().x.array.copy())
    assert_same(problem.solve(), problem.u.x.array.copy())


@pytest.mark.parametrize("modulus", [1e-12, 2e11])
def test_units_do_not_matter(modulus):
    u, v = displacement(unit_mesh("quadrilateral"))
    bcs = [hold(u.function_space, 0, 0.0), hold(u.function_space, 0, 1.0, 0.2)]
    expected = native(inner(neo_hookean(grad(u)), grad(v)) * ufl.dx(degree=2), u, bcs).solve().x.array.copy()
    u.x.array[:] = 0
    P = fem_ml.stress(laws.NeoHookean(modulus, 4 * modulus), u)
    assert_same(bridged(inner(P, grad(v)) * ufl.dx, u, bcs).solve(), expected)


@pytest.mark.parametrize(("lam", "last_method"), [(4.0, "multigrid"), (2e3, "single")])
def test_large_problem_solvers_hand_over_near_incompressibility(lam, last_method, monkeypatch):
    monkeypatch.setattr(linear_solver, "_WIDE_SECTION", 100)
    mesh = meshes.create_unit_cube(MPI.COMM_WORLD, 6, 6, 6)
    u, v = displacement(mesh, 2)
    residual = lambda P: (inner(P, grad(v)) + 0.02 * v[1]) * ufl.dx(degree=2)  # noqa: E731
    bcs, P = [hold(u.function_space, 0, 0.0)], fem_ml.stress(laws.NeoHookean(1.0, lam), u)
    expected = native(residual(neo_hookean(grad(u), lam=lam)), u, bcs).solve().x.array.copy()
    u.x.array[:] = 0
    problem = bridged(residual(P), u, bcs)
    assert_same(problem.solve(), expected)
    assert problem._newton._linear.methods[0] == last_method


def test_an_arch_is_followed_past_its_limit_point():
    """Pushed at its crown until the force falls. The twin uses LU at every iteration."""
    mesh = meshes.create_rectangle(MPI.COMM_WORLD, [[0, 0], [1, 0.02]], [130, 4], meshes.CellType.quadrilateral)
    u, v = displacement(mesh, 2)
    V, push = u.function_space, fem.Constant(mesh, 0.0)
    bcs = [hold(V, 0, 0.0), hold(V, 0, 1.0, component=0), hold(V, 0, 1.0, push, 1)]
    mesh.geometry.x[:, 1] += 0.06 * np.sin(np.pi / 2 * mesh.geometry.x[:, 0])
    problem = bridged(inner(fem_ml.stress(laws.NeoHookean(1.0, 4.0), u), grad(v)) * ufl.dx, u, bcs)
    forces = []
    problem.ramp(push, -0.08, steps=8, after_step=lambda _: forces.append(-problem.reaction(bcs[2])[1]))
    assert 0 < np.argmax(forces) < 6
    reached = u.x.array.copy()
    assert_same(native(inner(neo_hookean(grad(u)), grad(v)) * ufl.dx(degree=4), u, bcs).solve(), reached)


def test_users_own_solver_options():
    u, v = displacement(unit_mesh("hexahedron", 4))
    options = {"ksp_type": "cg", "pc_type": "gamg", "ksp_rtol": 1e-12, "snes_error_if_not_converged": True}
    residual = lambda P: (inner(P, grad(v)) + 0.05 * v[1]) * ufl.dx(degree=2)  # noqa: E731
    P, bcs = fem_ml.stress(laws.NeoHookean(1.0, 4.0), u), [hold(u.function_space, 0, 0.0)]
    problem = assert_twins(
        residual, neo_hookean(grad(u)), P, u, bcs, petsc_options=options, petsc_options_prefix="mine_"
    )
    assert problem.solver.getKSP().getPC().getType() == "gamg"


def test_contact_by_bounds_on_the_unknown():
    problem, _ = pressed_block(laws.NeoHookean(1.0, 0.0), -1.0, petsc_options={"snes_type": "vinewtonrsls"})
    lower, upper = problem.x.duplicate(), problem.x.duplicate()
    lower.set(-1e9)
    upper.set(0.2)
    problem.solver.setVariableBounds(lower, upper)
    assert integral(problem.solve()[0].dx(0) * ufl.dx) == pytest.approx(0.2, rel=1e-9)


def test_torch_keeps_to_its_share_of_the_cores(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    torch.set_num_threads(2 * cores())
    pressed_block(laws.Linear(1.0, 0.3), 0.1)
    assert torch.get_num_threads() == max(1, cores() // MPI.COMM_WORLD.size)


def test_misuse_is_named():
    u, v = displacement(unit_mesh("tetrahedron"))
    rubber = laws.NeoHookean(1.0, 4.0)
    with pytest.raises(ValueError, match="nothing in the residual keeps the volume"):
        bridged(inner(fem_ml.stress(laws.Ogden(**OGDEN), u), grad(v)) * ufl.dx, u, [])
    with pytest.raises(ValueError, match="cell integrals"):
        bridged(inner(fem_ml.stress(rubber, u), grad(v)) * ufl.ds, u, [])
    with pytest.raises(ValueError, match="not in 3D"):
        fem_ml.stress(rubber.plane_stress(), u)
    with pytest.raises(ValueError, match="which has mu, lam"):
        fem_ml.stress(rubber, u, kappa=1.0)
    with pytest.raises(ValueError, match="has shape"):
        fem_ml.stress(rubber, u, mu=u)
    with pytest.raises(TypeError, match="not a trial or test function"):
        fem_ml.stress(rubber, v)
    with pytest.raises(TypeError, match=r"fem_ml.stress\(law, u, mu=function\)"):
        laws.NeoHookean(mu=u, lam=1.0)
