"""What a discovery gives back."""

from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from fem_ml import laws
from fem_ml.discovery.agreement import Agreement
from fem_ml.discovery.estimator import Estimate
from fem_ml.discovery.parameters import positions, trainable, values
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
        law, covariance, found = self.estimate.law, self.estimate.covariance, {}
        vector, halves = values(law), _NORMAL_95 * np.sqrt(covariance.diagonal())
        if not isinstance(law, laws.FormulaNetwork):
            found = {name: (float(v), float(h)) for name, v, h in zip(_labels(law), vector, halves, strict=False)}
        for number, at in enumerate(np.reshape(positions(law, "fibres"), (-1, 3))[:, :2], 1):
            x, y = vector[at]
            turn = np.degrees([-y, x]) / (x * x + y * y)
            half = _NORMAL_95 * np.sqrt(turn @ covariance[np.ix_(at, at)] @ turn)
            found[f"fibre {number} angle"] = float(np.degrees(np.arctan2(y, x)) % 180), float(half)
        return {name: interval for name, interval in found.items() if not name.startswith("fibres")}


def _labels(law: laws.Law) -> list[str]:
    if isinstance(law, laws.Formula):
        return law.terms
    return [f"{name}{k + 1}" if v.ndim else name for name, v in trainable(law).items() for k in range(v.numel())]
