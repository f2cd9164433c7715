"""The equilibrium operator against DOLFINx, and learning from data that DOLFINx made."""

from dataclasses import replace

import numpy as np
import pytest
import torch
import ufl
from dolfinx import fem, plot
from mpi4py import MPI
from twins import bent, displacement, hold, native, neo_hookean, unit_mesh

from fem_ml import laws, learn
from fem_ml.learn.displacement_misfit import DisplacementMisfit
from fem_ml.learn.force_misfit import ForceMisfit
from fem_ml.learn.stability import Stabilised


def as_mesh(space):
    cells, _, points = plot.vtk_mesh(space)
    return learn.Mesh(points[:, : space.mesh.geometry.dim], cells.reshape(-1, cells[0] + 1)[:, 1:])


def nodal(form, d):
    return fem.assemble_vector(fem.form(form)).array.reshape(-1, d).copy()


def measure(stress, cell="triangle", n=8, pulls=(-0.1, 0.1, 0.2, 0.3), noise=0.0):
    """A block clamped at both ends and pulled askew, with a load cell on one grip."""
    mesh = unit_mesh(cell, n, MPI.COMM_SELF)
    u, v = displacement(mesh)
    d, pull = mesh.geometry.dim, fem.Constant(mesh, np.zeros(mesh.geometry.dim))
    residual = ufl.inner(stress(ufl.grad(u)), ufl.grad(v)) * ufl.dx(degree=2)
    problem = native(residual, u, [hold(u.function_space, 0, 0.0), hold(u.function_space, 0, 1.0, pull)])
    body = learn.Equilibrium(as_mesh(u.function_space), device="cpu")
    x = body.mesh.points[:, :1]
    held, gauge = (abs(x - 0.5) > 0.499).repeat(d, 1), (x > 0.999) & (np.arange(d) == 0)
    fields, readings = [], []
    for amount in pulls:
        pull.value[:2] = amount, amount / 2
        fields.append(problem.solve().x.array.reshape(-1, d).copy())
        readings.append([nodal(residual, d)[gauge].sum()])
    noisy = np.array(fields) + noise * ~held * np.random.default_rng(0).normal(size=np.shape(fields))
    return learn.Experiment.of(body, noisy, held, gauges=gauge[None], readings=np.array(readings))


def stress_error(law, truth, experiment):
    grad_u = experiment.body.gradient(experiment.displacement)
    return ((law.stress(grad_u) - truth.stress(grad_u)).norm() / truth.stress(grad_u).norm()).item()


@pytest.mark.parametrize("cell", ["triangle", "quadrilateral", "tetrahedron", "hexahedron"])
def test_nodal_forces_equal_those_of_dolfinx(cell):
    u, v = displacement(bent(unit_mesh(cell), 1))
    u.x.array[:] = 0.02 * np.random.default_rng(0).normal(size=len(u.x.array))
    body, d = learn.Equilibrium(as_mesh(u.function_space), thickness=2.0, device="cpu"), len(u)
    forces = body.internal_forces(laws.NeoHookean(1.0, 4.0), torch.tensor(u.x.array).reshape(1, -1, d))
    expected = nodal(2 * ufl.inner(neo_hookean(ufl.grad(u)), ufl.grad(v)) * ufl.dx(degree=2), d)
    assert forces[0].detach().numpy() == pytest.approx(expected, abs=1e-13)


@pytest.mark.parametrize(
    "misfit",
    [
        ForceMisfit,
        lambda law, experiment: ForceMisfit(law, experiment, smooth=True),
        DisplacementMisfit,
        lambda law, experiment: Stabilised(ForceMisfit(law, experiment), torch.eye(2).double()[None], True),
    ],
)
@pytest.mark.parametrize("law", [laws.EnergyNetwork((4, 4)), laws.Ogden([1.0], [2.5], kappa=5.0)])
@torch.no_grad()
def test_jacobians_against_finite_differences(misfit, law):
    misfit, parameters = misfit(law, measure(neo_hookean, n=3)), dict(law.named_parameters())
    point = torch.nn.utils.parameters_to_vector(parameters.values())
    direction = torch.randn(len(point), dtype=torch.float64, generator=torch.Generator().manual_seed(0))

    def residual(shift):
        torch.nn.utils.vector_to_parameters(point + shift * direction, parameters.values())
        return misfit.residual()

    expected = (residual(1e-5) - residual(-1e-5)) / 2e-5
    # Once a simulation is accepted, the next starts at its solution, and so has the exact stiffness.
    residual(0), misfit.jacobian(list(parameters)), residual(0)
    assert (misfit.jacobian(list(parameters)) @ direction - expected).norm() < 1e-4 * expected.norm()


@pytest.mark.parametrize(("noise", "tolerance"), [(0.0, 1e-7), (2e-3, 2e-2)])
def test_classical_parameters_are_recovered_and_noise_does_not_bias_them(noise, tolerance):
    fit = learn.fit(laws.NeoHookean(2.0, 2.0), measure(neo_hookean, n=16, noise=noise))
    assert fit.noisy == bool(noise)
    assert [fit.law.mu.item(), fit.law.lam.item()] == pytest.approx([1.0, 4.0], rel=tolerance)


def test_a_body_that_is_free_to_slide_is_simulated_where_it_was_measured():
    """Uniform uniaxial stress between rollers, with lam = 0: stretch l carries l - 1/l."""
    clamped = measure(neo_hookean, pulls=(0.1,))
    points = torch.tensor(clamped.body.mesh.points)
    exact = points * points.new_tensor([0.25, 0]) + points.new_tensor([0, 0.3])
    wobble = 0.01 * (6 * points).sin() * points.new_tensor([0, 1])
    sliding = replace(clamped, held=clamped.held & torch.tensor([True, False]), displacement=(exact + wobble)[None])
    with torch.no_grad():
        fields, readings = DisplacementMisfit(laws.NeoHookean(1.0, 0.0), sliding).simulate()
    assert torch.allclose(fields[0], exact + wobble.mean(0)) and readings.item() == pytest.approx(1.25 - 0.8)


def test_a_network_learns_a_3d_law():
    experiment = measure(neo_hookean, "hexahedron", 4)
    law = learn.learn_law(experiment, "finite", "3d", iterations=30).law
    assert stress_error(law, laws.NeoHookean(1.0, 4.0), experiment) < 2e-3


def test_a_small_strain_network_learns_a_law_unlike_its_base():
    """Stiffening in shear, and stiffer in compression than in tension."""

    def energy(square, trace):
        return square + 20 * square**2 + trace**2 - 1.5 * trace**3

    def stress(grad_u):
        strain = ufl.variable(ufl.sym(grad_u))
        return ufl.diff(energy(ufl.inner(strain, strain), ufl.tr(strain)), strain)

    experiment = measure(stress, pulls=(-0.15, -0.07, 0.05, 0.1))
    truth = laws.Hyperelastic(lambda e: energy(e.square().sum((1, 2)), e[:, 0, 0] + e[:, 1, 1]), "small")
    assert (
        stress_error(learn.learn_law(experiment, "small", "plane-strain", iterations=45).law, truth, experiment) < 3e-3
    )


def test_a_small_strain_network_learns_anisotropy():
    fibre = torch.tensor([[0.64, 0.48], [0.48, 0.36]], dtype=torch.float64)

    def stress(grad_u):
        direction = ufl.as_matrix(fibre.tolist())
        return 2 * ufl.sym(grad_u) + 6 * ufl.inner(direction, grad_u) * direction

    experiment = measure(stress)
    truth = laws.Hyperelastic(lambda e: e.square().sum((1, 2)) + 3 * (e[:, :2, :2] * fibre).sum((1, 2)) ** 2, "small")
    law = learn.learn_law(experiment, "small", "plane-strain", isotropic=False, iterations=30).law
    assert stress_error(law, truth, experiment) < 1e-3


def test_a_folded_cell_is_refused():
    with pytest.raises(ValueError, match="1 cells are flat or folded"):
        learn.Mesh(np.array([[0.0, 0], [1, 0], [0, 1], [1, 1]]), np.array([[0, 1, 2, 3]]))
