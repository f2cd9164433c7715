"""The report of a discovery."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch
from matplotlib.figure import Figure

from fem_ml.discovery.estimator import sampled
from fem_ml.discovery.result import Discovery
from fem_ml.discovery.simplest import distance
from fem_ml.discovery.sources import CurveSource, FieldSource, Source
from fem_ml.laws import tensors
from fem_ml.report import Report, Section, Table, figures
from fem_ml.specimens.curves import gradients


def write(directory: Path, found: Discovery, sources: Sequence[Source]) -> Report:
    law, unit = found.law.plane_stress() if found.law.incompressible else found.law, found.stress_unit
    strains = [sampled(source).cpu() for source in sources]
    modulus, intervals = law.tangent(torch.zeros(2, 2))[0, 1, 0, 1].item(), found.intervals()
    numbers: dict[str, Any] = {
        "setting": found.law.setting,
        "kinematics": law.kinematics,
        "incompressible": found.estimate.law.incompressible,
        "initial_shear_modulus": modulus,
        "stress_unit": unit,
        "parameters": {name: {"value": value, "half_width_95": half} for name, (value, half) in intervals.items()},
        "formula": found.formula and found.formula.expression(),
        "formula_error": found.formula and distance(found.formula, found.estimate.law, sources),
        "sources": [{"name": s.name} | asdict(a) for s, a in zip(sources, found.agreements, strict=True)],
        "notes": found.notes,
    }
    rows = [[f"initial shear modulus ({unit})", f"{modulus:.4g}"]]
    rows += [[name, f"{value:.5g} ± {half:.2g}"] for name, (value, half) in intervals.items()]
    if found.formula:
        rows += [
            ["simplest energy", found.formula.expression()],
            ["its stress against the law's", f"{numbers['formula_error']:.2%}"],
        ]
    size = 1.3 * max(grad_u.abs().max().item() for grad_u in strains)
    sections = [
        Section(
            "The law",
            "With its 95% band. Outside the shaded range of the data, the curves are a guess, and a solve raises.",
            figures=[figures.stress_curves(law, size, unit=f"({unit})", band=found.band)],
        ),
        Section(
            "The strains covered", "Principal Green strains of the re-simulated tests.", figures=[_covered(strains)]
        ),
    ]
    noises = iter(found.estimate.weighted.deviations)
    for source, agreement, record in zip(sources, found.agreements, numbers["sources"], strict=True):
        name = source.name if isinstance(source, CurveSource) else source.specimen.path.resolve().parent.name
        record["noise"] = next(noises)
        if isinstance(source, CurveSource):
            rows.append([f"{name}: R²", f"{agreement.r_squared:.4f}"])
            sections.append(
                Section(name, "Measured (points), and the law with its 95% band.", figures=[_curve(source, found)])
            )
            continue
        record["force_noise"] = next(noises)
        rows.append([f"{name}: force error", f"{agreement.force_error:.2%}"])
        rows.append([f"{name}: displacement error", f"{agreement.displacement_error:.2%}"])
        rows.append([f"{name}: displacement noise", f"{record['noise']:.2g}"])
        text = "Forces as measured (points) and re-simulated (lines), and the fields at the largest load."
        sections.append(Section(name, text, figures=[_forces(source), _fields(source)]))
    if found.notes:
        sections.insert(0, Section("What the data leaves open", " ".join(found.notes)))
    return Report.write(directory, "A discovered law", numbers, Table(["quantity", "value"], rows), sections)


def _covered(gradients: list[torch.Tensor]) -> Figure:
    figure, (ax,) = figures.panels(1)
    for grad_u in gradients:
        principal = torch.linalg.eigvalsh(tensors.strain(grad_u, "finite"))
        ax.plot(principal[:, -1], principal[:, 0], ".", markersize=3)
    ax.set(xlabel="largest", ylabel="smallest")
    return figure


def _curve(source: CurveSource, found: Discovery) -> Figure:
    (figure, (ax,)), curve = figures.panels(1), source.curve
    stretch = np.linspace(min(1, curve.stretch.min()), max(1, curve.stretch.max()), 200)
    low, high = (stress[:, 0, 0] for stress in found.band(torch.tensor(gradients(curve.mode, stretch))))
    ax.fill_between(stretch, low, high, color="C1", alpha=0.3)
    ax.plot(stretch, (low + high) / 2, "C1-", curve.stretch, curve.stress, "k.")
    ax.set(xlabel="stretch", ylabel=f"nominal stress ({found.stress_unit})")
    return figure


def _forces(source: FieldSource) -> Figure:
    figure, (ax,) = figures.panels(1)
    readings = source.experiment.readings.cpu().numpy()
    steps = np.arange(len(readings)) + 1
    lines = ax.plot(steps, source.replay.readings.cpu().numpy())
    for line, values in zip(lines, readings.T, strict=True):
        ax.plot(steps, values, "o", color=line.get_color())
    for text in ax.legend(lines, source.specimen.gauge_names, frameon=False).get_texts():
        text.set_parse_math(False)
    ax.set(xlabel="step", ylabel="force")
    return figure


def _fields(source: FieldSource) -> Figure:
    heaviest = int(source.experiment.readings.norm(dim=1).argmax())
    measured = source.experiment.displacement[heaviest].cpu().numpy()
    simulated = source.replay.displacement[heaviest].cpu().numpy()
    components = {f"u{axis}": pair for axis, *pair in zip("xyz", measured.T, simulated.T, strict=False)}
    return figures.fields(source.experiment.body.mesh, components, ("measured", "re-simulated"))
