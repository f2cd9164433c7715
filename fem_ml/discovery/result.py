"""What a discovery gives back."""

from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from fem_ml import laws
from fem_ml.discovery.agreement import Agreement
from fem_ml.discovery.estimator import Estimate, trainable
from fem_ml.report import Report

_NORMAL_95 = 1.96


@dataclass
class Discovery:
    #: In plane stress, the sheet; its `law` is the material's own.
    law: laws.Law
    #: The simplest closed form that explains the data. None where a classical law was asked for.
    formula: laws.Formula | None
    estimate: Estimate
    #: For each specimen and curve, in order.
    agreements: list[Agreement]
    stress_unit: str
    #: What the data leaves open.
    notes: list[str] = field(default_factory=list)
    report: Report | None = None

    @torch.no_grad()
    def band(self, grad_u: Tensor) -> tuple[Tensor, Tensor]:
        """The 95% interval of each stress component, two of (..., d, d). It holds where `law.reach` is at most 1."""
        law = self.law.plane_stress() if self.law.incompressible and grad_u.shape[-1] == 2 else self.law
        stress, half = law.stress(grad_u), _NORMAL_95 * self.estimate.deviation(law, grad_u)
        return stress - half, stress + half

    def intervals(self) -> dict[str, tuple[float, float]]:
        """Value and 95% half width of a classical law's or a formula's parameters, and of fibre angles in degrees."""
        law, found, start = self.estimate.law, {}, 0
        for name, values in trainable(law).items():
            block = slice(start, start := start + values.numel())
            covariance, flat = self.estimate.covariance[block, block], values.detach().cpu().numpy().ravel()
            if name == "fibres":
                for k, (x, y, _) in enumerate(flat.reshape(-1, 3)):
                    turn = np.array([-y, x]) / (x * x + y * y)
                    deviation = np.sqrt(turn @ covariance[3 * k : 3 * k + 2, 3 * k : 3 * k + 2] @ turn)
                    found[f"fibre {k + 1} angle"] = (
                        np.degrees(np.arctan2(y, x)) % 180,
                        _NORMAL_95 * np.degrees(deviation),
                    )
            elif not isinstance(law, laws.FormulaNetwork):
                labels = (
                    law.terms
                    if isinstance(law, laws.Formula)
                    else [f"{name}{k + 1}" for k in range(len(flat))]
                    if values.ndim
                    else [name]
                )
                found |= dict(
                    zip(labels, zip(flat, _NORMAL_95 * np.sqrt(covariance.diagonal()), strict=True), strict=True)
                )
        return {name: (float(value), float(half)) for name, (value, half) in found.items()}
