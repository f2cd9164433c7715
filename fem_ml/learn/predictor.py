"""Y, the predictive half of a PGNNIV: loads to displacements."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from fem_ml.laws.model import Model

# Loads count as seen up to this share of the training range beyond it, and of their size off its span.
_MARGIN, _OFF_SPAN = 0.25, 0.01


class Predictor(Model):
    """Nodal forces (..., nodes, d) to displacements (..., nodes, d), on the mesh that it was trained on.

    The network sees the load's direction among `load_modes` shapes and the logarithm of its size. It
    gives the weights of `modes` displacement shapes, each of which satisfies the supports.
    """

    load_basis: Tensor
    load_range: Tensor
    centre: Tensor
    whitening: Tensor
    growth: Tensor
    linear: Tensor
    spread: Tensor
    basis: Tensor

    def __init__(
        self, nodes: int, dimension: int, load_modes: int, modes: int, hidden: Sequence[int], seed: int = 0
    ) -> None:
        super().__init__()
        features = load_modes + 1
        shapes = {
            "load_basis": (nodes * dimension, load_modes),
            "load_range": (2, load_modes),
            "centre": (features,),
            "whitening": (features, features),
            "growth": (),
            "linear": (features, modes),
            "spread": (modes,),
            "basis": (modes, nodes, dimension),
        }
        for name, shape in shapes.items():
            self.register_buffer(name, torch.zeros(shape, dtype=torch.float64))
        generator = torch.Generator().manual_seed(seed)
        # Each matrix's last row is the layer's bias.
        self.layers = nn.ParameterList(
            torch.randn(before + 1, after, generator=generator, dtype=torch.float64) / before**0.5
            for before, after in pairwise((features, *hidden, modes))
        )
        self.layers[-1].data.zero_()

    def forward(self, loads: Tensor, extrapolate: bool = False) -> Tensor:
        """Raises on loads far from those it was trained on, unless `extrapolate` is set."""
        given = torch.as_tensor(loads)
        if given.shape[-2:] != self.basis.shape[1:] or not given.isfinite().all():
            raise ValueError(f"loads must be finite, of shape (..., {', '.join(map(str, self.basis.shape[1:]))})")
        flat = given.to(self.basis).reshape(-1, len(self.load_basis))
        coordinates = flat @ self.load_basis
        if not extrapolate:
            self._require_familiar(flat, coordinates)
        features, amplitude = self.features(coordinates)
        weights = amplitude * (
            self.baseline(features) + self.spread * network(list(self.layers), self.inputs(features))
        )
        return (weights @ self.basis.flatten(1)).reshape(given.shape).to(given.device)

    def features(self, coordinates: Tensor) -> tuple[Tensor, Tensor]:
        """Direction and log size (s, load_modes + 1) of the loads, and the amplitude (s, 1) they suggest."""
        size = coordinates.norm(dim=1, keepdim=True)
        safe = size.clamp(min=1e-100)
        return torch.cat([coordinates / safe, safe.log()], 1), size**self.growth

    def inputs(self, features: Tensor) -> Tensor:
        return (features - self.centre) @ self.whitening

    def baseline(self, features: Tensor) -> Tensor:
        return torch.addmm(self.linear[-1], features[:, :-1], self.linear[:-1])

    def _require_familiar(self, loads: Tensor, coordinates: Tensor) -> None:
        low, high = self.load_range
        outside = (
            (coordinates - (low + high) / 2).abs() > (0.5 + _MARGIN) * (high - low) + 1e-9 * high.abs().max()
        ).any(1)
        outside |= coordinates.square().sum(1) < (1 - _OFF_SPAN**2) * loads.square().sum(1)
        if (outside := outside & loads.any(1)).any():
            raise ValueError(
                f"{int(outside.sum())} of {len(loads)} load cases lie far outside the training loads, the first at "
                f"index {int(outside.nonzero()[0])}; pass extrapolate=True to predict them anyway"
            )


def network(layers: list[Tensor], x: Tensor) -> Tensor:
    for layer in layers[:-1]:
        x = nn.functional.silu(torch.addmm(layer[-1], x, layer[:-1]))
    return torch.addmm(layers[-1][-1], x, layers[-1][:-1])
