"""Muon (Jordan et al. 2024) for convolutions, which torch's own takes only as matrices."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor


class Muon(torch.optim.Optimizer):
    """Momentum whose singular values are evened out, so that rare features learn as fast as common ones."""

    def __init__(self, weights: Iterable[Tensor], lr: float, weight_decay: float, dtype: torch.dtype) -> None:
        super().__init__(weights, {"lr": lr, "weight_decay": weight_decay})
        self._dtype = dtype

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            alike = defaultdict(list)
            for weight in group["params"]:
                alike[weight.shape].append(weight)
            for weights in alike.values():
                gradients = torch.stack([weight.grad.flatten(1) for weight in weights])
                momenta = self.state[weights[0]].setdefault("momenta", torch.zeros_like(gradients))
                matrices = gradients.lerp_(momenta.lerp_(gradients, 0.07), 0.93)
                matrices /= matrices.norm(dim=(1, 2), keepdim=True) + 1e-12
                rate = group["lr"] * 0.2 * max(matrices.shape[1:]) ** 0.5
                for weight, update in zip(weights, _orthogonalised(matrices.to(self._dtype)), strict=True):
                    weight.mul_(1 - group["lr"] * group["weight_decay"]).sub_(update.reshape_as(weight), alpha=rate)


def _orthogonalised(matrices: Tensor) -> Tensor:
    """By Newton-Schulz iteration, from matrices (b, m, n) of norm one."""
    if matrices.shape[1] > matrices.shape[2]:
        return _orthogonalised(matrices.mT).mT
    for _ in range(5):
        gram = matrices @ matrices.mT
        matrices = matrices.baddbmm(gram.baddbmm(gram, gram, beta=-4.775, alpha=2.0315), matrices, beta=3.4445)
    return matrices
