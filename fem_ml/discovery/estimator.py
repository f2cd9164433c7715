"""Gauss-Newton on the distance between measurements and a law's own solution, which noise does not bias."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils import parameters_to_vector, vector_to_parameters

from fem_ml import laws
from fem_ml.discovery.averaging import LEVELS, Search
from fem_ml.discovery.noise import Weighted, ridge, weigh
from fem_ml.discovery.sources import FieldSource, Source
from fem_ml.discovery.stability import unstable_share
from fem_ml.learn.sensitivity import stress_sensitivity

# The prior deviation of a fibre's turn in one step, in radians, and the strains that scales are taken at.
_TURN, _SAMPLE = 0.3, 3000
_RETRIES = 7
# A real law lies in none of the subsets. On synthetic materials, 95% bands need to be this much wider to hold.
_UNMODELLED = 1.2


@dataclass
class Estimate:
    """A law, and the Gaussian posterior of its trainable parameters."""

    law: laws.Law
    covariance: np.ndarray
    weighted: Weighted

    @torch.no_grad()
    def deviation(self, seen: laws.Law, grad_u: Tensor) -> Tensor:
        """Of each stress component (..., d, d). `seen` is the law itself or its sheet."""
        names = [("" if seen is self.law else "law.") + name for name in trainable(self.law)]
        slopes = stress_sensitivity(seen, names, grad_u.double().reshape(-1, *grad_u.shape[-2:]))
        return (slopes @ slopes.new_tensor(self.covariance) * slopes).sum(-1).clamp(min=0).sqrt().reshape(grad_u.shape)


def trainable(law: laws.Law) -> dict[str, torch.nn.Parameter]:
    return {name: value for name, value in law.named_parameters() if value.requires_grad and value.numel()}


class Estimator:
    def __init__(self, sources: Sequence[Source], report: Callable[[str], None] = lambda note: None) -> None:
        self.sources, self._report, self._gain = sources, report, 0.0
        bodies = [source.experiment.body for source in sources if isinstance(source, FieldSource)]
        self.device = bodies[0].device if bodies else torch.device("cpu")

    def settle(self, law: laws.Law) -> None:
        """Simulate all sources with this law."""
        for source in self.sources:
            if not source.run(law, persist=True):
                raise ValueError(f"{source.name}: the law finds no equilibrium near the measurements; check the grips")
            source.accept()

    def allow_for_meshes(self, estimate: Estimate) -> None:
        """Where the errors are more than white noise, let part of them be the meshes' own."""
        for source in self.sources:
            if isinstance(source, FieldSource) and max(estimate.weighted.redundancies) > 1:
                source.replay.allow_for_mesh(source.view(estimate.law))

    def fit(self, law: laws.Law, iterations: int = 60, tolerance: float = 0.1) -> Estimate:
        """All of a classical law's parameters, in place, with Levenberg-Marquardt damping."""
        self.settle(law)
        trust = 0.5
        for _ in range(iterations):
            start, scale = _values(law), self.scales(law)
            weighted = self.linearise(law, 3 * scale)
            if np.square(weighted.matrix[:, :-1] @ ridge(weighted.matrix, scale)[0]).sum() < tolerance:
                break
            # Damping is relative to the misfit, so that it holds however small the noise is.
            excess = (
                max(1.0, weighted.predicted(0 * scale) - weighted.predicted(ridge(weighted.matrix, scale)[0])) ** 0.5
            )
            steps = [ridge(weighted.matrix, scale * min(1, trust / 4**k / excess))[0] for k in range(_RETRIES)]
            if (taken := self._try(law, start, steps, weighted, 0.0)) is None:
                break
            trust *= 4.0 ** (1 - taken)
        root = ridge(weighted.matrix, 10 * scale)[1]
        return Estimate(law, root @ root.T, weighted)

    def average(
        self, law: laws.Formula, iterations: int = 15, tolerance: float = 1.0, neurons: bool = True
    ) -> Estimate:
        """A formula's terms and a network's layers, in place, each as far as the evidence supports it."""
        self.settle(law)
        levels = len(LEVELS) if neurons else 1
        for _ in range(iterations):
            start, (search, weighted) = _values(law), self.search(law, neurons)
            tolerated = self._instability(law)
            # The neurons get as much freedom as leaves the law stable.
            for allowed in range(levels, 0, -1):
                levels, posterior = allowed, replace(search, levels=allowed).average()
                step = posterior.mean - start * _is_linear(law)
                place(law, start + step)
                if (
                    not any(posterior.mean[layer].any() for layer in search.layers)
                    or self._instability(law) <= tolerated
                ):
                    break
            size = np.square(weighted.matrix[:, :-1] @ step).sum()
            steps = [step / 2**k for k in range(_RETRIES)]
            # A simpler model may fit a little worse.
            slack = max(0, weighted.predicted(step) - weighted.predicted(0 * step)) + 3
            if self._try(law, start, steps, weighted, slack) is None or size < tolerance or self._gain < tolerance / 3:
                break
        return Estimate(law, _UNMODELLED**2 * posterior.covariance, weighted)

    def search(
        self, law: laws.Formula, neurons: bool = True, price: float = 1.5, **options: Any
    ) -> tuple[Search, Weighted]:
        """Over the law's terms, about its last simulation. Fibre directions are steps, and the rest whole values."""
        scale, layers = self.scales(law), _indices(law, "output")
        for layer in layers * (not neurons):
            scale[layer] = 0
        weighted = self.linearise(law, scale)
        matrix = weighted.matrix.copy()
        matrix[:, -1] -= matrix[:, :-1] @ (_values(law) * _is_linear(law))
        # High powers act on the few most strained cells alone, where the data says least, so they cost double.
        prices = price * np.array([2 if re.search(r"\*\*[3-9]", term) else 1 for term in law.terms])
        return Search(matrix, scale, prices, layers, **options), weighted

    def linearise(self, law: laws.Law, spread: np.ndarray, extras: Sequence[laws.Law] = ()) -> Weighted:
        names = list(trainable(law))
        return weigh([rows for source in self.sources for rows in source.linearise(law, names, extras)], spread)

    def scales(self, law: laws.Law) -> np.ndarray:
        """For each parameter, the change that would alter the stress by about as much as it is."""
        stresses, slopes = 0.0, np.zeros(1)
        for source in self.sources:
            seen, grad_u = source.view(law), sampled(source)
            names = [("" if seen is law else "law.") + name for name in trainable(law)]
            stresses += seen.stress(grad_u).square().sum().item() / len(grad_u)
            slopes = slopes + stress_sensitivity(seen, names, grad_u).square().sum((0, 1, 2)).cpu().numpy() / len(
                grad_u
            )
        scale = np.sqrt(stresses / np.where(slopes > 0, slopes, np.inf))
        for layer in _indices(law, "output"):
            scale[layer] = 1 / np.linalg.norm(1 / scale[layer].clip(1e-100))
        for fibres in _indices(law, "fibres"):
            scale[fibres] = _TURN
        return scale

    def _instability(self, law: laws.Law) -> float:
        return max(unstable_share(source.view(law), sampled(source)) for source in self.sources)

    def _try(
        self, law: laws.Law, start: np.ndarray, steps: list[np.ndarray], weighted: Weighted, slack: float
    ) -> int | None:
        """Take the first of the steps that lowers the misfit, and return its index."""
        before = weighted.predicted(0 * start)
        for index, step in enumerate(steps):
            place(law, start + step)
            if all(source.run(law) for source in self.sources):
                misfit = weighted.misfit([errors for source in self.sources for errors in source.errors()])
                if misfit < before + slack:
                    for source in self.sources:
                        source.accept()
                    self._gain = abs(before - misfit)
                    self._report(f"misfit {misfit:.4g}")
                    return index
        place(law, start)
        self.settle(law)
        return None


def sampled(source: Source) -> Tensor:
    """Some of a source's strains, (m, d, d)."""
    grad_u = source.gradients()
    return grad_u[torch.randperm(len(grad_u), generator=torch.Generator().manual_seed(0))[:_SAMPLE]]


def place(law: laws.Law, values: np.ndarray) -> None:
    parameters = list(trainable(law).values())
    vector_to_parameters(parameters[0].new_tensor(values), parameters)


def _values(law: laws.Law) -> np.ndarray:
    return parameters_to_vector(trainable(law).values()).cpu().numpy()


def _indices(law: laws.Law, suffix: str) -> list[np.ndarray]:
    """The positions in the vector of all parameters, for each parameter whose name ends so."""
    ends = np.cumsum([value.numel() for value in trainable(law).values()])
    named = zip(trainable(law).items(), ends, strict=True)
    return [np.arange(end - value.numel(), end) for (name, value), end in named if name.endswith(suffix)]


def _is_linear(law: laws.Law) -> np.ndarray:
    return ~np.isin(np.arange(len(_values(law))), _indices(law, "fibres"))
