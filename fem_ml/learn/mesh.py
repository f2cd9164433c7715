"""A mesh of linear cells, and their shape functions."""

from dataclasses import dataclass, field

import numpy as np

_SQUARE = [[-1, -1], [1, -1], [1, 1], [-1, 1]]
_CORNERS = {2: np.array(_SQUARE), 3: np.array([[*corner, z] for z in (-1, 1) for corner in _SQUARE])}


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

    def quadrature(self) -> tuple[np.ndarray, np.ndarray]:
        """Reference gradients (q, k, d) of the shape functions, and weights (q,), for full integration."""
        d = self.dimension
        if self.cells.shape[1] == d + 1:
            return np.vstack([-np.ones(d), np.eye(d)])[None], np.array([0.5 if d == 2 else 1 / 6])
        corners = _CORNERS[d]
        factors = (1 + corners[:, None] / 3**0.5 * corners) / 2
        return factors.prod(-1, keepdims=True) / factors * corners / 2, np.ones(len(corners))

    def jacobians(self) -> np.ndarray:
        """d physical / d reference coordinates, (c, q, d, d)."""
        return self.points[self.cells].swapaxes(1, 2)[:, None] @ self.quadrature()[0]
