"""Powers of a positive definite matrix, with derivatives that stay finite where its eigenvalues coincide."""

import torch
from torch import Tensor

from fem_ml.laws.tensors import identity, product_last


class Spectrum:
    """The Taylor expansion of tr C^p about C (d, d, n) itself, on its own axes, for powers (m,) or (n, m)."""

    #: (d, d, n): the eigenvectors, as columns.
    axes: Tensor

    def __init__(self, C: Tensor, powers: Tensor) -> None:
        fixed = C.detach()
        values, self.axes = _eigensystem(fixed)
        # Zero, but for its derivatives.
        self._change = product_last(self.axes.transpose(0, 1), product_last(C - fixed, self.axes))

        logs, p = values.log(), torch.atleast_2d(powers).T[:, None]
        self._powers = (p * logs).exp()
        #: (m, d, n): the derivatives by each eigenvalue.
        self.slopes = p * self._powers / values
        gaps, lower = logs - logs[:, None], p[:, None] - 1
        apart = gaps.abs() > 1e-15
        gaps = torch.where(apart, gaps, 1.0)
        ratios = torch.where(apart, (lower * gaps).expm1() / gaps.expm1(), lower)
        #: (m, d, d, n): the slopes' divided differences.
        self.curvatures = (self.slopes / values)[:, :, None] * ratios

    def traces(self) -> Tensor:
        """(m, n)"""
        first = self.slopes * self._change.diagonal().T
        return (self._powers + first).sum(1) + (self.curvatures * (self._change.square() / 2)).sum((1, 2))

    def gradient(self, term: int) -> Tensor:
        """d trace / d C, on the axes: (d, d, n)."""
        diagonal = identity(self.axes.movedim(-1, 0))[..., None] * self.slopes[term]
        return diagonal.addcmul(self.curvatures[term], self._change)


def _eigensystem(C: Tensor) -> tuple[Tensor, Tensor]:
    if len(C) == 3:
        values, axes = torch.linalg.eigh(C.nan_to_num(0, 0, 0).movedim(-1, 0))
        return values.T.contiguous(), axes.movedim(0, -1).contiguous()
    mean, half = (C[0, 0] + C[1, 1]) / 2, (C[0, 0] - C[1, 1]) / 2
    radius, angle = torch.hypot(half, C[0, 1]), torch.atan2(C[0, 1], half) / 2
    cos, sin = angle.cos(), angle.sin()
    return torch.stack([mean + radius, mean - radius]), torch.stack([cos, -sin, sin, cos]).unflatten(0, (2, 2))
