"""Fit specimens, re-simulate them, and keep the law only if it is stable and explains the measurements."""

import copy
import itertools
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from fem_ml import laws
from fem_ml.atomic import ResultFolder, replacing
from fem_ml.discovery import reporting
from fem_ml.discovery.agreement import Agreement, evident_cause
from fem_ml.discovery.caveats import caveats
from fem_ml.discovery.choosing import Choice
from fem_ml.discovery.claims import restricted
from fem_ml.discovery.estimator import Estimator
from fem_ml.discovery.result import Discovery
from fem_ml.discovery.sources import CurveSource, FieldSource, Source
from fem_ml.model_files import save
from fem_ml.progress import progress
from fem_ml.specimens import Specimen, read_specimen, units

_FILES = ("law.safetensors", "formula.py", "report.json", "report.html")


@torch.no_grad()
def discover(
    specimens: str | Path | Sequence[str | Path],
    directory: str | Path | None = None,
    *,
    law: str | laws.Law = "network",
    symmetry: str = "auto",
    seed: int = 0,
    overwrite: bool = False,
) -> Discovery:
    """Find the law of one material from one or more specimen.toml files. `directory` receives it and its report.

    `law` is "network", "formula", a classical law's name, or any elastic law to start from. `symmetry` is
    "auto", "isotropic", "one-fibre" or "two-fibres". Raises ValueError, and writes nothing, if no stable
    elastic law reproduces the measurements.
    """
    choice, folder = Choice(copy.deepcopy(law), symmetry, seed), None if directory is None else Path(directory)
    if folder is not None:
        ResultFolder(folder, _FILES).refuse_existing(overwrite)
    measured = [read_specimen(path) for path in ([specimens] if isinstance(specimens, str | Path) else specimens)]
    sources, pascals = _sources(measured)
    for source in sources:
        if cause := evident_cause(source):
            raise ValueError(f"no elastic law explains {source.name}: {cause}")
    with progress("Gauss-Newton steps", None) as report:
        steps = itertools.count(1)
        estimator = Estimator(sources, lambda note: report(next(steps), note))
        estimate, formula = choice.fit(estimator, measured)
    agreements = [Agreement.of(source) for source in sources]

    claimed = restricted(estimate.law.cpu(), sources)
    found = Discovery(claimed, formula and formula.cpu(), estimate, agreements, units.stress_name(pascals))
    found.notes = caveats(found, sources)
    if folder is not None:
        with ResultFolder(folder, _FILES).writing():
            _write(folder, found, sources)
    return found


def _write(folder: Path, found: Discovery, sources: list[Source]) -> None:
    found.report = reporting.write(folder, found, sources)
    if found.formula is None:
        (folder / "formula.py").unlink(missing_ok=True)
    else:
        with replacing(folder / "formula.py") as scratch:
            scratch.write_text(found.formula.ufl_source())
    save(found.law, folder / "law.safetensors")


def _sources(specimens: list[Specimen]) -> tuple[list[Source], float | None]:
    """Also the unit of stress in pascals, if the files show it. Curves are converted to it."""
    if not specimens:
        raise ValueError("give at least one specimen")
    fields, curves = [s for s in specimens if s.experiment is not None], [c for s in specimens for c in s.curves]
    named = [s.pascals for s in fields if s.pascals] + [c.pascals for c in curves if c.pascals]
    if not np.allclose([s.pascals for s in fields if s.pascals], named[:1] or 1):
        raise ValueError("the specimens have different units of length; give them all the same `length_unit`")
    converted = [replace(c, stress=c.stress * (c.pascals / named[0] if c.pascals else 1)) for c in curves]
    known = len(named) == len(fields) + len(curves)
    return [*map(FieldSource, fields), *map(CurveSource, converted)], named[0] if known else None
