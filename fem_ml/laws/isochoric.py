"""Classical rubber laws of the isochoric invariants I1b = J^(-2/3) I1 and I2b = J^(-4/3) I2."""

from collections.abc import Sequence
from typing import Any

from fem_ml.laws.invariant_law import InvariantLaw
from fem_ml.laws.model import parameter


class Isochoric(InvariantLaw):
    """W = shape(I1b, I2b) + kappa/2 (J - 1)^2. Subclasses implement `shape`.

    Without kappa the material is incompressible, for plane stress or for a form with a pressure unknown.
    """

    kinematics = "finite"

    def __init__(self, kappa: float | None) -> None:
        super().__init__()
        self.kappa = None if kappa is None else parameter("kappa", kappa, above=0)
        self.incompressible = kappa is None

    def shape(self, I1b: Any, I2b: Any, *fibres: Any) -> Any:
        raise NotImplementedError

    def potential(self, *invariants: Any) -> Any:
        I1, I2, J, *fibres = invariants
        shrink = (J.log() * (-2 / 3)).exp()
        energy = self.shape(I1 * shrink, I2 * shrink**2, *(I4 * shrink for I4 in fibres))
        return energy if self.kappa is None else energy + (J - 1) ** 2 * (self.kappa / 2)


class MooneyRivlin(Isochoric):
    """c1 (I1b - 3) + c2 (I2b - 3)."""

    def __init__(self, c1: float, c2: float, kappa: float | None = None) -> None:
        super().__init__(kappa)
        self.c2 = parameter("c2", c2)
        self.c1 = parameter("c1", c1, above=-self.c2.max().item())

    def shape(self, I1b: Any, I2b: Any, *fibres: Any) -> Any:
        return (I1b - 3) * self.c1 + (I2b - 3) * self.c2


class Yeoh(Isochoric):
    """c1 (I1b - 3) + c2 (I1b - 3)^2 + c3 (I1b - 3)^3."""

    def __init__(self, c1: float, c2: float, c3: float, kappa: float | None = None) -> None:
        super().__init__(kappa)
        self.c1, self.c2, self.c3 = parameter("c1", c1, above=0), parameter("c2", c2), parameter("c3", c3)

    def shape(self, I1b: Any, I2b: Any, *fibres: Any) -> Any:
        return _series(I1b - 3, [self.c1, self.c2, self.c3])


class Gent(Isochoric):
    """-mu Jm / 2 ln(1 - (I1b - 3) / Jm). It is NaN past the limit Jm, where a solver's step backs off."""

    def __init__(self, mu: float, Jm: float, kappa: float | None = None) -> None:
        super().__init__(kappa)
        self.mu, self.Jm = parameter("mu", mu, above=0), parameter("Jm", Jm, above=0)

    def shape(self, I1b: Any, I2b: Any, *fibres: Any) -> Any:
        slack = 1 - (I1b - 3) / self.Jm
        # The logarithm's own slope would stay finite past the limit.
        return (slack**0.5).log() * (-self.mu * self.Jm)


class ArrudaBoyce(Isochoric):
    """The eight-chain law to five terms: mu sum of c_k (I1b^k - 3^k) / N^(k-1), with N links in a chain."""

    def __init__(self, mu: float, N: float, kappa: float | None = None) -> None:
        super().__init__(kappa)
        self.mu, self.N = parameter("mu", mu, above=0), parameter("N", N, above=0)

    def shape(self, I1b: Any, I2b: Any, *fibres: Any) -> Any:
        factors = [self.mu * c / self.N**k for k, c in enumerate((1 / 2, 1 / 20, 11 / 1050, 19 / 7000, 519 / 673750))]
        return _series(I1b, factors) - _series(3.0, factors)


def _series(x: Any, factors: Sequence[Any]) -> Any:
    """The sum of factors[k] x^(k+1)."""
    total = x * factors[-1]
    for factor in factors[-2::-1]:
        total = x * (total + factor)
    return total
