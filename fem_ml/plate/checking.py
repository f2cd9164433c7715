"""Scoring a PGNNIV against the true law in native UFL."""

from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np
import torch
import ufl

from fem_ml import bridge
from fem_ml.laws import Law, tensors
from fem_ml.learn import Mesh, Predictor
from fem_ml.plate.data import PlateData
from fem_ml.plate.model import Plate, ReferenceSolver
from fem_ml.plate.reference import true_stress

_PLUG_BACK_CASES = 10


@dataclass
class Comparison:
    """Sums for the paper's equation 31, and the first case's true and learned fields for figures."""

    mesh: Mesh
    example: dict[str, tuple[np.ndarray, np.ndarray]] = field(default_factory=dict)
    _squares: dict[str, np.ndarray] = field(default_factory=lambda: defaultdict(lambda: np.zeros(2)))

    def add(self, name: str, true: np.ndarray, learned: np.ndarray) -> None:
        self.example.setdefault(name, (true, learned))
        self._squares[name] += np.square(learned - true).sum(), np.square(true).sum()

    @property
    def errors(self) -> dict[str, float]:
        return {name: float(np.sqrt(error / size)) for name, (error, size) in self._squares.items()}


@dataclass
class PlugBack(Comparison):
    """DOLFINx solves with the learned law. Those that fail have a reason, and no part in the errors."""

    residuals: list[list[float]] = field(default_factory=list)
    shares_outside: list[float] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)


def score(law: Law, predictor: Predictor, test: PlateData) -> Comparison:
    """Y's displacements, their strain, and H's stress of that, on held-out loads. "law" is H alone."""
    plate, result = Plate(test.mesh), Comparison(test.mesh)
    gradient, stress = plate.sampler(ufl.grad(plate.u)), plate.sampler(true_stress(test.material, ufl.grad(plate.u)))
    for true, predicted in zip(test.displacement, predictor(test.loads, extrapolate=True).numpy(), strict=True):
        plate.displacement = predicted
        predicted_gradient = gradient()
        plate.displacement = true
        expected, gradients = stress(), torch.from_numpy(np.stack([gradient(), predicted_gradient]))
        stresses = law.stress(gradients).numpy()
        result.add("displacement", true, predicted)
        result.add("stress", expected, stresses[1])
        result.add("strain", *tensors.strain(gradients, law.kinematics).numpy())
        result.add("law", expected, stresses[0])
    return result


def plug_back(law: Law, mesh: Mesh, test: PlateData) -> PlugBack:
    """Solve held-out loads on `mesh` with both laws. The learned one starts from zero, with default options."""
    plate, result = Plate(mesh), PlugBack(mesh)
    reference = ReferenceSolver(plate, test.material)
    problem = bridge.NonlinearProblem(plate.residual(bridge.stress(law, plate.u)), plate.u, plate.bcs, extrapolate=True)
    gradient, stress = plate.sampler(ufl.grad(plate.u)), plate.sampler(reference.stress)
    for tractions in test.tractions[:_PLUG_BACK_CASES]:
        try:
            true, expected = reference.solve(tractions), stress()
            plate.displacement = 0.0
            problem.solve()
        except RuntimeError as error:
            result.failures.append(str(error))
            continue
        result.add("displacement", true, plate.displacement)
        result.add("stress", expected, law.stress(torch.from_numpy(gradient())).numpy())
        result.residuals.append([norm / problem.residuals[0] for norm in problem.residuals])
        result.shares_outside.append(problem.extrapolation.share)
    return result
