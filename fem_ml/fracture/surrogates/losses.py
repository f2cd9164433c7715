"""Loss terms by name. Each compares a forecast with the truth; add your own to `LOSSES`."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from fem_ml.fracture.surrogates.base import Forecast

#: The quantiles that heads predict, beside a central value.
LIMITS = (0.05, 0.95)
# Predicted derivatives may differ from the predicted stress's own by this mean square.
_SELF_CHECK = 1e-3


def _cross_entropy(ours: Forecast, true: Forecast) -> Tensor:
    # Several times as fast on a CPU as torch's own.
    return -((1 - true.damage - ours.damage).abs() + 1e-6).log().mean()


def _dice(ours: Forecast, true: Forecast) -> Tensor:
    """Soft, of the cells that crack between the first frame and the last."""
    a, b = ((forecast.damage[:, -1] * (1 - true.damage[:, 0])).flatten(1) for forecast in (ours, true))
    return (1 - (2 * (a * b).sum(1) + 1) / ((a.square() + b).sum(1) + 1)).mean()


def _gradient_difference(ours: Forecast, true: Forecast) -> Tensor:
    """Mathieu, Couprie and LeCun 2016."""
    gaps = (ours.stress.diff(dim=axis).abs() - true.stress.diff(dim=axis).abs() for axis in (-2, -1))
    return torch.stack([gap.abs().mean() for gap in gaps if gap.numel()]).sum()


def _quantities(ours: Forecast, true: Forecast) -> Tensor:
    """Of the central values, and the pinball loss of the limits."""
    terms = []
    for name in ("series", "survival"):
        errors = true.extras[name] - ours.extras[name]
        terms.append(functional.smooth_l1_loss(errors[0], torch.zeros_like(errors[0]), beta=0.5))
        terms += [
            (error * (level - (error < 0).float())).mean() for error, level in zip(errors[1:], LIMITS, strict=True)
        ]
    return torch.stack(terms[:3]).sum() + 0.3 * torch.stack(terms[3:]).sum()


def _self_check(ours: Forecast, true: Forecast) -> Tensor:
    return (functional.mse_loss(ours.extras["derivatives"], ours.extras["implied"]) - _SELF_CHECK).relu()


LOSSES: dict[str, Callable[[Forecast, Forecast], Tensor]] = {
    "cross-entropy": _cross_entropy,
    "dice": _dice,
    "l2": lambda ours, true: functional.mse_loss(ours.stress, true.stress),
    "l1": lambda ours, true: functional.l1_loss(ours.stress, true.stress),
    "gradient-difference": _gradient_difference,
    "quantities": _quantities,
    "derivatives": lambda ours, true: functional.mse_loss(ours.extras["derivatives"], true.extras["derivatives"]),
    "self-check": _self_check,
}
