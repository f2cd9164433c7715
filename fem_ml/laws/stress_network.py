"""The PGNNIV paper's H: a plain perceptron from strain components to stress components."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Literal

import torch
from torch import Tensor, nn

from fem_ml.laws import tensors
from fem_ml.laws.base import Kinematics, Law, State
from fem_ml.laws.custom import checked

Activation = Literal["tanh", "relu", "none"]


class StressNetwork(Law):
    """(xx, yy, xy) of the small or Green strain to (xx, yy, xy) of the stress, in plane stress.

    It has no energy, objectivity or symmetry built in, and need not be free of stress at rest.
    """

    setting = "plane-stress"

    def __init__(
        self,
        hidden: Sequence[int],
        activation: Activation,
        kinematics: Kinematics,
        units: Sequence[float] = (1.0, 1.0),
        seed: int = 0,
    ) -> None:
        """`units` are the strain and the stress that an input and an output of one stand for."""
        super().__init__()
        self.units = units
        self.kinematics, self.layers = checked(kinematics), dense([3, *hidden, 3], activation, seed)

    def components(self, strain: Tensor) -> Tensor:
        return self.layers(strain / self.units[0]) * self.units[1]

    def update(self, grad_u: Tensor, state: State, dt: float) -> tuple[Tensor, State]:
        strain = tensors.strain(grad_u, self.kinematics)[:, [0, 1, 0], [0, 1, 1]]
        return tensors.padded(self.components(strain)[:, [[0, 2], [2, 1]]]), state


def dense(widths: Sequence[int], activation: Activation, seed: int) -> nn.Sequential:
    """Float32 layers with Glorot's initial weights, as in TensorFlow, which the paper used."""
    generator, layers = torch.Generator().manual_seed(seed), list[nn.Module]()
    for before, after in pairwise(widths):
        layer = nn.Linear(before, after)
        nn.init.xavier_uniform_(layer.weight, generator=generator)
        nn.init.zeros_(layer.bias)
        layers += [layer, {"tanh": nn.Tanh, "relu": nn.ReLU, "none": nn.Identity}[activation]()]
    return nn.Sequential(*layers[:-1])
