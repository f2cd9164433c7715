"""Tying measured points to a mesh: where they lie in it, and the nodal field that they suggest."""

import numpy as np
import scipy.sparse
from scipy.sparse.linalg import splu
from scipy.spatial import KDTree

from fem_ml.learn.experiment import View
from fem_ml.learn.mesh import Mesh
from fem_ml.specimens.fields import Field

_SIMPLICES = {
    (2, 4): [[0, 1, 2], [0, 2, 3]],
    (3, 8): [[0, 1, 2, 6], [0, 2, 3, 6], [0, 3, 7, 6], [0, 7, 4, 6], [0, 4, 5, 6], [0, 5, 1, 6]],
}
# A point may lie this share of a cell outside the mesh. One this many times further from its neighbours'
# displacement than they are from each other is a false match.
_OVERHANG, _OUTLYING = 0.25, 10.0


class Sampler:
    def __init__(self, mesh: Mesh) -> None:
        self._mesh, (count, d) = mesh, mesh.points.shape
        self._simplices = mesh.cells[:, _SIMPLICES.get((d, mesh.cells.shape[1]), [range(d + 1)])].reshape(-1, d + 1)
        corners = mesh.points[self._simplices]
        self._nodes, self._centres = KDTree(mesh.points), KDTree(corners.mean(1))
        self._inverses = np.linalg.inv(corners[:, 1:] - corners[:, :1])
        self._spacing = self._nodes.query(mesh.points, [2])[0][:, 0]
        pairs = np.repeat(self._simplices, d + 1, 1).ravel(), np.tile(self._simplices, d + 1).ravel()
        self._smoothing = scipy.sparse.csgraph.laplacian(
            scipy.sparse.csr_array((np.ones(len(pairs[0])), pairs), (count, count))
        )
        self._last: tuple[np.ndarray, scipy.sparse.csr_array, np.ndarray] | None = None

    def sample(self, field: Field) -> tuple[np.ndarray, View]:
        """An estimate of the nodal displacement (n, d), and what was really seen."""
        if self._last is None or not np.array_equal(self._last[0], field.points):
            self._last = (
                field.points,
                self._interpolation(field.points),
                KDTree(field.points).query(field.points, range(2, 10))[1],
            )
        _, matrix, neighbours = self._last
        within = np.diff(matrix.indptr) > 0
        if within[field.valid].sum() < 0.5 * field.valid.sum():
            raise ValueError("most of its points lie outside the mesh; check their unit, origin and y direction")
        rows = np.flatnonzero(field.valid & within & ~_outlying(field.displacement, neighbours))
        if len(rows) < min(10, len(self._mesh.points)):
            raise ValueError(f"it has only {len(rows)} valid points")
        matrix, values = matrix[rows], field.displacement[rows]
        nearest = matrix.argmax(axis=1)
        if matrix.nnz == len(rows):
            nodes, first = np.unique(nearest, return_index=True)
            if len(clashes := nearest[(values != values[first][np.searchsorted(nodes, nearest)]).any(1)]):
                raise ValueError(f"it has two different rows for the node at {self._mesh.points[clashes[0]]}")
            view = View(matrix[first], values[first])
            estimate = self._projected(view, 1e-6) if len(nodes) < len(self._mesh.points) else view.values.copy()
            estimate[nodes] = view.values
            return estimate, view
        # Points that share a node are averaged, which keeps their noise white and the cost that of the mesh.
        _, groups, counts = np.unique(nearest, return_inverse=True, return_counts=True)
        pooling = scipy.sparse.csr_array((counts[groups] ** -0.5, (groups, np.arange(len(rows)))))
        return self._projected(View(matrix, values), 2e-3), View(pooling @ matrix, pooling @ values)

    def _interpolation(self, points: np.ndarray) -> scipy.sparse.csr_array:
        """(m, n), with empty rows for points outside."""
        shape, (distances, nodes) = (len(points), len(self._mesh.points)), self._nodes.query(points)
        at_node = distances <= 0.05 * self._spacing[nodes]
        if at_node.mean() > 0.9:
            return scipy.sparse.csr_array((np.ones(at_node.sum()), (np.flatnonzero(at_node), nodes[at_node])), shape)
        candidates = self._centres.query(points, range(1, 1 + min(16, len(self._simplices))))[1]
        offsets = points[:, None] - self._mesh.points[self._simplices[candidates, 0]]
        weights = np.einsum("mci,mcij->mcj", offsets, self._inverses[candidates])
        weights = np.concatenate([1 - weights.sum(-1, keepdims=True), weights], -1)
        best = np.arange(len(points)), weights.min(-1).argmax(1)
        rows = np.flatnonzero(weights[best].min(1) > -_OVERHANG)
        columns = self._simplices[candidates[best]][rows]
        return scipy.sparse.csr_array(
            (weights[best][rows].ravel(), (rows.repeat(columns.shape[1]), columns.ravel())), shape
        )

    def _projected(self, view: View, smoothing: float) -> np.ndarray:
        """Least squares. Where there are no points, the field goes on smoothly about its affine part."""
        design = np.column_stack([self._mesh.points - self._mesh.points.mean(0), np.ones(len(self._mesh.points))])
        affine = design @ np.linalg.lstsq(view.matrix @ design, view.values)[0]
        normal = (view.matrix.T @ view.matrix + smoothing * self._smoothing).tocsc()
        return affine + splu(normal).solve(view.matrix.T @ (view.values - view.matrix @ affine))


def _outlying(displacement: np.ndarray, neighbours: np.ndarray) -> np.ndarray:
    """The normalised median test of particle image velocimetry."""
    around = displacement[neighbours.clip(max=len(displacement) - 1)]
    around = np.where(np.isnan(around), displacement[:, None], around)
    centre = np.median(around, 1)
    scatter = np.median(np.linalg.norm(around - centre[:, None], axis=-1), 1)
    measured = scatter[np.isfinite(scatter)]
    typical = np.median(measured) if len(measured) else 0.0
    return (np.linalg.norm(displacement - centre, axis=1) > _OUTLYING * (scatter + typical)) & (scatter > 0)
