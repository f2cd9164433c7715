"""The phase field: the least energy at fixed displacements, with damage that never heals."""

import numpy as np
from numba import float32

from fem_ml.fracture.simulator.elasticity import ZERO, kernel

#: In d (drive + local + coupling neighbours) = drive - threshold + coupling (sum of the neighbours' d).
Model = tuple[float32, float32, float32]
# A row is swept again while one of its cells, or its neighbours', changes by more than this.
_SETTLED = np.float32(2e-4)


def model_constants(name: str, length: float) -> Model:
    """Threshold, local and coupling terms, for a length scale in cells and energies in units of Gc / length."""
    constants = (3 / 8, 0.0, 3 / 4 * length**2) if name == "AT1" else (0.0, 1.0, length**2)
    return tuple(map(np.float32, constants))  # type: ignore[return-value]


@kernel
def relax(damage: np.ndarray, drive: np.ndarray, resistance: np.ndarray, model: Model, sweeps: int) -> None:
    """Projected Gauss-Seidel by rows, on `damage` (ny + 2, nx + 2). It rises to the solution from below.

    `drive` (ny, nx) is twice the tensile energy, and `resistance` is local + coupling neighbours.
    """
    ny, nx = drive.shape
    threshold, _, coupling = model
    unsettled, new = np.ones(ny + 2, np.bool_), np.empty(nx, np.float32)
    for sweep in range(sweeps):
        for k in range(ny):
            j = ny - 1 - k if sweep % 2 else k
            if not unsettled[j + 1]:
                continue
            below, row, above, changes = damage[j], damage[j + 1], damage[j + 2], np.int32(0)
            for i in range(nx):
                around = row[i] + row[i + 2] + below[i + 1] + above[i + 1]
                growth = (drive[j, i] - threshold + coupling * around) / (drive[j, i] + resistance[j, i]) - row[i + 1]
                new[i] = max(growth, ZERO)
                changes += np.int32(growth > _SETTLED)
            for i in range(nx):
                row[i + 1] += new[i]
            unsettled[j + 1] = False
            if changes:
                unsettled[j : j + 3] = True
        if not unsettled[1:-1].any():
            break
