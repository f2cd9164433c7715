"""The PGNNIV: H from equilibrium, then Y from the displacements and from equilibrium under H."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from fem_ml.laws import Law
from fem_ml.laws.base import Kinematics, Setting
from fem_ml.learn.experiment import Experiment
from fem_ml.learn.fitting import Fit, fit, learn_law
from fem_ml.learn.load_map import LoadMap
from fem_ml.learn.predictor import Predictor, network
from fem_ml.learn.soap import Soap
from fem_ml.model_files import packed, unpacked
from fem_ml.progress import progress
from fem_ml.resuming import Snapshot

_MODES, _BATCH, _RATE, _VALIDATION_SHARE = 64, 256, 4e-3, 0.1


@dataclass
class PGNNIV:
    """Y (`predictor`) maps loads to displacements, and H (`law`) maps their gradient to stress."""

    predictor: LoadMap
    fit: Fit
    #: Y's error on the validation cases, at regular intervals of its training.
    history: list[float]

    @property
    def law(self) -> Law:
        return self.fit.law


def train(
    experiment: Experiment,
    kinematics: Kinematics,
    setting: Setting,
    *,
    law: Law | None = None,
    iterations: int = 180,
    steps: int = 8000,
    hidden: Sequence[int] = (64, 64, 64),
    seed: int = 0,
    show_progress: bool = True,
    snapshot: Snapshot | None = None,
) -> PGNNIV:
    """Train on load cases whose supports stay at rest. The last tenth of them validates Y.

    H is an energy network, or the given `law`, whose parameters are fitted in place. `iterations` limits
    H's optimiser and `steps` is the length of Y's. With a `snapshot`, a run that was killed keeps a finished H,
    and Y goes on where it was.
    """
    if len(experiment) < 4:
        raise ValueError(f"Y needs at least 4 load cases to train and validate on, not {len(experiment)}")
    if experiment.displacement[:, experiment.held].square().mean() > 0.04 * experiment.displacement.square().mean():
        raise ValueError("Y predicts from forces alone, so the supports must stay at rest; use learn_law for H")
    snapshot, device = snapshot or Snapshot(None, {}), experiment.body.device
    state = snapshot.restore(device) or {}
    if state:
        found = Fit(unpacked(state["law"][0], state["law"][1], law).to(device), state["misfits"], state["noisy"])
    elif law is None:
        found = learn_law(
            experiment, kinematics, setting, iterations=iterations, seed=seed, show_progress=show_progress
        )
    else:
        found = fit(law, experiment, iterations=iterations, show_progress=show_progress)
    state |= {"law": packed(found.law), "misfits": found.history, "noisy": found.noisy}
    snapshot.store(state)
    loaded = experiment[(experiment.loads * ~experiment.held).flatten(1).any(1)]
    with torch.no_grad():
        predictor, weights = _reduced(loaded, hidden, seed)
        loss = _Loss(predictor, found.law, loaded, weights)
    return PGNNIV(predictor, found, _optimise(predictor, loss, steps, seed, show_progress, snapshot, state))


def principal_directions(rows: Tensor, tolerance: float, seed: int) -> Tensor:
    """Orthonormal columns that span the directions of `rows`, at a cost linear in both its sizes."""
    rows = torch.nn.functional.normalize(rows, eps=1e-300)
    probes = torch.randn(len(rows), 2 * _MODES, generator=torch.Generator().manual_seed(seed)).to(rows)
    sketch = torch.linalg.qr(rows.T @ probes)[0]
    _, sizes, directions = torch.linalg.svd(rows @ sketch, full_matrices=False)
    return sketch @ directions[sizes > tolerance * sizes[0]][:_MODES].T


def _reduced(experiment: Experiment, hidden: Sequence[int], seed: int) -> tuple[Predictor, Tensor]:
    """A predictor with its bases and its linear part set, and the data's weights (s, m) on its basis."""
    body, free = experiment.body, ~experiment.held
    loads, fields = (experiment.loads * free).flatten(1), (experiment.displacement * free).flatten(1)
    load_basis, shapes = principal_directions(loads, 1e-8, seed), principal_directions(fields, 1e-6, seed)
    predictor = Predictor(len(free), body.mesh.dimension, load_basis.shape[1], shapes.shape[1], hidden, seed)
    predictor.to(body.device)

    # Shapes with orthonormal gradients make errors in the weights errors in strain.
    gradients = body.gradient(shapes.T.unflatten(1, free.shape)) * body.volumes.sqrt()[..., None, None]
    energies, mixing = torch.linalg.eigh(gradients.flatten(1) @ gradients.flatten(1).T)
    predictor.basis.copy_((shapes @ mixing / energies.sqrt()).T.unflatten(1, free.shape) * free)
    weights, coordinates = fields @ shapes @ mixing * energies.sqrt(), predictor.cover(load_basis, loads)

    features = predictor.features(coordinates)[0]
    predictor.centre.copy_(features.mean(0))
    variances, axes = torch.linalg.eigh(features.T.cov())
    predictor.whitening.copy_(axes / (variances.clamp(min=0) + 0.01 * variances[-1]).sqrt())

    design = torch.cat([features[:, :-1], torch.ones_like(features[:, :1])], 1)
    candidates = []
    # The amplitude grows in proportion to the load, or by the power that the data shows.
    slope = (torch.linalg.pinv(torch.cat([design, features[:, -1:]], 1), rtol=1e-10) @ weights.norm(dim=1).log())[-1]
    for growth in (torch.ones_like(slope), slope.clamp(0.05, 20)):
        targets = weights / (growth * features[:, -1:]).exp()
        linear = torch.linalg.pinv(design, rtol=1e-6) @ targets
        rest = targets - design @ linear
        candidates.append(((rest.norm() / targets.norm()).item(), growth, linear, rest.square().mean().sqrt()))
    _, growth, linear, spread = min(candidates, key=lambda candidate: candidate[0])
    predictor.growth.copy_(growth)
    predictor.linear.copy_(linear)
    predictor.spread.fill_(spread + 1e-9 * linear.abs().max())
    return predictor, weights


class _Loss:
    """Relative errors of displacement and of strain, plus the relative imbalance of Y's field under H.

    All three are pure numbers, so none needs a penalty weight. H is linearised about each measured
    field, which makes the imbalance a small matrix product.
    """

    def __init__(self, predictor: Predictor, law: Law, experiment: Experiment, weights: Tensor) -> None:
        body, basis = experiment.body, predictor.basis.flatten(1)
        features, amplitude = predictor.features(
            (experiment.loads * ~experiment.held).flatten(1) @ predictor.load_basis
        )
        unit, lengths = amplitude * predictor.spread, basis.norm(dim=1)
        gradients = body.gradient(predictor.basis).flatten(3).flatten(1, 2).permute(1, 2, 0)
        weighted = (gradients * body.volumes.reshape(-1, 1, 1)).flatten(0, 1).T
        applied = experiment.loads.flatten(1) @ basis.T
        stiffness, imbalance = [], []
        for group in body.groups(len(experiment)):
            grad_u = (weights[group] @ gradients.flatten(0, 1).T).unflatten(1, (-1, *2 * [body.mesh.dimension]))
            stress, tangent, _ = law.respond(grad_u, tangent=True)
            assert tangent is not None
            size = applied[group].norm(dim=1, keepdim=True)
            imbalance.append((stress.flatten(1) @ weighted.T - applied[group]) / size)
            reduced = weighted @ (tangent.flatten(4).flatten(2, 3) @ gradients).flatten(1, 2)
            stiffness.append((reduced * (unit[group] / size)[:, None]).float())

        self.inputs = predictor.inputs(features).float()
        self._targets = ((weights / amplitude - predictor.baseline(features)) / predictor.spread).float()
        field_weights = (lengths / (lengths * weights).norm(dim=1, keepdim=True)) ** 2
        self._weights = (unit**2 * (field_weights + weights.norm(dim=1, keepdim=True) ** -2)).float()
        self._stiffness, self._imbalance = torch.cat(stiffness), torch.cat(imbalance).float()

    def __call__(self, layers: list[Tensor], cases: slice) -> Tensor:
        error = network(layers, self.inputs[cases]) - self._targets[cases]
        imbalance = self._imbalance[cases] + (self._stiffness[cases] @ error[..., None])[..., 0]
        return ((self._weights[cases] * error.square()).sum() + imbalance.square().sum()) / len(error)


def _optimise(
    predictor: Predictor,
    loss: _Loss,
    steps: int,
    seed: int,
    show_progress: bool,
    snapshot: Snapshot,
    state: dict[str, Any],
) -> list[float]:
    """Keeps the weights that did best on the validation cases."""
    layers = [layer.detach().float().requires_grad_() for layer in state.get("layers", predictor.layers)]
    training = len(loss.inputs) - math.ceil(_VALIDATION_SHARE * len(loss.inputs))
    starts = torch.randint(1 - _BATCH, training, (steps,), generator=torch.Generator().manual_seed(seed))
    optimiser, history, first = Soap(layers), state.setdefault("history", []), state.get("step", 0)
    if first:
        optimiser.load_state_dict(state["optimiser"])
        predictor.load_state_dict(state["best"])
    with progress("predictor Y", steps, show_progress) as report:
        for step, start in enumerate(starts.clamp(0, max(0, training - _BATCH)).tolist()[first:], first):
            value = loss(layers, slice(start, min(start + _BATCH, training)))
            rate = _RATE * min(1, (step + 1) / 50) * (1 - step / steps)
            optimiser.step(torch.autograd.grad(value.log(), layers), rate)
            if (steps - 1 - step) % 100 == 0:
                with torch.no_grad():
                    history.append(loss(layers, slice(training, None)).sqrt().item())
                    if history[-1] == min(history):
                        for stored, layer in zip(predictor.layers, layers, strict=True):
                            stored.copy_(layer)
                report(step + 1, f"validation error {min(history):.1e}")
            if snapshot.is_due():
                parts = {"layers": layers, "optimiser": optimiser.state_dict(), "best": predictor.state_dict()}
                snapshot.store(state | parts | {"step": step + 1})
    return history
