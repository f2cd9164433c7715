"""Homogeneous tests of an incompressible material."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fem_ml.specimens import units
from fem_ml.specimens.description import CurveEntry
from fem_ml.specimens.tables import read_table

#: The second stretch in the plane of loading is the first to this power.
LATERAL = {"uniaxial": -0.5, "equibiaxial": 1.0, "pure-shear": 0.0}


@dataclass(frozen=True)
class Curve:
    name: str
    mode: str
    stretch: np.ndarray
    #: Nominal.
    stress: np.ndarray
    #: The unit of stress in pascals, if it is known.
    pascals: float | None = None


def gradients(mode: str, stretch: np.ndarray) -> np.ndarray:
    """(m, 2, 2): those of a sheet in this test."""
    return np.stack([stretch - 1, stretch ** LATERAL[mode] - 1], 1)[..., None] * np.eye(2)


def read_curve(folder: Path, entry: CurveEntry) -> Curve:
    path = folder / entry.file.replace("\\", "/")
    table = read_table(path, entry.columns)
    stretch = (
        table["stretch"]
        if "stretch" in table
        else 1 + table["strain"] / (100 if table.units.get("strain") == "%" else 1)
    )
    if (stretch <= 0).any():
        raise ValueError(
            f"{path} has a stretch of {stretch.min():g}; if that column is strain, name it so in `columns`"
        )
    key = "stress" if "stress" in table else "true_stress"
    stress, unit = table[key] / (1 if key == "stress" else stretch), table.units.get(key, entry.stress_unit)
    if not stress @ (stretch - 1) > 0:
        raise ValueError(
            f"{path}: the stress acts against the stretch; check its sign, and whether the stretch is a strain"
        )
    try:
        return Curve(entry.file, entry.mode, stretch, stress, None if unit is None else units.size(unit, "stress"))
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error
