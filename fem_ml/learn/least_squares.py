"""Levenberg-Marquardt on some of a law's parameters."""

from collections.abc import Iterator
from typing import Protocol

import torch
from torch import Tensor

from fem_ml.laws import Law


class Misfit(Protocol):
    law: Law

    def residual(self) -> Tensor:
        """The misfit (rows,) of the law as it stands; NaN where the law is not admissible."""

    def jacobian(self, names: list[str]) -> Tensor:
        """Accept the law of the last `residual`, and differentiate that by the named parameters: (rows, p)."""


def levenberg_marquardt(misfit: Misfit, names: list[str], scale: Tensor, held: Tensor, noisy: bool) -> Iterator[float]:
    """Improve the named parameters in place. Yields the residual's norm after each step, while steps help.

    `scale` (p,) is each parameter's typical size. Those marked in `held` (p,) have a Gaussian prior
    about their start, against noise as large as the misfit, so what the data cannot tell stays put.
    On `noisy` data, the prior's precision follows the evidence (MacKay 1992).
    """
    parameters = [misfit.law.get_parameter(name) for name in names]

    def place(values: Tensor) -> None:
        for parameter, part in zip(parameters, (values * scale).split([p.numel() for p in parameters]), strict=True):
            parameter.data.copy_(part.view_as(parameter))

    point = start = torch.cat([parameter.detach().flatten().double() for parameter in parameters]) / scale
    residual, damping, precision = misfit.residual(), 1e-4, 1.0
    if not residual.isfinite().all():
        raise ValueError("the law has no finite stress at the measured strains")
    while True:
        jacobian, pull = misfit.jacobian(names).mul_(scale), precision * held * residual.square().mean()
        curvatures, axes = torch.linalg.eigh(jacobian.T @ jacobian + pull.diag())
        gradient = jacobian.T @ residual + pull * (point - start)
        cost = residual.square().sum() + pull @ (point - start).square()

        for attempt in range(12):
            inverse = axes / (curvatures.clamp(min=0) + damping * curvatures[-1]) @ axes.T
            step = -inverse @ gradient
            # Geodesic acceleration: bend the step along the narrow valleys that networks have.
            place(point + step / 2)
            bend = misfit.residual() - residual - jacobian @ step / 2
            correction = -4 * inverse @ (jacobian.T @ bend)
            if correction.norm() < step.norm():
                trial = point + step + correction
                place(trial)
                reached = misfit.residual()
                if reached.square().sum() + pull @ (trial - start).square() < cost:
                    point, residual, damping = trial, reached, max(1e-16, damping / (2 if attempt else 6))
                    break
            damping *= 2.0 ** (attempt + 1)
        else:
            place(point)
            misfit.residual()
            return
        if noisy and held.any():
            determined = held.sum() - pull @ (axes.square() @ curvatures.clamp(min=1e-14 * curvatures[-1]).reciprocal())
            precision = (
                (determined / (held * (point - start)).square().sum()).clamp(precision / 2, 2 * precision).item()
            )
        yield residual.norm().item()
