"""Simulating one run, or many."""

from pathlib import Path

import numpy as np

from fem_ml.batch_file import Batch
from fem_ml.fracture import run_files
from fem_ml.fracture.case import Case
from fem_ml.fracture.geometry import Geometry, rasterised
from fem_ml.fracture.run import Run
from fem_ml.fracture.simulator import Plate
from fem_ml.progress import progress

# Cells times steps that take some seconds.
_LONG = 1e9


def plate(case: Case | str | Path | None = None, seed: int = 0) -> Plate:
    """The plate of a case or its TOML file, at rest, to step through by hand. `seed` places random cracks."""
    return _cracked(Geometry.of(as_case(case)), np.random.default_rng(seed))


def random_cracks(count: int, case: Case | str | Path | None = None, seed: int = 0) -> list[np.ndarray]:
    """That many patterns of a case's random cracks, each as segments (m, 2, 2) in metres."""
    geometry, rng = Geometry.of(as_case(case)), np.random.default_rng(seed)
    return [geometry.draw_cracks(rng) for _ in range(count)]


def simulate(case: Case | str | Path | None = None, seed: int = 0) -> Run:
    """One run of a case or its TOML file; by default, the concrete plate. `seed` places random cracks."""
    ready = plate(case, seed)
    with progress(
        "frames", ready.case.frames, shown=ready.damage.size * ready.times[-1] / ready.step > _LONG
    ) as report:
        return ready.run(report)


def generate(
    samples: int, path: str | Path, case: Case | str | Path | None = None, seed: int = 0, overwrite: bool = False
) -> Batch:
    """Runs with new random cracks each, over all MPI ranks, through `fem_ml.generate`."""
    from fem_ml import batch

    geometry = Geometry.of(as_case(case))
    if samples > 1 and (isinstance(geometry.case.cracks, tuple) or not geometry.case.cracks.count):
        raise ValueError(f"all {samples} runs would be the same, as the case has no random cracks; ask for one")
    geometry.draw_cracks(np.random.default_rng(seed))
    shared = run_files.attributes(geometry.case, geometry.solid, geometry.case.cell, geometry.case.coarsening)

    def sample(rng: np.random.Generator) -> dict[str, np.ndarray]:
        return run_files.packed(_cracked(geometry, rng).run())

    return batch.generate(sample, samples, path, seed, attributes=shared, overwrite=overwrite)


def as_case(case: Case | str | Path | None) -> Case:
    return case if isinstance(case, Case) else Case() if case is None else Case.read(case)


def _cracked(geometry: Geometry, rng: np.random.Generator) -> Plate:
    return Plate(geometry, rasterised(geometry.case.shape, geometry.draw_cracks(rng) / geometry.case.cell))
