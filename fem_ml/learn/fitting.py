"""Finding the law that puts measured displacements in equilibrium."""

import copy
from collections.abc import Callable, Iterator, Sequence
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
from fem_ml.progress import progress

# The parameters are few, so this many quadrature points, in well-spread load cases, determine them.
_POINTS = 24_000
# Above this imbalance, noise would bias a fit of forces, and displacements are fitted instead.
_CLEAN = 3e-3
_GOAL = 1e-5


@dataclass
class Fit:
    """A fitted law, and how well it explains the data."""

    law: Law
    #: Misfit after each step of the optimiser: relative imbalance, or relative displacement if `noisy`.
    history: list[float] = field(default_factory=list)
    noisy: bool = False
    #: The law's own solution of the cases `fitted`, which has no noise: (s, n, d).
    displacement: Tensor = field(init=False)
    fitted: Tensor = field(init=False)


def learn_law(
    experiment: Experiment,
    kinematics: Kinematics,
    setting: Setting,
    *,
    hidden: Sequence[int] = (10, 10),
    isotropic: bool = True,
    iterations: int = 100,
    seed: int = 0,
    show_progress: bool = True,
) -> Fit:
    """Fit an energy network. Its units of strain and stress come from the data."""
    body, sample = experiment.body, experiment[_spread(experiment)]
    strain = tensors.strain(body.gradient(sample.displacement), kinematics)
    scale = (tensors.contract(strain, strain).mean(0) * body.volumes).sum() / body.volumes.sum()
    law = EnergyNetwork(hidden, kinematics, isotropic, setting, strain_scale=scale.sqrt().item(), seed=seed)
    law.to(body.device)
    with torch.no_grad():
        # Work is the one balance that noise hardly disturbs. It gives the modulus.
        forces = body.internal_forces(law, sample.displacement)
        readings = (sample.gauges * forces[:, None]).sum((2, 3))
        if sample.readings.any():
            ratio = sample.readings.square().sum() / (readings * sample.readings).sum()
        else:
            ratio = (sample.loads * sample.displacement).sum() / (forces * sample.displacement).sum()
        _require_upright(sample, kinematics)
        if not ratio > 0:
            raise ValueError("the forces act against the displacements: check their signs and their axes")
        law.modulus *= ratio
    return fit(law, experiment, isotropic=isotropic, iterations=iterations, show_progress=show_progress)


def fit(
    law: Law, experiment: Experiment, *, isotropic: bool = True, iterations: int = 100, show_progress: bool = True
) -> Fit:
    """Fit the trainable parameters of any elastic law, in place, and record the strains covered."""
    if law.initial_state():
        raise ValueError("a law with history needs the load path: fit it with problem.solve_differentiable")
    result = Fit(law.to(experiment.body.device))
    result.fitted = _spread(experiment)
    sample = experiment[result.fitted]
    _require_upright(sample, law.kinematics)
    names = [name for name, value in law.named_parameters() if value.requires_grad]
    # A network's base energy goes first: it is what remains where the data says nothing.
    base = [name for name in names if "network." not in name]

    with torch.no_grad(), progress("law H", iterations, show_progress) as report:

        def descend(misfit: Misfit, names: list[str], limit: int) -> float:
            errors = [misfit.residual().norm().item()]
            for error in islice(_steps(misfit, names), limit):
                errors.append(error)
                result.history.append(error)
                report(min(iterations, len(result.history)), f"misfit {error:.1e}")
                if _settled(errors, result.noisy, len(sample.displacement.flatten())):
                    break
            return errors[-1]

        start = copy.deepcopy(law.state_dict())
        descend(ForceMisfit(law, sample), base, 30)
        result.displacement = sample.displacement
        result.noisy = descend(ForceMisfit(law, sample), names, iterations // 4) > 10 * _CLEAN
        result.noisy = result.noisy or descend(ForceMisfit(law, sample), names, iterations - iterations // 4) > _CLEAN
        if result.noisy:
            law.load_state_dict(start)
            result.history = []
            misfit = DisplacementMisfit(law, sample, sample.displacement)
            if misfit.residual().isnan().any():
                raise ValueError("the specimen cannot be re-simulated: check that the supports stop all rigid motion")
            descend(misfit, base, 15)
            descend(misfit, names, iterations // 2)
            result.displacement = torch.stack([state.displacement for state in misfit.solved])

        fields = result.displacement if result.noisy else experiment.displacement
        gradients = (experiment.body.gradient(fields[group]) for group in experiment.body.groups(len(fields)))
        law.coverage = Coverage.around(gradients, law.kinematics, isotropic)
    return result


def _steps(misfit: Misfit, names: list[str]) -> Iterator[float]:
    """Network weights are of order one and kept small. Physical parameters have their own units."""
    values = {name: misfit.law.get_parameter(name).detach().flatten().double() for name in names}
    network = isinstance(misfit.law, EnergyNetwork)

    def each(rule: Callable[[str, Tensor], float]) -> Tensor:
        return torch.cat([torch.full_like(value, rule(name, value)) for name, value in values.items()])

    scale = each(lambda _, value: 1.0 if network else value.abs().max().item() or 1.0)
    return levenberg_marquardt(misfit, names, scale, each(lambda name, _: float("network." in name)))


def _settled(errors: list[float], noisy: bool, values: int) -> bool:
    """Whether the last few steps gained less than one value's worth of noise, or 3% on clean data."""
    window = 4 if noisy else 8
    if errors[-1] < _GOAL and len(errors) > 1 and errors[-1] > 0.3 * errors[-2]:
        return True
    return len(errors) > window and errors[-1] > errors[-1 - window] * (1 - (1 / values if noisy else 0.03))


def _require_upright(experiment: Experiment, kinematics: Kinematics) -> None:
    grad_u = experiment.body.gradient(experiment.displacement)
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
