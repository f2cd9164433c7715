"""Classical hyperelasticity at finite strain."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from fem_ml.laws import tensors
from fem_ml.laws.base import Elastic
from fem_ml.laws.invariant_law import InvariantLaw
from fem_ml.laws.model import parameter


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


class Ogden(Elastic):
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

    def density(self, grad_u: Tensor) -> Tensor:
        F = grad_u + tensors.identity(grad_u)
        J = tensors.determinant(F)
        sums = trace_of_powers(tensors.product(F.mT, F), self.alpha / 2)
        energy = (self.mu / self.alpha * (sums * (-self.alpha / 3 * J.log()[:, None]).exp() - 3)).sum(-1)
        return energy if self.kappa is None else energy + self.kappa / 2 * (J - 1) ** 2


def trace_of_powers(C: Tensor, powers: Tensor) -> Tensor:
    """tr C^p of positive definite C (n, 3, 3), for each p in powers (..., m): (n, m).

    Autograd through eigenvalues gives NaN where they coincide. This is instead the Taylor expansion
    about C itself, whose value and first two derivatives in C are exact everywhere.
    """
    fixed = C.detach()
    eigenvalues, axes = torch.linalg.eigh(fixed.nan_to_num(0, 0, 0))
    axes, logs = tensors.batch_last(axes), eigenvalues.log()[:, None]
    change = tensors.product(axes.mT, tensors.product(C - fixed, axes))

    p = powers[..., None]
    slopes = p * ((p - 1) * logs).exp()
    gaps = logs[..., None, :] - logs[..., None]
    apart = gaps.abs() > 1e-15
    gaps = torch.where(apart, gaps, 1.0)
    ratios = torch.where(apart, ((p[..., None] - 1) * gaps).expm1() / gaps.expm1(), p[..., None] - 1)
    divided_differences = (slopes / eigenvalues[:, None])[..., None] * ratios

    first = (slopes * change.diagonal(dim1=1, dim2=2)[:, None]).sum(-1)
    second = tensors.contract(divided_differences, change.square()[:, None])
    return (p * logs).exp().sum(-1) + first + second / 2
