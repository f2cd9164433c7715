"""How the grips moved, from measurements that are noisy, incomplete or seen by a camera that turned."""

from itertools import product

import numpy as np
from scipy.linalg import orth
from scipy.spatial import KDTree

_DEGREES, _UNSEEN_DEGREE = range(5), 2
# What a polynomial leaves over is noise if neighbouring nodes share no more of it than this.
_SHARED = 0.25
# A grip this thin beside its length is flat. Otherwise a few nodes off its line would each move on their own.
_FLAT = 5e-3


def smooth_grips(points: np.ndarray, fields: np.ndarray, masks: list[np.ndarray], seen: np.ndarray) -> list[np.ndarray]:
    """Replace noisy or unseen grip displacements in `fields` (s, n, d) by polynomials, and return those (n, d).

    A grip's noise would otherwise strain the cells beside it. `seen` (n,) marks nodes measured in all steps.
    """
    motions, taken = [], np.zeros(points.shape, bool)
    for mask, axis in product(masks, range(points.shape[1])):
        nodes = np.flatnonzero(mask[:, axis] & ~taken[:, axis])
        taken[nodes, axis] = True
        if len(nodes) and (basis := _basis(points[nodes], fields[:, nodes, axis].T, all(seen[nodes]))) is not None:
            fields[:, nodes, axis] = fields[:, nodes, axis] @ basis @ basis.T
            for shape in basis.T:
                motions.append(np.zeros(points.shape))
                motions[-1][nodes, axis] = shape / abs(shape).max()
    return motions


def camera_rotation(points: np.ndarray, field: np.ndarray, masks: list[np.ndarray]) -> np.ndarray:
    """The rotation (d, d) that all grips share in one step, or the identity if they share none.

    Grips that turn together have not turned against each other, so it is the view that did.
    """
    d = points.shape[1]
    groups = [nodes for mask in masks if np.linalg.matrix_rank(_centred(points[(nodes := mask.any(1))])) >= d - 1]
    rotations = np.array([best_rotation(points[nodes], field[nodes]) for nodes in groups]).reshape(-1, d, d)
    if len(rotations) < 2:
        return np.eye(d)
    shared = _nearest_rotation(rotations.sum(0))
    return shared if abs(rotations - shared).max() < 0.2 * abs(shared - np.eye(d)).max() else np.eye(d)


def best_rotation(points: np.ndarray, displacement: np.ndarray) -> np.ndarray:
    return _nearest_rotation(_centred(points + displacement).T @ _centred(points))


def _nearest_rotation(matrix: np.ndarray) -> np.ndarray:
    left, _, right = np.linalg.svd(matrix)
    left[:, -1] *= np.sign(np.linalg.det(left @ right))
    return left @ right


def _centred(points: np.ndarray) -> np.ndarray:
    return points - points.mean(0)


def _basis(points: np.ndarray, values: np.ndarray, seen: bool) -> np.ndarray | None:
    """Orthonormal polynomials of the least degree that leaves only noise. None keeps the values as they are."""
    if len(points) < 4:
        return None if seen else np.eye(len(points))
    _, extents, axes = np.linalg.svd(_centred(points), full_matrices=False)
    x = _centred(points) @ axes[extents > _FLAT * extents[0]].T / np.ptp(points, axis=0).max()
    neighbours = KDTree(points).query(points, [2])[1][:, 0]

    def polynomials(degree: int) -> np.ndarray:
        powers = [p for p in product(range(degree + 1), repeat=x.shape[1]) if sum(p) <= degree]
        return orth(np.stack([(x**p).prod(1) for p in powers], 1), 1e-4)

    for basis in map(polynomials, _DEGREES):
        left = values - basis @ (basis.T @ values)
        if seen and np.linalg.norm(left) <= 1e-7 * np.linalg.norm(values):
            return None
        if 2 * basis.shape[1] <= len(points) and (left * left[neighbours]).sum() < _SHARED * np.square(left).sum():
            return basis
    return None if seen else polynomials(_UNSEEN_DEGREE)
