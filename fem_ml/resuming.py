"""The state of a training in a safetensors file, so that a killed run goes on where it was."""

import json
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
import torch
from torch import Tensor

from fem_ml.atomic import replacing

FORMAT_VERSION = 1


class Snapshot:
    """Nested dicts and lists of tensors and JSON values. Without a path, nothing is kept."""

    def __init__(self, path: Path | None, settings: dict[str, Any]) -> None:
        self._path, self._settings = path, json.loads(json.dumps(settings))

    def store(self, state: dict[str, Any]) -> None:
        if self._path is not None:
            tensors: dict[str, Tensor] = {}
            header = {"version": FORMAT_VERSION, "settings": self._settings, "state": _packed(state, tensors)}
            with replacing(self._path) as scratch:
                scratch.write_bytes(safetensors.torch.save(tensors, {"fem_ml snapshot": json.dumps(header)}))

    def restore(self) -> dict[str, Any] | None:
        """The last stored state, if any. One from other settings is refused."""
        if self._path is None or not self._path.exists():
            return None
        try:
            with safetensors.safe_open(self._path, "pt") as file:
                header = json.loads(file.metadata()["fem_ml snapshot"])
                if header["version"] > FORMAT_VERSION:
                    raise ValueError(f"it has format version {header['version']}; upgrade fem-ml to read it")
                state = _unpacked(header["state"], file)
        except (safetensors.SafetensorError, ValueError, KeyError, TypeError) as error:
            raise ValueError(f"{self._path} is not a readable training snapshot: {error}") from error
        if changed := [name for name, value in self._settings.items() if header["settings"].get(name) != value]:
            raise FileExistsError(
                f"{self._path} is from a training with another {', '.join(changed)}; "
                "choose another folder, or overwrite it"
            )
        return state

    def discard(self) -> None:
        if self._path is not None:
            self._path.unlink(missing_ok=True)


def _packed(value: Any, tensors: dict[str, Tensor]) -> Any:
    if isinstance(value, Tensor):
        tensors[name := str(len(tensors))] = value.detach().cpu().clone(memory_format=torch.contiguous_format)
        return {"tensor": name}
    if isinstance(value, dict):
        # As pairs, because an optimiser's keys are integers.
        return {"items": [[key, _packed(item, tensors)] for key, item in value.items()]}
    return [_packed(item, tensors) for item in value] if isinstance(value, list | tuple) else value


def _unpacked(value: Any, file: Any) -> Any:
    if isinstance(value, dict):
        if "tensor" in value:
            return file.get_tensor(value["tensor"]).clone()
        return {key: _unpacked(item, file) for key, item in value["items"]}
    return [_unpacked(item, file) for item in value] if isinstance(value, list) else value
