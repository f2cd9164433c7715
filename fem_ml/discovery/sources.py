"""Measurements that a law is compared with. Each reduces its misfit to a few rows, whatever its size."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from fem_ml.laws import Law
from fem_ml.learn.equilibrium import Equilibrium
from fem_ml.learn.resimulation import Resimulation
from fem_ml.learn.sensitivity import force_sensitivity, stress_sensitivity
from fem_ml.specimens import Specimen
from fem_ml.specimens.curves import Curve, gradients

# Errors are summed over this many patches of the specimen, to see how far they are correlated.
_PATCHES = (8, 32, 128)
# One refinement gives the shape of a mesh's error to about this share.
_MESH_DOUBT = 0.1


@dataclass
class Rows:
    """Errors that share one noise level. Each matrix has derivatives by p parameters, and last the error itself."""

    #: (k, p + 1), with the same Gram matrix as the `count` rows that it stands for.
    matrix: np.ndarray
    count: int
    #: The size of the measured values.
    size: float
    #: Sums of rows over patches, scaled so that white noise keeps its variance.
    patches: Sequence[np.ndarray] = ()
    #: Of a load cell: the covariance (k, k) that unit noise in the rows before these adds.
    inherited: np.ndarray | None = None
    #: The sum of squares of systematic errors, which might look like any change of the law.
    systematic: float = 0.0
    #: Curves share one relative noise level, or a rigid law would be fitted to one of them and not the rest.
    pooled: bool = False


class FieldSource:
    """A specimen's displacement fields and load cells."""

    def __init__(self, specimen: Specimen) -> None:
        assert specimen.experiment is not None
        self.specimen, self.experiment, self.name = specimen, specimen.experiment, str(specimen.path)
        self.replay = Resimulation(self.experiment)

    def view(self, law: Law) -> Law:
        return law.plane_stress() if self.specimen.setting == "plane-stress" else law

    def run(self, law: Law, persist: bool = False) -> bool:
        return self.replay.run(self.view(law), persist)

    def accept(self) -> None:
        self.replay.accept()

    def errors(self) -> list[np.ndarray]:
        """Of the last run, as `linearise` groups them."""
        cases = map(self.replay.errors, range(len(self.experiment)))
        return [torch.cat(parts).cpu().numpy() for parts in zip(*cases, strict=True)]

    def gradients(self) -> Tensor:
        """(m, d, d): the last run's strains."""
        return self.experiment.body.gradient(self.replay.displacement).flatten(0, 2)

    def linearise(self, law: Law, names: list[str], extras: Sequence[Law] = ()) -> list[Rows]:
        """By the named parameters, and then by the amount of each extra law that might be added."""
        seen = self.view(law)
        prefixed = [("" if seen is law else "law.") + name for name in names]

        def slopes(body: Equilibrium, fields: Tensor) -> Tensor:
            added = [body.forces(self._added(extra, body.gradient(fields)))[..., None] for extra in extras]
            return torch.cat([force_sensitivity(seen, prefixed, body, fields), *added], -1)

        fields, readings = self.experiment.displacement, self.experiment.readings
        amplitudes, triangles, gauges, inherited = fields.std(1).norm(dim=1).tolist(), [], [], []
        sums: list[np.ndarray] = []
        for case, (by_field, by_gauge, covariance) in enumerate(self.replay.slopes(slopes)):
            rows, cells = (
                torch.column_stack(pair) for pair in zip((by_field, by_gauge), self.replay.errors(case), strict=True)
            )
            triangles.append(torch.linalg.qr(rows, "r")[1])
            gauges.append(cells)
            inherited.append(covariance)
            # Smoothing biases all steps alike, in proportion to their displacements. The last column sums squares.
            weighted = (
                torch.column_stack([rows, torch.full_like(rows[:, 0], amplitudes[case])]).cpu() * amplitudes[case]
            )
            labels = self._patches[:, self.replay.unknowns(case)]
            sums.append(
                np.stack(
                    [
                        weighted.new_zeros(3 * _PATCHES[-1], weighted.shape[1]).index_add_(0, at, weighted)
                        for at in labels
                    ]
                )
            )
        patches = [part[part[:, -1] > 0] for part in sum(sums[1:], sums[0])]
        field_rows = Rows(
            torch.linalg.qr(torch.cat(triangles), "r")[1].cpu().numpy(),
            self.replay.rows - readings.numel(),
            float(np.sqrt(np.mean(np.square(amplitudes)))),
            [part[:, :-1] / np.sqrt(part[:, -1:]) for part in patches],
            systematic=_MESH_DOUBT**2 * self.replay.mesh_error(),
        )
        covariance = torch.block_diag(*inherited).cpu().numpy()
        return [
            field_rows,
            Rows(torch.cat(gauges).cpu().numpy(), readings.numel(), readings.abs().max().item(), (), covariance),
        ]

    def _added(self, extra: Law, grad_u: Tensor) -> Tensor:
        """A compressible sheet's thickness is left as it is, which is near enough to rank what might be added."""
        return (self.view(extra) if extra.incompressible else extra).stress(grad_u)

    @cached_property
    def _patches(self) -> Tensor:
        """(len(_PATCHES), n d): each nodal component's patch, by halving the specimen again and again."""
        points, levels = self.experiment.body.mesh.points, []
        labels, d = np.zeros(len(points), int), points.shape[1]
        for depth in range(1, _PATCHES[-1].bit_length()):
            upper = np.zeros(len(points), int)
            for label in np.unique(labels):
                inside = points[labels == label]
                along = inside[:, np.ptp(inside, axis=0).argmax()]
                upper[labels == label] = along > np.median(along)
            labels = 2 * labels + upper
            levels += [(d * labels[:, None] + np.arange(d)).ravel()] * (2**depth in _PATCHES)
        return torch.tensor(np.array(levels))


class CurveSource:
    """A homogeneous test."""

    def __init__(self, curve: Curve) -> None:
        self.curve, self.name = curve, curve.name
        self._gradients, self.stress = torch.tensor(gradients(curve.mode, curve.stretch)), np.zeros(0)

    def view(self, law: Law) -> Law:
        return law.plane_stress()

    def run(self, law: Law, persist: bool = False) -> bool:
        self.stress = self.view(law).stress(self._gradients)[:, 0, 0].numpy()
        return bool(np.isfinite(self.stress).all())

    def accept(self) -> None:
        """A curve has no state to keep."""

    def errors(self) -> list[np.ndarray]:
        return [self.stress - self.curve.stress]

    def gradients(self) -> Tensor:
        return self._gradients

    def linearise(self, law: Law, names: list[str], extras: Sequence[Law] = ()) -> list[Rows]:
        slopes = stress_sensitivity(self.view(law), [f"law.{name}" for name in names], self._gradients)[:, 0, 0]
        rows = np.column_stack([slopes.cpu().numpy(), *self.errors()])
        runs = np.array_split(rows, min(_PATCHES[0], len(rows)))
        patches = np.array([run.sum(0) / len(run) ** 0.5 for run in runs])
        return [Rows(rows, len(rows), float(abs(self.curve.stress).max()), [patches], pooled=True)]


Source = FieldSource | CurveSource
