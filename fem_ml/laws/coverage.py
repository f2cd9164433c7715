"""The strains that a law's data covered."""

from collections.abc import Iterable

import torch
from torch import Tensor

from fem_ml.laws import tensors
from fem_ml.laws.base import Kinematics
from fem_ml.laws.model import Model

_FACES = 128
# Strains count as covered up to this share of the data's largest strain beyond its hull.
_MARGIN = 0.05
_CHUNK = 4096


class Coverage(Model):
    """A convex polytope around the data's strains and the unstrained state.

    It lies among the principal strains for an isotropic law, and among all components otherwise.
    """

    normals: Tensor
    bounds: Tensor

    def __init__(self, kinematics: Kinematics, dimension: int, isotropic: bool) -> None:
        super().__init__()
        self.kinematics, self.dimension, self.isotropic = kinematics, dimension, isotropic
        size = dimension if isotropic else 3 * dimension - 3
        random = torch.randn(_FACES // 2 - size, size, generator=torch.Generator().manual_seed(0))
        normals = torch.nn.functional.normalize(torch.cat([torch.eye(size), random]).double())
        self.register_buffer("normals", torch.cat([normals, -normals]))
        self.register_buffer("bounds", torch.ones(_FACES, dtype=torch.float64))

    @classmethod
    def around(cls, gradients: Tensor | Iterable[Tensor], kinematics: Kinematics, isotropic: bool) -> "Coverage":
        """The coverage of displacement gradients (..., d, d), which may come in several batches."""
        coverage, extents = None, []
        for batch in [gradients] if isinstance(gradients, Tensor) else gradients:
            coverage = coverage or cls(kinematics, batch.shape[-1], isotropic).to(batch.device)
            extents += [coverage._heights(chunk).amax(0) for chunk in batch.flatten(0, -3).split(_CHUNK)]
        assert coverage is not None
        support = torch.stack(extents).amax(0).clamp(min=0)
        coverage.bounds.copy_(support + _MARGIN * support.max())
        return coverage

    def forward(self, grad_u: Tensor) -> Tensor:
        """(n, d, d) -> (n,): by what factor each strain would have to shrink to reach the boundary."""
        return torch.cat([(self._heights(chunk) / self.bounds).amax(1) for chunk in grad_u.split(_CHUNK)])

    def _heights(self, grad_u: Tensor) -> Tensor:
        d = self.dimension
        strain = tensors.strain(tensors.padded(grad_u), self.kinematics)
        if not self.isotropic:
            coordinates = torch.einsum("aij,nij->na", tensors.symmetric_basis(d).to(strain), strain)
        elif d == 2:
            mean = tensors.trace(strain) / 2
            radius = torch.hypot(strain[:, 0, 0] - mean, strain[:, 0, 1])
            coordinates = torch.stack([mean - radius, mean + radius], -1)
        else:
            coordinates = torch.linalg.eigvalsh(strain.nan_to_num(1e30))
        return coordinates @ self.normals.T
