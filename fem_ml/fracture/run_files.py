"""Runs in a batch file. Stress is stored in 16 bits, with a scale for each frame."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Self, overload

import numpy as np

from fem_ml import batch_file, hdf5
from fem_ml.fracture.case import Case
from fem_ml.fracture.quantities import Quantities, length_edges
from fem_ml.fracture.run import Run

FORMAT_VERSION = 1
_SERIES = ("times", "crack_count", "length_counts", "damaged_fraction", "max_stress")
_OTHERS = ("onset", "stress", "stress_scale", "initial_cracks", "failure_time")
_LARGEST, _MOST_BYTES = np.iinfo(np.int16).max, 2**32


class Runs(Sequence[Run]):
    """The runs of a file, each read when it is asked for."""

    def __init__(self, path: str | Path) -> None:
        self.path, self.file = Path(path), batch_file.open_batch(path)
        attributes = self.file.attrs
        if "runs_version" not in attributes:
            raise ValueError(f"{path} does not hold fracture runs")
        hdf5.require_version(self.file, "runs_version", FORMAT_VERSION)
        hdf5.require_parts(self.file, (*_SERIES, *_OTHERS), ("case", "solid", "cell", "width"))
        if any(dataset.nbytes > _MOST_BYTES * len(dataset) for dataset in self.file.values()):
            raise ValueError(f"{path} declares runs of over {_MOST_BYTES:.3g} bytes each, which is the limit")
        #: What was simulated, or None for imported runs.
        self.case = Case.model_validate_json(attributes["case"]) if attributes["case"] else None
        #: (ny, nx) on the fine grid: where there is material.
        self.solid = attributes["solid"]
        #: Of a frame's cell, and of the plate, in metres.
        self.cell, self.width = float(attributes["cell"]), float(attributes["width"])
        self.datasets = dict(self.file.items())

    def __len__(self) -> int:
        return len(self.datasets["onset"])

    @overload
    def __getitem__(self, index: int) -> Run: ...
    @overload
    def __getitem__(self, index: slice) -> list[Run]: ...
    def __getitem__(self, index: int | slice) -> Run | list[Run]:
        if isinstance(index, slice):
            return [self[k] for k in range(len(self))[index]]
        if not -len(self) <= index < len(self):
            raise IndexError(f"{self.path} has {len(self)} runs, so none has the index {index}")
        row = {name: dataset[index] for name, dataset in self.datasets.items()}
        if broken := [name for name, value in row.items() if value.dtype.kind == "f" and not np.isfinite(value).all()]:
            raise ValueError(f"{self.path}: {broken[0]} of run {index} holds NaN or infinity")
        failure = float(row["failure_time"]) if row["failure_time"] >= 0 else None
        intervals = {name.removesuffix("_interval"): value for name, value in row.items() if name.endswith("_interval")}
        series = {name: row[name] for name in _SERIES}
        quantities = Quantities(
            **series, length_edges=length_edges(self.width), failure_time=failure, intervals=intervals
        )
        stress = row["stress"] * row["stress_scale"][:, None, None, None]
        return Run(row["onset"], stress, quantities, self.cell, row["initial_cracks"], row.get("fine_onset"))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.file.close()


def attributes(case: Case | None, solid: np.ndarray, fine_cell: float, coarsening: int) -> dict[str, Any]:
    """What a file's runs share."""
    described = "" if case is None else case.model_dump_json()
    sizes = {"cell": fine_cell * coarsening, "width": fine_cell * solid.shape[1]}
    return {"runs_version": FORMAT_VERSION, "case": described, "solid": solid, **sizes}


def packed(run: Run) -> dict[str, np.ndarray]:
    scale = (abs(run.stress).max((1, 2, 3)) / _LARGEST).astype(np.float32)
    failure = run.quantities.failure_time
    return {
        "onset": run.onset,
        "stress": np.rint(run.stress / np.where(scale > 0, scale, 1)[:, None, None, None]).astype(np.int16),
        "stress_scale": scale,
        "initial_cracks": run.initial_cracks,
        "failure_time": np.array(-1.0 if failure is None else failure),
        **{name: getattr(run.quantities, name) for name in _SERIES},
        **({} if run.fine_onset is None else {"fine_onset": run.fine_onset}),
        **{f"{name}_interval": limits for name, limits in run.quantities.intervals.items()},
    }


def write(path: str | Path, runs: Iterable[Run], count: int, shared: dict[str, Any]) -> Path:
    """One run at a time. `shared` is read last, so that making the runs may fill it in."""
    with batch_file.writing(path, {"count": count}) as file:
        for index, run in enumerate(runs):
            for name, values in packed(run).items():
                file.require_dataset(name, (count, *values.shape), values.dtype)[index] = values
        file.attrs.update(shared | {"failed": np.zeros(0, int), "failure_messages": np.zeros(0, "S1")})
    return Path(path)
