"""One step's displacement field, from a table, an image-correlation export or a mesh file."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fem_ml.specimens import units
from fem_ml.specimens.mesh_files import read_mesh_and_fields
from fem_ml.specimens.tables import Column, read_table

_MESH_SUFFIXES = (".vtu", ".vtk", ".xdmf", ".exo", ".e")
_FIELD_NAMES = ("displacement", "u")
# Our names come first, then those of MatchID, DaVis and DICe.
_COLUMNS: dict[str, Column] = {"quality": "sigma", "pixel": "x_pic"}
for _axis, _letter, _word in zip("xyz", "uvw", ("horizontal", "vertical", "out-of-plane"), strict=True):
    _COLUMNS[_axis] = (_axis, f"coor.{_axis}", f"coordinate_{_axis}")
    _COLUMNS[f"u{_axis}"] = (
        f"u{_axis}",
        _letter,
        f"disp.{_word} displacement {_letter}",
        f"{_axis}-displacement",
        f"displacement_{_axis}",
    )


@dataclass(frozen=True)
class Field:
    #: (m, d), in the reference state, with y upwards.
    points: np.ndarray
    #: (m, d), NaN where the measurement failed.
    displacement: np.ndarray
    #: Of both, if it is known. "pixel" if they have no scale.
    unit: str | None = None

    @property
    def valid(self) -> np.ndarray:
        return np.isfinite(self.displacement).all(1)


def read_field(
    path: str | Path,
    dimension: int = 2,
    *,
    columns: Mapping[str, str | int] | None = None,
    unit: str | None = None,
    scale: float | None = None,
    y_down: bool | None = None,
) -> Field:
    """`columns` maps x, y, z, ux, uy, uz and quality (negative where a point failed) to names or positions.

    Lengths are converted to `unit`, which by default is that of the x column. `scale` is the length of
    a pixel. `y_down` turns the y axis over; it is the default for DICe, whose exports are in pixels.
    """
    path, axes = Path(path), "xyz"[:dimension]
    if path.suffix.lower() in _MESH_SUFFIXES:
        source, data = read_mesh_and_fields(path)
        name = next((name for name in data if name.casefold() in _FIELD_NAMES), None)
        if name is None or source.dimension != dimension:
            raise ValueError(f"{path} has no {dimension}D point field 'displacement' or 'u'; it has {list(data)}")
        return Field(source.points, data[name][:, :dimension].astype(float), unit)

    lengths, given = [*axes, *(f"u{axis}" for axis in axes)], dict(columns or {})
    wanted = {key: given.get(key, _COLUMNS[key]) for key in (*lengths, "quality", "pixel")}
    optional = [key for key in ("quality", "pixel") if key not in given]
    table = read_table(path, wanted, optional=optional, gaps=list(wanted))
    dice = table.names["x"].casefold() == "coordinate_x"
    matchid = "pixel" in table
    named = {key: table.units.get(key, "pixel" if dice else "mm" if matchid else "").lower() for key in lengths}
    if scale is None and named["x"] in units.PIXELS:
        if not all(name in (*units.PIXELS, "") for name in named.values()):
            raise ValueError(f"{path} mixes pixels and lengths; give the length of a pixel as `scale`")
        unit, scale = "pixel", 1.0
    unit = unit or next((name for name in named.values() if name and name not in units.PIXELS), None)

    def converted(key: str) -> np.ndarray:
        if not named[key] or named[key] in units.PIXELS:
            if named[key] and scale is None:
                raise ValueError(f"{table.names[key]} is in pixels; give the length of a pixel as `scale`")
            return table[key] * (scale or 1.0)
        return table[key] * (units.size(named[key], "length") / units.size(unit or "", "length"))

    try:
        points, displacement = np.split(np.stack([converted(key) for key in lengths], 1), 2, 1)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error
    if dice if y_down is None else y_down:
        points[:, 1], displacement[:, 1] = -points[:, 1], -displacement[:, 1]
    failed = ~np.isfinite(displacement).all(1) | (table.get("quality", np.zeros(1)) < 0)
    if (dice or matchid or "displacement" in table.names["ux"].casefold()) and displacement[~failed].any():
        # These programs write zeros for a point that they lost.
        failed |= ~displacement.any(1)
    displacement[failed] = np.nan
    placed = np.isfinite(points).all(1)
    return Field(points[placed], displacement[placed], unit)
