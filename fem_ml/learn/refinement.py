"""A 2D experiment on a mesh twice as fine, which shows how far the coarse one is too stiff."""

import numpy as np
import scipy.sparse
from scipy.sparse.linalg import spsolve

from fem_ml.learn.equilibrium import Equilibrium
from fem_ml.learn.experiment import Experiment
from fem_ml.learn.mesh import Mesh

# A boundary that turns by less than this at a node, in radians, is a curve there and not a corner.
_CORNER = 0.6


class Refinement:
    """The coarse nodes come first, then the edges' midpoints, then any quadrilaterals' centres."""

    def __init__(self, mesh: Mesh) -> None:
        cells, count = mesh.cells, len(mesh.points)
        sides = np.sort(np.stack([cells, np.roll(cells, -1, 1)], -1).reshape(-1, 2))
        edges, middles, uses = np.unique(sides, axis=0, return_inverse=True, return_counts=True)
        middles = count + middles.reshape(cells.shape)
        parents = [np.arange(count)[:, None], edges, *([cells] if cells.shape[1] == 4 else [])]
        #: (fine nodes, coarse nodes)
        self.prolongation = scipy.sparse.vstack([_means(rows, count) for rows in parents]).tocsr()
        points = self.prolongation @ mesh.points
        points[count + np.flatnonzero(uses == 1)] += _bulges(mesh.points, edges[uses == 1])
        corners = [cells, middles, np.roll(middles, 1, 1)]
        if cells.shape[1] == 4:
            corners.insert(2, (count + len(edges) + np.arange(len(cells)))[:, None].repeat(4, 1))
        children = np.stack(corners, -1).reshape(-1, cells.shape[1])
        self.mesh = Mesh(points, children if cells.shape[1] == 4 else np.vstack([children, middles]))
        self._edges = _means(edges, count)

    def of(self, experiment: Experiment, displacement: np.ndarray) -> Experiment:
        """With the supports as in `displacement` (s, n, 2), and loads that are statically the same."""
        held, gauges, loads = (getattr(experiment, name).cpu().numpy() for name in ("held", "gauges", "loads"))
        body, interpolate = experiment.body, self.prolongation.dot
        thickness = body.volumes.sum().item() / Equilibrium(body.mesh, device="cpu").volumes.sum().item()
        fine = Equilibrium(self.mesh, thickness, body.device)
        spread = np.stack([self._spread(loads[..., axis], body.mesh) for axis in range(2)], -1)
        cells = np.array([interpolate(gauge) > 0.99 for gauge in gauges]).reshape(-1, *self.mesh.points.shape)
        fields = np.stack(list(map(interpolate, displacement)))
        return Experiment.of(
            fine, fields, interpolate(1.0 * held) > 0.99, spread, cells, experiment.readings.cpu().numpy()
        )

    def _spread(self, loads: np.ndarray, coarse: Mesh) -> np.ndarray:
        """(s, n) -> (s, fine n), as a line load along the edges whose ends are both loaded."""
        loaded, count = loads.any(0), loads.shape[1]
        ends = coarse.points[self._edges.indices.reshape(-1, 2)]
        lengths = np.linalg.norm(ends[:, 0] - ends[:, 1], axis=1) * (self._edges @ loaded > 0.99)
        weights = np.zeros(len(self.mesh.points))
        weights[: count + len(lengths)] = np.concatenate([self._edges.T @ lengths + 1e-9 * np.ptp(ends), lengths])
        weighted = scipy.sparse.diags_array(weights) @ self.prolongation
        return (weighted @ spsolve((self.prolongation.T @ weighted).tocsc(), loads.T).reshape(count, -1)).T


def _means(rows: np.ndarray, count: int) -> scipy.sparse.csr_array:
    starts = np.arange(0, rows.size + 1, rows.shape[1])
    return scipy.sparse.csr_array((np.full(rows.size, 1 / rows.shape[1]), rows.ravel(), starts), (len(rows), count))


def _bulges(points: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """How far the midpoints of the boundary's edges (e, 2) lie from the curve that its nodes suggest."""
    along = points[edges[:, 1]] - points[edges[:, 0]]
    lengths = np.linalg.norm(along, axis=1, keepdims=True)
    bends, shares = np.zeros(points.shape), np.zeros((len(points), 1))
    np.add.at(bends, edges, np.stack([along, -along], 1) / lengths[:, None])
    np.add.at(shares, edges, lengths[:, None] / 2)
    smooth = (np.linalg.norm(bends, axis=1) < _CORNER)[edges, None]
    curvatures = (bends[edges] / shares[edges] * smooth).sum(1) / smooth.sum(1).clip(1)
    return -curvatures * lengths**2 / 8
