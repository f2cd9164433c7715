"""What every storable model shares: a name, its constructor's arguments and checked parameters."""

import inspect
import math
from typing import Any, ClassVar, Self

import torch
from torch import nn


class Model(nn.Module):
    """A module that remembers how it was built, so that a file can describe it without code."""

    kinds: ClassVar[dict[str, type["Model"]]] = {}
    arguments: dict[str, Any]

    def __init_subclass__(cls) -> None:
        Model.kinds[cls.kind()] = cls

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        model = super().__new__(cls)
        names = list(inspect.signature(cls.__init__).parameters)[1:]
        model.__dict__["arguments"] = dict(zip(names, args, strict=False)) | kwargs
        return model

    @classmethod
    def kind(cls) -> str:
        """The name in files. Users' classes carry their module, so that they cannot shadow ours."""
        ours = cls.__module__.startswith("fem_ml.")
        return cls.__name__ if ours else f"{cls.__module__}.{cls.__qualname__}"


def parameter(
    name: str, value: Any, *, above: float = -math.inf, least: float = -math.inf, most: float = math.inf
) -> nn.Parameter:
    """A float64 parameter that is finite and within bounds. An `nn.Parameter` stays the same object."""
    try:
        tensor = torch.as_tensor(value, dtype=torch.float64).detach().clone()
    except (TypeError, ValueError, RuntimeError) as error:
        raise TypeError(
            f"{name} must be numeric, not {type(value).__name__}; to vary it in space, "
            f"give the law a typical number and call fem_ml.stress(law, u, {name}=function)"
        ) from error
    if not (tensor.isfinite() & (tensor > above) & (tensor >= least) & (tensor <= most)).all():
        bounds = {"above": above, "at least": least, "at most": most}
        rules = ["finite", *(f"{word} {bound:g}" for word, bound in bounds.items() if math.isfinite(bound))]
        raise ValueError(f"{name} must be {' and '.join(rules)}, not {tensor.tolist()}")
    return value if isinstance(value, nn.Parameter) else nn.Parameter(tensor)
