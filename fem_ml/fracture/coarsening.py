"""Cracks on a coarser grid: the paper's way, and one that keeps them apart until they really join."""

import numpy as np
from numba import njit

from fem_ml.fracture.quantities import NEVER, root

_PAPER_FACTOR, _PAPER_THRESHOLD = 8, 0.11


def paper_shape(fine: tuple[int, ...]) -> tuple[int, int]:
    return -(-fine[0] // _PAPER_FACTOR), -(-fine[1] // _PAPER_FACTOR)


def coarsen_as_the_paper(onset: np.ndarray, frames: int) -> np.ndarray:
    """Lanczos resampling of each frame's cracks by a factor of 8, then a threshold of 0.11. Onset in, onset out."""
    from PIL import Image

    shape = paper_shape(onset.shape)
    coarse = np.full(shape, NEVER, np.int16)
    for frame in np.unique(onset[onset < frames])[::-1]:
        image = Image.fromarray((onset <= frame).astype(np.float32)).resize(shape[::-1], Image.Resampling.LANCZOS)
        coarse[np.asarray(image) > _PAPER_THRESHOLD] = frame
    return coarse


@njit(cache=True)
def coarsen(onset: np.ndarray, factor: int) -> np.ndarray:
    """Onset in, onset out. A block cracks with its first fine cell, but waits while that would mislead.

    It would if it touched a block of a crack that its own has not joined, or spanned the width too soon.
    """
    if factor == 1:
        return onset
    (ny, nx), flat = onset.shape, onset.ravel()
    cells = np.flatnonzero(flat < NEVER)
    cells = cells[np.argsort(flat[cells], kind="mergesort")]
    my, mx = -(-ny // factor), -(-nx // factor)
    numbers, parents = np.full((ny + 2, nx + 2), -1), np.arange(len(cells))
    # Bits 1 and 2: the crack touches the left and right edge. Bits 4 and 8: its blocks do.
    edges, coarse = np.zeros(len(cells), np.uint8), np.full((my, mx), NEVER, np.int16)
    owners, filled = np.full((my + 2, mx + 2), -1), np.zeros(my * mx, np.int32)
    blocks, waiting = cells // nx // factor * mx + cells % nx // factor, np.zeros(len(cells), np.bool_)
    for new, cell in enumerate(cells):
        j, i, frame = cell // nx, cell % nx, flat[cell]
        numbers[j + 1, i + 1], edges[new], waiting[new] = new, (i == 0) + 2 * (i == nx - 1), True
        filled[blocks[new]] += 1
        for neighbour in numbers[j : j + 3, i : i + 3].flat:
            old = root(parents, neighbour) if neighbour >= 0 else new
            if old != new:
                parents[old], edges[new] = new, edges[new] | edges[old]
        if new + 1 < len(cells) and flat[cells[new + 1]] == frame:
            continue
        # The fullest blocks go first, so that a tip gives way to the crack that it approaches.
        candidates = np.flatnonzero(waiting)
        for candidate in candidates[np.argsort(-filled[blocks[candidates]], kind="mergesort")]:
            crack, j, i = root(parents, candidate), blocks[candidate] // mx, blocks[candidate] % mx
            touched = edges[crack] | 4 * (i == 0) | 8 * (i == mx - 1)
            waits = touched & 12 == 12 and touched & 3 != 3
            for owner in owners[j : j + 3, i : i + 3].flat:
                waits |= owner >= 0 and root(parents, owner) != crack
            waiting[candidate] = waits and coarse[j, i] == NEVER
            if not waits and coarse[j, i] == NEVER:
                coarse[j, i], owners[j + 1, i + 1], edges[crack] = frame, crack, touched
    return coarse
