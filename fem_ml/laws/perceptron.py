"""A small scalar network whose first and second derivatives come in closed form."""

from collections.abc import Sequence
from itertools import combinations_with_replacement, pairwise
from typing import Any

import torch
from torch import Tensor, nn

from fem_ml.laws.jet import Jet, Number, chain


class Perceptron(nn.Module):
    """Softplus layers from k features (n,) to one output (n,). It takes tensors or jets."""

    def __init__(self, features: int, hidden: Sequence[int], generator: torch.Generator) -> None:
        super().__init__()
        if not hidden or min(hidden) < 1:
            raise ValueError(f"hidden must list at least one positive layer width, not {hidden}")

        def normal(*shape: int) -> Tensor:
            return torch.randn(*shape, generator=generator, dtype=torch.float64)

        weights = [normal(after, before) / before**0.5 for before, after in pairwise((features, *hidden))]
        self.weights = nn.ParameterList(weights)
        self.biases = nn.ParameterList(0.5 * normal(width) for width in hidden)
        self.output = nn.Parameter(0.05 * normal(hidden[-1]) / hidden[-1] ** 0.5)

    def forward(self, features: Sequence[Any]) -> Any:
        jets = isinstance(features[0], Jet)
        signal, weights, slopes = torch.stack([x.value if jets else x for x in features]), list(self.weights), []
        for weight, bias in zip(weights, self.biases, strict=True):
            level = torch.addmm(bias[:, None], weight, signal)
            signal = nn.functional.softplus(level, threshold=40)
            slopes += [level.sigmoid()] if jets else []
        value = self.output @ signal
        if not jets:
            return value

        # d value / d (each layer before its softplus), from the top down.
        backward, adjoints = self.output[:, None], list[Tensor]()
        for weight, slope in zip(reversed(weights), reversed(slopes), strict=True):
            adjoints.insert(0, backward * slope)
            backward = weight.T @ adjoints[0]
        return chain(value, features, list(backward), lambda: _hessian(weights, slopes, adjoints))


def _hessian(weights: list[Tensor], slopes: list[Tensor], adjoints: list[Tensor]) -> dict[tuple[int, int], Number]:
    """The sum over neurons of (d value / d a) softplus''(z) dz/dx dz/dx."""
    columns = list(weights[0].T)
    pairs = list(combinations_with_replacement(range(len(columns)), 2))
    bends = [adjoint.addcmul(adjoint, slope, value=-1) for adjoint, slope in zip(adjoints, slopes, strict=True)]
    entries = list(torch.stack([columns[a] * columns[b] for a, b in pairs]) @ bends[0])
    forward: list[Tensor] = []
    for weight, slope, bend in zip(weights[1:], slopes, bends[1:], strict=False):
        forward = [weight @ (slope * z) for z in forward] or [(weight * column) @ slope for column in columns]
        bent = [bend * z for z in forward]
        entries = [entry + (bent[a] * forward[b]).sum(0) for entry, (a, b) in zip(entries, pairs, strict=True)]
    return dict(zip(pairs, entries, strict=True))
