"""The reproduction as a list of jobs. Each leaves one JSON file, so a run that is killed goes on from there."""

import json
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import torch
from threadpoolctl import threadpool_limits

from fem_ml.atomic import replacing
from fem_ml.parallel import fair_threads, on_root, together
from fem_ml.plate import steps
from fem_ml.plate.materials import MATERIALS
from fem_ml.plate.published import EXPERIMENTS
from fem_ml.plate.training import Settings
from fem_ml.report import Report

Job = Callable[[], dict[str, Any]]


def reproduce(directory: str | Path, *, quick: bool = False, minutes: float | None = None, only: str = "") -> Report:
    """Run the paper's seven experiments by both methods, and four studies, and write one report.

    Ranks share the jobs. `quick` takes small versions of all. `minutes` caps each run of the paper's
    method (30 by default). `only` runs just the jobs whose names contain it, and reports on all that are done.
    """
    from mpi4py import MPI

    from fem_ml.plate.reproduction import reporting

    folder, comm = Path(directory), MPI.COMM_WORLD
    minutes = (0.1 if quick else 30.0) if minutes is None else minutes
    jobs, settings = dict(_jobs(folder, quick, minutes)), {"version": 1, "quick": quick, "minutes": minutes}
    if not any(only in name for name in jobs):
        raise ValueError(f"no job's name contains {only!r}; they are {', '.join(jobs)}")
    files = {name: folder / "results" / f"{name}.json" for name in jobs}
    on_root(comm, lambda: _claim(folder / "settings.json", settings))
    pending = on_root(comm, lambda: [name for name in jobs if only in name and not files[name].exists()])
    for material in MATERIALS if pending else ():
        steps.generate(material, folder / "data" / material, samples=250 if quick else None)
    with together(comm, patient=True), threadpool_limits(fair_threads()):
        torch.set_num_threads(fair_threads())
        for name in pending[comm.rank :: comm.size]:
            print(f"job {pending.index(name) + 1} of {len(pending)}: {name}", file=sys.stderr, flush=True)
            _write(files[name], jobs[name]() | {"threads": fair_threads()})

    def report() -> Report:
        results = {name: json.loads(path.read_text()) for name, path in files.items() if path.exists()}
        return reporting.write(folder, settings, results)

    return on_root(comm, report)


def _jobs(folder: Path, quick: bool, minutes: float) -> Iterator[tuple[str, Job]]:
    from fem_ml.plate.reproduction import experiments, scaling, studies

    data = {material: folder / "data" / material / "data.h5" for material in MATERIALS}
    default = Settings(iterations=15, steps=500) if quick else Settings()
    for name, published in EXPERIMENTS.items():
        settings = Settings(preset="paper", law=published.form, minutes=minutes)
        unfinished = folder / f"{name}.unfinished"
        job = partial(experiments.by_the_paper, data[published.material], published, settings, unfinished)
        yield f"paper-{name}", job
    for name, published in EXPERIMENTS.items():
        for seed in range(1 if quick else 3):
            settings = default.model_copy(update={"law": published.form, "seed": seed})
            job = partial(experiments.by_default, data[published.material], published, settings)
            yield f"default-{name}-{seed}", job
    for material in ["softening"] if quick else MATERIALS:
        study = partial(studies.study, data[material], default.iterations)
        yield f"finer-{material}-4", partial(study, samples=20 if quick else 200, refinement=4)
        for percent in (0.1, 1, 5):
            yield f"noise-{material}-{percent}", partial(study, noise=percent / 100, samples=20 if quick else None)
        for count in (10, 100) if quick else (10, 100, 1000):
            # As in the paper, a fifth of the samples is kept for testing.
            yield f"samples-{material}-{count}", partial(study, samples=count * 4 // 5)
    for dimension in (2, 3):
        for nodes in (100, 400) if quick else (625, 2500, 10_000):
            job = partial(scaling.measure, dimension, nodes, default.iterations, default.steps)
            yield f"scaling-{dimension}D-{nodes}", job


def _claim(path: Path, settings: dict[str, Any]) -> None:
    if not path.exists():
        _write(path, settings)
    elif (stored := json.loads(path.read_text())) != settings:
        raise FileExistsError(
            f"{path.parent} holds a reproduction with other settings, {stored}; choose another folder"
        )


def _write(path: Path, values: dict[str, Any]) -> None:
    with replacing(path) as scratch:
        scratch.write_text(json.dumps(values, default=lambda array: array.tolist()))
