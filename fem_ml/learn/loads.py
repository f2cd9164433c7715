"""Tractions and body forces as nodal forces, which is how a predictor takes them."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse

from fem_ml.learn.mesh import Mesh, shape_functions

#: A constant, or a function of the points (m, d).
Field = Any | Callable[[np.ndarray], Any]


def surface_load(mesh: Mesh, tag: str, normal: Field = 0.0, shear: Field = 0.0, traction: Field = 0.0) -> np.ndarray:
    """The nodal forces (n, d) of tractions on a tagged boundary, per unit thickness in 2D.

    `normal` pulls outwards. `shear` runs anticlockwise round a 2D body. `traction` is a vector.
    """
    facets, d = mesh.tagged(tag), mesh.dimension
    if facets.shape[1] != (d if mesh.cells.shape[1] == d + 1 else 2 ** (d - 1)):
        raise ValueError(f"the tag {tag!r} does not hold facets")
    values, gradients, weights = shape_functions(d - 1, facets.shape[1], degree=2)
    x, tangents = values @ mesh.points[facets], np.einsum("fki,qka->afqi", mesh.points[facets], gradients)
    areas = np.cross(tangents[0], tangents[1]) if d == 3 else tangents[0][..., ::-1] * [1, -1]
    areas *= np.sign((areas * (x - _centres_behind(mesh, facets)[:, None])).sum(-1, keepdims=True))
    forces = _at(normal, x, 1) * areas + _at(traction, x, d) * np.linalg.norm(areas, axis=-1, keepdims=True)
    if d == 2:
        forces += _at(shear, x, 1) * areas[..., ::-1] * [-1, 1]
    elif _at(shear, x, 1).any():
        raise ValueError("in 3D, give shear as a `traction` vector")
    return _gathered(mesh, facets, values.T @ (forces * weights[:, None]))


def body_load(mesh: Mesh, force: Field) -> np.ndarray:
    """The nodal forces (n, d) of a force per volume, per unit thickness in 2D."""
    values, gradients, weights = shape_functions(mesh.dimension, mesh.cells.shape[1], degree=2)
    corners = mesh.points[mesh.cells]
    volumes = abs(np.linalg.det(corners.swapaxes(1, 2)[:, None] @ gradients)) * weights
    return _gathered(mesh, mesh.cells, values.T @ (_at(force, values @ corners, mesh.dimension) * volumes[..., None]))


def _at(field: Field, x: np.ndarray, components: int) -> np.ndarray:
    flat = x.reshape(-1, x.shape[-1])
    values = np.asarray(field(flat) if callable(field) else field, float)
    values = values.reshape(-1, 1) if components == 1 else values
    return np.broadcast_to(values, (len(flat), components)).reshape(*x.shape[:2], components)


def _centres_behind(mesh: Mesh, facets: np.ndarray) -> np.ndarray:
    def incidence(rows: np.ndarray) -> scipy.sparse.csr_array:
        starts = np.arange(0, rows.size + 1, rows.shape[1])
        return scipy.sparse.csr_array((np.ones(rows.size), rows.ravel(), starts), (len(rows), len(mesh.points)))

    return mesh.points[mesh.cells[(incidence(facets) @ incidence(mesh.cells).T).argmax(axis=1)]].mean(1)


def _gathered(mesh: Mesh, rows: np.ndarray, forces: np.ndarray) -> np.ndarray:
    total = np.zeros(mesh.points.shape)
    np.add.at(total, rows, forces)
    return total
