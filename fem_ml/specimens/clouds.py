"""A mesh for measured points that keeps their holes and notches."""

import numpy as np
import scipy.sparse
from scipy.sparse.csgraph import connected_components
from scipy.spatial import Delaunay, KDTree, QhullError

from fem_ml.learn.mesh import Mesh

#: A larger cloud gets a mesh coarser than its points. All of them are still fitted.
MOST_NODES = 5000


def mesh_cloud(points: np.ndarray, margin: float = 0.0, ends: tuple[str, ...] = ()) -> Mesh:
    """Triangles or tetrahedra on the points (m, d). Gaps of three point spacings or more stay open.

    In 2D, `margin` widens the mesh beyond the points, except past the sides in `ends`, such as "y+".
    """
    try:
        triangulation = Delaunay(points)
        inside = _alpha_shape(triangulation)
    except (QhullError, IndexError) as error:
        raise ValueError(f"its {len(points)} points are too few, or too flat, to be meshed") from error
    if len(points) <= MOST_NODES and not margin:
        return _tidy(points, triangulation.simplices[inside])

    cells, opposite = np.nonzero(inside[:, None] & ~np.append(inside, False)[triangulation.neighbors])
    corners = triangulation.simplices[cells]
    facets = corners[np.arange(corners.shape[1]) != opposite[:, None]].reshape(len(cells), -1)
    nodes = [_thinned(points[np.unique(triangulation.simplices[inside])], points[np.unique(facets)])]
    if margin:
        rim, outline = _rim(points, facets, points[corners[np.arange(len(cells)), opposite]], margin)
        for side in ends:
            axis = "xy".index(side[0])
            rim = rim[
                rim[:, axis] <= points[:, axis].max() if side[1] == "+" else rim[:, axis] >= points[:, axis].min()
            ]
        nodes.append(rim)
    coarse = Delaunay(np.vstack(nodes))
    centres = coarse.points[coarse.simplices].mean(1)
    kept = np.append(inside, False)[triangulation.find_simplex(centres)]
    if margin:
        kept |= outline.query(centres)[0] < 0.9 * margin
    return _tidy(coarse.points, coarse.simplices[kept])


def _alpha_shape(triangulation: Delaunay) -> np.ndarray:
    """The cells whose empty circle is no larger than the local spacing explains."""
    points, d = triangulation.points, triangulation.ndim
    distances, neighbours = KDTree(points).query(points, min(30, len(points)))
    spacing = np.median(distances[:, 3**d - 1][neighbours], 1)
    nearest = distances[:, 1] / spacing
    # Scattered points leave larger gaps than a grid does.
    limit = (1.1 + 0.9 * nearest.std() / nearest.mean()) * spacing[triangulation.simplices].mean(1)
    edges = points[triangulation.simplices[:, 1:]] - points[triangulation.simplices[:, :1]]
    centres = np.linalg.pinv(2 * edges) @ np.square(edges).sum(-1, keepdims=True)
    flat = abs(np.linalg.det(edges)) < 1e-9 * limit**d
    return (np.linalg.norm(centres[..., 0], axis=1) < limit) & (~flat | (d == 3))


def _thinned(points: np.ndarray, boundary: np.ndarray) -> np.ndarray:
    """The whole boundary, and about `MOST_NODES` points within."""
    if len(points) <= MOST_NODES:
        return points
    spacing = np.median(KDTree(points).query(points, [1 + len(points) // MOST_NODES])[0]) * 1.8
    places = (points - points.min(0)) / spacing
    central = np.linalg.norm(places % 1 - 0.5, axis=1).argsort()
    inner = points[central[np.unique(places[central].astype(int), axis=0, return_index=True)[1]]]
    return np.vstack([boundary, inner[KDTree(boundary).query(inner)[0] > 0.4 * spacing]])


def _rim(points: np.ndarray, edges: np.ndarray, behind: np.ndarray, margin: float) -> tuple[np.ndarray, KDTree]:
    """Points at `margin` outside the boundary's edges (e, 2), and a tree of that boundary."""
    start, end = points[edges].swapaxes(0, 1)
    lengths = np.linalg.norm(end - start, axis=1, keepdims=True)
    normals = (end - start)[:, ::-1] * [1, -1] / lengths
    normals *= np.sign((normals * (start - behind)).sum(1, keepdims=True))
    sums, nodes = np.zeros(points.shape), np.unique(edges)
    np.add.at(sums, edges, normals[:, None])
    # A mitre keeps a corner square.
    rim = points[nodes] + 2 * margin * sums[nodes] / np.square(sums[nodes]).sum(1, keepdims=True).clip(1)
    shares = np.linspace(0, 1, min(200, 2 + int(5 * lengths.max() / margin)))[:, None, None]
    outline = KDTree((start + shares * (end - start)).reshape(-1, 2))
    return np.unique(rim[outline.query(rim)[0] > 0.95 * margin], axis=0), outline


def _tidy(points: np.ndarray, cells: np.ndarray) -> Mesh:
    """The largest piece whose cells share facets. A piece that hangs by a node could turn freely."""
    d, edges = points.shape[1], points[cells[:, 1:]] - points[cells[:, :1]]
    cells = cells[abs(np.linalg.det(edges)) > 1e-6 * abs(edges).max((1, 2)) ** d]
    incidence = scipy.sparse.csr_array((np.ones(cells.size), cells.ravel(), np.arange(0, cells.size + 1, d + 1)))
    pieces = connected_components(incidence @ incidence.T >= (d if d == 2 else 2), directed=False)[1]
    largest = pieces == np.bincount(pieces).argmax()
    if largest.mean() < 0.8:
        raise ValueError("its points fall into separate pieces; give a mesh of the specimen")
    used, cells = np.unique(cells[largest], return_inverse=True)
    return Mesh(points[used], cells)
