"""Lines and triangles on a grid. Coordinates are in cells, and cell (j, i) has its centre at (i + 0.5, j + 0.5)."""

import numpy as np
from numba import njit


@njit(cache=True)
def draw_segments(image: np.ndarray, segments: np.ndarray) -> None:
    """Mark every cell that the segments (m, 2, 2) pass through. No node then joins the two sides of one."""
    ny, nx = image.shape
    for (x0, y0), (x1, y1) in segments:
        # Off the grid lines, so that a segment along one marks a single row.
        dx, dy, x0, y0 = x1 - x0, y1 - y0, x0 + 1e-6, y0 + 2e-6
        pieces = 1 + int(4 * max(abs(dx), abs(dy)))
        i, j = int(np.floor(x0 + 1e-4 * dx)), int(np.floor(y0 + 1e-4 * dy))
        for piece in range(pieces + 1):
            share = 1e-4 + (1 - 2e-4) * piece / pieces
            i_next, j_next = int(np.floor(x0 + share * dx)), int(np.floor(y0 + share * dy))
            if i_next != i and j_next != j:
                x_first = (max(i, i_next) - x0) / dx < (max(j, j_next) - y0) / dy
                image[min(max(j if x_first else j_next, 0), ny - 1), min(max(i_next if x_first else i, 0), nx - 1)] = (
                    True
                )
            i, j = i_next, j_next
            image[min(max(j, 0), ny - 1), min(max(i, 0), nx - 1)] = True


@njit(cache=True)
def locate_centres(points: np.ndarray, triangles: np.ndarray, ny: int, nx: int) -> tuple[np.ndarray, np.ndarray]:
    """The triangle that holds each cell's centre, or -1, (ny, nx), and the weights of its corners, (ny, nx, 3)."""
    owners, weights = np.full((ny, nx), -1), np.zeros((ny, nx, 3))
    for index, (a, b, c) in enumerate(triangles):
        (xa, ya), (xb, yb), (xc, yc) = points[a] - 0.5, points[b] - 0.5, points[c] - 0.5
        area = (xb - xa) * (yc - ya) - (xc - xa) * (yb - ya)
        if area == 0:
            continue
        for j in range(max(0, int(min(ya, yb, yc))), min(ny, int(max(ya, yb, yc)) + 2)):
            for i in range(max(0, int(min(xa, xb, xc))), min(nx, int(max(xa, xb, xc)) + 2)):
                second = ((i - xa) * (yc - ya) - (xc - xa) * (j - ya)) / area
                third = ((xb - xa) * (j - ya) - (i - xa) * (yb - ya)) / area
                if min(second, third, 1 - second - third) >= -1e-9:
                    owners[j, i], weights[j, i] = index, (1 - second - third, second, third)
    return owners, weights


def block_sums(image: np.ndarray, factor: int) -> np.ndarray:
    """(..., ny, nx) -> sums over squares of `factor` cells; the last ones may be smaller."""
    rows = np.add.reduceat(image, np.arange(0, image.shape[-2], factor), -2)
    return np.add.reduceat(rows, np.arange(0, image.shape[-1], factor), -1)
