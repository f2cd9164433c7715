"""The quantities of interest of a run, whether it was simulated, imported or predicted.

Cracks never heal, so all frames of damage are one image: the `onset`, each cell's first cracked frame.
"""

from dataclasses import dataclass, field

import numpy as np
from numba import njit

#: A cell is cracked above this damage. Cracked cells that touch, if only at a corner, are one crack.
CRACKED = 0.9
#: The onset of a cell that does not crack.
NEVER = np.iinfo(np.int16).max
#: Between the classes of crack length, as shares of the plate's width.
CLASS_LIMITS = np.array([0.05, 0.075, 0.125, 0.175, 0.25, 0.35, 0.5, 0.7, 0.95])
# A crack's extent is taken along this many directions, which is right to 0.12%.
_DIRECTIONS = 32


@dataclass(frozen=True)
class Quantities:
    """Arrays have a row for each frame."""

    times: np.ndarray
    crack_count: np.ndarray
    #: (frames, 10): the number of cracks in each class of length.
    length_counts: np.ndarray
    #: (11,): the classes' limits in metres.
    length_edges: np.ndarray
    damaged_fraction: np.ndarray
    #: The largest yy stress, in Pa.
    max_stress: np.ndarray
    #: When one crack first spans the width, or None if the plate never fails.
    failure_time: float | None
    #: Of a prediction: the lower and upper limits (2, ...) of some of the above, by name. They hold 90% of plates.
    intervals: dict[str, np.ndarray] = field(default_factory=dict)

    @property
    def survival(self) -> float:
        """The failure time, or the last frame's."""
        return float(self.times[-1]) if self.failure_time is None else self.failure_time


def onset_of(damage: np.ndarray) -> np.ndarray:
    """Frames (frames, ny, nx), boolean or from 0 to 1 -> (ny, nx)."""
    cracked = np.asarray(damage) > CRACKED
    return np.where(cracked.any(0), cracked.argmax(0), NEVER).astype(np.int16)


def length_edges(width: float) -> np.ndarray:
    return np.array([0, *CLASS_LIMITS * width, np.inf])


def measure(
    onset: np.ndarray, cell: float, times: np.ndarray, max_stress: np.ndarray, solid: np.ndarray | None = None
) -> Quantities:
    """Of an onset (ny, nx) on square cells of side `cell`. Gaps in `solid` help a crack to span the width."""
    frames, width = len(times), onset.shape[1]
    counts, failure, _ = _grow(onset, frames, CLASS_LIMITS * width)
    if solid is not None and not solid.all():
        failure = _grow(np.where(solid, onset, 0).astype(onset.dtype), frames, CLASS_LIMITS * width)[1]
    cracked = np.bincount(onset[onset < frames], minlength=frames).cumsum()
    fraction = cracked / (onset.size if solid is None else solid.sum())
    failure_time = float(times[failure]) if failure < frames else None
    return Quantities(times, counts.sum(1), counts, length_edges(width * cell), fraction, max_stress, failure_time)


def crack_lengths(cracked: np.ndarray, cell: float) -> np.ndarray:
    """In one frame (ny, nx), the longest first: the distance between each one's furthest cells, plus one cell."""
    lengths = _grow(onset_of(cracked[None]), 1, CLASS_LIMITS)[2]
    return np.sort(lengths[lengths > 0])[::-1] * cell


@njit(cache=True)
def root(parents: np.ndarray, index: int) -> int:
    while parents[index] != index:
        parents[index] = parents[parents[index]]
        index = parents[index]
    return index


@njit(cache=True)
def _grow(onset: np.ndarray, frames: int, limits: np.ndarray) -> tuple[np.ndarray, int, np.ndarray]:
    """Add cells in the order that they crack, to a union-find forest. Counts by class, failure frame, last lengths."""
    (ny, nx), flat = onset.shape, onset.ravel()
    cells = np.flatnonzero(flat < frames)
    cells, angles = cells[np.argsort(flat[cells], kind="mergesort")], np.arange(2 * _DIRECTIONS) * np.pi / _DIRECTIONS
    cosines, sines = np.cos(angles), np.sin(angles)
    numbers, parents = np.full((ny + 2, nx + 2), -1), np.arange(len(cells))
    reaches, lengths = np.empty((len(cells), 2 * _DIRECTIONS), np.float32), np.zeros(len(cells))
    changes, failure = np.zeros((frames, len(limits) + 1), np.int32), frames
    for new, cell in enumerate(cells):
        j, i, frame = cell // nx, cell % nx, flat[cell]
        numbers[j + 1, i + 1], reaches[new] = new, i * cosines + j * sines
        for neighbour in numbers[j : j + 3, i : i + 3].flat:
            old = root(parents, neighbour) if neighbour >= 0 else new
            if old != new:
                changes[frame, np.searchsorted(limits, lengths[old])] -= 1
                parents[old], lengths[old], reaches[new] = new, 0, np.maximum(reaches[new], reaches[old])
        lengths[new] = (reaches[new, :_DIRECTIONS] + reaches[new, _DIRECTIONS:]).max() + 1
        changes[frame, np.searchsorted(limits, lengths[new])] += 1
        if reaches[new, 0] + reaches[new, _DIRECTIONS] > nx - 1.5:
            failure = min(failure, frame)
    for frame in range(1, frames):
        changes[frame] += changes[frame - 1]
    return changes, failure, lengths
