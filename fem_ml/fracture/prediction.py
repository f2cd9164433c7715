"""Predictions from a file to a file."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from fem_ml.atomic import refuse_existing
from fem_ml.fracture import run_files
from fem_ml.fracture.case import Case
from fem_ml.fracture.predictor import Plate, Predictor
from fem_ml.fracture.run import Run
from fem_ml.parallel import once
from fem_ml.progress import progress

_ENDS = ("x0", "y0", "x1", "y1")


def predict(
    model: str | Path, plates: str | Path, path: str | Path, *, extrapolate: bool = False, overwrite: bool = False
) -> Path:
    """Write predicted runs to `path`. `model` is a model file, or "pretrained".

    `plates` is a file of runs (.h5), a case (.toml), or a table of one plate's cracks with columns x0, y0, x1, y1.
    """
    return once(lambda: _predict(Predictor(model, extrapolate), Path(plates), Path(path), overwrite))


def _predict(predictor: Predictor, source: Path, path: Path, overwrite: bool) -> Path:
    refuse_existing([path], overwrite and not (path.exists() and path.samefile(source)))
    plates, domain, model = _read(source), predictor.domain, predictor.model
    if isinstance(plates, list):
        try:
            predictor.check(plates[0])
        except ValueError as error:
            raise ValueError(f"{source}: {error}") from error
    shared = run_files.attributes(domain.case, predictor.solid, domain.cell, domain.coarsening)
    # The training mean goes along, as the null that an evaluation compares with.
    means = {name: getattr(model.statistics, name) for name in ("stress", "growth", "series", "survival")}
    shared |= {f"mean_{name}": values.cpu().numpy() for name, values in means.items()}
    with progress("plates", len(plates)) as report:

        def runs() -> Iterator[Run]:
            for done, run in enumerate(predictor.runs(plates), 1):
                yield run
                report(done)

        return run_files.write(path, runs(), len(plates), shared | {"given_frames": model.given_frames})


def _read(source: Path) -> run_files.Runs | list[Plate]:
    if source.suffix.lower() in (".h5", ".hdf5"):
        return run_files.Runs(source)
    if source.suffix.lower() == ".toml":
        return [Case.read(source)]
    from fem_ml.specimens import read_table, units

    table = read_table(source, {name: name for name in _ENDS})
    try:
        return [np.column_stack([table[name] * units.size(table.units.get(name, "m"), "length") for name in _ENDS])]
    except ValueError as error:
        raise ValueError(f"{source}: {error}") from error
