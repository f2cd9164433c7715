"""Powers of a positive definite matrix, with derivatives that stay finite where its eigenvalues coincide."""

import torch
from torch import Tensor

from fem_ml.laws.tensors import product_last


class Spectrum:
    """The Taylor expansion of tr C^p about C (d, d, n) itself, on its own axes, for powers (m,) or (n, m)."""

    def __init__(self, C: Tensor, powers: Tensor) -> None:
        fixed = C.detach()
        values, axes = torch.linalg.eigh(fixed.nan_to_num(0, 0, 0).movedim(-1, 0))
        #: (d, d, n): the eigenvectors, as columns.
        self.axes = axes.movedim(0, -1).contiguous()
        # Zero, but for its derivatives.
        self._change = product_last(self.axes.transpose(0, 1), product_last(C - fixed, self.axes))

        values, p = values.T.contiguous(), torch.atleast_2d(powers).T[:, None]
        logs = values.log()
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
        identity = torch.eye(len(self.axes), dtype=self.axes.dtype, device=self.axes.device)[..., None]
        return (identity * self.slopes[term]).addcmul(self.curvatures[term], self._change)
