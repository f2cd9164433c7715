"""One of every kind of law, for tests that hold for all of them."""

import torch

from fem_ml import laws
from fem_ml.laws.formula import terms_for

OGDEN = {"mu": [281.0, -280.0, 0.31], "alpha": [1.66, 1.61, 38.28]}


def random_gradients(d, count=12, size=0.06, seed=0):
    return size * torch.randn(count, d, d, dtype=torch.float64, generator=torch.Generator().manual_seed(seed))


def neo_hookean_energy(F, mu, lam):
    log_J = torch.linalg.det(F).log()
    I1 = (F.mT @ F).diagonal(dim1=-2, dim2=-1).sum(-1)
    return mu / 2 * (I1 - 3) - mu * log_J + lam / 2 * log_J**2


def random_stiffness():
    modes = random_gradients(3, 10, 1.0)
    modes = modes + modes.mT
    return torch.einsum("aij,akl->ijkl", modes, modes)


class Recurrent(torch.nn.Module):
    """A float32 GRU that adds a stress with memory to a linear one."""

    def __init__(self):
        super().__init__()
        with torch.random.fork_rng():
            torch.manual_seed(0)
            self.cell, self.out = torch.nn.GRUCell(9, 4), torch.nn.Linear(4, 9, bias=False)

    def forward(self, strain, hidden):
        hidden = self.cell(strain.view(-1, 9), hidden)
        extra = self.out(hidden).view(-1, 3, 3)
        return 2 * strain + 0.1 * (extra + extra.mT), hidden


def formula_network():
    terms = terms_for(1, incompressible=False)
    law = laws.FormulaNetwork(terms, [0.3] * len(terms), [[3, 4, 1]], ranges=(0.1, 0.1, 0.2, 0.3))
    for layer in law.layers:
        layer.output.data += 0.003
    return law


ELASTIC = {
    "linear": lambda: laws.Linear(E=10.0, nu=0.3),
    "anisotropic-linear": lambda: laws.AnisotropicLinear(random_stiffness()),
    "softening": lambda: laws.PowerLaw(K=18.69, n=0.45, nu=0.3),
    "hardening": lambda: laws.PowerLaw(K=1e3, n=3.5, nu=0.3),
    "neo-hookean": lambda: laws.NeoHookean(mu=1.0, lam=10.0),
    "ogden": lambda: laws.Ogden(**OGDEN, kappa=100.0),
    "mooney-rivlin": lambda: laws.MooneyRivlin(0.4, 0.1, kappa=10.0),
    "yeoh": lambda: laws.Yeoh(0.5, -0.1, 0.1, kappa=10.0),
    "gent": lambda: laws.Gent(1.0, 2.0, kappa=10.0),
    "arruda-boyce": lambda: laws.ArrudaBoyce(1.0, 4.0, kappa=10.0),
    "anisotropic-holzapfel": lambda: laws.Holzapfel(1.0, 2.0, 3.0, [[1, 2, 0.5], [1, -2, 0]], kappa=10.0),
    "anisotropic-formula-network": formula_network,
    "function": lambda: laws.Hyperelastic(neo_hookean_energy, mu=1.0, lam=10.0),
    "network": lambda: laws.EnergyNetwork(),
    "deep-network": lambda: laws.EnergyNetwork(hidden=(5, 6, 7), strain_scale=0.3),
    "small-network": lambda: laws.EnergyNetwork(hidden=(8,), kinematics="small", strain_scale=0.1),
    "anisotropic-network": lambda: laws.EnergyNetwork(hidden=(8, 8), isotropic=False),
    "anisotropic-small-network": lambda: laws.EnergyNetwork((8, 8), "small", isotropic=False),
}
HISTORY = {
    "plastic": lambda: laws.J2Plasticity(10.0, 0.3, yield_stress=0.5, hardening=1.0, kinematic_hardening=0.5),
    "viscoelastic": lambda: laws.Viscoelastic(E=1.0, nu=0.3, moduli=[2.0, 3.0], times=[0.1, 1.0]),
    "gru": lambda: laws.Stateful(Recurrent(), torch.zeros(4)),
}
