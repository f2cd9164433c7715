"""Load stepping that cuts back when a step fails."""

from collections.abc import Callable
from fractions import Fraction
from typing import Any

from fem_ml.bridge.errors import ConvergenceError

# The first few times, a step is cut back as soon as Newton wanders, which keeps to the loading path.
_WARY_CUTBACKS = 3


def ramp(
    solve: Callable[[float, bool], Any],
    apply: Callable[[float], Any],
    start: float,
    end: float,
    steps: int,
    cutbacks: int,
    after_step: Callable[[float], Any] | None,
) -> list[float]:
    """Take the load from `start` to `end`.

    `solve(length, wary)` takes one step, and undoes it on failure.
    """
    if steps < 1:
        raise ValueError(f"steps must be at least 1, not {steps}")

    def load(position: Fraction) -> float:
        return end if position == steps else start + (end - start) * float(position / steps)

    # Positions count nominal steps exactly, so that halved steps add up to land on each of them.
    position, length, reached = Fraction(0), Fraction(1), []
    while position < steps:
        apply(load(position + length))
        try:
            solve(abs(end - start) * float(length / steps), length > Fraction(1, 2 ** min(cutbacks, _WARY_CUTBACKS)))
        except BaseException as error:
            apply(load(position))
            if not isinstance(error, ConvergenceError):
                raise
            if length <= Fraction(1, 2**cutbacks):
                raise ConvergenceError(
                    f"no equilibrium beyond load {load(position):g}, even after {cutbacks} cutbacks: {error}"
                ) from error
            length /= 2
            continue
        position += length
        reached.append(load(position))
        if after_step is not None:
            after_step(reached[-1])
        if length < 1 and position % (2 * length) == 0:
            length *= 2
    return reached
