"""The distance between measured and re-simulated displacements. Slower, and not biased by noise."""

from collections.abc import Iterator

import torch
from torch import Tensor

from fem_ml.laws import Law
from fem_ml.learn.equilibrium import Experiment
from fem_ml.learn.sensitivity import force_sensitivity
from fem_ml.learn.simulation import Simulated, Simulator


class DisplacementMisfit:
    """Scaled so that its norm is the misfit relative to the measured displacements.

    Load cells share the rows. Each reading weighs as much as `gauge_weight` displacement values that
    are off by the same share of their size.
    """

    def __init__(self, law: Law, experiment: Experiment, guess: Tensor, gauge_weight: float = 100.0) -> None:
        self.law, self._experiment, self._simulator = law, experiment, Simulator(experiment)
        self.displacement, self._free = guess, ~experiment.held
        self._weight = 1 / experiment.displacement[:, self._free].norm()
        per_value = gauge_weight / experiment.displacement[:, self._free].numel()
        self._gauge_weight = (per_value / experiment.readings.square().mean()).sqrt()
        self.solved: list[Simulated] = []

    def residual(self) -> Tensor:
        experiment, self.solved, self._rows = self._experiment, [], []
        for case, guess in enumerate(self.displacement):
            state = self._simulator.solve(self.law, case, guess)
            if state is None:
                return guess.new_full((1,), torch.nan)
            self.solved.append(state)
            field = (state.displacement - experiment.displacement[case])[self._free]
            gauges = (experiment.gauges * state.forces).sum((1, 2)) - experiment.readings[case]
            self._rows.append(torch.cat([field * self._weight, gauges * self._gauge_weight]))
        return torch.cat(self._rows)

    def blocks(self, names: list[str]) -> Iterator[tuple[Tensor, Tensor]]:
        experiment, free = self._experiment, self._simulator.free
        self.displacement = torch.stack([state.displacement for state in self.solved])
        gauges = experiment.gauges.flatten(1).cpu().numpy()
        for group in experiment.body.groups(len(experiment)):
            slopes = force_sensitivity(self.law, names, experiment.body, self.displacement[group]).flatten(1, 2)
            for rows, state, direct in zip(self._rows[group], self.solved[group], slopes.cpu().numpy(), strict=True):
                field = -state.factor.solve(direct[free])
                readings = gauges @ direct + (gauges @ state.stiffness)[:, free] @ field
                parts = (field, self._weight), (readings, self._gauge_weight)
                yield rows, torch.cat([torch.from_numpy(part).to(rows) * weight for part, weight in parts])
