"""Levenberg-Marquardt on some of a law's parameters."""

import math
from collections.abc import Iterator
from typing import Protocol

import torch
from torch import Tensor

from fem_ml.laws import Law


class Misfit(Protocol):
    law: Law

    def residual(self) -> Tensor:
        """The misfit (rows,) of the law as it stands; NaN where the law is not admissible."""

    def blocks(self, names: list[str]) -> Iterator[tuple[Tensor, Tensor]]:
        """Accept the law of the last `residual`. Yield its rows (r,) in blocks, with Jacobians (r, p)."""


def levenberg_marquardt(misfit: Misfit, names: list[str], scale: Tensor, prior: Tensor) -> Iterator[float]:
    """Improve the named parameters in place. Yields the residual's norm after each step, while steps help.

    `scale` (p,) is each parameter's typical size. `prior` (p,) holds it near its start, like a Gaussian
    of that precision against noise as large as the misfit: what the data cannot tell stays put.
    """
    parameters = [misfit.law.get_parameter(name) for name in names]

    def place(values: Tensor) -> None:
        for parameter, part in zip(parameters, (values * scale).split([p.numel() for p in parameters]), strict=True):
            parameter.data.copy_(part.view_as(parameter))

    point = start = torch.cat([parameter.detach().flatten().double() for parameter in parameters]) / scale
    residual, damping = misfit.residual(), 1e-3
    if not residual.isfinite().all():
        raise ValueError("the law has no finite stress at the measured strains")
    while True:
        hessian, gradient = point.new_zeros(len(point), len(point)), torch.zeros_like(point)
        for rows, jacobian in misfit.blocks(names):
            hessian.addmm_(jacobian.T, jacobian)
            gradient.addmv_(jacobian.T, rows)
        pull = prior * residual.square().mean()
        hessian, gradient = hessian * scale * scale[:, None] + pull.diag(), gradient * scale + pull * (point - start)
        curvatures, axes = torch.linalg.eigh(hessian)
        cost = (residual.square().sum() + pull @ (point - start).square()).item()

        for attempt in range(12):
            step = -axes @ (axes.T @ gradient / (curvatures.clamp(min=0) + damping * curvatures[-1]))
            place(point + step)
            residual = misfit.residual()
            gain = cost - (residual.square().sum() + pull @ (point + step - start).square()).item()
            if gain > 0:
                promised = -(2 * gradient + hessian @ step) @ step
                damping = max(1e-16, damping * max(0.2, 1 - (2 * gain / promised.item() - 1) ** 3))
                point = point + step
                break
            damping *= 2.0 ** (attempt + 1)
        else:
            place(point)
            misfit.residual()
            return
        yield math.sqrt(residual.square().sum().item())
