"""Model files: safetensors weights, with JSON that says which model they belong to."""

import json
import math
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.torch
import torch

from fem_ml.atomic import replacing
from fem_ml.laws import Coverage, Law
from fem_ml.laws.model import Model

FORMAT_VERSION = 1
# Where models other than laws are defined.
_HOMES = ("fem_ml.learn.predictor", "fem_ml.fracture.surrogates")


def save(model: Model, path: str | Path) -> None:
    """Write a law, a predictor or a surrogate to `path`, atomically."""
    description, tensors = packed(model)
    header = {"version": FORMAT_VERSION, "model": description}
    with replacing(path) as scratch:
        scratch.write_bytes(safetensors.torch.save(tensors, {"fem_ml": json.dumps(header)}))


def load(path: str | Path, into: Model | None = None) -> Any:
    """Read a model written by `save`. No code from the file is run.

    A law that wraps your own function or module cannot be rebuilt from a file. Build it again and
    pass it as `into`, which receives the stored weights.
    """
    if not Path(path).is_file():
        raise FileNotFoundError(f"{path} does not exist, or is a folder")
    try:
        with safetensors.safe_open(path, "pt") as file:
            metadata, tensors = file.metadata() or {}, {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        if "fem_ml" not in metadata:
            raise ValueError("it was not written by fem_ml.save")
        header = json.loads(metadata["fem_ml"])
        if header["version"] > FORMAT_VERSION:
            raise ValueError(f"it has format version {header['version']}; upgrade fem-ml to read it")
        if broken := [name for name, value in tensors.items() if not value.isfinite().all()]:
            raise ValueError(f"{broken[0]} holds NaN or infinity")
        return unpacked(header["model"], tensors, into)
    except (safetensors.SafetensorError, ValueError, LookupError, TypeError, AttributeError, RuntimeError) as error:
        raise ValueError(f"{path} is not a readable model file: {error}") from error


def load_as[T](kind: type[T], path: str | Path) -> T:
    if not isinstance(model := load(path), kind):
        raise ValueError(f"{path} holds a {model.kind()}, where a {kind.__name__} is needed")
    return model


def packed(model: Model) -> tuple[Any, dict[str, torch.Tensor]]:
    """Its description for JSON, and its weights."""
    return _describe(model), {name: value.cpu().contiguous().clone() for name, value in model.state_dict().items()}


def unpacked(description: Any, tensors: dict[str, torch.Tensor], into: Model | None = None) -> Any:
    model = _build(description, into, _Budget(sum(value.numel() for value in tensors.values())))
    shapes, wanted = ({name: value.shape for name, value in state.items()} for state in (tensors, model.state_dict()))
    if unlike := sorted(shapes.items() ^ wanted.items()):
        raise ValueError(f"its weights do not fit a {model.kind()}, starting with {unlike[0][0]}")
    model.load_state_dict(tensors)
    return model


class _Budget(torch.overrides.TorchFunctionMode):
    """Stops a constructor before it allocates far more than the file has weights for."""

    def __init__(self, weights: int) -> None:
        super().__init__()
        self._left = 10 * weights + 10**6

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if args and func in (torch.empty, torch.zeros, torch.ones, torch.full, torch.rand, torch.randn, torch.eye):
            sizes = args[:1] * 2 if func is torch.eye else args[0] if isinstance(args[0], Sequence) else args
            self._left -= math.prod(sizes) + 100
            if self._left < 0:
                raise ValueError("it declares a far larger model than it holds weights for")
        return func(*args, **(kwargs or {}))


def _describe(value: Any) -> Any:
    if isinstance(value, Model):
        description = {"class": value.kind(), "arguments": {k: _describe(v) for k, v in value.arguments.items()}}
        if isinstance(value, Law):
            description |= {"kinematics": value.kinematics, "setting": value.setting}
            description["coverage"] = _describe(value.coverage)
        return description
    if isinstance(value, torch.Tensor | np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, list | tuple):
        return [_describe(item) for item in value]
    if value is None or isinstance(value, str | int | float):
        return value
    return {"class": None}


def _build(description: Any, into: Any, budget: _Budget) -> Any:
    if isinstance(description, list):
        return [_build(item, None, budget) for item in description]
    if not isinstance(description, dict):
        return description
    kind, arguments = description["class"], description.get("arguments", {})
    if into is None:
        for home in _HOMES:
            if kind not in Model.kinds:
                import_module(home)
        if kind not in Model.kinds:
            raise ValueError("it holds the weights of your own code; build that law and pass it as `into=`")
        arguments = {name: _build(value, None, budget) for name, value in arguments.items()}
        with budget:
            model = Model.kinds[kind](**arguments)
    elif into.kind() != kind:
        raise ValueError(f"it holds a {kind}, not a {into.kind()}")
    else:
        model = into
        for name, part in model.arguments.items():
            if isinstance(part, Model):
                _build(arguments[name], part, budget)
    if isinstance(model, Law):
        if model.kinematics != description["kinematics"]:
            raise ValueError(f"it holds a {description['kinematics']}-strain law")
        coverage: Coverage | None = _build(description["coverage"], None, budget)
        model.setting, model.coverage = description["setting"], coverage
    return model
