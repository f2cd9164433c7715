"""The plate's report."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from fem_ml.laws import Law
from fem_ml.plate.checking import Comparison, PlugBack
from fem_ml.plate.data import PlateData
from fem_ml.report import Report, Section, Table, figures

_QUANTITIES = ("displacement", "stress", "strain")


def write(
    directory: Path,
    law: Law,
    test: PlateData,
    record: dict[str, Any],
    held_out: Comparison,
    solves: dict[str, PlugBack],
) -> Report:
    material, labels = test.material, {name: name.replace("_", " ") for name in solves}
    plugged = {name: _numbers(solve) for name, solve in solves.items()}
    numbers = {
        "material": material.name,
        "test_samples": len(test.loads),
        "held_out": held_out.errors,
        "published": material.published,
        "plug_back": plugged,
    }
    rows = [_row("the paper", material.published), _row("held-out loads", held_out.errors)]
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
            "H: the imbalance of nodal forces. Y: its loss on the validation cases, every 100 steps.",
            figures=[figures.convergence({"H": [record["H"]], "Y": [record["Y"]]}, "record", "relative error")],
        ),
    ]
    summary = Table(["relative error", *_QUANTITIES, "outside data", "solved"], rows)
    return Report.write(directory, f"PGNNIV on the {material.name} plate", numbers, summary, sections)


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
    rows = {"|u| (m)": np.linalg.norm(u, axis=-1), "stress xx (Pa)": stress[..., 0, 0].mean(-1)}
    return [
        figures.fields(comparison.mesh, {label: (pair[0], pair[1]) for label, pair in rows.items()}, ("true", name))
    ]
