"""The plate that a set of runs shares, and so the only one that a surrogate of them knows."""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from pydantic import Field

from fem_ml.fracture.case import MOST_CELLS, MOST_FRAMES, Case
from fem_ml.fracture.run_files import Runs
from fem_ml.settings import Checked

_MOST_KEYS = 27


class Domain(Checked):
    #: Without its cracks. Imported runs have none.
    case: Case | None
    #: Of the fine grid: rows and columns, and a cell's side in metres.
    shape: tuple[int, int]
    cell: float = Field(gt=0)
    coarsening: int = Field(ge=1, le=MOST_CELLS)
    frames: int = Field(ge=2, le=MOST_FRAMES)
    #: Of the first frame and of the last, in seconds.
    start: float = 0.0
    end: float

    @classmethod
    def of_case(cls, case: Case) -> Self:
        material = case.material.model_copy(update={"length": case.length})
        return cls(
            case=case.changed(cracks=(), material=material),
            shape=case.shape,
            cell=case.cell,
            coarsening=case.coarsening,
            frames=case.frames,
            end=case.loading.duration,
        )

    @classmethod
    def of_runs(cls, runs: Runs) -> Self:
        if runs.case is not None:
            return cls.of_case(runs.case)
        times, cell = runs.file["times"][0], runs.width / runs.solid.shape[1]
        sizes = {"cell": cell, "coarsening": round(runs.cell / cell), "frames": len(times)}
        return cls(case=None, shape=runs.solid.shape, start=times[0], end=times[-1], **sizes)

    @property
    def times(self) -> np.ndarray:
        return np.linspace(self.start, self.end, self.frames)

    @property
    def frame_shape(self) -> tuple[int, int]:
        return -(-self.shape[0] // self.coarsening), -(-self.shape[1] // self.coarsening)

    @property
    def keys(self) -> np.ndarray:
        """Some frames, evenly from the first to the last. A smooth history is interpolated between them."""
        return np.linspace(0, self.frames - 1, min(self.frames, _MOST_KEYS)).round().astype(int)

    @property
    def interpolation(self) -> np.ndarray:
        """(frames, keys): the weights of linear interpolation."""
        return np.stack([np.interp(np.arange(self.frames), self.keys, row) for row in np.eye(len(self.keys))], 1)

    def differences(self, other: "Domain") -> list[str]:
        """What `other` has that this has not. Imported runs name no material or loading, so none can differ."""
        simulated = self.case is not None and other.case is not None
        mine, theirs = (
            d.case.model_dump() if simulated and d.case else d.model_dump(exclude={"case"}) for d in (self, other)
        )
        return list(_differences(mine, theirs))


def _differences(mine: dict[str, Any], theirs: dict[str, Any], prefix: str = "") -> Iterator[str]:
    for name, value in mine.items():
        other = theirs[name]
        if isinstance(value, dict):
            yield from _differences(value, other, f"{name}.")
        elif not (np.isclose(value, other, 1e-6, 0) if isinstance(value, float) and other else value == other):
            yield f"{prefix}{name} is {other}, not {value}"
