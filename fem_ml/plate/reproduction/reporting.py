"""The published figures, the paper's method and the default method, side by side."""

from collections.abc import Iterable
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np

from fem_ml.plate.materials import MATERIALS
from fem_ml.plate.measures import Curve
from fem_ml.plate.published import EXPERIMENTS, OGDEN_PARAMETERS, experiment
from fem_ml.plate.reporting import virtual_tests
from fem_ml.report import Report, Section, Table, figures

Results = dict[str, dict[str, Any]]
_STUDIES = {
    "finer": ("Data from a finer mesh", "refinement", "Solved on a finer mesh, and sampled at the 11 x 9 nodes."),
    "noise": ("Noise", "noise, % of the RMS displacement", "White noise on every displacement."),
    "samples": ("Little data", "samples", "Four fifths of the samples are trained on."),
}


def write(directory: Path, settings: dict[str, Any], results: Results) -> Report:
    rows, times, sections = [], [], []
    for name, published in EXPERIMENTS.items():
        paper, default = (list(_named(results, f"{method}-{name}").values()) for method in ("paper", "default"))
        label = f"{name} {published.material}, {published.form}"
        for measure, error in published.errors.items():
            theirs, ours = (_median(run["errors"][measure] for run in runs) for runs in (paper, default))
            rows.append([label, measure, *map(_short, (error, theirs, ours))])
        if paper and default:
            times.append([label, *_times(paper[0], default)])
        if runs := {method: found[0] for method, found in (("preset", paper), ("default", default)) if found}:
            sections.append(_experiment(label, published.form, runs))
    header = ["experiment", "preset ran, s", "as good as published, s", "default ran, s", "as good, s", "times sooner"]
    timing = Section(
        "Time and plug-back",
        "Seconds until all of an experiment's published errors are met. Where the preset never meets them, its whole "
        "run is a lower bound. Plug-back is the displacement error of DOLFINx solves with the learned law.",
        Table([*header, "plug-back: preset", "default"], times),
    )
    sections = [timing, *sections, *(s for kind in _STUDIES if (s := _study(kind, results))), *_scaling(results)]
    numbers = {name: {key: run[key] for key in run if key != "curves"} for name, run in results.items()}
    summary = Table(["experiment", "relative error of", "published", "preset", "default (median)"], rows)
    title = "The PGNNIV paper, reproduced" + " (quick)" * settings["quick"]
    return Report.write(directory, title, {"settings": settings, **numbers}, summary, sections)


def _named(results: Results, prefix: str) -> Results:
    return {name.rpartition("-")[2]: result for name, result in results.items() if name.startswith(prefix)}


def _median(values: Iterable[float | None]) -> float | None:
    """A run that gave no value counts as the worst."""
    middle = median([np.inf if value is None else value for value in values] or [np.inf])
    return middle if np.isfinite(middle) else None


def _short(value: float | None, form: str = ".1e") -> str:
    return "-" if value is None else format(value, form)


def _times(paper: dict[str, Any], default: list[dict[str, Any]]) -> list[str]:
    seconds, reached, plugged = (_median(run[key] for run in default) for key in ("seconds", "reached", "plug_back"))
    bound = "" if paper["reached"] else "> "
    sooner = f"{bound}{(paper['reached'] or paper['seconds']) / reached:.0f}" if reached else "-"
    clock = [_short(value, ".1f") for value in (paper["seconds"], paper["reached"], seconds, reached)]
    return [*clock, sooner, _short(paper["plug_back"]), _short(plugged)]


def _experiment(label: str, form: str, runs: Results) -> Section:
    found = {method: run["parameters"] for method, run in runs.items()}
    if form == "ogden":
        found = {"true": MATERIALS["ogden"].parameters, "published": OGDEN_PARAMETERS} | found
    rows = [
        [method, name, np.array2string(np.array(value), precision=4, suppress_small=True)]
        for method, values in found.items()
        for name, value in values.items()
    ]
    curves = {method: [Curve(**curve) for curve in run["curves"]] for method, run in runs.items()}
    table = Table(["method", "parameter", "value"], rows) if rows else None
    return Section(label, "The paper's virtual test of H.", table, [virtual_tests(curves)])


def _study(kind: str, results: Results) -> Section | None:
    title, quantity, text = _STUDIES[kind]
    (figure, (ax,)), rows = figures.panels(1), []
    for material in MATERIALS:
        published, shares = experiment(material, "network").errors, {}
        for level, run in _named(results, f"{kind}-{material}").items():
            worst = max(run["errors"], key=lambda name, run=run: run["errors"][name] / published[name])  # type: ignore[misc]
            shares[float(level)] = run["errors"][worst] / published[worst]
            rows.append([material, level, worst, _short(run["errors"][worst]), _short(published[worst])])
        ax.loglog(list(shares), list(shares.values()), "o-", label=material)
    if not rows:
        return None
    ax.axhline(1, color="k", linestyle=":")
    ax.set(xlabel=quantity, ylabel="error of H / published")
    ax.legend(frameon=False)
    table = Table(["material", quantity, "worst curve", "error", "published, on its own data"], rows)
    return Section(title, text, table, [figure])


def _scaling(results: Results) -> list[Section]:
    (figure, axes), rows = figures.panels(2), []
    for name, label in (("2D", "unstructured triangles"), ("3D", "a block of hexahedra")):
        runs = list(_named(results, f"scaling-{name}").values())
        for ax, key in zip(axes, ("seconds", "megabytes"), strict=True):
            ax.loglog([run["nodes"] for run in runs], [run[key] for run in runs], "o-", label=label)
            ax.set(xlabel="nodes", ylabel=key)
        rows += [
            [label, *(f"{run[k]:.0f}" for k in ("nodes", "iterations", "seconds", "megabytes")), _short(run["error"])]
            for run in runs
        ]
    axes[0].legend(frameon=False)
    table = Table(["mesh", "nodes", "H's iterations", "seconds", "peak MB", "H's stress error"], rows)
    text = "A whole training of H and Y on seven load cases. Memory is what it adds to the process."
    return [Section("Larger meshes", text, table, [figure])] if rows else []
