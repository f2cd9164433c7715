"""Runs for ParaView, and as animations."""

import io
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from fem_ml import paraview
from fem_ml.atomic import refuse_existing, replacing
from fem_ml.fracture.run import Run

_PICTURES, _WIDTH, _MILLISECONDS = 65, 256, 90


def export(run: Run, path: str | Path, overwrite: bool = False) -> Path:
    """A .pvd series for ParaView, or a .gif animation, as the name says."""
    path = Path(path)
    if path.suffix.lower() not in (".pvd", ".gif"):
        raise ValueError(f"{path}: the name must end in .pvd, for ParaView, or in .gif")
    if path.suffix.lower() == ".gif":
        refuse_existing([path], overwrite)
        with replacing(path) as scratch:
            scratch.write_bytes(animation([run]))
        return path
    ny, nx = run.onset.shape
    points = np.indices((ny + 1, nx + 1))[::-1].reshape(2, -1).T * run.cell
    nodes = np.arange((ny + 1) * (nx + 1)).reshape(ny + 1, -1)
    cells = np.stack([nodes[:-1, :-1], nodes[:-1, 1:], nodes[1:, 1:], nodes[1:, :-1]], -1).reshape(-1, 4)
    fields = (
        {"damage": damage.ravel().astype(np.uint8), "stress": stress.reshape(3, -1).T[:, [[0, 2], [2, 1]]]}
        for damage, stress in zip(run.damage, run.stress, strict=True)
    )
    frames = ((time, dict[str, np.ndarray](), values) for time, values in zip(run.times, fields, strict=True))
    return paraview.write_series(path, points, cells, frames, overwrite)


def animation(runs: Sequence[Run]) -> bytes:
    """A GIF of runs side by side: yy stress from blue to red, on the first run's scale, and cracks in black."""
    from matplotlib import colormaps
    from PIL import Image

    palette = np.vstack([colormaps["coolwarm"](np.linspace(0, 1, 254), bytes=True)[:, :3], [[0] * 3, [255] * 3]])
    bound, zoom = np.quantile(abs(runs[0].stress[:, 1]), 0.999) or 1.0, max(1, _WIDTH // runs[0].onset.shape[1])
    pictures = []
    for frame in np.unique(np.linspace(0, len(runs[0].stress) - 1, _PICTURES).round().astype(int)):
        panels = [
            np.where(run.onset <= frame, 254, (126.5 * (1 + run.stress[frame, 1] / bound)).clip(0, 253)) for run in runs
        ]
        indices = np.hstack([np.pad(panel, 1, constant_values=255) for panel in panels])[::-1].astype(np.uint8)
        pictures.append(Image.fromarray(indices.repeat(zoom, 0).repeat(zoom, 1)))
        pictures[-1].putpalette(palette.astype(np.uint8).tobytes())
    gif = io.BytesIO()
    pictures[0].save(gif, "GIF", save_all=True, append_images=pictures[1:], duration=_MILLISECONDS, loop=0)
    return gif.getvalue()
