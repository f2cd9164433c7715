"""A case on its grid: where there is material, and where it is cracked to begin with."""

from dataclasses import dataclass

import numpy as np
from numba import njit

from fem_ml.fracture.case import Case, RandomCracks
from fem_ml.fracture.raster import draw_segments, locate_centres

# Random cracks keep this many cells from each other, and from edges and holes.
_CLEARANCE, _ATTEMPTS = 3, 200


@dataclass(frozen=True)
class Geometry:
    #: With the size of its mesh, if it had one.
    case: Case
    #: (ny, nx), boolean.
    solid: np.ndarray

    @classmethod
    def of(cls, case: Case) -> "Geometry":
        case, solid = _from_mesh(case) if case.mesh else (case, np.ones(case.shape, bool))
        solid &= ~rasterised(case.shape, np.array(case.notches) / case.cell)
        if not (solid[0].any() and solid[-1].any()):
            raise ValueError("the plate needs flat edges at its top and bottom to be pulled by")
        return cls(case, solid)

    def draw_cracks(self, rng: np.random.Generator) -> np.ndarray:
        """The case's cracks (m, 2, 2) in metres: those listed, or new random ones."""
        cracks, cell = self.case.cracks, self.case.cell
        if not isinstance(cracks, RandomCracks):
            return np.array(cracks, float).reshape(-1, 2, 2)
        counts, lengths = np.ravel(cracks.count), np.ravel(cracks.length) / cell
        count = rng.integers(counts.min(), counts.max() + 1)
        placed = _place(~self.solid, count, lengths.min(), lengths.max(), np.radians(cracks.angles), rng)
        if len(placed) < count:
            raise ValueError(f"{count} cracks of {cracks.length} m do not fit into the plate without touching")
        return placed * cell


def rasterised(shape: tuple[int, int], segments: np.ndarray) -> np.ndarray:
    """Segments (m, 2, 2), in cells -> the cells (ny, nx) that they cut."""
    image = np.zeros(shape, bool)
    draw_segments(image, segments.reshape(-1, 2, 2))
    return image


@njit(cache=True)
def _place(
    void: np.ndarray, count: int, shortest: float, longest: float, angles: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    (ny, nx), blocked, placed, done = void.shape, void.copy(), np.empty((count, 2, 2)), 0
    shares, gap = np.linspace(0, 1, 2 + int(longest)), _CLEARANCE
    for _ in range(_ATTEMPTS * count):
        if done == count:
            break
        angle = angles[int(rng.random() * len(angles))]
        length = rng.uniform(shortest, longest) if longest > shortest else longest
        dx, dy = length * np.cos(angle), length * np.sin(angle)
        x, y, clear = rng.random() * nx - dx / 2, rng.random() * ny - dy / 2, True
        for share in shares:
            i, j = int(x + share * dx), int(y + share * dy)
            if (
                min(i, j) < gap
                or i + gap >= nx
                or j + gap >= ny
                or blocked[j - gap : j + gap + 1, i - gap : i + gap + 1].any()
            ):
                clear = False
                break
        if clear:
            placed[done, 0], placed[done, 1] = (x, y), (x + dx, y + dy)
            draw_segments(blocked, placed[done : done + 1])
            done += 1
    return placed[:done]


def _from_mesh(case: Case) -> tuple[Case, np.ndarray]:
    from fem_ml.specimens import read_mesh

    mesh = read_mesh(str(case.mesh))
    if mesh.dimension != 2:
        raise ValueError(f"{case.mesh} is a 3D mesh, and the plate is 2D")
    cracks = case.cracks if "cracks" in case.model_fields_set else ()
    case = case.changed(mesh=None, size=tuple(np.ptp(mesh.points, axis=0)), cracks=cracks)
    points = (mesh.points - mesh.points.min(0)) / np.ptp(mesh.points, axis=0) * case.shape[::-1]
    solid = locate_centres(points, mesh.triangles(), *case.shape)[0] >= 0

    # A slit narrower than a cell misses the centres: it is a free edge with material on both sides.
    edges = np.sort(np.stack([mesh.cells, np.roll(mesh.cells, 1, 1)], -1).reshape(-1, 2))
    edges, uses = np.unique(edges, axis=0, return_counts=True)
    ends = points[edges[uses == 1]]
    normals = (ends[:, 1] - ends[:, 0])[:, ::-1] * [1, -1] / np.linalg.norm(ends[:, 1] - ends[:, 0], axis=1)[:, None]
    sides = np.floor(ends.mean(1) + np.array([1.0, -1.0])[:, None, None] * normals).astype(int) + 2
    slits = np.zeros_like(solid)
    draw_segments(
        slits,
        ends[
            np.pad(solid, 2, "constant")[
                sides[..., 1].clip(0, solid.shape[0] + 3), sides[..., 0].clip(0, solid.shape[1] + 3)
            ].all(0)
        ],
    )
    return case, solid & ~slits
