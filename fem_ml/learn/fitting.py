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
from fem_ml.learn.equilibrium import Experiment
from fem_ml.learn.force_misfit import ForceMisfit
from fem_ml.learn.least_squares import Misfit, levenberg_marquardt
from fem_ml.learn.stability import Stabilised
from fem_ml.progress import progress

# The parameters are few, so this many quadrature points, in well-spread load cases, determine them.
_POINTS = 24_000
# Above this imbalance, noise would bias a fit of forces, and displacements are fitted instead.
_CLEAN = 3e-3
_GOAL, _PATIENCE = 1e-5, 6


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
    iterations: int = 90,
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
    with torch.no_grad():
        # Total forces and work are what noise hardly disturbs. They give the modulus.
        forces = body.internal_forces(law, sample.displacement)
        readings = (sample.gauges * forces[:, None]).sum((2, 3))
        if sample.readings.any():
            ratio = sample.readings.square().sum() / (readings * sample.readings).sum()
        else:
            ratio = (sample.loads * sample.displacement).sum() / (forces * sample.displacement).sum()
        if not ratio > 0:
            raise ValueError("the forces act against the displacements: check their signs and their axes")
        law.modulus *= ratio
    return fit(law, experiment, isotropic=isotropic, iterations=iterations, show_progress=show_progress)


def fit(
    law: Law, experiment: Experiment, *, isotropic: bool = True, iterations: int = 90, show_progress: bool = True
) -> Fit:
    """Fit the trainable parameters of any elastic law, in place, and record the strains covered.

    Clean data is fitted by its force imbalance. Where that leaves much over, the data is noisy and such a
    fit is biased, so the law is fitted again, to the displacements.
    """
    if law.initial_state():
        raise ValueError("a law with history needs the load path: fit it with problem.solve_differentiable")
    body, sample = experiment.body, experiment[_spread(experiment)]
    law, grad_u = law.to(body.device), body.gradient(sample.displacement)
    _require_upright(grad_u, law.kinematics)
    names = [name for name, value in law.named_parameters() if value.requires_grad]
    # A network's base energy goes first: it is what remains where the data says nothing.
    base = [name for name in names if "network." not in name]
    result, start, fields = Fit(law), copy.deepcopy(law.state_dict()), experiment.displacement

    def steady(misfit: Misfit) -> Misfit:
        return Stabilised(misfit, grad_u, isotropic) if isinstance(law, EnergyNetwork) else misfit

    with torch.no_grad(), progress("law H", iterations, show_progress) as report:

        def descend(misfit: Misfit, names: list[str], limit: int, gain: float) -> None:
            """Until the last few steps together gain less than this share."""
            errors = [math.inf] * _PATIENCE
            for error in islice(_steps(misfit, names, result.noisy), limit):
                result.history.append(error)
                report(min(iterations, len(result.history)), f"misfit {error:.1e}")
                if 0.3 * errors[-1] < error < _GOAL or error > (1 - gain) * errors[-_PATIENCE]:
                    break
                errors.append(error)

        forces = ForceMisfit(law, sample)
        descend(forces, base, iterations // 3, 0.03)
        descend(steady(forces), names, iterations, 0.02)
        if forces.residual().norm() > _CLEAN:
            law.load_state_dict(start)
            result.history, result.noisy, forces = [], True, ForceMisfit(law, sample, smooth=True)
            descend(forces, base, iterations // 6, 0.01)
            descend(steady(forces), names, iterations // 3, 0.01)
            displacements = DisplacementMisfit(law, sample)
            displacements.simulate()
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


def _spread(experiment: Experiment) -> Tensor:
    """Load cases that lie far apart, in direction and in the logarithm of their size."""
    count = max(8, _POINTS // experiment.body.volumes.numel())
    fields = experiment.displacement.flatten(1)
    if len(fields) <= count:
        return torch.arange(len(fields), device=fields.device)
    sizes = fields.norm(dim=1, keepdim=True)
    sizes = sizes.clamp(min=1e-3 * sizes.max())
    features = torch.cat([fields / sizes, 0.3 * sizes.log(), 0.5 * sizes / sizes.max()], 1)
    chosen, distance = [int(sizes.argmax())], torch.full_like(sizes[:, 0], torch.inf)
    while len(chosen) < count:
        distance = distance.minimum((features - features[chosen[-1]]).square().sum(1))
        chosen.append(int(distance.argmax()))
    return torch.tensor(sorted(chosen), device=fields.device)
