"""The paper's own method: the networks of its Table 1, its four-term loss, and Adam."""

import math
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from fem_ml import laws, learn
from fem_ml.laws.stress_network import Activation
from fem_ml.learn.pgnniv import principal_directions
from fem_ml.learn.predictor import PaperPredictor
from fem_ml.plate.data import PlateData
from fem_ml.plate.grid import MILLIMETRE, Grid
from fem_ml.plate.parametric import Parametric
from fem_ml.plate.published import Published
from fem_ml.progress import progress
from fem_ml.resuming import Snapshot

_Y_HIDDEN = {"small": [50] * 4, "finite": [9, 3, 3, 9]}
_H_LAYERS: dict[str, tuple[list[int], Activation]] = {"small": ([100] * 7, "tanh"), "finite": ([60] * 5, "relu")}
# The loss is recorded after at least this many steps. It has settled when the last half of the records gains 1%.
_RECORD_STEPS, _LEAST_RECORDS, _GAIN = 400, 200, 0.01


class Training:
    def __init__(self, data: PlateData, recipe: Published, law: laws.Law | None, seed: int) -> None:
        """`law` is the start of a parametric H. Without it, H is the paper's network."""
        self._recipe, self._seed, self._grid = recipe, seed, Grid(data.mesh)
        self._experiment = experiment = data.experiment()
        kinematics, device = data.material.kinematics, experiment.body.device
        self._finite = kinematics == "finite"
        self._tractions = self._grid.applied_tractions(data.tractions).to(device, torch.float32)
        self._inputs = self._tractions[..., 0] if self._finite else self._tractions.flatten(1)
        self._measured = (experiment.displacement / MILLIMETRE).float()
        # The networks work in units of the data's typical sizes.
        strains = self._grid.strain(self._measured[:, self._grid.nodes], self._finite)
        length, strain, stress = (_size(values) for values in (self._measured, strains, self._tractions[..., 0]))
        self._inputs = self._inputs / stress

        loads = experiment.loads.flatten(1)
        basis, linear = principal_directions(loads, 1e-8, seed), law is not None and not self._finite
        widths = [self._inputs.shape[1], *([] if linear else _Y_HIDDEN[kinematics])]
        self._Y = PaperPredictor(len(data.mesh.points), basis.shape[1], widths, "tanh", length * MILLIMETRE, seed)
        self._Y.to(device)
        self._Y.reader.copy_(torch.linalg.pinv(self._Y.cover(basis, loads)) @ self._inputs.double())
        network = laws.StressNetwork(*_H_LAYERS[kinematics], kinematics, (strain, stress), seed + 1)
        self._H = (Parametric(law) if law else network).to(device)
        self._both = nn.ModuleList([self._Y, self._H])
        self._optimiser = torch.optim.Adam(self._both.parameters(), recipe.rate, fused=True)

    def loss(self, cases: Tensor) -> Tensor:
        """The paper's equations 25 to 27."""
        grid = self._grid
        predicted = self._Y.layers(self._inputs[cases]).unflatten(1, (-1, 2)) * (self._Y.unit / MILLIMETRE)
        field = predicted[:, grid.nodes]
        network = self._H.components if isinstance(self._H, laws.StressNetwork) else self._H
        stress = network(grid.strain(field, self._finite))
        terms = (
            predicted - self._measured[cases],
            grid.divergence(stress),
            grid.boundary_tractions(stress) - self._tractions[cases],
            torch.cat([field[:, 0, :, 0], field[:, :, 0, 1]], 1),
        )
        weighted = [p * term.square().sum() for p, term in zip(self._recipe.penalties, terms, strict=True)]
        return torch.stack(weighted).sum() / len(cases)

    def run(
        self,
        seconds: float,
        epochs: int | None,
        snapshot: Snapshot,
        watch: Callable[[learn.PGNNIV, float], None] | None,
    ) -> learn.PGNNIV:
        state: dict[str, Any] = snapshot.restore() or {"epoch": 0, "seconds": 0.0, "losses": []}
        if "weights" in state:
            self._both.load_state_dict(state["weights"])
            self._optimiser.load_state_dict(state["optimiser"])
        stride = math.ceil(_RECORD_STEPS / math.ceil(len(self._inputs) / self._recipe.batch))
        losses = state["losses"]
        with progress("the paper's method, seconds", math.ceil(seconds)) as report:
            while state["seconds"] < seconds and state["epoch"] != epochs and not _settled(losses):
                started, loss = time.perf_counter(), self._epoch(state["epoch"])
                state["epoch"] += 1
                state["seconds"] += time.perf_counter() - started
                if (state["epoch"] - 1) % stride == 0:
                    losses.append(loss)
                report(int(state["seconds"]), f"loss {loss:.2e}")
                if watch:
                    watch(self._result(losses), state["seconds"])
                if snapshot.is_due():
                    state |= {"weights": self._both.state_dict(), "optimiser": self._optimiser.state_dict()}
                    snapshot.store(state)
        result, body = self._result(losses), self._experiment.body
        fields = self._experiment.displacement
        gradients = (body.gradient(fields[group]) for group in body.groups(len(fields)))
        isotropic = self._recipe.form in ("hooke", "ogden")
        result.law.coverage = laws.Coverage.around(gradients, result.law.kinematics, isotropic)
        return result

    def _epoch(self, epoch: int) -> float:
        order = torch.tensor(np.random.default_rng([self._seed, epoch]).permutation(len(self._inputs)))
        total = 0.0
        for cases in order.split(self._recipe.batch):
            self._optimiser.zero_grad()
            (loss := self.loss(cases)).backward()
            self._optimiser.step()
            total += loss.item() * len(cases) / len(order)
        if not math.isfinite(total):
            raise RuntimeError(f"the paper's method diverged in epoch {epoch + 1}")
        return total

    def _result(self, losses: list[float]) -> learn.PGNNIV:
        return learn.PGNNIV(self._Y, learn.Fit(self._H.law() if isinstance(self._H, Parametric) else self._H), losses)


def _size(values: Tensor) -> float:
    return values.square().mean().sqrt().item()


def _settled(losses: list[float]) -> bool:
    half = len(losses) // 2
    return len(losses) >= _LEAST_RECORDS and min(losses[half:]) > (1 - _GAIN) * min(losses[:half])
