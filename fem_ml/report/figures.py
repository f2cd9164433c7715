"""The figures that reports share."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.collections import Collection
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from matplotlib.tri import Triangulation

from fem_ml.laws import Law
from fem_ml.learn import Mesh

_PATHS = {"uniaxial strain": [[1, 0], [0, 0]], "equibiaxial strain": [[1, 0], [0, 1]], "simple shear": [[0, 1], [0, 0]]}


def panels(columns: int, rows: int = 1) -> tuple[Figure, list[Axes]]:
    figure = Figure((11, 2.9 * rows), layout="constrained")
    return figure, list(figure.subplots(rows, columns, squeeze=False).ravel())


def fields(mesh: Mesh, rows: Mapping[str, Sequence[np.ndarray]], names: tuple[str, str]) -> Figure:
    """For each quantity, two scalar fields at the nodes or in the cells, and their difference."""
    figure, axes = panels(3, len(rows))
    for index, (quantity, (first, second)) in enumerate(rows.items()):
        limits, difference = {"vmin": first.min(), "vmax": first.max()}, second - first
        bound = abs(difference).max() or 1.0
        shown = [(first, limits), (second, limits), (difference, {"vmin": -bound, "vmax": bound, "cmap": "RdBu_r"})]
        for ax, name, (values, style) in zip(axes[3 * index :], (*names, "difference"), shown, strict=False):
            _paint(ax, mesh, values, style)
            ax.set_title(f"{quantity}: {name}", fontsize=10)
    return figure


def _paint(ax: Axes, mesh: Mesh, values: np.ndarray, style: dict) -> None:
    painted: Collection
    if mesh.dimension == 3:
        # Seen along its thinnest direction, with the nearest nodes on top.
        depth, *plane = np.ptp(mesh.points, axis=0).argsort()
        order = mesh.points[:, depth].argsort()
        x, y = mesh.points[order][:, sorted(plane)].T
        painted = ax.scatter(x, y, 10, values[order], **style)
    else:
        triangles = mesh.triangles()
        grid, at_nodes = Triangulation(mesh.points[:, 0], mesh.points[:, 1], triangles), len(values) == len(mesh.points)
        colours = values if at_nodes else np.resize(values, len(triangles))
        style["shading"] = "gouraud" if at_nodes else "flat"
        painted = ax.tripcolor(grid, colours, **style)
    ax.set_aspect("equal")
    ax.set_axis_off()
    ax.figure.colorbar(painted, ax=ax, shrink=0.85).formatter.set_powerlimits((-2, 3))  # type: ignore[attr-defined]


@torch.no_grad()
def stress_curves(
    law: Law,
    size: float,
    truth: Law | None = None,
    unit: str = "",
    band: Callable[[torch.Tensor], tuple[torch.Tensor, torch.Tensor]] | None = None,
) -> Figure:
    """Stress along three strain paths, to a little beyond the data. `size` bounds the strain shown."""
    figure, axes = panels(3)
    for ax, (name, path) in zip(axes, _PATHS.items(), strict=True):
        direction, (i, j) = torch.tensor(path, dtype=torch.float64), (0, path[0].index(1))
        amounts = torch.linspace(
            -min(size, 0.6) if law.kinematics == "finite" else -size, size, 801, dtype=torch.float64
        )
        covered = amounts[law.reach(amounts[:, None, None] * direction) <= 1].tolist() or [0.0]
        low, high = min(covered), max(covered)
        amounts = amounts[(amounts >= low - 0.2 * (high - low)) & (amounts <= high + 0.2 * (high - low))]
        ax.axvspan(low, high, color="#e8eef5", label="covered by the data")
        for curve, label, style in ((truth, "true", "k-"), (law, "learned", "C1--" if truth else "C1-")):
            if curve is not None:
                ax.plot(amounts, curve.stress(amounts[:, None, None] * direction)[:, i, j], style, label=label)
        if band is not None:
            lower, upper = band(amounts[:, None, None] * direction)
            ax.fill_between(amounts, lower[:, i, j], upper[:, i, j], color="C1", alpha=0.3)
        component = "xx" if i == j else "xy"
        ax.set(title=name, xlabel=f"displacement gradient {component}", ylabel=f"stress {component} {unit}")
        ax.ticklabel_format(scilimits=(-2, 4))
    axes[0].legend(frameon=False)
    return figure


def convergence(histories: Mapping[str, Sequence[Sequence[float]]], xlabel: str, ylabel: str) -> Figure:
    """A panel of logarithmic curves for each title."""
    figure, axes = panels(len(histories))
    for ax, (title, curves) in zip(axes, histories.items(), strict=True):
        for curve in curves:
            ax.semilogy(np.maximum(curve, 1e-17), ".-")
        ax.set(title=title, xlabel=xlabel, ylabel=ylabel)
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    return figure
