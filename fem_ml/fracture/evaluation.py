"""Predicted runs against true ones, beside the nulls."""

import json
import os
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from fem_ml.atomic import refuse_existing
from fem_ml.fracture import scores, yardsticks
from fem_ml.fracture.exporting import animation
from fem_ml.fracture.run import Run
from fem_ml.fracture.run_files import Runs
from fem_ml.fracture.surrogates.domain import Domain
from fem_ml.parallel import once
from fem_ml.progress import progress
from fem_ml.report import Report, Section, Table, figures

# Each score's label, and the size of its unit.
_ROWS = {
    "dice": ("Dice of new damage", 1),
    "crack_count": ("crack count", 1),
    "length_distribution": ("length distribution", 1),
    "failure_time": ("failure time, ms", 1e-3),
    "max_stress": ("maximum stress, MPa", 1e6),
    "stress_rms": ("stress field, RMS, MPa", 1e6),
    "stress_mse": ("stress field, MSE, MPa²", 1e12),
    "ssim": ("SSIM of yy stress", 1),
    "qoi": ("relative QoI error", 1),
}
_SHOWN = 3


def evaluate(
    predicted: str | Path,
    runs: str | Path,
    directory: str | Path,
    *,
    against: Sequence[str | Path] = (),
    floor: int = 0,
    overwrite: bool = False,
) -> Report:
    """Score predictions of `runs`, and write a report into `directory`.

    `against` are other models' predictions. The first `floor` plates are simulated again with slightly changed
    input, to show how predictable they are at all. A report on other files is replaced only with `overwrite`.
    """
    return once(lambda: _evaluate([predicted, *against], Runs(runs), Path(directory), floor, overwrite))


def _evaluate(paths: Sequence[str | Path], truth: Runs, directory: Path, floor: int, overwrite: bool) -> Report:
    files = [os.path.relpath(path, directory) for path in (paths[0], truth.path)]
    refuse_existing([directory / "report.json", directory / "report.html"], overwrite or _is_spent(directory, files))
    models = {str(path) if k else "model": _paired(Runs(path), truth) for k, path in enumerate(paths)}
    model = models["model"]
    if floor and truth.case is None:
        raise ValueError(f"{truth.path} holds imported runs, which cannot be simulated again for the floor")
    nulls = {
        "last given frame": yardsticks.repeating(max(0, model.file.attrs["given_frames"] - 1)),
        "training mean": yardsticks.training_mean(model, truth),
    }
    reruns = yardsticks.reruns(truth.case, truth.solid) if truth.case else {}
    errors, others = defaultdict(list), defaultdict(list)
    with progress("plates", len(truth)) as report:
        for index, true in enumerate(truth):
            guesses = {name: file[index] for name, file in models.items()}
            guesses |= {name: guess(true) for name, guess in (nulls | reruns if index < floor else nulls).items()}
            for name, guess in guesses.items():
                errors[name].append(scores.errors(guess, true))
            others["ours"].append(scores.levels(guesses["model"]))
            others["true"].append(scores.levels(true))
            others["coverage"].append(scores.coverage(guesses["model"], true))
            report(index + 1)
    means, other = ({name: pd.DataFrame(rows).mean().to_dict() for name, rows in d.items()} for d in (errors, others))
    for mean in means.values():
        mean["stress_rms"] = mean["stress_mse"] ** 0.5
    bias = {name: other["ours"][name] / true - 1 for name, true in other["true"].items() if true}
    numbers = {"files": files, "plates": len(truth), "errors": means, "bias": bias, "coverage": other["coverage"]}
    return _report(directory, numbers, model, truth, [row["dice"] for row in errors["model"]])


def _is_spent(directory: Path, files: list[str]) -> bool:
    """Whether the folder's report is on the same files, or only repeats its training.json."""
    try:
        numbers = json.loads((directory / "report.json").read_bytes())
        return numbers.get("files") == files or (
            "validation_loss" in numbers and (directory / "training.json").exists()
        )
    except (OSError, ValueError, AttributeError):
        return False


def _paired(predicted: Runs, truth: Runs) -> Runs:
    if "given_frames" not in predicted.file.attrs or "fine_onset" not in truth.file:
        raise ValueError(f"give the predictions first and the true runs second, not {predicted.path} and {truth.path}")
    if differences := Domain.of_runs(predicted).differences(Domain.of_runs(truth)):
        raise ValueError(f"{truth.path} holds another plate than {predicted.path}: {'; '.join(differences)}")
    cracks = (runs.datasets["initial_cracks"] for runs in (predicted, truth))
    if len(predicted) != len(truth) or not all(map(np.array_equal, *cracks)):
        raise ValueError(f"{predicted.path} does not predict the runs of {truth.path}: their initial cracks differ")
    return predicted


def _report(directory: Path, numbers: dict[str, Any], model: Runs, truth: Runs, dices: list[float]) -> Report:
    means = numbers["errors"]
    rows = [[label, *(f"{mean[name] / unit:.3g}" for mean in means.values())] for name, (label, unit) in _ROWS.items()]
    shares = [
        [f"{kind} of {name}", f"{value:.1%}"] for kind in ("bias", "coverage") for name, value in numbers[kind].items()
    ]
    text = "max_stress is the curve over time, and peak_stress its highest value. Intervals should cover 90%."
    sections = [Section("Bias and coverage", text, Table(["", "model"], shares))]
    order = np.argsort(dices)
    for index in dict.fromkeys(order[((np.arange(_SHOWN) + 0.5) / _SHOWN * len(order)).astype(int)][::-1].tolist()):
        true, ours = truth[index], model[index]
        text = (
            f"Dice {dices[index]:.2f}, which {np.mean(np.array(dices) > dices[index]):.0%} of the plates beat. "
            "The truth is on the left and the prediction on the right: yy stress from blue to red, and cracks in black."
        )
        sections.append(Section(f"Run {index}", text, None, [animation([true, ours]), _curves(ours, true)]))
    title = f"A fracture surrogate on {len(truth)} plates"
    return Report.write(directory, title, numbers, Table(["mean over plates", *means], rows), sections)


def _curves(ours: Run, true: Run) -> Figure:
    figure, (*axes, lengths) = figures.panels(4)
    times, predicted = 1e3 * true.times, ours.quantities
    for ax, name in zip(axes, ("crack_count", "damaged_fraction", "max_stress"), strict=True):
        for quantities, colour, label in ((true.quantities, "k", "true"), (predicted, "C1", "predicted")):
            ax.plot(times, getattr(quantities, name), colour, label=label)
            if quantities.failure_time is not None:
                ax.axvline(1e3 * quantities.failure_time, color=colour, linestyle=":")
        if name in predicted.intervals:
            ax.fill_between(times, *predicted.intervals[name], color="C1", alpha=0.25, linewidth=0)
        ax.set(title=name.replace("_", " "), xlabel="time (ms); dotted: failure")
    edges = np.append(predicted.length_edges[:-1], 1.1 * predicted.length_edges[-2])
    for quantities, colour in ((true.quantities, "k"), (predicted, "C1")):
        lengths.stairs(quantities.length_counts[-1], edges, color=colour)
    lengths.set(title="cracks in the last frame", xlabel="length (m)")
    axes[0].legend(frameon=False)
    return figure
