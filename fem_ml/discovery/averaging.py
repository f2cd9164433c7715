"""Which terms the data supports: a search over subsets, each weighted by its evidence."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack
from scipy.optimize import nnls
from scipy.special import log_ndtr, softmax

#: The prior deviations that a layer of neurons may have, relative to the material's own moduli.
LEVELS = (0.0, 0.03, 0.3, 3.0)
_EXPANSIONS, _WINDOW = 20, 9.0
# The price of a layer of neurons, and of a negative term where those are allowed.
_DEAR = 3.0
#: The terms that are present, and the level of each layer.
Model = tuple[frozenset[int], tuple[int, ...]]


@dataclass
class Posterior:
    mean: np.ndarray
    covariance: np.ndarray


@dataclass
class Search:
    """Minimises |matrix @ [x, 1]|^2, where x has a Gaussian prior about zero with deviations `scale`.

    Its first entries, the terms, are each absent or positive. Each of `layers` indexes entries that share a
    level. The rest are always present.
    """

    matrix: np.ndarray
    scale: np.ndarray
    #: What each term costs in log evidence, beyond its Occam factor.
    prices: np.ndarray
    layers: list[np.ndarray]
    signed: bool = False
    most: int = 100
    #: How many of `LEVELS` are allowed.
    levels: int = len(LEVELS)

    def __post_init__(self) -> None:
        self.terms, self._scaled = len(self.prices), self.matrix * np.append(self.scale, 1)
        self._always = np.setdiff1d(np.arange(self.terms, len(self.scale)), np.concatenate([[], *self.layers]))
        self._visited: dict[Model, tuple[float, np.ndarray, np.ndarray, np.ndarray]] = {}

    def average(self) -> Posterior:
        """The mixture of all subsets that are not far less likely than the best."""
        best = self._visited[self.best()][0]
        models = [model for model, found in self._visited.items() if found[0] > best - _WINDOW]
        weights, parts = softmax([self._visited[model][0] for model in models]), list(map(self.posterior, models))
        mean = weights @ [part.mean for part in parts]
        moments = (
            w * (p.covariance + np.outer(p.mean - mean, p.mean - mean)) for w, p in zip(weights, parts, strict=True)
        )
        return Posterior(mean, sum(moments, np.zeros(1)))

    def best(self) -> Model:
        """Best first, from the terms of a non-negative fit and from none."""
        support = nnls(self._scaled[:, : self.terms], -self._scaled[:, -1], maxiter=10_000)[0]
        chosen = [term for term in (-support).argsort()[: self.most].tolist() if support[term] > 0]
        for count in range(1, len(chosen) + 1):
            for level in {0, min(2, self.levels - 1)}:
                self._visit((frozenset(chosen[:count]), (level,) * len(self.layers)))
        expanded: set[Model] = set()
        for _ in range(_EXPANSIONS):
            if (model := max(self._visited.keys() - expanded, key=self._rank, default=None)) is None:
                break
            if expanded and self._visited[model][0] < max(self._visited[other][0] for other in expanded) - _WINDOW:
                break
            expanded.add(model)
            for neighbour in self._neighbours(model):
                self._visit(neighbour)
        if not self._visited or self._rank(best := max(self._visited, key=self._rank))[0] == -np.inf:
            raise ValueError("no stable energy fits the measurements")
        return best

    def posterior(self, model: Model) -> Posterior:
        _, columns, weights, root = self._visited[model]
        mean, covariance = np.zeros(len(self.scale)), np.zeros((len(self.scale),) * 2)
        mean[columns], covariance[np.ix_(columns, columns)] = weights, root @ root.T
        return Posterior(mean * self.scale, covariance * np.outer(self.scale, self.scale))

    def _rank(self, model: Model) -> tuple[float, list[int], tuple[int, ...]]:
        return self._visited[model][0], sorted(model[0]), model[1]

    def _neighbours(self, model: Model) -> Iterator[Model]:
        present, levels = model
        absent = set(range(self.terms)) - present
        yield from ((present ^ {term}, levels) for term in range(self.terms))
        yield from ((present ^ {old, new}, levels) for old in present for new in absent)
        for level in range(self.levels):
            yield present, (level,) * len(levels)
            yield from ((present, (*levels[:i], level, *levels[i + 1 :])) for i in range(len(levels)))

    def _visit(self, model: Model) -> None:
        present, levels = model
        if model in self._visited or not 0 < len(present) <= self.most:
            return
        active = [(layer, LEVELS[level]) for layer, level in zip(self.layers, levels, strict=True) if level]
        columns = np.concatenate([sorted(present), self._always, *(layer for layer, _ in active)]).astype(int)
        spread = np.concatenate([np.ones(len(present) + len(self._always)), *(np.full(len(a), b) for a, b in active)])
        k, terms = len(columns), slice(len(present))
        stacked = np.vstack([self._scaled[:, [*columns, -1]] * np.append(spread, 1), np.eye(k, k + 1)])
        triangle = np.triu(lapack.dgeqrf(stacked, overwrite_a=True)[0][: k + 1])
        root = spread[:, None] * lapack.dtrtri(triangle[:k, :k])[0]
        weights = -root @ triangle[:k, k]
        evidence = -(triangle[k, k] ** 2) / 2 - np.log(abs(triangle.diagonal()[:k])).sum()
        evidence -= self.prices[columns[terms]].sum() + _DEAR * len(active)
        # A positive prior is twice as dense, and holds only the posterior's positive part.
        signs = np.log(2) + log_ndtr(weights[terms] / np.linalg.norm(root[terms], axis=1))
        evidence += np.where(weights[terms] > 0, signs, -_DEAR if self.signed else -np.inf).sum()
        self._visited[model] = evidence, columns, weights, root
