"""The paper's finite differences, on a rectangular grid. Fields are (s, nx, ny, ...)."""

import numpy as np
import torch
from torch import Tensor

from fem_ml.learn import Mesh
from fem_ml.plate.data import parabolas

#: The unit of length in the loss, which the paper does not give. In centimetres, its penalties distort Y's fields.
MILLIMETRE = 1e-3


class Grid:
    def __init__(self, mesh: Mesh) -> None:
        xs, ys = (np.unique(axis.round(9)) for axis in mesh.points.T)
        even = all(np.allclose(np.diff(axis), axis[1] - axis[0]) for axis in (xs, ys))
        if len(xs) * len(ys) != len(mesh.points) or not even:
            raise ValueError("the paper's finite differences need a uniform rectangular grid; use the default method")
        #: (nx, ny): the mesh's node at each place.
        self.nodes = torch.tensor(np.lexsort(mesh.points.round(9).T[::-1]).reshape(len(xs), len(ys)))
        self._spacing = (xs[1] - xs[0]) / MILLIMETRE, (ys[1] - ys[0]) / MILLIMETRE

    def derivatives(self, field: Tensor) -> tuple[Tensor, Tensor]:
        """By x and by y, per millimetre: from the nodes to the elements, or from those to the inner nodes."""
        rising, falling = field[:, 1:, 1:] - field[:, :-1, :-1], field[:, 1:, :-1] - field[:, :-1, 1:]
        return (rising + falling) / (2 * self._spacing[0]), (rising - falling) / (2 * self._spacing[1])

    def strain(self, displacement: Tensor, finite: bool) -> Tensor:
        """(xx, yy, xy) of the small or the Green strain, in the elements."""
        (ux, vx), (uy, vy) = (by.unbind(-1) for by in self.derivatives(displacement))
        xx, yy, xy = ux, vy, uy + vx
        if finite:
            xx, yy, xy = xx + (ux * ux + vx * vx) / 2, yy + (uy * uy + vy * vy) / 2, xy + ux * uy + vx * vy
        return torch.stack([xx, yy, xy / 2], -1)

    def divergence(self, stress: Tensor) -> Tensor:
        by_x, by_y = self.derivatives(stress)
        return by_x[..., [0, 2]] + by_y[..., [2, 1]]

    def boundary_tractions(self, stress: Tensor) -> Tensor:
        """(s, elements, 2): normal and shear stress in the elements along the right edge, and then the top."""
        return torch.cat([stress[:, -1, :, ::2], stress[:, :, -1, 1:]], 1)

    def applied_tractions(self, tractions: np.ndarray) -> Tensor:
        """The same, of the plate's tractions (s, 2, 3)."""
        if tractions.shape[-1] != 3:
            raise ValueError("the paper's method takes normal tractions only; use the default method")
        counts = self.nodes.shape[1] - 1, self.nodes.shape[0] - 1
        edges = [tractions[:, e] @ np.array(parabolas((np.arange(n) + 0.5) / n)) for e, n in enumerate(counts)]
        return torch.nn.functional.pad(torch.tensor(np.hstack(edges))[..., None], (0, 1))
