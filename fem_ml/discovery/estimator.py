"""Gauss-Newton on the distance between measurements and a law's own solution, which noise does not bias."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fem_ml import laws
from fem_ml.discovery.averaging import LEVELS, Search
from fem_ml.discovery.noise import Weighted, ridge, weigh
from fem_ml.discovery.parameters import place, positions, stress_slopes, values
from fem_ml.discovery.sources import FieldSource, Source
from fem_ml.discovery.stability import unstable_share

# The prior deviation of a fibre's turn in one step, in radians, and the strains that scales are taken at.
_TURN, _SAMPLE = 0.3, 3000
# A step of less than this many noise variances is the last.
_ITERATIONS, _RETRIES, _CONVERGED = 60, 7, 0.3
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
        slopes = stress_slopes(seen, grad_u.double().reshape(-1, *grad_u.shape[-2:]))
        return (slopes @ slopes.new_tensor(self.covariance) * slopes).sum(-1).clamp(min=0).sqrt().reshape(grad_u.shape)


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

    def fit(self, law: laws.Law) -> Estimate:
        """All of a classical law's parameters, in place, with Levenberg-Marquardt damping."""
        self.settle(law)
        trust = 0.5
        for _ in range(_ITERATIONS):
            start, scale = values(law), self.scales(law)
            weighted = self.linearise(law, 3 * scale)
            excess = np.linalg.norm(weighted.matrix[:, :-1] @ ridge(weighted.matrix, scale)[0])
            if excess**2 < _CONVERGED:
                break
            # Damping is relative to the misfit, so that it holds however small the noise is.
            steps = [ridge(weighted.matrix, scale * min(1, trust / 4**k / max(1, excess)))[0] for k in range(_RETRIES)]
            if (taken := self._try(law, start, steps, weighted, 0.0)) is None:
                break
            trust *= 4.0 ** (1 - taken)
        root = ridge(weighted.matrix, 10 * scale)[1]
        return Estimate(law, root @ root.T, weighted)

    def average(self, law: laws.Formula, iterations: int = 15, neurons: bool = True) -> Estimate:
        """A formula's terms and a network's layers, in place, each as far as the evidence supports it."""
        self.settle(law)
        levels = len(LEVELS) if neurons else 1
        for _ in range(iterations):
            start, (search, weighted) = values(law), self.search(law, neurons)
            tolerated = self._instability(law)
            # The neurons get as much freedom as leaves the law stable.
            for allowed in range(levels, 0, -1):
                levels, posterior = allowed, replace(search, levels=allowed).average()
                step = posterior.mean - start * _is_linear(law)
                has_neurons = any(posterior.mean[layer].any() for layer in search.layers)
                place(law, start + step)
                if not has_neurons or self._instability(law) <= tolerated:
                    break
            size = np.square(weighted.matrix[:, :-1] @ step).sum()
            steps = [step / 2**k for k in range(_RETRIES)]
            # A simpler model may fit a little worse.
            slack = max(0, weighted.predicted(step) - weighted.predicted(0 * step)) + 3
            if self._try(law, start, steps, weighted, slack) is None or min(size / 3, self._gain) < _CONVERGED:
                break
        return Estimate(law, _UNMODELLED**2 * posterior.covariance, weighted)

    def search(
        self, law: laws.Formula, neurons: bool = True, price: float = 1.5, **options: Any
    ) -> tuple[Search, Weighted]:
        """Over the law's terms, about its last simulation. Fibre directions are steps, and the rest whole values."""
        scale, layers = self.scales(law), positions(law, "output")
        for layer in layers * (not neurons):
            scale[layer] = 0
        weighted = self.linearise(law, scale)
        matrix = weighted.matrix.copy()
        matrix[:, -1] -= matrix[:, :-1] @ (values(law) * _is_linear(law))
        # High powers act on the few most strained cells alone, where the data says least, so they cost double.
        prices = price * np.array([2 if re.search(r"\*\*[3-9]", term) else 1 for term in law.terms])
        return Search(matrix, scale, prices, layers, **options), weighted

    def linearise(self, law: laws.Law, spread: np.ndarray, extras: Sequence[laws.Law] = ()) -> Weighted:
        return weigh([rows for source in self.sources for rows in source.linearise(law, extras)], spread)

    def scales(self, law: laws.Law) -> np.ndarray:
        """For each parameter, the change that would alter the stress by about as much as it is."""
        stresses, slopes = 0.0, np.zeros(1)
        for source in self.sources:
            seen, grad_u = source.view(law), sampled(source)
            stresses += seen.stress(grad_u).square().mean().item()
            slopes = slopes + stress_slopes(seen, grad_u).square().mean((0, 1, 2)).cpu().numpy()
        scale = np.sqrt(stresses / np.where(slopes > 0, slopes, np.inf))
        for layer in positions(law, "output"):
            scale[layer] = 1 / np.linalg.norm(1 / scale[layer].clip(1e-100))
        for fibres in positions(law, "fibres"):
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


def _is_linear(law: laws.Law) -> np.ndarray:
    return ~np.isin(np.arange(len(values(law))), positions(law, "fibres"))
