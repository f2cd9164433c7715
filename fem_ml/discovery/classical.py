"""Classical laws by name, started from the moduli and fibres of a rough fit."""

from collections.abc import Callable
from dataclasses import dataclass

import torch

from fem_ml import laws


@dataclass(frozen=True)
class Start:
    mu: float
    #: None for an incompressible material.
    kappa: float | None
    #: The largest I1b - 3 in the data.
    reach: float
    fibres: list[list[float]]

    @classmethod
    def of(cls, law: laws.FormulaNetwork) -> "Start":
        A = law.tangent(torch.zeros(3, 3))
        mu = A[0, 2, 0, 2].item()
        kappa = None if law.incompressible else A[1, 1, 2, 2].item() + 2 / 3 * mu
        return cls(mu, kappa, law.ranges[0].item(), law.directions().tolist())

    @property
    def nu(self) -> float:
        return 0.5 if self.kappa is None else (3 * self.kappa - 2 * self.mu) / (6 * self.kappa + 2 * self.mu)


def _neo_hookean(s: Start) -> laws.Law:
    if s.kappa is None:
        return laws.Formula(["I1b - 3"], [s.mu / 2], incompressible=True)
    return laws.NeoHookean(s.mu, s.kappa - 2 / 3 * s.mu)


CLASSICAL: dict[str, Callable[[Start], laws.Law]] = {
    "linear": lambda s: laws.Linear(2 * s.mu * (1 + s.nu), min(s.nu, 0.45)),
    "neo-hookean": _neo_hookean,
    "mooney-rivlin": lambda s: laws.MooneyRivlin(0.45 * s.mu, 0.05 * s.mu, s.kappa),
    "yeoh": lambda s: laws.Yeoh(s.mu / 2, 0.0, 0.0, s.kappa),
    "gent": lambda s: laws.Gent(s.mu, 10 * s.reach, s.kappa),
    "arruda-boyce": lambda s: laws.ArrudaBoyce(s.mu, 3 + s.reach, s.kappa),
    "ogden": lambda s: laws.Ogden([s.mu, 0.01 * s.mu, -0.02 * s.mu], [1.5, 5.0, -2.0], s.kappa),
    "holzapfel": lambda s: laws.Holzapfel(s.mu, s.mu, 0.2 / max(0.1, s.reach), s.fibres, s.kappa),
}
