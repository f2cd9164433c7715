"""Scoring a PGNNIV against the true law in native UFL."""

from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np
import torch
import ufl

from fem_ml import bridge
from fem_ml.laws import Law, tensors
from fem_ml.learn import Equilibrium, Mesh
from fem_ml.learn.load_map import LoadMap
from fem_ml.plate import measures
from fem_ml.plate.data import PlateData
from fem_ml.plate.form_cache import jit_options
from fem_ml.plate.measures import Curve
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
        """Both have the case as their first axis."""
        self.example.setdefault(name, (true[0], learned[0]))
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


class HeldOut:
    """Held-out cases, with their true strains and stresses at the cells' centres, where the paper takes them."""

    def __init__(self, test: PlateData) -> None:
        plate, self.test, self._body = Plate(test.mesh), test, Equilibrium(test.mesh, device="cpu")
        samplers = [plate.sampler(e) for e in (ufl.grad(plate.u), true_stress(test.material, ufl.grad(plate.u)))]
        rows = []
        for plate.displacement in test.displacement:
            rows.append([sampler() for sampler in samplers])
        self._gradient, self._stress = torch.tensor(np.array(rows)).unbind(1)

    @torch.no_grad()
    def score(self, law: Law, predictor: LoadMap) -> Comparison:
        """Y's displacements, their strain, and H's stress of that. "law" is H alone, at the true strains."""
        result, predicted = Comparison(self.test.mesh), predictor(self.test.loads, extrapolate=True)
        for group in self._body.groups(len(predicted)):
            true, learned = self._gradient[group], self._body.gradient(predicted[group]).mean(2)
            result.add("displacement", self.test.displacement[group], predicted[group].numpy())
            result.add("stress", self._stress[group].numpy(), law.stress(learned).numpy())
            result.add("strain", *(tensors.strain(grad_u, law.kinematics).numpy() for grad_u in (true, learned)))
            result.add("law", self._stress[group].numpy(), law.stress(true).numpy())
        return result

    def curves(self, law: Law) -> list[Curve]:
        return measures.curves(law, self.test.material, self._gradient)

    def errors(self, law: Law, predictor: LoadMap) -> dict[str, float]:
        """All of the paper's measures that apply to this law."""
        on_curves = {curve.name: curve.error for curve in self.curves(law)}
        return self.score(law, predictor).errors | on_curves | measures.parameter_errors(law, self.test.material)


@torch.no_grad()
def plug_back(law: Law, mesh: Mesh, test: PlateData) -> PlugBack:
    """Solve held-out loads on `mesh` with both laws. The learned one starts from zero, with default options."""
    plate, result = Plate(mesh), PlugBack(mesh)
    reference = ReferenceSolver(plate, test.material)
    residual = plate.residual(bridge.stress(law, plate.u))
    problem = bridge.NonlinearProblem(residual, plate.u, plate.bcs, extrapolate=True, jit_options=jit_options())
    gradient, stress = plate.sampler(ufl.grad(plate.u)), plate.sampler(reference.stress)
    for tractions in test.tractions[:_PLUG_BACK_CASES]:
        try:
            true, expected = reference.solve(tractions), stress()
            plate.displacement = 0.0
            problem.solve()
        except RuntimeError as error:
            result.failures.append(str(error))
            continue
        result.add("displacement", true[None], plate.displacement[None])
        result.add("stress", expected[None], law.stress(torch.from_numpy(gradient()[None])).numpy())
        result.residuals.append([norm / problem.residuals[0] for norm in problem.residuals])
        result.shares_outside.append(problem.extrapolation.share)
    return result
