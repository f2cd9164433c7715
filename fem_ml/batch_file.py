"""The HDF5 file of a finished batch: one dataset for each key, and attributes that say how it was made."""

import heapq
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import batched, groupby
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from fem_ml import hdf5
from fem_ml.journal import Journal

FORMAT_VERSION = 1
RESERVED = ("format", "version", "failed", "failure_messages")
_BUFFER_BYTES = 2**22


@dataclass(frozen=True)
class Batch:
    """A finished batch: `stored` samples in `path`, and the error of each sample that failed."""

    path: Path
    stored: int
    failures: dict[int, str]


@contextmanager
def writing(path: str | Path, attributes: Mapping[str, Any]) -> Iterator[h5py.File]:
    with hdf5.writing(path, "fem-ml batch", FORMAT_VERSION) as file:
        file.attrs.update(attributes)
        yield file


def open_batch(path: str | Path) -> h5py.File:
    return hdf5.open_checked(path, "fem-ml batch", FORMAT_VERSION)


def summary(path: Path) -> Batch:
    with open_batch(path) as file:
        failures = dict(zip(file.attrs["failed"].tolist(), file.attrs["failure_messages"], strict=True))
        return Batch(path, int(file.attrs["count"]) - len(failures), failures)


def merge(journals: list[Journal], path: Path, attributes: Mapping[str, Any], finished: np.ndarray) -> None:
    """Write the journals' samples to `path` in order, holding a few megabytes at a time."""
    failures = dict(
        sorted(item for journal in journals for item in journal.failures().items() if not finished[item[0]])
    )
    layouts = sorted(layout for journal in journals for layout in journal.layouts())
    if not layouts:
        raise RuntimeError(f"all {len(failures)} samples failed, the first with {failures[0]}")
    shapes = [(index, {name: tuple(shape) for name, _, shape in layout}) for index, layout in layouts]
    for index, other in shapes:
        require_same_shapes(shapes[0], (index, other))

    with writing(path, attributes) as file:
        file.attrs["failed"] = np.array(list(failures), np.int64)
        file.attrs["failure_messages"] = np.array(list(failures.values()), h5py.string_dtype())
        for column, (name, shape) in enumerate(shapes[0][1].items()):
            dtype = np.result_type(*(layout[column][1] for _, layout in layouts))
            file.create_dataset(name, (finished.sum(), *shape), dtype)
        datasets = {name: file[name] for name in shapes[0][1]}
        size = sum(dataset.nbytes // len(dataset) + 200 for dataset in datasets.values())
        ordered = heapq.merge(*(journal.samples() for journal in journals), key=lambda item: item[0])
        samples, row = (next(copies)[1] for _, copies in groupby(ordered, key=lambda item: item[0])), 0
        for block in batched(samples, 1 + _BUFFER_BYTES // size):
            for name, dataset in datasets.items():
                dataset[row : row + len(block)] = np.stack([sample[name] for sample in block])
            row += len(block)


def require_same_shapes(first: tuple[int, dict[str, Any]], second: tuple[int, dict[str, Any]]) -> None:
    if first[1] != second[1]:
        raise ValueError(
            f"all samples need the same keys and shapes, but sample {first[0]} has {first[1]} "
            f"and sample {second[0]} has {second[1]}"
        )
