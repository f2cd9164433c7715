"""Classical hyperelasticity at finite strain."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor

from fem_ml.laws.invariant_law import InvariantLaw
from fem_ml.laws.invariants import Invariants, PowerSums
from fem_ml.laws.model import parameter
from fem_ml.laws.spectrum import Spectrum


class NeoHookean(InvariantLaw):
    """W = mu/2 (I1 - 3) - mu ln J + lam/2 (ln J)^2."""

    kinematics = "finite"

    def __init__(self, mu: float, lam: float) -> None:
        super().__init__()
        self.mu = parameter("mu", mu, above=0)
        self.lam = parameter("lam", lam, above=-2 / 3 * self.mu.max().item())

    def potential(self, *invariants: Any) -> Any:
        I1, _, J = invariants
        log_J = J.log()
        return (I1 - 3) * (self.mu / 2) + log_J * (log_J * (self.lam / 2) - self.mu)


class Ogden(InvariantLaw):
    """W = sum of mu/alpha (l1^alpha + l2^alpha + l3^alpha - 3) + kappa/2 (J - 1)^2.

    The l are the principal stretches of J^(-1/3) F. Without kappa the material is incompressible, for
    plane stress or for a form with a pressure unknown.
    """

    kinematics = "finite"

    def __init__(self, mu: Sequence[float], alpha: Sequence[float], kappa: float | None = None) -> None:
        super().__init__()
        self.mu, self.alpha = parameter("mu", mu), parameter("alpha", alpha)
        self.kappa = None if kappa is None else parameter("kappa", kappa, above=0)
        self.incompressible = kappa is None
        if self.mu.ndim != 1 or self.mu.shape != self.alpha.shape:
            raise ValueError("mu and alpha must be lists of one length")
        if (self.alpha == 0).any() or (self.mu * self.alpha).sum() <= 0:
            raise ValueError("no alpha may be zero, and the shear modulus sum(mu alpha) / 2 must be positive")

    def invariants(self, grad_u: Tensor) -> Invariants:
        return PowerSums(grad_u, self.alpha / 2)

    def potential(self, *invariants: Any) -> Any:
        _, _, J, *sums = invariants
        terms = zip(sums, self.mu.unbind(-1), self.alpha.unbind(-1), strict=True)
        log_J = J.log()
        energy = sum((total * (log_J * (-alpha / 3)).exp() - 3) * (mu / alpha) for total, mu, alpha in terms)
        return energy if self.kappa is None else energy + (J - 1) ** 2 * (self.kappa / 2)

    def thinned(self, *invariants: Any) -> list[Any]:
        I1, I2, one, *sums = super().thinned(*invariants)
        across = (invariants[2] ** -alpha for alpha in self.alpha.unbind(-1))
        return [I1, I2, one, *(total - 1 + power for total, power in zip(sums, across, strict=True))]


def trace_of_powers(C: Tensor, powers: Tensor) -> Tensor:
    """tr C^p of positive definite C (n, 3, 3), for each p in powers (..., m): (n, m).

    Its first two derivatives are exact everywhere. Autograd through eigenvalues gives NaN where they coincide.
    """
    return Spectrum(C.movedim(0, -1), powers).traces().T
