"""The out-of-balance forces of a law on measured displacements. Fast, and exact on clean data."""

from collections.abc import Iterator

from torch import Tensor

from fem_ml.laws import Law
from fem_ml.learn.equilibrium import Experiment
from fem_ml.learn.sensitivity import force_sensitivity


class ForceMisfit:
    """Scaled so that its norm is the typical imbalance relative to the applied forces."""

    def __init__(self, law: Law, experiment: Experiment) -> None:
        self.law, self._experiment, self._known = law, experiment, experiment.known_forces()
        sizes = self._known.norm(dim=1, keepdim=True)
        # Light load cases count as much as heavy ones, short of dividing by nothing.
        self._weights = 1 / (sizes.clamp(min=0.05 * sizes.max()) * len(experiment) ** 0.5)

    def residual(self) -> Tensor:
        experiment = self._experiment
        forces = experiment.body.internal_forces(self.law, experiment.displacement)
        self._rows = (experiment.observe(forces) - self._known) * self._weights
        return self._rows.flatten()

    def blocks(self, names: list[str]) -> Iterator[tuple[Tensor, Tensor]]:
        experiment = self._experiment
        for group in experiment.body.groups(len(experiment)):
            slopes = force_sensitivity(self.law, names, experiment.body, experiment.displacement[group])
            yield self._rows[group].flatten(), (experiment.observe(slopes) * self._weights[group, :, None]).flatten(0, 1)
