"""Runs as tensors, read from their files a batch at a time."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from fem_ml.fracture.run_files import Runs
from fem_ml.fracture.surrogates.domain import Domain

#: Columns of `Examples.series`.
COUNT, FRACTION, MAX_STRESS, LENGTHS = 0, 1, 2, slice(3, None)


@dataclass
class Examples:
    """A batch of b runs, at k of their frames."""

    #: (k,), on the CPU: which frames.
    frames: Tensor
    #: (b, fine ny, fine nx) and (b, ny, nx): each cell's first cracked frame.
    fine_onset: Tensor
    onset: Tensor
    #: (b, k, 3, ny, nx), in Pa.
    stress: Tensor
    #: (b, all frames, 13): crack count, damaged fraction, maximum stress, and the ten classes of length.
    series: Tensor
    #: (b,): the frame of failure, or the last.
    survival: Tensor

    @property
    def damage(self) -> Tensor:
        """(b, k, ny, nx), 0 or 1."""
        return (self.onset[:, None] <= self.frames.to(self.onset)[:, None, None]).float()

    def to(self, device: torch.device) -> Self:
        return replace(self, **{field.name: getattr(self, field.name).to(device) for field in fields(self)[1:]})

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        return cls(parts[0].frames, *(torch.cat([getattr(p, field.name) for p in parts]) for field in fields(cls)[1:]))


class Corpus:
    """The runs of several files of one plate."""

    def __init__(self, paths: Sequence[str | Path]) -> None:
        if not paths:
            raise ValueError("give at least one file of runs")
        self.files = [Runs(path) for path in paths]
        self.domain, self.solid = Domain.of_runs(self.files[0]), self.files[0].solid
        for runs in self.files:
            if "fine_onset" not in runs.file:
                raise ValueError(f"{runs.path} holds predictions; give simulated or imported runs")
            outline = [] if np.array_equal(runs.solid, self.solid) else ["its outline differs"]
            if differences := self.domain.differences(Domain.of_runs(runs)) or outline:
                raise ValueError(f"{runs.path} holds another plate than {paths[0]}: {'; '.join(differences)}")
        self._places = [(runs, row) for runs in self.files for row in range(len(runs))]

    def __len__(self) -> int:
        return len(self._places)

    def read(self, indices: Sequence[int] | np.ndarray, frames: np.ndarray) -> Examples:
        rows = [self._read(*self._places[index], frames) for index in indices]
        return Examples(
            torch.from_numpy(frames), *(torch.from_numpy(np.stack(part)) for part in zip(*rows, strict=True))
        )

    def _read(self, runs: Runs, row: int, frames: np.ndarray) -> tuple[Any, ...]:
        data = runs.datasets
        stress = (
            np.stack([data["stress"][row, frame] for frame in frames])
            if len(frames) < self.domain.frames
            else data["stress"][row]
        )
        stress = stress * data["stress_scale"][row][frames, None, None, None]
        names = "crack_count", "damaged_fraction", "max_stress", "length_counts"
        series, failure = np.column_stack([data[name][row] for name in names]), data["failure_time"][row]
        survival = self.domain.frames - 1 if failure < 0 else abs(data["times"][row] - failure).argmin()
        if not (np.isfinite(series).all() and np.isfinite(stress).all()):
            raise ValueError(f"{runs.path}: run {row} holds NaN or infinity")
        return data["fine_onset"][row], data["onset"][row], stress, series.astype(np.float32), np.float32(survival)


class Cache:
    """A corpus's runs on a device. As many stay there as `budget` bytes hold; the others are read each time."""

    def __init__(self, corpus: Corpus, frames: np.ndarray, device: torch.device, budget: float) -> None:
        self._corpus, self._frames, self._device, self._left = corpus, frames, device, budget
        self._kept: dict[int, Examples] = {}

    def read(self, indices: np.ndarray) -> Examples:
        return Examples.joined([self._kept.get(index) or self._load(index) for index in indices])

    def _load(self, index: int) -> Examples:
        run = self._corpus.read([index], self._frames).to(self._device)
        self._left -= sum(tensor.nbytes for tensor in vars(run).values())
        if self._left >= 0:
            self._kept[index] = run
        return run
