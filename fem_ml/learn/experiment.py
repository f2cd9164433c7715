"""The measurements that equilibrium ties to a law."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse
import torch
from torch import Tensor

from fem_ml.learn.equilibrium import Equilibrium


@dataclass(frozen=True)
class View:
    """A displacement field measured at m places, which need not be the nodes. All rows are equally noisy."""

    #: (m, n): nodal values to measured ones.
    matrix: scipy.sparse.csr_array
    #: (m, d)
    values: np.ndarray


@dataclass(frozen=True)
class Experiment:
    """What was measured on one body in s load cases. It holds no stress."""

    body: Equilibrium
    #: (s, n, d)
    displacement: Tensor
    #: (n, d), boolean: components that a support imposes, so that their nodal forces are unknown.
    held: Tensor
    #: (s, n, d): nodal forces applied to the other components.
    loads: Tensor
    #: (g, n, d), 0 or 1: for each load cell, the held components whose forces it sums.
    gauges: Tensor
    #: (s, g): what the load cells read.
    readings: Tensor
    #: What was seen in each case, if not `displacement` itself, which is then an estimate.
    views: tuple[View, ...] | None = None
    #: (q, n, d): ways in which the supports may have moved other than `displacement` says. The views decide.
    motions: Tensor | None = None

    @classmethod
    def of(
        cls,
        body: Equilibrium,
        displacement: np.ndarray,
        held: np.ndarray,
        loads: np.ndarray | None = None,
        gauges: np.ndarray | None = None,
        readings: np.ndarray | None = None,
    ) -> "Experiment":
        """From arrays, checked. Leave out `loads`, or `gauges` and `readings`, where there are none."""
        field, s, g = body.mesh.points.shape, len(displacement), 0 if gauges is None else len(gauges)
        given = {
            "displacement": (displacement, (s, *field)),
            "held": (held, field),
            "loads": (loads, (s, *field)),
            "gauges": (gauges, (g, *field)),
            "readings": (readings, (s, g)),
        }
        tensors: dict[str, Any] = {}
        for name, (values, shape) in given.items():
            values = np.zeros(shape) if values is None else np.asarray(values, float)
            if values.shape != shape:
                raise ValueError(f"{name} must have shape {shape}, not {values.shape}")
            if not np.isfinite(values).all():
                raise ValueError(f"{name} holds NaN or infinity")
            tensors[name] = torch.tensor(
                values, dtype=torch.bool if name == "held" else torch.float64, device=body.device
            )
        experiment = cls(body, **tensors)
        if (
            not (experiment.loads[:, ~experiment.held].any() or experiment.readings.any())
            or not experiment.displacement.any()
        ):
            raise ValueError("a law cannot be learned without a non-zero force and a non-zero displacement")
        return experiment

    def __len__(self) -> int:
        return len(self.displacement)

    def __getitem__(self, cases: slice | Tensor) -> "Experiment":
        views = self.views and tuple(
            self.views[case] for case in torch.arange(len(self), device=self.body.device)[cases].tolist()
        )
        kept = {name: getattr(self, name)[cases] for name in ("displacement", "loads", "readings")}
        return replace(self, views=views, **kept)
