"""What the training runs look like on average. It scales a network, bounds its inputs, and is the null to beat."""

from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor, nn

from fem_ml.fracture.quantities import crack_lengths
from fem_ml.fracture.surrogates.domain import Domain
from fem_ml.fracture.surrogates.examples import Examples


class Statistics(nn.Module):
    #: At the key frames: (k, 3, ny, nx) in Pa, and (k, ny, nx), how often a cell has cracked since the start.
    stress: Tensor
    growth: Tensor
    #: Of `Examples.series`: the mean (frames, 13), and each column's deviation from it.
    series: Tensor
    series_unit: Tensor
    #: The root mean square of the stress about its mean.
    stress_unit: Tensor
    survival: Tensor
    #: (2, 2): the least and most of the initial cracks' `extents`.
    extents: Tensor

    def __init__(self, domain: Domain) -> None:
        super().__init__()
        grid, keys = domain.frame_shape, len(domain.keys)
        shapes = {"stress": (keys, 3, *grid), "growth": (keys, *grid), "series": (domain.frames, 13)}
        for name, shape in (
            shapes | {"series_unit": (13,), "stress_unit": (), "survival": (), "extents": (2, 2)}
        ).items():
            self.register_buffer(name, torch.ones(shape))

    def gather(self, batches: Iterable[Examples]) -> None:
        """From examples at the key frames."""
        totals: list = [0] * 6
        sizes = []
        for batch in batches:
            stress, series, damage = batch.stress.double(), batch.series.double(), batch.damage
            parts = stress, stress.square(), series, series.square(), damage - damage[:, :1], batch.survival
            totals = [total + part.sum(0) for total, part in zip(totals, parts, strict=True)]
            sizes += [extents(onset == 0) for onset in batch.fine_onset.numpy()]
        stress, stress_squares, series, series_squares, growth, survival = (total / len(sizes) for total in totals)
        self.stress, self.growth, self.series, self.survival = stress.float(), growth, series.float(), survival
        self.stress_unit = _unit((stress_squares - stress.square()).mean(), stress_squares.mean())
        self.series_unit = _unit((series_squares - series.square()).mean(0), series_squares.mean(0))
        self.extents = torch.tensor(np.array([np.min(sizes, 0), np.max(sizes, 0)])).float()


def extents(cracked: np.ndarray) -> tuple[float, float]:
    """The number of cracked cells, and the longest crack's length in cells."""
    return cracked.sum(), crack_lengths(cracked, 1.0).max(initial=0)


def _unit(variance: Tensor, square: Tensor) -> Tensor:
    """Runs may all agree, or lack the quantity."""
    return torch.where(square > 0, variance.maximum(1e-4 * square).sqrt(), 1).float()
