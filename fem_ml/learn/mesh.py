"""A mesh of linear cells, and their shape functions."""

from dataclasses import dataclass, field

import numpy as np

_SQUARE = [[-1, -1], [1, -1], [1, 1], [-1, 1]]
_CORNERS = {1: [[-1], [1]], 2: _SQUARE, 3: [[*corner, z] for z in (-1, 1) for corner in _SQUARE]}


def shape_functions(d: int, nodes: int, degree: int = 1) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Values (q, k), reference gradients (q, k, d) and weights (q,) of a rule that is exact to `degree` 1 or 2."""
    if nodes == 2**d:
        corners = np.array(_CORNERS[d])
        factors = (1 + corners[:, None] / 3**0.5 * corners) / 2
        return factors.prod(-1), factors.prod(-1, keepdims=True) / factors * corners / 2, np.ones(nodes)
    offset = (d + 2) ** -0.5
    values = np.full((1, nodes), 1 / nodes) if degree == 1 else (1 - offset) / nodes + offset * np.eye(nodes)
    gradients = np.tile(np.vstack([-np.ones(d), np.eye(d)]), (len(values), 1, 1))
    return values, gradients, np.full(len(values), (0.5 if d == 2 else 1 / 6) / len(values))


@dataclass(frozen=True)
class Mesh:
    """Points (n, d) and cells (c, k): triangles, quadrilaterals, tetrahedra or hexahedra, in VTK's order.

    `tags` gives named parts of the boundary as rows of nodes, one row for each facet or node.
    """

    points: np.ndarray
    cells: np.ndarray
    tags: dict[str, np.ndarray] = field(default_factory=dict)

    def __post_init__(self) -> None:
        d = self.points.shape[-1]
        if d not in (2, 3) or self.cells.ndim != 2 or self.cells.shape[1] not in (d + 1, 2**d) or not len(self.cells):
            raise ValueError("a mesh needs linear triangles or quadrilaterals in 2D, tetrahedra or hexahedra in 3D")
        if not np.isfinite(self.points).all():
            raise ValueError("the mesh has a point with NaN or infinite coordinates")
        if not 0 <= self.cells.min() <= self.cells.max() < len(self.points):
            raise ValueError("the cells refer to points that the mesh lacks")
        determinants = np.linalg.det(self.jacobians())
        broken = np.flatnonzero((determinants * determinants[:, :1] <= 0).any(1))
        if len(broken):
            centre = self.points[self.cells[broken[0]]].mean(0).round(6).tolist()
            raise ValueError(f"{len(broken)} cells are flat or folded, the first near {centre}")

    @property
    def dimension(self) -> int:
        return self.points.shape[1]

    def tagged(self, name: str) -> np.ndarray:
        """The rows of the tag `name`, in any letter case."""
        for tag, rows in self.tags.items():
            if tag.casefold() == name.casefold():
                return rows
        raise ValueError(f"the mesh has no tag {name!r}; its tags are {list(self.tags)}")

    def triangles(self) -> np.ndarray:
        """A 2D mesh's cells as triangles: the first of every cell, then any second."""
        return np.concatenate([self.cells[:, [0, k, k + 1]] for k in range(1, self.cells.shape[1] - 1)])

    def facing(self, direction: np.ndarray) -> np.ndarray:
        """The nodes of a simplex mesh's outer facets whose normals lie within 45 degrees of a unit `direction`."""
        k = self.cells.shape[1]
        facets = np.sort(self.cells[:, [np.delete(np.arange(k), corner) for corner in range(k)]].reshape(-1, k - 1))
        _, first, uses = np.unique(facets, axis=0, return_index=True, return_counts=True)
        # A corner's shape function grows away from the facet opposite it.
        inwards = (self.quadrature()[0] @ np.linalg.inv(self.jacobians())).reshape(-1, k - 1)[first[uses == 1]]
        return np.unique(facets[first[uses == 1]][-inwards @ direction > 0.7 * np.linalg.norm(inwards, axis=1)])

    def quadrature(self) -> tuple[np.ndarray, np.ndarray]:
        """Reference gradients (q, k, d) of the shape functions, and weights (q,), for full integration."""
        return shape_functions(self.dimension, self.cells.shape[1])[1:]

    def jacobians(self) -> np.ndarray:
        """d physical / d reference coordinates, (c, q, d, d)."""
        return self.points[self.cells].swapaxes(1, 2)[:, None] @ self.quadrature()[0]
