"""Adding element vectors and matrices straight into the global ones."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

import numba
import numpy as np
from dolfinx import fem
from petsc4py import PETSc

from fem_ml.bridge import csr
from fem_ml.bridge.halo import Halo, owners

AddBlocks = Callable[[np.ndarray, np.ndarray, np.ndarray], None]


class Inserter:
    """Adds to an assembled AIJ matrix on a blocked space, leaving out constrained rows and columns."""

    def __init__(self, A: PETSc.Mat, space: fem.FunctionSpace, constrained: np.ndarray) -> None:
        topology, d = space.mesh.topology, space.dofmap.bs
        self._nodes = nodes = space.dofmap.list[: topology.index_map(topology.dim).size_local]
        self._owned, self._free = space.dofmap.index_map.size_local, (~constrained).astype(float).reshape(-1, d)
        self._rows = csr.blocks(A)[0]
        # (cells, a, b): how far along node a's rows the columns of node b begin, or their place in the halo.
        self._offsets = _find_offsets(nodes, self._owned, d, self._rows.starts, self._rows.columns)

        edge, count = np.flatnonzero(nodes.max(1) >= self._owned), len(self._free)
        cell, a, b = np.nonzero(np.maximum(nodes[edge, :, None], nodes[edge, None]) >= self._owned)
        rows, columns = nodes[edge[cell], a], nodes[edge[cell], b]
        keys, self._offsets[edge[cell], a, b] = np.unique(
            (owners(space)[rows] * count + rows) * count + columns, return_inverse=True
        )
        if self._offsets.max(initial=0) < 2**16:
            self._offsets = self._offsets.astype(np.uint16)
        self._halo = Halo(A, space, np.stack(np.divmod(keys % max(1, count**2), count), 1))

    @contextmanager
    def adding(self) -> Iterator[AddBlocks]:
        """Yield `add(cells, pairs, blocks)`, for blocks (d, d, c, p). Collective.

        A cell's nodes a and b take block p = pairs[a, b], where ~p stands for the transpose of block p.
        """
        axes, layout = tuple(range(self._free.shape[1])), (self._rows.starts, self._offsets, self._nodes)
        try:
            with self._rows.values() as values:
                yield partial(_add_blocks, values, self._halo.blocks, *layout, self._owned, self._free, axes)
        finally:
            self._halo.flush()


@numba.njit(cache=True)
def _find_offsets(nodes: np.ndarray, owned: int, d: int, starts: np.ndarray, columns: np.ndarray) -> np.ndarray:
    cells, n = nodes.shape
    offsets = np.zeros((cells, n, n), np.uint32)
    for cell, a, b in np.ndindex(cells, n, n):
        if max(nodes[cell, a], nodes[cell, b]) < owned:
            offsets[cell, a, b] = csr.offset(starts, columns, d * nodes[cell, a], d * nodes[cell, b])
    return offsets


@numba.njit(cache=True, fastmath=True)
def _add_blocks(
    values: np.ndarray,
    halo: np.ndarray,
    starts: np.ndarray,
    offsets: np.ndarray,
    nodes: np.ndarray,
    owned: int,
    free: np.ndarray,
    axes: tuple[int, ...],
    cells: np.ndarray,
    pairs: np.ndarray,
    blocks: np.ndarray,
) -> None:
    # A tuple's length is known when compiling, so the loops over it unroll. Unsigned indices skip
    # numba's check for negative ones.
    d, n, index = len(axes), len(pairs), np.uint64
    flat_halo, flat_blocks = halo.reshape(-1), blocks.reshape(-1)
    count, plane = blocks.shape[3], blocks.shape[2] * blocks.shape[3]
    for c in range(len(cells)):
        cell = index(cells[c])
        for a in range(n):
            row = nodes[cell, a]
            start, length = (starts[d * row], starts[d * row + 1] - starts[d * row]) if row < owned else (0, 0)
            for b in range(n):
                column, pair, offset = nodes[cell, b], pairs[a, b], np.int64(offsets[cell, a, b])
                pair, down, across = (pair, d * plane, plane) if pair >= 0 else (~pair, plane, d * plane)
                inside = max(row, column) < owned
                for i in range(d):
                    for k in range(d):
                        value = flat_blocks[index(i * down + k * across + c * count + pair)]
                        value *= free[index(row), i] * free[index(column), k]
                        if inside:
                            values[index(start + i * length + offset + k)] += value
                        else:
                            flat_halo[index((offset * d + i) * d + k)] += value


@numba.njit(cache=True)
def add_nodal_forces(forces: np.ndarray, nodes: np.ndarray, local: np.ndarray) -> None:
    """Add element forces (n, d, c) of cells with `nodes` (c, n) to the dof values `forces`."""
    n, d, cells = local.shape
    for c in range(cells):
        for a in range(n):
            for i in range(d):
                forces[d * nodes[c, a] + i] += local[a, i, c]
