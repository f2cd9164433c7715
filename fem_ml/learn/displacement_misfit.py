"""The distance between measured and re-simulated displacements. Slower, and not biased by noise."""

from collections.abc import Iterable
from functools import partial

import torch
from torch import Tensor

from fem_ml.laws import Law
from fem_ml.learn.experiment import Experiment
from fem_ml.learn.resimulation import Resimulation
from fem_ml.learn.sensitivity import force_sensitivity

# A load cell is taken to be ten times as precise, for its size, as one displacement value.
_GAUGE_WEIGHT = 100


class DisplacementMisfit:
    """Scaled so that its norm is the misfit relative to the measured displacements.

    The load cells' readings are rows too.
    """

    def __init__(self, law: Law, experiment: Experiment) -> None:
        self.law, self._experiment, self._resimulation = law, experiment, Resimulation(experiment)
        values = experiment.displacement[:, ~experiment.held]
        self._weights = 1 / values.norm(), (_GAUGE_WEIGHT / values.numel() / experiment.readings.square().mean()).sqrt()

    def simulate(self) -> tuple[Tensor, Tensor]:
        """The law's own displacements (s, n, d) and load-cell readings (s, g)."""
        self._resimulation.require(self.law)
        self._resimulation.accept()
        return self._resimulation.displacement, self._resimulation.readings

    def allow_for_mesh(self) -> bool:
        """Let part of the misfit be the mesh's own error, if a finer mesh explains much of it."""
        before = self.residual().norm()
        return self._resimulation.allow_for_mesh(self.law) and bool(self.residual().norm() < 0.9 * before)

    def residual(self) -> Tensor:
        if not self._resimulation.run(self.law):
            return self._weights[0].new_full((self._resimulation.rows,), torch.nan)
        return self._stacked(map(self._resimulation.errors, range(len(self._experiment))))

    def jacobian(self, names: list[str]) -> Tensor:
        self._resimulation.accept()
        return self._stacked(self._resimulation.slopes(partial(force_sensitivity, self.law, names)))

    def _stacked(self, cases: Iterable[tuple[Tensor, ...]]) -> Tensor:
        return torch.cat([rows * weight for case in cases for rows, weight in zip(case, self._weights, strict=False)])
