"""Finding the law that puts measured displacements in equilibrium."""

import copy
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice

import torch
from torch import Tensor

from fem_ml.laws import Coverage, EnergyNetwork, Law, tensors
from fem_ml.laws.base import Kinematics, Setting
from fem_ml.learn.displacement_misfit import DisplacementMisfit
from fem_ml.learn.experiment import Experiment
from fem_ml.learn.force_misfit import ForceMisfit
from fem_ml.learn.least_squares import Misfit, levenberg_marquardt
from fem_ml.learn.stability import Stabilised
from fem_ml.progress import progress

# The parameters are few, so this many quadrature points, in well-spread load cases, determine them.
_POINTS = 24_000
# Above this imbalance, noise would bias a fit of forces, and displacements are fitted instead.
_CLEAN = 3e-3
_GOAL, _PATIENCE, _ROUNDS, _LEAST_STEPS = 1e-5, 6, 3, 8


@dataclass
class Fit:
    """A fitted law, and how well it explains the data."""

    law: Law
    #: Misfit after each step of the optimiser: relative imbalance, or relative displacement if `noisy`.
    history: list[float] = field(default_factory=list)
    noisy: bool = False


def learn_law(
    experiment: Experiment,
    kinematics: Kinematics,
    setting: Setting,
    *,
    hidden: Sequence[int] = (10, 10),
    isotropic: bool = True,
    iterations: int = 180,
    seed: int = 0,
    show_progress: bool = True,
) -> Fit:
    """Fit an energy network. Its units of strain and stress come from the data."""
    body, sample = experiment.body, experiment[_spread(experiment)]
    grad_u = body.gradient(sample.displacement)
    _require_upright(grad_u, kinematics)
    strain = tensors.strain(grad_u, kinematics)
    scale = (tensors.contract(strain, strain).mean(0) * body.volumes).sum() / body.volumes.sum()
    law = EnergyNetwork(hidden, kinematics, isotropic, setting, strain_scale=scale.sqrt().item(), seed=seed)
    law.to(body.device)
    law.modulus *= stiffness_ratio(law, sample)
    return fit(law, experiment, isotropic=isotropic, iterations=iterations, show_progress=show_progress)


@torch.no_grad()
def stiffness_ratio(law: Law, experiment: Experiment) -> float:
    """How many times as stiff as `law` the material is, by total forces or work, which noise hardly disturbs."""
    forces = experiment.body.internal_forces(law, experiment.displacement)
    if experiment.readings.any():
        readings = (experiment.gauges * forces[:, None]).sum((2, 3))
        ratio = experiment.readings.square().sum() / (readings * experiment.readings).sum()
    else:
        ratio = (experiment.loads * experiment.displacement).sum() / (forces * experiment.displacement).sum()
    if not ratio > 0:
        raise ValueError("the forces act against the displacements: check their signs and their axes")
    return ratio.item()


def fit(
    law: Law, experiment: Experiment, *, isotropic: bool = True, iterations: int = 180, show_progress: bool = True
) -> Fit:
    """Fit the trainable parameters of any elastic law, in place, and record the strains covered.

    Clean data is fitted by its force imbalance. Where that leaves much over, the data is noisy and such a
    fit is biased, so the law is fitted again, to the displacements.
    """
    if law.initial_state():
        raise ValueError("a law with history needs the load path: fit it with problem.solve_differentiable")
    body, sample = experiment.body, experiment[chosen := _spread(experiment)]
    law, grad_u = law.to(body.device), body.gradient(sample.displacement)
    _require_upright(grad_u, law.kinematics)
    names = [name for name, value in law.named_parameters() if value.requires_grad]
    # A network's base energy goes first: it is what remains where the data says nothing.
    base = [name for name in names if "network." not in name]
    result, start, fields = Fit(law), copy.deepcopy(law.state_dict()), experiment.displacement

    def steady(misfit: Misfit) -> Misfit:
        return Stabilised(misfit, grad_u, isotropic) if isinstance(law, EnergyNetwork) else misfit

    with torch.no_grad(), progress("law H", iterations, show_progress) as report:

        def descend(misfit: Misfit, names: list[str], limit: int, gain: float) -> bool:
            """Until the last few steps together gain less than this share. Says whether it got that far."""
            errors = [math.inf] * _PATIENCE
            for error in islice(_steps(misfit, names, result.noisy), limit):
                result.history.append(error)
                report(min(iterations, len(result.history)), f"misfit {error:.1e}")
                if 0.3 * errors[-1] < error < _GOAL or error > (1 - gain) * errors[-_PATIENCE]:
                    break
                errors.append(error)
            return len(errors) < _PATIENCE + limit

        forces = ForceMisfit(law, sample)
        descend(forces, base, 30, 0.03)
        for _ in range(min(_ROUNDS, math.ceil(iterations / _LEAST_STEPS))):
            settled = descend(steady(forces), names, max(_LEAST_STEPS, iterations // _ROUNDS), 0.02)
            # The cases that the law explains worst join in, so that it cannot fit the chosen ones alone.
            worst = ForceMisfit(law, experiment).residual().view(len(experiment), -1).norm(dim=1)
            if worst.max() * len(worst) ** 0.5 < 10 * _GOAL or (settled and forces.residual().norm() > _CLEAN):
                break
            chosen = torch.cat([chosen, worst.topk(len(chosen) // 4).indices]).unique()
            forces = ForceMisfit(law, experiment[chosen])
        if settled and forces.residual().norm() > _CLEAN:
            law.load_state_dict(start)
            sample = experiment[_spread(experiment, noisy=True)]
            result.history, result.noisy, forces = [], True, ForceMisfit(law, sample, smooth=True)
            # Only the base: a network bends to noisy forces, and the fit of displacements then sticks there.
            descend(forces, base, 15, 0.01)
            displacements = DisplacementMisfit(law, sample)
            displacements.simulate()
            if not displacements.allow_for_mesh():
                displacements = DisplacementMisfit(law, sample)
                displacements.simulate()
            descend(displacements, base, 10, 0.01)
            descend(steady(displacements), names, iterations // 3, 1 / sample.displacement.numel())
            fields = displacements.simulate()[0]
        law.coverage = Coverage.around(
            (body.gradient(fields[g]) for g in body.groups(len(fields))), law.kinematics, isotropic
        )
    return result


def _steps(misfit: Misfit, names: list[str], noisy: bool) -> Iterator[float]:
    """A network's parameters are of order one, and its weights have a prior. Other laws' have their units."""
    values = {name: misfit.law.get_parameter(name).detach().flatten().double() for name in names}
    network = isinstance(misfit.law, EnergyNetwork)
    scale = [torch.full_like(v, 1.0 if network else v.abs().max().item() or 1.0) for v in values.values()]
    held = [torch.full_like(value, "network." in name) for name, value in values.items()]
    return levenberg_marquardt(misfit, names, torch.cat(scale), torch.cat(held), noisy)


def _require_upright(grad_u: Tensor, kinematics: Kinematics) -> None:
    inverted = (tensors.determinant(grad_u + tensors.identity(grad_u)) <= 0).any(2).sum().item()
    if kinematics == "finite" and inverted:
        raise ValueError(f"the displacements invert {inverted} cells: check their unit and the order of their columns")


def _spread(experiment: Experiment, noisy: bool = False) -> Tensor:
    """Load cases that lie far apart: in direction and in the logarithm of their size, or as they are if `noisy`.

    By direction, the cases that stand out in noisy data are the light ones, which are mostly noise.
    """
    count = max(4, _POINTS // experiment.body.volumes.numel())
    fields = experiment.displacement.flatten(1)
    if len(fields) <= count:
        return torch.arange(len(fields), device=fields.device)
    sizes = fields.norm(dim=1, keepdim=True)
    sizes = sizes.clamp(min=1e-3 * sizes.max())
    features = fields if noisy else torch.cat([fields / sizes, 0.3 * sizes.log(), 0.5 * sizes / sizes.max()], 1)
    chosen, distance = [int(sizes.argmax())], torch.full_like(sizes[:, 0], torch.inf)
    while len(chosen) < count:
        distance = distance.minimum((features - features[chosen[-1]]).square().sum(1))
        chosen.append(int(distance.argmax()))
    return torch.tensor(sorted(chosen), device=fields.device)
