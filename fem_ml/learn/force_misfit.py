"""The out-of-balance forces of a law on measured displacements. Fast, and exact on clean data."""

import torch
from torch import Tensor

from fem_ml.laws import Law
from fem_ml.learn.experiment import Experiment
from fem_ml.learn.sensitivity import force_sensitivity
from fem_ml.learn.simulation import Simulator


class ForceMisfit:
    """Scaled so that its norm is the typical imbalance relative to the applied forces.

    With `smooth`, the imbalance is weighed by the motion that it would cause in a linear body. Noise
    then counts about as little as it does in the displacements, not as much as in their second derivatives.
    """

    def __init__(self, law: Law, experiment: Experiment, smooth: bool = False) -> None:
        self.law, self._experiment = law, experiment
        self._linear = Simulator(experiment).linear() if smooth else None
        self._known = self._observe(experiment.loads * ~experiment.held, experiment.readings)
        sizes = self._known.norm(dim=1, keepdim=True)
        # Light load cases count as much as heavy ones, short of dividing by nothing.
        self._weights = 1 / (sizes.clamp(min=0.05 * sizes.max()) * len(experiment) ** 0.5)

    def residual(self) -> Tensor:
        experiment = self._experiment
        forces = experiment.body.internal_forces(self.law, experiment.displacement)
        return ((self._observe(forces) - self._known) * self._weights).flatten()

    def jacobian(self, names: list[str]) -> Tensor:
        body, fields = self._experiment.body, self._experiment.displacement
        blocks = [
            self._observe(force_sensitivity(self.law, names, body, fields[group])) for group in body.groups(len(fields))
        ]
        return torch.cat(blocks).mul_(self._weights[..., None]).flatten(0, 1)

    def _observe(self, forces: Tensor, readings: Tensor | float = 0.0) -> Tensor:
        """What can be known of nodal forces (s, n, d, ...): free components, then load cells. (s, rows, ...)."""
        experiment = self._experiment
        free = forces[:, ~experiment.held]
        gauges = torch.einsum("gnd,snd...->sg...", experiment.gauges, forces) + readings
        if self._linear is not None:
            columns = free.movedim(1, 0)
            motion, relief = self._linear.response(columns.flatten(1))
            free = (motion / len(motion) ** 0.5).reshape(columns.shape).movedim(0, 1)
            gauges = gauges - relief.reshape(len(relief), *columns.shape[1:]).movedim(0, 1)
        return torch.cat([free, gauges], 1)
