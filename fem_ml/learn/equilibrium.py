"""Equilibrium as finite-element nodal forces, and the measurements that it ties to a law."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from fem_ml.laws import Law
from fem_ml.learn.mesh import Mesh

CHUNK_POINTS = 8192


def default_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


class Equilibrium:
    """The gradient and divergence operators of a mesh with n nodes, c cells and q points in each."""

    def __init__(self, mesh: Mesh, thickness: float = 1.0, device: torch.device | str | None = None) -> None:
        self.mesh, self.device = mesh, torch.device(device or default_device())
        (reference, weights), jacobians = mesh.quadrature(), mesh.jacobians()
        self.cells = torch.tensor(mesh.cells, dtype=torch.long, device=self.device)
        #: (c, q, k, d)
        self.shape_gradients = torch.tensor(reference @ np.linalg.inv(jacobians), device=self.device)
        #: (c, q)
        self.volumes = torch.tensor(thickness * abs(np.linalg.det(jacobians)) * weights, device=self.device)

    def gradient(self, displacement: Tensor) -> Tensor:
        """(s, n, d) -> (s, c, q, d, d)."""
        return torch.einsum("scai,cqaj->scqij", displacement[:, self.cells], self.shape_gradients)

    def forces(self, stress: Tensor) -> Tensor:
        """The internal nodal forces of stress (s, c, q, d, d): (s, n, d)."""
        total = stress.new_zeros(len(stress), *self.mesh.points.shape, 1)
        self.add_forces(total, stress[..., None], slice(None))
        return total[..., 0]

    def add_forces(self, total: Tensor, stresses: Tensor, cells: slice) -> None:
        """Add to `total` (s, n, d, m) the forces of m stresses (s, some c, q, d, d, m)."""
        weighted = self.shape_gradients[cells] * self.volumes[cells, :, None, None]
        total.index_add_(
            1, self.cells[cells].flatten(), torch.einsum("cqaj,scqijm->scaim", weighted, stresses).flatten(1, 2)
        )

    def element_stiffness(self, tangent: Tensor) -> Tensor:
        """(c, q, d, d, d, d) -> (c, k, d, k, d)."""
        half = torch.einsum("cqijkl,cqbl->cqijbk", tangent, self.shape_gradients)
        return torch.einsum("cqaj,cqijbk->caibk", self.shape_gradients * self.volumes[..., None, None], half)

    def groups(self, samples: int) -> Iterator[slice]:
        """Runs of samples whose points make a batch of a good size."""
        size = max(1, CHUNK_POINTS * (32 if self.device.type == "cuda" else 1) // self.volumes.numel())
        return (slice(start, start + size) for start in range(0, samples, size))

    def internal_forces(self, law: Law, displacement: Tensor) -> Tensor:
        """(s, n, d) -> (s, n, d)."""
        parts = (displacement[group] for group in self.groups(len(displacement)))
        return torch.cat([self.forces(law.stress(self.gradient(part))) for part in parts])


@dataclass(frozen=True)
class Experiment:
    """What was measured on one body in s load cases. It holds no stress."""

    body: Equilibrium
    #: (s, n, d)
    displacement: Tensor
    #: (n, d), boolean: components that a support imposes, so that their nodal forces are unknown.
    held: Tensor
    #: (s, n, d): nodal forces applied to the other components.
    loads: Tensor
    #: (g, n, d), 0 or 1: for each load cell, the held components whose forces it sums.
    gauges: Tensor
    #: (s, g): what the load cells read.
    readings: Tensor

    @classmethod
    def of(
        cls,
        body: Equilibrium,
        displacement: np.ndarray,
        held: np.ndarray,
        loads: np.ndarray | None = None,
        gauges: np.ndarray | None = None,
        readings: np.ndarray | None = None,
    ) -> "Experiment":
        """From arrays, checked. Leave out `loads`, or `gauges` and `readings`, where there are none."""
        field, s, g = body.mesh.points.shape, len(displacement), 0 if gauges is None else len(gauges)
        given = {
            "displacement": (displacement, (s, *field)),
            "held": (held, field),
            "loads": (loads, (s, *field)),
            "gauges": (gauges, (g, *field)),
            "readings": (readings, (s, g)),
        }
        tensors = {}
        for name, (values, shape) in given.items():
            values = np.zeros(shape) if values is None else np.asarray(values, float)
            if values.shape != shape:
                raise ValueError(f"{name} must have shape {shape}, not {values.shape}")
            if not np.isfinite(values).all():
                raise ValueError(f"{name} holds NaN or infinity")
            tensors[name] = torch.tensor(
                values, dtype=torch.bool if name == "held" else torch.float64, device=body.device
            )
        experiment = cls(body, **tensors)
        if (
            not (experiment.loads[:, ~experiment.held].any() or experiment.readings.any())
            or not experiment.displacement.any()
        ):
            raise ValueError("a law cannot be learned without a non-zero force and a non-zero displacement")
        return experiment

    def __len__(self) -> int:
        return len(self.displacement)

    def __getitem__(self, cases: slice | Tensor) -> "Experiment":
        return replace(
            self, displacement=self.displacement[cases], loads=self.loads[cases], readings=self.readings[cases]
        )
