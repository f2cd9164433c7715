"""Y, the predictive half of a PGNNIV: loads to displacements."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from fem_ml.laws.stress_network import Activation, dense
from fem_ml.learn.load_map import LoadMap


class Predictor(LoadMap):
    """The default Y.

    The network sees the load's direction among `load_modes` shapes and the logarithm of its size. It
    gives the weights of `modes` displacement shapes, each of which satisfies the supports.
    """

    centre: Tensor
    whitening: Tensor
    growth: Tensor
    linear: Tensor
    spread: Tensor
    basis: Tensor

    def __init__(
        self, nodes: int, dimension: int, load_modes: int, modes: int, hidden: Sequence[int], seed: int = 0
    ) -> None:
        super().__init__(nodes, dimension, load_modes)
        features = load_modes + 1
        shapes = {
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

    def displace(self, coordinates: Tensor) -> Tensor:
        features, amplitude = self.features(coordinates)
        # The network was trained in single precision, so that loses nothing.
        correction = network([layer.float() for layer in self.layers], self.inputs(features).float())
        weights = self.baseline(features).float().addcmul(self.spread.float(), correction) * amplitude.float()
        return weights @ self.basis.flatten(1).float()

    def free(self) -> Tensor:
        return self.basis.flatten(1).any(0)

    def features(self, coordinates: Tensor) -> tuple[Tensor, Tensor]:
        """Direction and log size (s, load_modes + 1) of the loads, and the amplitude (s, 1) they suggest."""
        size = coordinates.norm(dim=1, keepdim=True)
        safe = size.clamp(min=1e-100)
        return torch.cat([coordinates / safe, safe.log()], 1), size**self.growth

    def inputs(self, features: Tensor) -> Tensor:
        return (features - self.centre) @ self.whitening

    def baseline(self, features: Tensor) -> Tensor:
        return torch.addmm(self.linear[-1], features[:, :-1], self.linear[:-1])


class PaperPredictor(LoadMap):
    """The paper's Y: a plain perceptron from the traction on each loaded element to all nodal displacements."""

    #: (load_modes, widths[0]): the loads' coordinates to those tractions.
    reader: Tensor

    def __init__(
        self, nodes: int, load_modes: int, widths: Sequence[int], activation: Activation, unit: float, seed: int = 0
    ) -> None:
        """`unit` is the length that an output of one stands for."""
        super().__init__(nodes, 2, load_modes)
        self.register_buffer("reader", torch.zeros(load_modes, widths[0], dtype=torch.float64))
        self.layers, self.unit = dense([*widths, 2 * nodes], activation, seed), unit

    def displace(self, coordinates: Tensor) -> Tensor:
        return self.layers((coordinates @ self.reader).float()) * self.unit


def network(layers: list[Tensor], x: Tensor) -> Tensor:
    for layer in layers[:-1]:
        x = nn.functional.silu(torch.addmm(layer[-1], x, layer[:-1]))
    return torch.addmm(layers[-1][-1], x, layers[-1][:-1])
