"""Strain, energy and stress of square cells with one integration point, in the plate's scaled units.

The loops run along rows in single precision, so that they compile to vector instructions.
"""

import numpy as np
from numba import float32, njit

# No flag here lets the compiler change a rounding, so runs are the same whatever it inlines, on any processor.
_FLAGS = {"nnan", "ninf", "nsz"}
kernel = njit(cache=True, fastmath=_FLAGS, error_model="numpy")
inlined = njit(fastmath=_FLAGS, error_model="numpy", inline="always")
ZERO, HALF, ONE, TWO, TINY = (np.float32(value) for value in (0, 0.5, 1, 2, 1e-12))
#: Lame's constants, the stiffness of the hourglass modes, and whether the split is spectral.
Moduli = tuple[float32, float32, float32, bool]


@inlined
def _strain(u: np.ndarray, j: int, i: int) -> tuple[float, float, float, float, float]:
    """The mean, the two deviatoric components, and the two hourglass amplitudes."""
    x_rising, x_falling = u[0, j + 1, i + 1] - u[0, j, i], u[0, j, i + 1] - u[0, j + 1, i]
    y_rising, y_falling = u[1, j + 1, i + 1] - u[1, j, i], u[1, j, i + 1] - u[1, j + 1, i]
    xx, yy = HALF * (x_rising + x_falling), HALF * (y_rising - y_falling)
    xy = HALF * HALF * (x_rising - x_falling + y_rising + y_falling)
    x_twist = (u[0, j + 1, i + 1] - u[0, j + 1, i]) - (u[0, j, i + 1] - u[0, j, i])
    y_twist = (u[1, j + 1, i + 1] - u[1, j + 1, i]) - (u[1, j, i + 1] - u[1, j, i])
    return HALF * (xx + yy), HALF * (xx - yy), xy, x_twist, y_twist


@inlined
def _tensile(mean: float, skew: float, xy: float, moduli: Moduli) -> tuple[float, float]:
    """The part of the stress that damage takes away: its mean, and its deviator over the strain's."""
    lam, mu, _, spectral = moduli
    if not spectral:
        return TWO * (lam + mu) * max(mean, ZERO), TWO * mu
    radius = np.sqrt(skew * skew + xy * xy) + TINY
    major, minor = max(mean + radius, ZERO), max(mean - radius, ZERO)
    return lam * max(TWO * mean, ZERO) + mu * (major + minor), mu * (major - minor) / radius


@kernel
def energy_row(u: np.ndarray, j: int, moduli: Moduli, tensile: bool, out: np.ndarray) -> None:
    """Twice the undamaged energy: its tensile part, or all of it."""
    lam, mu, hourglass, _ = moduli
    for i in range(len(out)):
        mean, skew, xy, x_twist, y_twist = _strain(u, j, i)
        pressure, shear = _tensile(mean, skew, xy, moduli) if tensile else (TWO * (lam + mu) * mean, TWO * mu)
        out[i] = TWO * (pressure * mean + shear * (skew * skew + xy * xy)) + hourglass * (x_twist**2 + y_twist**2)


@kernel
def stress_row(u: np.ndarray, j: int, damage: np.ndarray, solid: np.ndarray, moduli: Moduli, out: np.ndarray) -> None:
    """Into `out` (5, nx + 2), like `damage` padded at each end: xx, yy, xy and the two hourglass forces."""
    lam, mu, hourglass, _ = moduli
    for i in range(len(solid)):
        mean, skew, xy, x_twist, y_twist = _strain(u, j, i)
        present, intact = solid[i], ONE - damage[i + 1]
        lost, (pressure, shear) = present * (ONE - intact * intact), _tensile(mean, skew, xy, moduli)
        pressure, shear = present * TWO * (lam + mu) * mean - lost * pressure, present * TWO * mu - lost * shear
        out[0, i + 1], out[1, i + 1], out[2, i + 1] = pressure + shear * skew, pressure - shear * skew, shear * xy
        out[3, i + 1], out[4, i + 1] = (present - lost) * hourglass * x_twist, (present - lost) * hourglass * y_twist


@kernel
def force_row(below: np.ndarray, above: np.ndarray, out: np.ndarray) -> None:
    """The forces (2, nx + 1) on a row of nodes, from the `stress_row` on each side of it."""
    for axis in range(2):
        along, across, twist = (0, 2, 3) if axis == 0 else (2, 1, 4)
        for i in range(out.shape[1]):
            by_x = below[along, i + 1] - below[along, i] + above[along, i + 1] - above[along, i]
            by_y = above[across, i] + above[across, i + 1] - below[across, i] - below[across, i + 1]
            hourglass = below[twist, i + 1] - below[twist, i] - above[twist, i + 1] + above[twist, i]
            out[axis, i] = HALF * (by_x + by_y) + hourglass
