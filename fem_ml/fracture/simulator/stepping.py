"""Central differences in time, and what is recorded of each frame."""

import numpy as np

from fem_ml.fracture.simulator.damage import Model, relax
from fem_ml.fracture.simulator.elasticity import Moduli, energy_row, force_row, kernel, stress_row

_SWEEPS = 100


@kernel
def advance(
    u: np.ndarray,
    v: np.ndarray,
    damage: np.ndarray,
    drive: np.ndarray,
    solid: np.ndarray,
    resistance: np.ndarray,
    mobility: np.ndarray,
    moduli: Moduli,
    model: Model,
    retained: float,
    loads: np.ndarray,
    by_traction: bool,
    clamped: bool,
) -> tuple[float, float]:
    """A step for each of `loads`, the top's velocity or the traction. Returns the last force on top, and the work.

    `u` and `v` are (2, ny + 1, nx + 1), with velocity per step. `mobility` is step^2 / mass at each node.
    """
    ny, nx = solid.shape
    stresses, forces = np.zeros((2, 5, nx + 2), np.float32), np.empty((2, nx + 1), np.float32)
    pull, work = 0.0, 0.0
    for load in loads:
        stresses[1] = 0
        for j in range(ny + 1):
            above, below = stresses[j % 2], stresses[1 - j % 2]
            if j < ny:
                stress_row(u, j, damage[j + 1], solid[j], moduli, above)
            else:
                above[:] = 0
            force_row(below, above, forces)
            gripped = j == 0 or j == ny
            if gripped:
                pull, done = _grip(
                    forces, v[:, j], mobility[j], solid[min(j, ny - 1)], retained, load, j > 0, by_traction, clamped
                )
                work += done
            for axis in range(2):
                for i in range(nx + 1):
                    v[axis, j, i] = retained * v[axis, j, i] + mobility[j, i] * forces[axis, i]
                    u[axis, j, i] += v[axis, j, i]
            if j > 0:
                energy_row(u, j - 1, moduli, True, drive[j - 1])
        relax(damage, drive, resistance, model, _SWEEPS)
    return pull, work


@kernel
def _grip(
    forces: np.ndarray,
    v: np.ndarray,
    mobility: np.ndarray,
    solid: np.ndarray,
    retained: float,
    load: float,
    top: bool,
    by_traction: bool,
    clamped: bool,
) -> tuple[float, float]:
    """Add the grip's forces to those of the top or bottom row. Returns their sum and their work."""
    total, work = 0.0, 0.0
    for i in range(len(mobility)):
        if mobility[i] == 0:
            continue
        if by_traction:
            share = (solid[i - 1] if i else 0) + (solid[i] if i < len(solid) else 0)
            force = share / 2 * (load if top else -load)
        else:
            force = ((load if top else 0) - retained * v[1, i]) / mobility[i] - forces[1, i]
        forces[1, i] += force
        if clamped:
            forces[0, i] = 0
        total += force
        work += force * ((1 + retained) * v[1, i] + mobility[i] * forces[1, i]) / 2
    return total, work


@kernel
def observe(
    u: np.ndarray,
    damage: np.ndarray,
    solid: np.ndarray,
    moduli: Moduli,
    factor: int,
    sums: np.ndarray,
    onset: np.ndarray,
    frame: int,
    cracked: float,
) -> float:
    """Sum the stress over blocks into `sums`, date new cracks in `onset`, and return the largest yy stress."""
    ny, nx = solid.shape
    row, band, peaks = np.zeros((5, nx + 2), np.float32), np.zeros((3, nx), np.float32), np.full(nx, -1e30, np.float32)
    for j in range(ny):
        stress_row(u, j, damage[j + 1], solid[j], moduli, row)
        for i in range(nx):
            peaks[i] = max(peaks[i], row[1, i + 1] if solid[j, i] else peaks[i])
            onset[j, i] = min(onset[j, i], frame) if damage[j + 1, i + 1] > cracked else onset[j, i]
        for component in range(3):
            for i in range(nx):
                band[component, i] += row[component, i + 1]
        if (j + 1) % factor == 0 or j == ny - 1:
            for component in range(3):
                for block in range(sums.shape[2]):
                    total = np.float32(0)
                    for i in range(block * factor, min(nx, (block + 1) * factor)):
                        total += band[component, i]
                    sums[component, j // factor, block] = total
            band[:] = 0
    return float(peaks.max())
