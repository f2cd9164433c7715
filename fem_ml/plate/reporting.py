"""The plate's report."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from fem_ml.laws import Law
from fem_ml.learn.load_map import LoadMap
from fem_ml.plate.checking import Comparison, HeldOut, PlugBack
from fem_ml.plate.measures import Curve, parameters
from fem_ml.plate.published import experiment
from fem_ml.report import Report, Section, Table, figures

_QUANTITIES = ("displacement", "stress", "strain")


def write(
    directory: Path,
    law: Law,
    record: dict[str, Any],
    truth: HeldOut,
    predictor: LoadMap,
    solves: dict[str, PlugBack],
) -> Report:
    test, held_out, errors = truth.test, truth.score(law, predictor), truth.errors(law, predictor)
    published = experiment(test.material.name, record["settings"].get("law", "network")).errors
    material, labels = test.material, {name: name.replace("_", " ") for name in solves}
    plugged = {name: _numbers(solve) for name, solve in solves.items()}
    numbers = {
        "material": material.name,
        "test_samples": len(test.loads),
        "held_out": errors,
        "parameters": parameters(law),
        "published": published,
        "plug_back": plugged,
    }
    rows = [_row("the paper", published), _row("held-out loads", held_out.errors)]
    for name, solve in plugged.items():
        outside = "-" if solve["share_outside_data"] is None else f"{solve['share_outside_data']:.1%}"
        solved = len(solve["newton_iterations"])
        rows.append(_row(f"DOLFINx, {labels[name]}", solve, outside, f"{solved}/{solved + len(solve['failures'])}"))

    strain = 4 * abs(test.displacement).max() / np.ptp(test.mesh.points, axis=0).min()
    sections = [
        Section(
            "The learned law",
            f"H saw loads and displacements only. At the true strains of the {len(test.loads)} held-out cases, its "
            f"stress is off by {held_out.errors['law']:.1e}. All errors are relative, in the Euclidean norm.",
            figures=[figures.stress_curves(law, strain, material.true_law(), "(Pa)")],
        ),
        Section(
            "The paper's measures",
            "Its virtual tests of H, and each error beside the published one.",
            Table(
                ["relative error", "the paper", "this run"],
                [
                    [name, f"{published[name]:.1e}" if name in published else "-", f"{e:.1e}"]
                    for name, e in errors.items()
                ],
            ),
            [virtual_tests({"learned": truth.curves(law)})],
        ),
        Section(
            "A held-out load",
            "Y predicts the displacement, and H turns its strain into stress.",
            figures=_fields(held_out, "PGNNIV"),
        ),
        *(
            Section(
                f"The law in DOLFINx: {labels[name]}",
                " ".join(
                    [
                        f"The first of the held-out loads, solved on {len(solve.mesh.points)} nodes.",
                        *set(solve.failures),
                    ]
                ),
                figures=_fields(solve, "learned law"),
            )
            for name, solve in solves.items()
        ),
        Section(
            "Newton's method",
            "Each solve with the learned law starts from zero, with the default options.",
            figures=[
                figures.convergence(
                    {labels[n]: s.residuals for n, s in solves.items()}, "iteration", "relative residual"
                )
            ],
        ),
        Section(
            "Training",
            "The paper's loss, at regular intervals."
            if record["settings"].get("preset") == "paper"
            else "H: the imbalance of nodal forces. Y: its loss on the validation cases, every 100 steps.",
            figures=[figures.convergence({k: [record[k]] for k in "HY" if record[k]}, "record", "error")],
        ),
    ]
    summary = Table(["relative error", *_QUANTITIES, "outside data", "solved"], rows)
    return Report.write(directory, f"PGNNIV on the {material.name} plate", numbers, summary, sections)


def virtual_tests(methods: dict[str, list[Curve]]) -> Figure:
    """The paper's figures 4 to 6: the true curves, and each method's dashed."""
    first = next(iter(methods.values()))
    quantities = list(dict.fromkeys(curve.quantity for curve in first))
    figure, axes = figures.panels(len(quantities))
    for index, true in enumerate(first):
        ax, labelled = axes[quantities.index(true.quantity)], index == 0
        ax.plot(true.amounts, true.true, "k-", label="true" if labelled else None)
        for colour, (name, curves) in enumerate(methods.items(), 1):
            ax.plot(true.amounts, curves[index].learned, f"C{colour}--", label=name if labelled else None)
        ax.set(xlabel=true.along, ylabel=f"{true.quantity} (Pa)")
    axes[0].legend(frameon=False)
    return figure


def _numbers(solve: PlugBack) -> dict[str, Any]:
    return solve.errors | {
        "nodes": len(solve.mesh.points),
        "share_outside_data": float(np.mean(solve.shares_outside)) if solve.shares_outside else None,
        "newton_iterations": [len(norms) - 1 for norms in solve.residuals],
        "failures": solve.failures,
    }


def _row(label: str, errors: dict[str, Any], outside: str = "-", solved: str = "-") -> list[str]:
    return [label, *(f"{errors[name]:.1e}" if name in errors else "-" for name in _QUANTITIES), outside, solved]


def _fields(comparison: Comparison, name: str) -> list[Figure]:
    if not comparison.example:
        return []
    u, stress = (np.stack(comparison.example[quantity]) for quantity in ("displacement", "stress"))
    rows = {"|u| (m)": np.linalg.norm(u, axis=-1), "stress xx (Pa)": stress[..., 0, 0]}
    return [
        figures.fields(comparison.mesh, {label: (pair[0], pair[1]) for label, pair in rows.items()}, ("true", name))
    ]
