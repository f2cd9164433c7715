"""The law's error on data that is harder than the paper's: from a finer mesh, noisy, or scarce."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from fem_ml import learn
from fem_ml.plate.checking import HeldOut
from fem_ml.plate.data import PlateData
from fem_ml.plate.model import Plate, ReferenceSolver, paper_mesh


def study(
    data: Path, iterations: int, *, samples: int | None = None, noise: float = 0.0, refinement: int = 1
) -> dict[str, Any]:
    """Train H on the first `samples` of the training cases. `noise` is relative to their RMS displacement."""
    training, test = PlateData.read(data)
    if samples is not None:
        training = training.first(samples)
    fields = training.displacement
    if refinement > 1:
        fine = Plate(paper_mesh(refinement))
        solver = ReferenceSolver(fine, training.material)
        nodes = KDTree(fine.mesh.points).query(training.mesh.points)[1]
        fields = np.stack([solver.solve(tractions)[nodes] for tractions in training.tractions])
    fields = fields + noise * np.sqrt(np.mean(fields**2)) * np.random.default_rng(0).normal(size=fields.shape)
    experiment = replace(training, displacement=fields).experiment()
    law = learn.learn_law(experiment, training.material.kinematics, "plane-stress", iterations=iterations).law
    return {"samples": len(fields), "errors": {curve.name: curve.error for curve in HeldOut(test).curves(law.cpu())}}
