"""The distance between measured and re-simulated displacements. Slower, and not biased by noise."""

import torch
from torch import Tensor

from fem_ml.laws import Law
from fem_ml.learn.equilibrium import Experiment
from fem_ml.learn.sensitivity import force_sensitivity
from fem_ml.learn.simulation import Simulated, Simulator

# A load cell is taken to be ten times as precise, for its size, as one displacement value.
_GAUGE_WEIGHT = 100


class DisplacementMisfit:
    """Scaled so that its norm is the misfit relative to the measured displacements.

    The load cells' readings are rows too.
    """

    def __init__(self, law: Law, experiment: Experiment) -> None:
        self.law, self._experiment, self._simulator = law, experiment, Simulator(experiment)
        self._guesses, self._free = experiment.displacement, ~experiment.held
        self._weight = 1 / experiment.displacement[:, self._free].norm()
        per_value = _GAUGE_WEIGHT / experiment.displacement[:, self._free].numel()
        self._gauge_weight = (per_value / experiment.readings.square().mean()).sqrt()
        self._solved: list[Simulated] = []

    def simulate(self) -> tuple[Tensor, Tensor]:
        """The law's own displacements (s, n, d) and load-cell readings (s, g)."""
        if self.residual().isnan().any():
            raise ValueError("the best law finds no equilibrium near the measured fields; check the supports")
        fields, forces = (
            torch.stack([getattr(state, name) for state in self._solved]) for name in ("displacement", "forces")
        )
        return fields, torch.einsum("gnd,snd->sg", self._experiment.gauges, forces)

    def residual(self) -> Tensor:
        experiment, self._solved, rows = self._experiment, [], []
        for case, guess in enumerate(self._guesses):
            state = self._simulator.solve(self.law, case, guess)
            if state is None:
                return guess.new_full((len(experiment) * (int(self._free.sum()) + len(experiment.gauges)),), torch.nan)
            self._solved.append(state)
            gauges = (experiment.gauges * state.forces).sum((1, 2)) - experiment.readings[case]
            rows += [
                (state.displacement - experiment.displacement[case])[self._free] * self._weight,
                gauges * self._gauge_weight,
            ]
        return torch.cat(rows)

    def jacobian(self, names: list[str]) -> Tensor:
        experiment, rows = self._experiment, []
        self._guesses = torch.stack([state.displacement for state in self._solved])
        for group in experiment.body.groups(len(experiment)):
            slopes = force_sensitivity(self.law, names, experiment.body, self._guesses[group])
            for state, direct in zip(self._solved[group], slopes, strict=True):
                motion, relief = state.stiffness.response(direct[self._free])
                rows += [
                    -motion * self._weight,
                    (torch.tensordot(experiment.gauges, direct) - relief) * self._gauge_weight,
                ]
        return torch.cat(rows)
