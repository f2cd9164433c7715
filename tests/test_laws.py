"""Laws against closed forms, finite differences and the symmetries that they promise."""

import pytest
import torch
from catalogue import ELASTIC, HISTORY, OGDEN, neo_hookean_energy, random_gradients

from fem_ml import laws

ALL = ELASTIC | HISTORY


def central_difference(function, grad_u, h=1e-6):
    d = grad_u.shape[-1]
    steps = h * torch.eye(d * d, dtype=torch.float64).reshape(-1, d, d)
    slopes = [(function(grad_u + step) - function(grad_u - step)) / (2 * h) for step in steps]
    return torch.stack(slopes, -1).unflatten(-1, (d, d))


def close(actual, expected, tolerance):
    expected = torch.as_tensor(expected, dtype=torch.float64)
    assert (actual - expected).abs().max() <= tolerance * expected.abs().max()


def in_setting(law, setting):
    return (law.plane_stress() if setting == "plane-stress" else law), 3 if setting == "3d" else 2


def rotation(seed):
    spin = random_gradients(3, 1, 1.0, seed)[0]
    return torch.linalg.matrix_exp(spin - spin.T)


SETTINGS = pytest.mark.parametrize("setting", ["3d", "plane-strain", "plane-stress"])


@SETTINGS
@pytest.mark.parametrize("name", ALL)
def test_tangent_is_the_derivative_of_stress(name, setting):
    law, d = in_setting(ALL[name](), setting)
    grad_u = random_gradients(d)
    state = law.respond(random_gradients(d, seed=1), dt=0.3).state
    expected = central_difference(lambda x: law.stress(x, state, 0.3), grad_u)
    close(law.tangent(grad_u, state, 0.3), expected, 1e-7)


@SETTINGS
@pytest.mark.parametrize("name", ELASTIC)
def test_stress_is_the_derivative_of_energy_and_vanishes_at_rest(name, setting):
    law, d = in_setting(ELASTIC[name](), setting)
    grad_u = random_gradients(d)
    stress = law.stress(grad_u)
    close(stress, central_difference(law.energy, grad_u), 1e-7)
    assert law.stress(0 * grad_u).abs().max() < 1e-12 * stress.abs().max()
    assert law.tangent(0 * grad_u).isfinite().all()


@pytest.mark.parametrize("name", ELASTIC)
def test_objectivity_and_isotropy(name):
    law, grad_u, R, I = ELASTIC[name](), random_gradients(3), rotation(2), torch.eye(3)
    stress = law.stress(grad_u)
    if law.kinematics == "finite":
        close(law.stress(R @ (I + grad_u) - I), R @ stress, 1e-11)
    else:
        close(law.stress(grad_u + R - R.T), stress, 1e-11)
    turned = (law.stress(R @ grad_u @ R.T) - R @ stress @ R.T).norm() / stress.norm()
    assert turned > 1e-5 if "anisotropic" in name else turned < 1e-11


@pytest.mark.parametrize("name", ALL)
@pytest.mark.parametrize("batch", [(), (0,), (2, 3)])
def test_any_batch_shape(name, batch):
    grad_u = torch.full((*batch, 3, 3), 0.01)
    response = ALL[name]().respond(grad_u, dt=1.0, tangent=True)
    assert response.stress.shape == (*batch, 3, 3) and response.stress.dtype == torch.float64
    assert response.tangent.shape == (*batch, 3, 3, 3, 3)


@pytest.mark.parametrize("name", [name for name in ALL if name != "ogden"])
def test_no_tensor_is_left_on_the_cpu(name):
    """The meta device refuses to mix with the CPU, as CUDA does."""
    grad_u = random_gradients(3).to("meta")
    assert ALL[name]().to("meta").tangent(grad_u, dt=1.0).device == grad_u.device


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
@pytest.mark.parametrize("name", ALL)
def test_cuda_agrees_with_cpu(name):
    grad_u = random_gradients(3)
    close(ALL[name]().cuda().tangent(grad_u, dt=1.0), ALL[name]().tangent(grad_u, dt=1.0), 1e-11)


def test_hooke_in_plane_stress():
    A = laws.Linear(E=1000.0, nu=0.3).plane_stress().tangent(torch.zeros(2, 2))
    close(A[[0, 0, 0], [0, 0, 1], [0, 1, 0], [0, 1, 1]], [1000 / 0.91, 300 / 0.91, 1000 / 2.6], 1e-13)


@pytest.mark.parametrize("nu", [0.3, 0.5])
@pytest.mark.parametrize(("K", "n"), [(18.69, 0.45), (1.869e12, 3.5)])
def test_power_law_under_uniaxial_stress(K, n, nu):
    grad_u = 1e-3 * torch.tensor([[1, 0], [0, -nu]], dtype=torch.float64)
    close(laws.PowerLaw(K, n, nu).plane_stress().stress(grad_u), [[K * 1e-3**n, 0], [0, 0]], 1e-9)


def test_neo_hookean_closed_form_and_as_a_users_function():
    grad_u = random_gradients(3)
    F = torch.eye(3) + grad_u
    expected = 2 * F + (7 * F.logdet()[:, None, None] - 2) * F.inverse().mT
    close(laws.NeoHookean(mu=2.0, lam=7.0).stress(grad_u), expected, 1e-13)
    close(laws.Hyperelastic(neo_hookean_energy, mu=2.0, lam=7.0).stress(grad_u), expected, 1e-13)


@pytest.mark.parametrize(("l1", "l2"), [(1.1, 1.02), (1.05, 1.05), (0.9, 1.3)])
def test_ogden_sheet_under_biaxial_stretch(l1, l2):
    terms = list(zip(OGDEN["mu"], OGDEN["alpha"], strict=True))
    expected = [sum(mu * (l**alpha - (l1 * l2) ** -alpha) for mu, alpha in terms) / l for l in (l1, l2)]
    grad_u = torch.tensor([[l1 - 1, 0], [0, l2 - 1]], dtype=torch.float64)
    close(laws.Ogden(**OGDEN).plane_stress().stress(grad_u).diagonal(), expected, 1e-11)


@pytest.mark.parametrize("stretches", [(0, 0, 0), (0.1, 0.1, 0.1), (0.1, 0.1, -0.1), (0.1, 0.1 + 1e-9, 0)])
def test_ogden_tangent_at_equal_stretches(stretches):
    R, law = rotation(3), laws.Ogden(**OGDEN, kappa=100.0)
    grad_u = R @ torch.tensor(stretches, dtype=torch.float64).diag() @ R.T
    close(law.tangent(grad_u), central_difference(law.stress, grad_u), 1e-7)


@SETTINGS
def test_autograd_passes_through_ogden_at_equal_stretches(setting):
    law, d = in_setting(laws.Ogden(**OGDEN, kappa=None if setting == "plane-stress" else 100.0), setting)
    grad_u = 0.05 * torch.eye(d, dtype=torch.float64)
    expected = central_difference(law.stress, grad_u)
    close(torch.autograd.functional.jacobian(law.stress, grad_u), expected, 1e-7)
    close(torch.autograd.functional.hessian(law.energy, grad_u), expected, 1e-7)


def test_an_inverted_point_has_no_ogden_energy_even_at_a_whole_power_of_the_volume():
    assert laws.Ogden([1.0], [3.0], kappa=5.0).energy(torch.tensor([-1.5, 0, 0]).diag()).isnan()


def test_trace_of_powers_equals_matrix_powers():
    F = torch.eye(3) + random_gradients(3)
    expected = torch.stack([(F.mT @ F).matrix_power(p).diagonal(dim1=1, dim2=2).sum(1) for p in (-1, 3)], 1)
    close(laws.rubber.trace_of_powers(F.mT @ F, F.new_tensor([-1, 3])), expected, 1e-12)


@torch.no_grad()
def test_a_large_batch_gives_what_its_points_give_alone():
    law, grad_u, some = HISTORY["plastic"](), random_gradients(2, 40_000), slice(None, None, 997)
    state = law.respond(grad_u.flip(0)).state
    whole = law.respond(grad_u, state, tangent=True)
    alone = law.respond(grad_u[some], {name: value[some] for name, value in state.items()}, tangent=True)
    close(whole.tangent[some], alone.tangent, 1e-12)
    for name, value in alone.state.items():
        close(whole.state[name][some], value, 1e-12)
    hooke, moduli = laws.Linear(1.0, 0.3), torch.linspace(1, 2, len(grad_u), dtype=torch.float64)
    close(hooke.respond(grad_u, overrides={"E": moduli}).stress, moduli[:, None, None] * hooke.stress(grad_u), 1e-12)


def test_plastic_shear_and_its_reversal():
    law = laws.J2Plasticity(E=260.0, nu=0.3, yield_stress=3**0.5, kinematic_hardening=30.0)
    shear = torch.tensor([[0, 1.0], [0, 0]], dtype=torch.float64)
    loaded = law.respond(0.05 * shear)
    slope = 1 / (1 / 100 + 3 / 30)
    close(loaded.stress[0, 1], 1 + slope * 0.04, 1e-12)
    # Kinematic hardening keeps the elastic range, 0.02 in shear, and moves it.
    close(law.stress(0.02 * shear, loaded.state)[0, 1], 1 + slope * 0.04 - 2 - slope * 0.01, 1e-12)


@pytest.mark.parametrize("name", ["network", "gru"])
def test_float32_weights_are_evaluated_in_float64(name):
    grad_u = random_gradients(3)
    close(ALL[name]().float().tangent(grad_u), ALL[name]().float().double().tangent(grad_u), 1e-14)


def test_users_energy_may_mix_in_float32_and_view_its_input():
    layer = torch.nn.Linear(9, 1)
    law = laws.Hyperelastic(lambda F: layer((F @ torch.eye(3)).view(-1)[: 9 * len(F)].view(-1, 9)))
    close(law.stress(random_gradients(3)), layer.weight.detach().reshape(3, 3), 1e-15)


def test_coverage_measures_how_far_out_a_strain_is():
    law, grad_u = laws.Linear(1.0, 0.3), random_gradients(2, 500)
    law.coverage = laws.Coverage.around(grad_u, "small", isotropic=True)
    assert 0.9 < law.reach(grad_u).max() < 1
    close(law.reach(3 * grad_u), 3 * law.reach(grad_u), 1e-12)


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda: laws.Linear(-1.0, 0.3), "E must be finite and above 0"),
        (lambda: laws.Linear(1.0, 0.6), "at most 0.5"),
        (lambda: laws.NeoHookean(float("nan"), 1.0), "mu must be finite"),
        (lambda: laws.Ogden([1.0], [2.0, 3.0]), "one length"),
        (lambda: laws.AnisotropicLinear(torch.eye(6)), "full tensor"),
        (lambda: laws.AnisotropicLinear(torch.ones(3, 3, 3, 3)), "positive definite"),
        (lambda: laws.PowerLaw(1.0, 0.5, 0.5).stress(torch.zeros(2, 2)), "plane stress only"),
        (lambda: laws.Linear(1.0, 0.3).stress(torch.zeros(6)), "shape"),
        (lambda: laws.Linear(1.0, 0.3).plane_stress().stress(torch.zeros(3, 3)), "not in 3D"),
        (lambda: laws.EnergyNetwork(setting="plane-strain").plane_stress(), "does not determine"),
        (lambda: HISTORY["viscoelastic"]().stress(torch.zeros(3, 3)), "time step"),
        (lambda: laws.Hyperelastic(torch.sum).stress(torch.zeros(4, 3, 3)), r"to \(n,\)"),
    ],
)
def test_bad_input_names_its_cause(action, message):
    with pytest.raises(ValueError, match=message):
        action()


@pytest.mark.parametrize(
    "formula",
    [
        lambda F: torch.einsum("...ki,...jk->...ji", F, F.square())[:, 0, 1],
        lambda F: torch.einsum("nik,nkj->nij", F, F.square())[:, 0, 1] * torch.einsum("nij,nji->n", F, F.square()),
        lambda F: torch.einsum("nij,nij->nij", F, F)[:, 0, 1] + torch.einsum("nii,njj->n", F, F),
        lambda F: (torch.linalg.inv(F) @ F.mT)[..., 2, 1] * F.logdet() + F[..., -1, 0] * F[:, 1, 2] * F.det(),
    ],
)
def test_closed_forms_in_users_code_equal_torchs_own(formula):
    grad_u = random_gradients(3).requires_grad_()
    (expected,) = torch.autograd.grad(formula(grad_u + torch.eye(3)).sum(), grad_u)
    close(laws.Hyperelastic(formula).stress(grad_u.detach()), expected, 1e-13)
