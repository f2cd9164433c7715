"""Trainings that go on where they were killed, and that are not repeated once they have finished."""

import json
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
import torch
from torch import Tensor

from fem_ml.atomic import ResultFolder, replacing

FORMAT_VERSION = 1
#: The most training that a kill loses, in seconds.
INTERVAL = 5.0


class Snapshot:
    """Nested dicts and lists of tensors and JSON values. Without a path, nothing is kept."""

    def __init__(self, path: Path | None, settings: dict[str, Any]) -> None:
        self._path, self._settings = path, json.loads(json.dumps(settings))
        self._stored = time.monotonic()

    def is_due(self) -> bool:
        return self._path is not None and time.monotonic() >= self._stored + INTERVAL

    def store(self, state: dict[str, Any]) -> None:
        if self._path is not None:
            tensors: dict[str, Tensor] = {}
            header = {"version": FORMAT_VERSION, "settings": self._settings, "state": _packed(state, tensors)}
            with replacing(self._path) as scratch:
                scratch.write_bytes(safetensors.torch.save(tensors, {"fem_ml snapshot": json.dumps(header)}))
            self._stored = time.monotonic()

    def restore(self, device: torch.device | str = "cpu") -> dict[str, Any] | None:
        """The last stored state, if any. One from other settings is refused."""
        if self._path is None or not self._path.exists():
            return None
        try:
            with safetensors.safe_open(self._path, "pt", str(device)) as file:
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


class TrainingFolder:
    """Where a training leaves its files: `names`, the model's first, and training.json with its `settings`."""

    def __init__(self, directory: Path, names: Sequence[str], settings: dict[str, Any], overwrite: bool) -> None:
        self.model_path, self._record = directory / names[0], directory / "training.json"
        self.snapshot = Snapshot(directory / "unfinished.safetensors", settings)
        self._results, self._settings = ResultFolder(directory, [*names, self._record.name]), settings
        #: Whether this very training has been done.
        self.is_finished = self._results.is_whole() and not overwrite
        if overwrite:
            self.snapshot.discard()
        elif not self.is_finished:
            self._results.refuse_existing(overwrite)
        elif not self._record.exists() or read_record(self._record)["settings"] != settings:
            raise FileExistsError(
                f"{self.model_path} comes from other data or settings; choose another folder, or overwrite it"
            )

    @contextmanager
    def finishing(self, history: dict[str, Any]) -> Iterator[None]:
        """The block writes the named files."""
        with self._results.writing():
            yield
            with replacing(self._record) as scratch:
                scratch.write_text(json.dumps({"version": FORMAT_VERSION, "settings": self._settings, **history}))
            self.snapshot.discard()


def read_record(path: Path) -> dict[str, Any]:
    """A training.json."""
    try:
        record = json.loads(path.read_bytes())
        if record["version"] > FORMAT_VERSION:
            raise ValueError(f"it has format version {record['version']}; upgrade fem-ml to read it")
        return record | {"settings": dict(record["settings"])}
    except (ValueError, KeyError, TypeError) as error:
        raise ValueError(f"{path} is not a readable record of a training: {error}") from error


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
