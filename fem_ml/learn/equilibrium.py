"""Equilibrium as finite-element nodal forces."""

from collections.abc import Iterator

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
