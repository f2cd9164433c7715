"""Measurements that a law is compared with. Each reduces its misfit to a few rows, whatever its size."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse
import torch
from torch import Tensor

from fem_ml.discovery.parameters import stress_slopes, trainable
from fem_ml.laws import Law
from fem_ml.learn.equilibrium import Equilibrium
from fem_ml.learn.resimulation import Resimulation
from fem_ml.learn.sensitivity import force_sensitivity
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
        self.replay, self.forces = Resimulation(self.experiment), self.experiment.readings.cpu().numpy()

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

    def linearise(self, law: Law, extras: Sequence[Law] = ()) -> list[Rows]:
        """By the trainable parameters, and then by the amount of each extra law that might be added."""
        seen = self.view(law)

        def slopes(body: Equilibrium, fields: Tensor) -> Tensor:
            added = [body.forces(self._added(extra, body.gradient(fields)))[..., None] for extra in extras]
            return torch.cat([force_sensitivity(seen, list(trainable(seen)), body, fields), *added], -1)

        amplitudes = self.experiment.displacement.std(1).norm(dim=1).cpu().numpy()
        triangles, gauges, inherited, sums, squares = [], [], [], 0, 0
        for case, (by_field, by_gauge, covariance) in enumerate(self.replay.slopes(slopes)):
            field_errors, gauge_errors = self.replay.errors(case)
            rows = torch.column_stack([by_field, field_errors])
            triangles.append(torch.linalg.qr(rows, "r")[1])
            gauges.append(torch.column_stack([by_gauge, gauge_errors]))
            inherited.append(covariance)
            # Smoothing biases all steps alike, in proportion to their displacements.
            patches = amplitudes[case] * self._patches[:, self.replay.unknowns(case)]
            sums, squares = sums + patches @ rows.cpu().numpy(), squares + (patches * patches).sum(1)
        scales = np.split(np.column_stack([sums, squares]), 3 * np.cumsum(_PATCHES[:-1]))
        filled = [scale[scale[:, -1] > 0] for scale in scales]
        field_doubt, gauge_doubt = _MESH_DOUBT**2 * self.replay.mesh_error()
        field_rows = Rows(
            torch.linalg.qr(torch.cat(triangles), "r")[1].cpu().numpy(),
            self.replay.rows - self.forces.size,
            float(np.sqrt(np.mean(amplitudes**2))),
            [scale[:, :-1] / np.sqrt(scale[:, -1:]) for scale in filled],
            systematic=field_doubt,
        )
        matrix, shared = torch.cat(gauges).cpu().numpy(), torch.block_diag(*inherited).cpu().numpy()
        return [
            field_rows,
            Rows(matrix, self.forces.size, float(abs(self.forces).max()), inherited=shared, systematic=gauge_doubt),
        ]

    def _added(self, extra: Law, grad_u: Tensor) -> Tensor:
        """A compressible sheet's thickness is left as it is, which is near enough to rank what might be added."""
        return (self.view(extra) if extra.incompressible else extra).stress(grad_u)

    @cached_property
    def _patches(self) -> scipy.sparse.csc_array:
        """(3 sum(_PATCHES), n d): the nodal components in each patch, by halving the specimen again and again."""
        points, levels = self.experiment.body.mesh.points, []
        labels, d = np.zeros(len(points), int), points.shape[1]
        for depth in range(1, _PATCHES[-1].bit_length()):
            upper = np.zeros(len(points), int)
            for label in np.unique(labels):
                inside = points[labels == label]
                along = inside[:, np.ptp(inside, axis=0).argmax()]
                upper[labels == label] = along > np.median(along)
            labels = 2 * labels + upper
            levels += [(3 * labels[:, None] + np.arange(d)).ravel()] * (2**depth in _PATCHES)
        members = (
            scipy.sparse.eye_array(3 * count, format="csc")[:, at] for count, at in zip(_PATCHES, levels, strict=True)
        )
        return scipy.sparse.vstack(list(members)).tocsc()


class CurveSource:
    """A homogeneous test."""

    def __init__(self, curve: Curve) -> None:
        self.curve, self.name, self.forces = curve, curve.name, curve.stress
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

    def linearise(self, law: Law, extras: Sequence[Law] = ()) -> list[Rows]:
        slopes = stress_slopes(self.view(law), self._gradients)[:, 0, 0]
        rows = np.column_stack([slopes.cpu().numpy(), *self.errors()])
        runs = np.array_split(rows, min(_PATCHES[0], len(rows)))
        patches = np.array([run.sum(0) / len(run) ** 0.5 for run in runs])
        return [Rows(rows, len(rows), float(abs(self.curve.stress).max()), [patches], pooled=True)]


Source = FieldSource | CurveSource
