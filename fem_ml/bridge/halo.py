"""The matrix entries that touch another rank's node: summed here, sent to their row's owner, added there."""

import numba
import numpy as np
from dolfinx import fem
from petsc4py import PETSc

from fem_ml.bridge import csr


class Halo:
    """`blocks` (h, d, d) holds the entries of local node `pairs` (h, 2), in their owners' order."""

    def __init__(self, A: PETSc.Mat, space: fem.FunctionSpace, pairs: np.ndarray) -> None:
        """The pairs must be sorted by `owners(space)` of their row."""
        index_map, d, self._comm = space.dofmap.index_map, space.dofmap.bs, space.mesh.comm
        self.blocks = np.zeros((len(pairs), d, d))
        self._sent = np.bincount(owners(space)[pairs[:, 0]], minlength=self._comm.size)
        self._received = np.array(self._comm.alltoall(self._sent))
        sent = index_map.local_to_global(pairs.ravel().astype(np.int32)).reshape(-1, 2)
        rows, columns = (d * self._exchange(sent)).T
        first, last = A.getOwnershipRange()

        inner, outer, outer_columns = csr.blocks(A)
        own = (first <= columns) & (columns < last)
        targets = [(inner, own, columns - first), (outer, ~own, np.searchsorted(outer_columns, columns))]
        self._targets = [
            (
                block,
                np.flatnonzero(chosen),
                _positions(block.starts, block.columns, rows[chosen] - first, local[chosen], d),
            )
            for block, chosen, local in targets
            if block is not None
        ]

    def flush(self) -> None:
        """Move `blocks` into the matrix. Collective."""
        if self._comm.size == 1:
            return
        received = self._exchange(self.blocks)
        self.blocks[:] = 0
        for block, chosen, positions in self._targets:
            with block.values() as values:
                _add(values, positions, received, chosen)

    def _exchange(self, items: np.ndarray) -> np.ndarray:
        received, width = np.empty((self._received.sum(), *items.shape[1:]), items.dtype), np.prod(items.shape[1:])
        self._comm.Alltoallv([items, width * self._sent], [received, width * self._received])
        return received


def owners(space: fem.FunctionSpace) -> np.ndarray:
    """The rank that owns each local node."""
    index_map = space.dofmap.index_map
    return np.concatenate([np.full(index_map.size_local, space.mesh.comm.rank), index_map.owners])


@numba.njit(cache=True)
def _positions(starts: np.ndarray, indices: np.ndarray, rows: np.ndarray, columns: np.ndarray, d: int) -> np.ndarray:
    positions = np.empty((len(rows), d, d), np.int64)
    for h in range(len(rows)):
        along = csr.offset(starts, indices, rows[h], columns[h])
        for i, k in np.ndindex(d, d):
            positions[h, i, k] = starts[rows[h] + i] + along + k
    return positions


@numba.njit(cache=True)
def _add(values: np.ndarray, positions: np.ndarray, blocks: np.ndarray, chosen: np.ndarray) -> None:
    for h, i, k in np.ndindex(positions.shape):
        values[positions[h, i, k]] += blocks[chosen[h], i, k]
