"""A small scalar network whose first and second derivatives come in closed form."""

from collections.abc import Sequence
from itertools import combinations_with_replacement, pairwise
from typing import Any

import torch
from torch import Tensor, nn

from fem_ml.laws.jet import Jet, Number, chain


class Perceptron(nn.Module):
    """Sigmoid layers from k features (n,) to one bounded output (n,). It takes tensors or jets."""

    def __init__(self, features: int, hidden: Sequence[int], generator: torch.Generator) -> None:
        super().__init__()
        if not hidden or min(hidden) < 1:
            raise ValueError(f"hidden must list at least one positive layer width, not {hidden}")

        def normal(*shape: int) -> Tensor:
            return torch.randn(*shape, generator=generator, dtype=torch.float64)

        weights = [normal(after, before) * 2 / before**0.5 for before, after in pairwise((features, *hidden))]
        # Sigmoids are centred on one half, which the deeper layers' biases take out.
        centres = [0.0, *(-0.5 * weight.sum(1) for weight in weights[1:])]
        self.weights = nn.ParameterList(weights)
        self.biases = nn.ParameterList(0.5 * normal(width) + c for width, c in zip(hidden, centres, strict=True))
        self.output = nn.Parameter(0.1 * normal(hidden[-1]) / hidden[-1] ** 0.5)

    def forward(self, features: Sequence[Any]) -> Any:
        jets = isinstance(features[0], Jet)
        layers = [torch.stack([x.value if jets else x for x in features])]
        weights = list(self.weights)
        for weight, bias in zip(weights, self.biases, strict=True):
            layers.append(torch.addmm(bias[:, None], weight, layers[-1]).sigmoid_())
        value = self.output @ layers[-1] - 0.5 * self.output.sum()
        if not jets:
            return value

        activations = layers[1:]
        slopes = [a.addcmul(a, a, value=-1) for a in activations]
        # d value / d (each layer before its sigmoid), from the top down.
        backward, adjoints = self.output[:, None], []
        for weight, slope in zip(reversed(weights), reversed(slopes), strict=True):
            adjoints.insert(0, backward * slope)
            backward = weight.T @ adjoints[0]
        return chain(value, features, list(backward), lambda: _hessian(weights, activations, slopes, adjoints))


def _hessian(
    weights: list[Tensor], activations: list[Tensor], slopes: list[Tensor], adjoints: list[Tensor]
) -> dict[tuple[int, int], Number]:
    """The sum over neurons of (d value / d a) sigmoid''(z) dz/dx dz/dx."""
    columns = list(weights[0].T)
    pairs = list(combinations_with_replacement(range(len(columns)), 2))
    bends = [adjoint.addcmul(adjoint, a, value=-2) for adjoint, a in zip(adjoints, activations, strict=True)]
    entries = list(torch.stack([columns[a] * columns[b] for a, b in pairs]) @ bends[0])
    forward: list[Tensor] = []
    for weight, slope, bend in zip(weights[1:], slopes, bends[1:], strict=False):
        forward = [weight @ (slope * z) for z in forward] or [(weight * column) @ slope for column in columns]
        bent = [bend * z for z in forward]
        entries = [entry + (bent[a] * forward[b]).sum(0) for entry, (a, b) in zip(entries, pairs, strict=True)]
    return dict(zip(pairs, entries, strict=True))
