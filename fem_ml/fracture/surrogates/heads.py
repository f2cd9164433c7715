"""The quantities of interest of the fine grid, with 90% intervals, straight from a plate's features."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from fem_ml.fracture.quantities import Quantities, length_edges, measure
from fem_ml.fracture.surrogates.domain import Domain
from fem_ml.fracture.surrogates.examples import COUNT, FRACTION, LENGTHS, MAX_STRESS, Examples
from fem_ml.fracture.surrogates.losses import LIMITS
from fem_ml.fracture.surrogates.statistics import Statistics

_HIDDEN, _POOLED, _COLUMNS = 192, 64, 13
# Failure is counted in this share of all frames.
_SURVIVAL_UNIT = 0.2
# Single curves weigh as much as three classes of length.
_WEIGHTS = torch.tensor([2.0, 2.0, 2.0] + [0.7] * 10)
_BOUNDED = {"crack_count": COUNT, "damaged_fraction": FRACTION, "max_stress": MAX_STRESS}


class Heads(nn.Module):
    """Outputs have a first axis of three: the central value, the lower limit and the upper limit."""

    interpolation: Tensor
    #: From validation runs, for the 13 series and then survival: what is added to the centre, and to each limit.
    shifts: Tensor
    widenings: Tensor

    def __init__(self, domain: Domain, widths: Sequence[int]) -> None:
        super().__init__()
        self.domain, self._keys = domain, len(domain.keys)
        self.local = nn.ModuleList(nn.Conv2d(width, _POOLED, 1) for width in widths)
        self.rows = nn.Linear(_POOLED, _POOLED)
        self.hidden = nn.Sequential(nn.Linear(_POOLED * (len(widths) + 1), _HIDDEN), nn.ReLU(True))
        self.output = nn.Linear(_HIDDEN, 3 * (self._keys * _COLUMNS + 1))
        self.output.weight.data *= 0.1
        self.register_buffer("interpolation", torch.tensor(domain.interpolation).float(), persistent=False)
        self.register_buffer("shifts", torch.zeros(_COLUMNS + 1))
        self.register_buffer("widenings", torch.ones(_COLUMNS + 1))

    def forward(self, levels: Sequence[Tensor]) -> dict[str, Tensor]:
        """In units of the training runs' scatter: "series" (3, b, frames, 13) and "survival" (3, b)."""
        local = [layer(level).relu_() for layer, level in zip(self.local, levels, strict=True)]
        # A plate fails along its weakest band.
        weakest = self.rows(local[-2].mean(3).mT).amax(1)
        values = self.output(self.hidden(torch.cat([*(part.mean((2, 3)) for part in local), weakest], 1))).float()
        centre, below, above = values.unflatten(1, (3, -1)).unbind(1)
        values = torch.stack(
            [centre, centre.detach() - nn.functional.softplus(below), centre.detach() + nn.functional.softplus(above)]
        )
        with torch.autocast(values.device.type, enabled=False):
            return {
                "series": self.interpolation @ values[..., 1:].unflatten(2, (self._keys, -1)),
                "survival": values[..., 0],
            }

    def targets(self, examples: Examples, statistics: Statistics) -> dict[str, Tensor]:
        """The series are changes since the first frame, which is known."""
        changes = examples.series - examples.series[:, :1] - (statistics.series - statistics.series[0])
        survival = (examples.survival - statistics.survival) / (_SURVIVAL_UNIT * self.domain.frames)
        return {"series": changes / self._units(statistics), "survival": survival}

    def calibrate(self, ours: dict[str, Tensor], true: dict[str, Tensor]) -> None:
        """Remove the bias of maximum stress and of survival, and scale each interval until it covers 90%."""
        pairs = [(ours["series"][..., column], true["series"][..., column]) for column in range(_COLUMNS)]
        for column, ((centre, low, high), values) in enumerate([*pairs, (ours["survival"], true["survival"])]):
            self.shifts[column] = (values - centre).mean() * (column in (MAX_STRESS, _COLUMNS))
            needed = torch.maximum(
                (values - centre) / (high - centre + 1e-9), (centre - values) / (centre - low + 1e-9)
            )
            self.widenings[column] = float(np.quantile(needed.cpu(), LIMITS[1] - LIMITS[0], method="higher"))

    def quantities(
        self,
        outputs: dict[str, Tensor],
        statistics: Statistics,
        cracks: np.ndarray,
        times: np.ndarray,
        solid: np.ndarray,
    ) -> list[Quantities]:
        domain, first = self.domain, np.zeros((len(cracks), 1, _COLUMNS), np.float32)
        broken = np.zeros(len(cracks), bool)
        for index, (row, cracked) in enumerate(zip(first[:, 0], cracks, strict=True)):
            start = measure((~cracked).view(np.int8).astype(np.int16), domain.cell, times[:1], times[:1], solid)
            row[COUNT], row[FRACTION], row[LENGTHS] = (
                start.crack_count[0],
                start.damaged_fraction[0],
                start.length_counts,
            )
            broken[index] = start.failure_time is not None
        first[..., MAX_STRESS] = statistics.series[0, MAX_STRESS].item()

        changes = self._calibrated(outputs["series"], slice(-1)) * self._units(statistics)
        changes[:, :, 0] = 0
        series = ((changes + statistics.series - statistics.series[0]).cpu().numpy() + first).clip(0)
        series[..., FRACTION] = np.maximum.accumulate(series[..., FRACTION], -1)
        series[1], series[2] = series.min(0), series.max(0)
        counts = series[0, ..., COUNT].round().astype(np.int32)
        lengths = _apportioned(series[0, ..., LENGTHS], counts)
        survival = self._calibrated(outputs["survival"], -1) * _SURVIVAL_UNIT * domain.frames + statistics.survival
        frames = survival.round().clamp(1, domain.frames - 1).long().cpu().numpy() * ~broken
        edges = length_edges(domain.cell * domain.shape[1])
        return [
            Quantities(
                times,
                counts[k],
                lengths[k],
                edges,
                series[0, k, :, FRACTION],
                series[0, k, :, MAX_STRESS],
                float(times[frames[0, k]]) if frames[0, k] < domain.frames - 1 else None,
                {name: series[1:, k, :, column] for name, column in _BOUNDED.items()}
                | {"failure_time": times[[frames[:, k].min(), frames[:, k].max()]]},
            )
            for k in range(len(cracks))
        ]

    def _calibrated(self, values: Tensor, columns: slice | int) -> Tensor:
        limits = values[0] + (values[1:] - values[0]) * self.widenings[columns]
        return torch.cat([values[:1] + self.shifts[columns], limits])

    def _units(self, statistics: Statistics) -> Tensor:
        units = statistics.series_unit.clone()
        units[LENGTHS] = units[LENGTHS].square().mean().sqrt()
        return units / _WEIGHTS.to(units)


def _apportioned(shares: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """Whole numbers near `shares` (..., classes) that add up to `totals` (...), by largest remainders."""
    shares = (shares + 1e-6) * (totals / (shares + 1e-6).sum(-1))[..., None]
    whole = shares.astype(np.int32)
    ranks = (whole - shares).argsort(-1).argsort(-1)
    return whole + (ranks < (totals - whole.sum(-1))[..., None])
