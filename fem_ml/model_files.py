"""Model files: safetensors weights, with JSON that says which model they belong to."""

import json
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


def save(model: Model, path: str | Path) -> None:
    """Write a law or a predictor to `path`, atomically."""
    header = {"version": FORMAT_VERSION, "model": _describe(model)}
    tensors = {name: value.cpu().contiguous().clone() for name, value in model.state_dict().items()}
    with replacing(path) as scratch:
        scratch.write_bytes(safetensors.torch.save(tensors, {"fem_ml": json.dumps(header)}))


def load(path: str | Path, into: Model | None = None) -> Any:
    """Read a model written by `save`. No code from the file is run.

    A law that wraps your own function or module cannot be rebuilt from a file. Build it again and
    pass it as `into`, which receives the stored weights.
    """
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
        model = _build(header["model"], into)
        model.load_state_dict(tensors)
    except (safetensors.SafetensorError, ValueError, KeyError, TypeError, RuntimeError) as error:
        raise ValueError(f"{path} is not a readable model file: {error}") from error
    return model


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


def _build(description: Any, into: Any = None) -> Any:
    if isinstance(description, list):
        return [_build(item) for item in description]
    if not isinstance(description, dict):
        return description
    kind, arguments = description["class"], description.get("arguments", {})
    if into is None:
        import_module("fem_ml.learn.predictor")
        if kind not in Model.kinds:
            raise ValueError("it holds the weights of your own code; build that law and pass it as `into=`")
        model = Model.kinds[kind](**{name: _build(value) for name, value in arguments.items()})
    elif into.kind() != kind:
        raise ValueError(f"it holds a {kind}, not a {into.kind()}")
    else:
        model = into
        for name, part in model.arguments.items():
            if isinstance(part, Model):
                _build(arguments[name], part)
    if isinstance(model, Law):
        if model.kinematics != description["kinematics"]:
            raise ValueError(f"it holds a {description['kinematics']}-strain law")
        coverage: Coverage | None = _build(description["coverage"])
        model.setting, model.coverage = description["setting"], coverage
    return model
