"""The report of a discovery."""

from pathlib import Path

import numpy as np
import torch
from matplotlib.figure import Figure

from fem_ml.discovery.replay import Replay
from fem_ml.learn import Fit
from fem_ml.report import Report, Section, Table, figures
from fem_ml.specimens import Specimen


@torch.no_grad()
def write(directory: Path, source: Path, specimen: Specimen, fit: Fit, replay: Replay) -> Report:
    experiment, law = specimen.experiment, fit.law
    measured = experiment.displacement.cpu().numpy()
    heaviest = int(experiment.readings.norm(dim=1).argmax())
    numbers = {
        "setting": law.setting,
        "kinematics": law.kinematics,
        "force_error": replay.force_error,
        "displacement_error": replay.displacement_error,
        "initial_shear_modulus": law.tangent(torch.zeros(2, 2))[0, 1, 0, 1].item(),
        "estimator": "displacement misfit" if fit.noisy else "force imbalance",
    }
    rows = [
        ["re-simulated forces, relative error", f"{replay.force_error:.1e}"],
        ["re-simulated displacements, relative error", f"{replay.displacement_error:.1e}"],
        ["initial shear modulus (force / length²)", f"{numbers['initial_shear_modulus']:.4g}"],
    ]
    components = {
        f"u{axis}": (measured[heaviest, :, i], replay.displacement[heaviest, :, i])
        for i, axis in enumerate("xyz"[: measured.shape[-1]])
    }
    strain = 2 * experiment.body.gradient(experiment.displacement[heaviest, None]).abs().max().item()
    sections = [
        Section(
            "The law",
            "Outside the shaded range, the curves are the network's guess.",
            figures=[figures.stress_curves(law, strain)],
        ),
        Section("Forces", "Measured (points) and re-simulated (lines).", figures=[_forces(specimen, replay)]),
        Section(
            "Displacements",
            f"At step {heaviest + 1}, which has the largest load.",
            figures=[figures.fields(experiment.body.mesh, components, ("measured", "re-simulated"))],
        ),
    ]
    return Report.write(
        directory, f"Law of {source.resolve().parent.name}", numbers, Table(["quantity", "value"], rows), sections
    )


def _forces(specimen: Specimen, replay: Replay) -> Figure:
    figure, (ax,) = figures.panels(1)
    steps, readings = np.arange(len(replay.readings)) + 1, specimen.experiment.readings.cpu().numpy()
    lines = ax.plot(steps, replay.readings)
    for line, values in zip(lines, readings.T, strict=True):
        ax.plot(steps, values, "o", color=line.get_color())
    for text in ax.legend(lines, specimen.gauge_names, frameon=False).get_texts():
        text.set_parse_math(False)
    ax.set(xlabel="step", ylabel="force")
    return figure
