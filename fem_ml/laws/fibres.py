"""Materials with families of fibres."""

from typing import Any

import torch
from torch import Tensor, nn

from fem_ml.laws.invariant_law import InvariantLaw
from fem_ml.laws.invariants import Fibred, Invariants
from fem_ml.laws.isochoric import Isochoric
from fem_ml.laws.model import parameter


class FibreLaw(InvariantLaw):
    """Its potential takes, after (I1, I2, J), the squared stretch of each of `fibres` (m, 3)."""

    kinematics = "finite"
    fibres: nn.Parameter

    def invariants(self, grad_u: Tensor) -> Invariants:
        return Fibred(grad_u, self.directions())

    def directions(self) -> Tensor:
        return nn.functional.normalize(self.fibres, dim=-1)

    def thinned(self, *invariants: Any) -> list[Any]:
        I1, I2, one, *fibres = super().thinned(*invariants)
        change, across = invariants[2] ** -2.0 - 1, self.directions()[..., 2].square().unbind(-1)
        return [I1, I2, one, *(I4 + change * share for I4, share in zip(fibres, across, strict=True))]


def fibre_parameter(fibres: Any) -> nn.Parameter:
    """From up to two directions of two or three components."""
    given = parameter("fibres", fibres)
    if given.numel() and (given.ndim != 2 or len(given) > 2 or given.shape[1] not in (2, 3) or not given.any(1).all()):
        raise ValueError(f"fibres must list one or two non-zero directions, such as [[1, 1, 0]], not {given.tolist()}")
    return nn.Parameter(
        nn.functional.pad(given.detach(), (0, 3 - given.shape[1])) if given.numel() else torch.zeros(0, 3).double()
    )


class Holzapfel(FibreLaw, Isochoric):
    """mu/2 (I1b - 3) + k1 / (2 k2) sum of (exp(k2 <I4b - 1>^2) - 1). Fibres carry tension only."""

    def __init__(self, mu: float, k1: float, k2: float, fibres: Any, kappa: float | None = None) -> None:
        super().__init__(kappa)
        self.mu, self.k1 = parameter("mu", mu, above=0), parameter("k1", k1, least=0)
        self.k2, self.fibres = parameter("k2", k2, above=0), fibre_parameter(fibres)

    def shape(self, I1b: Any, I2b: Any, *fibres: Any) -> Any:
        terms = (((I4b - 1).relu() ** 2 * self.k2).exp() - 1 for I4b in fibres)
        return sum((term * (self.k1 / (2 * self.k2)) for term in terms), (I1b - 3) * (self.mu / 2))
