"""Other solvers' results, resampled to frames."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from fem_ml.atomic import refuse_existing
from fem_ml.fracture import run_files
from fem_ml.fracture.case import MOST_CELLS
from fem_ml.fracture.coarsening import coarsen
from fem_ml.fracture.quantities import CRACKED, NEVER, measure
from fem_ml.fracture.raster import block_sums, draw_segments, locate_centres
from fem_ml.fracture.run import Run
from fem_ml.progress import progress

if TYPE_CHECKING:
    from fem_ml.specimens.series import Frame, MeshField, Series

# Where xx, yy and xy are among a tensor's components: Voigt's order in 2D and VTK's in 3D, or row by row.
_COMPONENTS = {3: [0, 1, 2], 4: [0, 1, 3], 6: [0, 1, 3], 9: [0, 4, 1]}


def import_runs(
    files: str | Path | Sequence[str | Path],
    path: str | Path,
    *,
    damage: str = "damage",
    stress: str | Sequence[str] | None = None,
    cells: int = 128,
    coarsening: int = 4,
    frames: int | None = None,
    threshold: float = CRACKED,
    scale: float = 1.0,
    overwrite: bool = False,
) -> Path:
    """A run for each XDMF, PVD or Exodus file, and for each set of numbered VTU files, into the file `path`.

    `damage` and `stress` name point or cell fields; stress is one tensor, or xx, yy and xy, by default
    the field "stress" or else zero. `cells` span the width of the fine grid. `frames` picks that many, evenly
    in time. A point is cracked above `threshold`. `scale` is the files' unit of length in metres.
    """
    # Here, because it loads torch, which the simulator does without.
    from fem_ml.specimens.series import open_series

    refuse_existing([Path(path)], overwrite)
    names = [] if stress is None else stress.split(",") if isinstance(stress, str) else list(stress)
    if len(names) not in (0, 1, 3) or min(cells, coarsening, 1 if frames is None else frames) < 1 or not scale > 0:
        raise ValueError(
            "name one stress tensor or three components, and give positive cells, coarsening, frames and scale"
        )
    every = [_evenly(series, frames) for series in open_series([files] if isinstance(files, str | Path) else files)]
    if len(counts := sorted({len(series) for series in every})) != 1 or counts[0] >= NEVER:
        raise ValueError(f"the runs have {counts} frames; choose one number for all, below {NEVER}, with `frames`")
    first = every[0][0][1]()
    grid, shared = _Grid(first.field(damage), cells), dict[str, Any]()
    names = names or [name for name in first.names if name.casefold() == "stress"][:1]
    if not names:
        print(f"No stress field is named, so stress is zero. The fields are {', '.join(first.names)}.", file=sys.stderr)

    def runs() -> Iterator[Run]:
        with progress("frames", len(every) * counts[0]) as report:
            for number, series in enumerate(every):
                onset, stresses, peaks = np.full(grid.shape, NEVER, np.int16), [], []
                solid = np.zeros(grid.shape, bool)
                for index, (_, read) in enumerate(series):
                    frame = read()
                    cracked, present = grid.cracks(frame, damage, threshold)
                    solid |= present
                    onset[cracked & (onset == NEVER)] = index
                    fine, peak = grid.stress(frame, names)
                    stresses.append(block_sums(fine, coarsening) / block_sums(1 * solid, coarsening).clip(1))
                    peaks.append(peak)
                    report(number * len(series) + index + 1)
                cell, times = grid.cell * scale, np.array([time for time, _ in series])
                shared.update(run_files.attributes(None, solid | shared.get("solid", False), cell, coarsening))
                quantities = measure(onset, cell, times, np.array(peaks), solid)
                yield Run(
                    coarsen(onset, coarsening), np.array(stresses), quantities, cell * coarsening, onset == 0, onset
                )

    return run_files.write(path, runs(), len(every), shared)


def _evenly(series: Series, frames: int | None) -> Series:
    times = np.array([time for time, _ in series])
    if frames is None:
        return series
    return [series[abs(times - time).argmin()] for time in np.linspace(times[0], times[-1], frames)]


class _Grid:
    """Square cells over the first mesh's bounding box."""

    def __init__(self, field: MeshField, cells: int) -> None:
        self._size = np.ptp(field.points, axis=0)
        self.cell = self._size[0] / cells
        self.shape = max(1, round(self._size[1] / self.cell)), cells
        if self.shape[0] * cells > MOST_CELLS:
            raise ValueError(
                f"the grid would have {self.shape[0] * cells:.3g} cells, and the limit is {MOST_CELLS:.3g}"
            )
        self._last: tuple[MeshField, np.ndarray, np.ndarray] | None = None

    def cracks(self, frame: Frame, name: str, threshold: float) -> tuple[np.ndarray, np.ndarray]:
        """The cracked cells and the solid ones. Cracks are drawn as lines too, so that thin ones stay whole."""
        field = frame.field(name)
        if field.values.shape[1] != 1:
            raise ValueError(
                f"{frame.path}: damage must be a scalar, and {name!r} has {field.values.shape[1]} components"
            )
        if not np.allclose(np.ptp(field.points, axis=0), self._size, rtol=0.01, atol=0):
            raise ValueError(f"{frame.path} is not of the first mesh's size; import it into a file of its own")
        (values, solid), broken = self._sampled(field), field.values[:, 0] > threshold
        corners = self._placed(field)[field.triangles]
        if field.at_points:
            ends = broken[field.triangles]
            partners = np.where(np.roll(ends, 1, 1)[..., None], np.roll(corners, 1, 1), corners)
            lines = np.stack([corners, partners], 2)[ends]
        else:
            centres = corners[broken].mean(1, keepdims=True).repeat(3, 1)
            lines = np.stack([centres, 0.999 * corners[broken] + 0.001 * centres], 2).reshape(-1, 2, 2)
        cracked = values[0] > threshold
        draw_segments(cracked, lines)
        return cracked, solid | cracked

    def stress(self, frame: Frame, names: list[str]) -> tuple[np.ndarray, float]:
        """(3, ny, nx), and the largest yy stress on the mesh itself."""
        if not names:
            return np.zeros((3, *self.shape)), 0.0
        fields = [frame.field(name.strip()) for name in names]
        sizes = [field.values.shape[1] for field in fields]
        if sizes != [1, 1, 1] and (len(sizes) > 1 or sizes[0] not in _COMPONENTS):
            raise ValueError(f"{frame.path}: stress must be a tensor or three scalars, and has {sizes} components")
        values, order = fields[0].values, _COMPONENTS[sum(sizes)]
        # A 2 x 2 tensor row by row, which DOLFINx follows with five zeros.
        if (
            sizes in ([4], [9])
            and not values[:, 4:].any()
            and np.allclose(values[:, 1], values[:, 2], 0, 1e-4 * abs(values).max())
        ):
            order = [0, 3, 1]
        yy = fields[1].values if len(fields) > 1 else values[:, order[1]]
        return np.concatenate([self._sampled(field)[0] for field in fields])[order], float(yy.max())

    def _placed(self, field: MeshField) -> np.ndarray:
        return (field.points - field.points.min(0)) / np.ptp(field.points, axis=0) * self.shape[::-1]

    def _sampled(self, field: MeshField) -> tuple[np.ndarray, np.ndarray]:
        """(components, ny, nx) at the cells' centres, and which of those lie in the mesh."""
        last = self._last
        if last is None or not all(
            np.array_equal(getattr(last[0], n), getattr(field, n)) for n in ("points", "triangles")
        ):
            self._last = last = field, *locate_centres(self._placed(field), field.triangles, *self.shape)
        _, owners, weights = last
        values = (
            (field.values[field.triangles[owners]] * weights[..., None]).sum(2)
            if field.at_points
            else field.values[owners]
        )
        return np.moveaxis(values, -1, 0) * (owners >= 0), owners >= 0
