"""Noise levels, found from what a flexible fit leaves over, and the least-squares problem that they weight."""

from dataclasses import dataclass
from statistics import fmean

import numpy as np
from scipy.linalg import solve_triangular

from fem_ml.discovery.sources import Rows

# A few readings cannot show their own noise. They count with one more, whose error is this share of their size.
_TYPICAL, _FEW = 1e-3, 500
_FLOOR, _ITERATIONS = 1e-6, 12


@dataclass
class Weighted:
    """Minimise |matrix @ [step, 1]|^2, in which the errors have unit variance."""

    matrix: np.ndarray
    #: For each group of rows: its noise, and how many of its errors are worth one independent error.
    deviations: list[float]
    redundancies: list[float]
    #: The variance that each group is weighted by, with its redundancy and systematic errors.
    variances: list[float]
    whiteners: list[np.ndarray | float]

    def misfit(self, errors: list[np.ndarray]) -> float:
        """The same sum of squares, of actual errors."""
        return float(sum(np.square(np.dot(w, e)).sum() for w, e in zip(self.whiteners, errors, strict=True)))

    def explained(self) -> bool:
        """Whether what is left is white noise, or no more than systematic errors account for."""
        groups = zip(self.deviations, self.redundancies, self.variances, strict=True)
        return all(r == 1 or s * s * r < variance / 2 for s, r, variance in groups)

    def spread(self) -> float:
        """A measure of all that is left unexplained, in which correlated errors weigh as much as they mislead."""
        return float(np.prod(self.variances))

    def predicted(self, step: np.ndarray) -> float:
        return float(np.square(self.matrix @ np.append(step, 1)).sum())


def weigh(groups: list[Rows], spread: np.ndarray) -> Weighted:
    """The noise maximises the evidence (MacKay 1992), where steps have the prior deviations `spread` (p,)."""
    deviations, redundancies = [_TYPICAL * rows.size for rows in groups], [1.0] * len(groups)
    for _ in range(_ITERATIONS):
        variances = [s * s * r + rows.systematic for s, r, rows in zip(deviations, redundancies, groups, strict=True)]
        shares = [variance / rows.size**2 for variance, rows in zip(variances, groups, strict=True) if rows.pooled]
        variances = [
            fmean(shares) * rows.size**2 if rows.pooled else v for v, rows in zip(variances, groups, strict=True)
        ]
        whiteners = [_whitener(rows, variances[i], variances[i - 1]) for i, rows in enumerate(groups)]
        blocks = [np.dot(whitener, rows.matrix) for whitener, rows in zip(whiteners, groups, strict=True)]
        weighted = Weighted(
            np.linalg.qr(np.vstack(blocks), "r"), list(deviations), list(redundancies), variances, whiteners
        )
        step, root = ridge(weighted.matrix, spread)
        for i, (rows, block) in enumerate(zip(groups, blocks, strict=True)):
            freedom, point = rows.count - np.square(block[:, :-1] @ root).sum(), np.append(step, 1)
            # Through the whitened rows, so that noise which a load cell inherits is not counted twice.
            squares = np.square(block @ point).sum() * variances[i]
            few, typical = rows.count < _FEW, _TYPICAL
            if rows.inherited is not None and redundancies[i - 1] > 1:
                # A model that misses the field cannot be much better at the forces, however closely it bends to them.
                typical = max(typical, deviations[i - 1] / groups[i - 1].size / 2)
            variance = (squares + few * (typical * rows.size) ** 2) / (max(freedom, 0) + few)
            deviations[i] = max(variance**0.5, _FLOOR * rows.size)
            redundancies[i] = max([1.0, *(_redundancy(patches @ point / deviations[i]) for patches in rows.patches)])
    return weighted


def ridge(matrix: np.ndarray, spread: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The posterior mean of the step, and a square root of its covariance."""
    p = len(spread)
    triangle = np.linalg.qr(np.vstack([matrix * np.append(spread, 1), np.eye(p, p + 1)]), "r")
    root = spread[:, None] * solve_triangular(triangle[:p, :p], np.eye(p))
    return -root @ triangle[:p, p], root


def _whitener(rows: Rows, variance: float, inherited: float) -> np.ndarray | float:
    if rows.inherited is None:
        return variance**-0.5
    return np.linalg.inv(np.linalg.cholesky(variance * np.eye(rows.count) + inherited * rows.inherited))


def _redundancy(sums: np.ndarray) -> float:
    """The variance of patch sums over that of white noise, where the excess is more than chance."""
    ratio = float(np.square(sums).mean())
    return ratio if ratio > 1 + 3 * (2 / len(sums)) ** 0.5 else 1.0
