"""What every Y shares: it takes nodal forces, works in batches, and refuses loads unlike those it has seen."""

import numpy as np
import torch
from torch import Tensor

from fem_ml.laws.model import Model

# Loads count as seen up to this share of the training range beyond it, and of their size off its span.
_MARGIN, _OFF_SPAN = 0.25, 0.01
_CHUNK = 2048


class LoadMap(Model):
    """Nodal forces to displacements, on the mesh that it was trained on. Subclasses implement `displace`."""

    #: (n d, load_modes), orthonormal: the training loads' span.
    load_basis: Tensor
    #: (2, load_modes): their least and greatest coordinates.
    load_range: Tensor

    def __init__(self, nodes: int, dimension: int, load_modes: int) -> None:
        super().__init__()
        self.field_shape = nodes, dimension
        self.register_buffer("load_basis", torch.zeros(nodes * dimension, load_modes, dtype=torch.float64))
        self.register_buffer("load_range", torch.zeros(2, load_modes, dtype=torch.float64))

    def displace(self, coordinates: Tensor) -> Tensor:
        """Displacements (s, n d) of loads with these coordinates (s, load_modes)."""
        raise NotImplementedError

    def free(self) -> Tensor | float:
        """(n d,): zero for components whose loads go straight into a support."""
        return 1.0

    def cover(self, basis: Tensor, loads: Tensor) -> Tensor:
        """Record the training loads (s, n d) and their basis. Returns their coordinates."""
        coordinates = loads @ basis
        self.load_basis.copy_(basis)
        self.load_range.copy_(torch.stack([coordinates.amin(0), coordinates.amax(0)]))
        return coordinates

    def forward(
        self, loads: Tensor | np.ndarray, extrapolate: bool = False, patterns: Tensor | np.ndarray | None = None
    ) -> Tensor:
        """Nodal forces (..., n, d) to displacements (..., n, d). Unfamiliar loads raise, unless `extrapolate` is set.

        With `patterns` (k, n, d), the loads are the amounts (..., k) of each, which is faster.
        """
        given = torch.as_tensor(loads)
        shape = self.field_shape if patterns is None else (len(patterns),)
        if given.shape[-len(shape) :] != shape or not given.sum().isfinite():
            raise ValueError(f"loads must be finite, of shape (..., {', '.join(map(str, shape))})")
        flat = given.to(self.load_basis).reshape(-1, int(np.prod(shape)))
        if patterns is None:
            coordinates, squares = flat @ self.load_basis, (flat * self.free()).norm(dim=1).square()
        else:
            rows = torch.as_tensor(patterns).to(flat).reshape(len(patterns), -1) * self.free()
            coordinates, squares = flat @ (rows @ self.load_basis), (flat @ (rows @ rows.T) * flat).sum(1)
        if not extrapolate:
            self._require_familiar(squares, coordinates)
        # NumPy asks for huge pages, and faulting small ones in would take longer than the network.
        fields = torch.from_numpy(np.empty((len(flat), len(self.load_basis)))).to(given.device)
        for start in range(0, len(flat), _CHUNK):
            fields[start : start + _CHUNK] = self.displace(coordinates[start : start + _CHUNK])
        return fields.reshape(*given.shape[: -len(shape)], *self.field_shape)

    def _require_familiar(self, squares: Tensor, coordinates: Tensor) -> None:
        low, high = self.load_range
        outside = (
            (coordinates - (low + high) / 2).abs() > (0.5 + _MARGIN) * (high - low) + 1e-9 * high.abs().max()
        ).any(1)
        outside |= coordinates.square().sum(1) < (1 - _OFF_SPAN**2) * squares
        if (outside := outside & (squares > 0)).any():
            raise ValueError(
                f"{int(outside.sum())} of {len(squares)} load cases lie far outside the training loads, the first at "
                f"index {int(outside.nonzero()[0])}; pass extrapolate=True to predict them anyway"
            )
