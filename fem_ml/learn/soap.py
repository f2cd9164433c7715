"""SOAP (Vyas et al. 2024): Adam in the eigenbasis of each weight matrix's gradient covariances.

On small regression networks it gets to errors some ten times below Adam's in the same time.
"""

from typing import Any

import torch
from torch import Tensor

_MOMENTUM, _MEMORY, _REFRESH = 0.95, 0.99, 20


class Soap:
    def __init__(self, matrices: list[Tensor]) -> None:
        self._matrices, self._steps = matrices, 0
        self._means, self._squares = ([torch.zeros_like(matrix) for matrix in matrices] for _ in range(2))
        self._covariances = [[matrix.new_zeros(size, size) for size in matrix.shape] for matrix in matrices]
        self._bases: list[list[Tensor]] = []

    def state_dict(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_matrices"}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        vars(self).update(state)

    @torch.no_grad()
    def step(self, gradients: tuple[Tensor, ...], rate: float) -> None:
        for (rows, columns), gradient in zip(self._covariances, gradients, strict=True):
            rows.addmm_(gradient, gradient.T, beta=_MEMORY)
            columns.addmm_(gradient.T, gradient, beta=_MEMORY)
        if self._steps % _REFRESH == 0:
            self._bases = [
                [torch.linalg.eigh(c.double())[1].to(c).contiguous() for c in pair] for pair in self._covariances
            ]
        self._steps += 1
        rate *= (1 - _MEMORY**self._steps) ** 0.5 / (1 - _MOMENTUM**self._steps)

        states = zip(self._matrices, gradients, self._means, self._squares, self._bases, strict=True)
        for matrix, gradient, mean, square, (left, right) in states:
            mean.lerp_(gradient, 1 - _MOMENTUM)
            square.lerp_((left.T @ gradient @ right).square_(), 1 - _MEMORY)
            direction = (left.T @ mean @ right).div_(square.sqrt().add_(1e-15)).clamp_(-1, 1)
            matrix.addmm_(left @ direction, right.T, alpha=-rate)
