"""Predicted frames that fail just when the predicted failure time says."""

import numpy as np
from numba import njit

from fem_ml.fracture.quantities import NEVER, root


@njit(cache=True)
def fail_at(onset: np.ndarray, chances: np.ndarray, void: np.ndarray, failure: int) -> None:
    """In place, on (ny, nx): close the likeliest crack across the width by that frame, and none before it."""
    if failure < NEVER:
        _close(onset, np.where(void, 0, -np.log(chances + 1e-9)), void, failure)
    (ny, nx), first = onset.shape, np.where(void, 0, onset).ravel()
    cells = np.flatnonzero(first < failure)
    parents, present = np.arange(ny * nx), np.zeros((ny + 2, nx + 2), np.bool_)
    # Bits 1 and 2: the crack touches the left and the right edge.
    edges = np.zeros(ny * nx, np.uint8)
    for cell in cells[np.argsort(first[cells] - chances.ravel()[cells] / 2)]:
        j, i = cell // nx, cell % nx
        rows, columns = np.nonzero(present[j : j + 3, i : i + 3])
        cracks = [root(parents, other) for other in cell + (rows - 1) * nx + columns - 1]
        touched = (i == 0) + 2 * (i == nx - 1)
        for crack in cracks:
            touched |= edges[crack]
        if touched == 3 and first[cell] > 0:
            onset[j, i] = failure
            continue
        present[j + 1, i + 1], edges[cell] = True, touched
        for crack in cracks:
            parents[crack] = cell


@njit(cache=True)
def _close(onset: np.ndarray, costs: np.ndarray, void: np.ndarray, failure: int) -> None:
    """Along the cheapest path that never turns back, found column by column."""
    ny, nx = onset.shape
    totals, moves = np.zeros((nx + 1, ny)), np.zeros((nx, ny, 2), np.int64)
    for i in range(nx):
        for j in range(ny):
            low = max(j - 1, 0)
            best = low + totals[i, low : j + 2].argmin()
            totals[i + 1, j], moves[i, j] = totals[i, best] + costs[j, i], (i - 1, best)
        for j, other in [(j, j - 1) for j in range(1, ny)] + [(j, j + 1) for j in range(ny - 2, -1, -1)]:
            if totals[i + 1, other] + costs[j, i] < totals[i + 1, j] - 1e-6:
                totals[i + 1, j], moves[i, j] = totals[i + 1, other] + costs[j, i], (i, other)
    i, j = nx - 1, int(totals[nx].argmin())
    while i >= 0:
        if not void[j, i]:
            onset[j, i] = min(onset[j, i], failure)
        i, j = moves[i, j]
