"""How well a law reproduces each source, and the likely cause where it does not."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from fem_ml.discovery.sources import CurveSource, Source
from fem_ml.laws import tensors
from fem_ml.learn.experiment import Experiment
from fem_ml.learn.simulation import Simulator
from fem_ml.specimens.grips import best_rotation

_FORCE, _DRIFT, _CURVE = 0.05, 0.12, 0.9
# Beyond this drift, a mix-up that explains the fields any better is the likelier story.
_SUSPICIOUS = 0.01
_MIX_UPS = {"ux and uy look swapped": ([1, 0, 2], [1, 1, 1])} | {
    f"{axis} and u{axis} seem to point opposite ways": ([0, 1, 2], [-1 if other == axis else 1 for other in "xyz"])
    for axis in "xy"
}


@dataclass(frozen=True)
class Agreement:
    """Relative errors of the last simulation. A curve has only the first two."""

    force_error: float
    r_squared: float | None = None
    #: Relative to the measured displacements, less their rigid motion.
    displacement_error: float | None = None
    #: The part of that error which neighbouring nodes share, as they do not share white noise.
    drift: float | None = None

    @classmethod
    def of(cls, source: Source) -> "Agreement":
        *others, errors = source.errors()
        if isinstance(source, CurveSource):
            measured = source.curve.stress
            return cls(_ratio(errors, measured), 1 - _ratio(errors, measured - measured.mean()) ** 2)
        experiment = source.experiment
        points, measured = experiment.body.mesh.points, experiment.displacement.cpu().numpy()
        centred = points - points.mean(0)
        deformations = [centred + u - u.mean(0) - centred @ best_rotation(points, u).T for u in measured]
        size, cells = np.sqrt(np.mean(np.square(deformations))), experiment.body.mesh.cells
        nodal = source.replay.displacement.cpu().numpy() - measured
        if experiment.views:
            nodal *= np.array([view.matrix.sum(0) > 0.3 for view in experiment.views])[..., None]
        shared = np.sqrt(max(0, (nodal[:, cells[:, 0]] * nodal[:, cells[:, 1]]).mean()))
        forces = _ratio(errors, experiment.readings.cpu().numpy())
        return cls(forces, None, float(np.sqrt(np.mean(others[0] ** 2)) / size), float(shared / size))

    def fault(self) -> str | None:
        if self.drift is None:
            return f"has R² = {self.r_squared:.2f}" if self.r_squared is not None and self.r_squared < _CURVE else None
        if self.force_error > _FORCE + self.drift / 2 or self.drift > _DRIFT:
            return f"misses the forces by {self.force_error:.1%}, and the fields by {self.drift:.1%} beyond their noise"
        return None


def require_agreement(source: Source, exact: bool) -> None:
    """Raise unless the last simulation, with the most flexible law, explains the data. `exact`: to within noise."""
    agreement = Agreement.of(source)
    doubtful = max(agreement.drift or 0, agreement.force_error / 3) > _SUSPICIOUS
    if doubtful:
        rule_out_likely_causes(source)
    if not exact and yields(source):
        raise ValueError(
            f"no elastic law explains {source.name}: it yields at small strains, as a plastic material does"
        )
    if fault := agreement.fault():
        raise ValueError(
            f"no elastic law explains {source.name}: the best {fault}. The material may be plastic or viscous; "
            "otherwise check the grips, the kinematics and which force belongs to which step"
        )


def rule_out_likely_causes(source: Source) -> None:
    """Of a fit that went badly: raise if the measurements suggest why."""
    if cause := evident_cause(source, margin=1.0) or _hysteresis(source):
        raise ValueError(f"no elastic law explains {source.name}: {cause}")


def evident_cause(source: Source, margin: float = 2.0) -> str | None:
    """What is wrong with the measurements whatever the law, if a linear body shows it by this margin."""
    if isinstance(source, CurveSource):
        return None
    experiment = source.experiment
    stiffness, fields = Simulator(experiment).linear(), experiment.displacement
    heaviest, d = fields[fields.std(1).norm(dim=1).argmax()], fields.shape[-1]

    def imbalance(field: Tensor) -> float:
        return ((stiffness.follow(field[None])[0][0] - field).norm() / (field - field.mean(0)).norm()).item()

    readings = _linear_readings(experiment)
    work = (readings * experiment.readings).sum(0)
    for cause, (order, signs) in _MIX_UPS.items():
        if imbalance(heaviest[:, order[:d]] * heaviest.new_tensor(signs[:d])) < imbalance(heaviest) / margin:
            return f"{cause}; check `columns` and `y_down`"
    sizeable = experiment.readings.norm(dim=0) > 0.2 * experiment.readings.norm(dim=0).max()
    opposed = sizeable & (work < -0.5 * readings.norm(dim=0) * experiment.readings.norm(dim=0))
    if opposed.any():
        names = ", ".join(repr(name) for name, wrong in zip(source.specimen.gauge_names, opposed, strict=True) if wrong)
        return f"the forces act against the displacements; check the sign of {names}, the force of grip on specimen"
    return None


def yields(source: Source) -> bool:
    """Whether a specimen loses half of its stiffness at strains that are too small for its shape to matter."""
    if isinstance(source, CurveSource):
        return False
    strains = tensors.strain(source.gradients(), "finite").flatten(1).norm(dim=1).view(len(source.forces), -1)
    sizes, loads = strains.mean(1).cpu().numpy(), np.linalg.norm(source.forces, axis=1)
    early = np.flatnonzero(loads > 0.2 * loads.max())
    stiffness = loads[early] / sizes[early].clip(1e-300)
    return bool(sizes.max() < 0.15 and stiffness[sizes[early].argmax()] < stiffness.max() / 2)


def _hysteresis(source: Source) -> str | None:
    """An elastic body that is deformed less, or as much, does not carry much more."""
    if isinstance(source, CurveSource):
        motions, forces = source.curve.stretch[:, None] - 1, source.curve.stress[:, None]
    else:
        motions, forces = _linear_readings(source.experiment).cpu().numpy(), source.experiment.readings.cpu().numpy()
    sizes, loads = (
        np.linalg.norm(values, axis=1) / np.linalg.norm(values, axis=1).max() for values in (motions, forces)
    )
    aligned = motions @ motions.T > 0.95 * np.outer(*2 * [np.linalg.norm(motions, axis=1)])
    if (aligned & (sizes[:, None] > sizes - 0.005) & (loads[:, None] < loads - 0.1)).any():
        return (
            "a step with more deformation carries less force than another, as in a plastic, viscous or damaged material"
        )
    return None


def _linear_readings(experiment: Experiment) -> Tensor:
    """(s, g): what the load cells would show of a linear body."""
    forces = Simulator(experiment).linear().follow(experiment.displacement)[1]
    return torch.einsum("gnd,snd->sg", experiment.gauges, forces)


def _ratio(errors: np.ndarray, values: np.ndarray) -> float:
    return float(np.linalg.norm(errors) / np.linalg.norm(values))
