"""A specimen re-simulated with a law, and how far that is from what was measured."""

from dataclasses import dataclass

import numpy as np
import torch

from fem_ml.laws import Law
from fem_ml.learn import Experiment
from fem_ml.learn.displacement_misfit import DisplacementMisfit

_TOLERATED_FORCE_ERROR, _TOLERATED_DRIFT = 0.05, 0.01


@dataclass
class Replay:
    #: (s, n, d)
    displacement: np.ndarray
    #: (s, g)
    readings: np.ndarray
    force_error: float
    #: Relative to the measured displacements, less their mean.
    displacement_error: float
    #: The part of that error which neighbouring nodes share, as they do not share white noise.
    drift: float

    @classmethod
    @torch.no_grad()
    def of(cls, law: Law, experiment: Experiment) -> "Replay":
        displacement, readings = DisplacementMisfit(law, experiment).simulate()
        errors, measured = displacement - experiment.displacement, experiment.displacement
        size = (measured - measured.mean(1, keepdim=True)).square().mean().sqrt()
        cells = experiment.body.cells
        shared = (errors[:, cells[:, 0]] * errors[:, cells[:, 1]]).mean().clamp(min=0).sqrt()
        relative = (
            (readings - experiment.readings).norm() / experiment.readings.norm(),
            errors.square().mean().sqrt() / size,
            shared / size,
        )
        return cls(displacement.cpu().numpy(), readings.cpu().numpy(), *(value.item() for value in relative))

    def require_agreement(self, isotropic: bool) -> None:
        if self.force_error > _TOLERATED_FORCE_ERROR or self.drift > _TOLERATED_DRIFT:
            raise ValueError(
                f"no {'isotropic ' * isotropic}elastic law explains it: the best misses the forces by "
                f"{self.force_error:.1%} and the displacements by {self.drift:.1%} beyond their noise. Check the "
                f"grips and the signs of the forces, and whether the material is {'anisotropic, ' * isotropic}"
                "plastic or viscous"
            )
