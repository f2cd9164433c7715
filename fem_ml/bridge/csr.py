"""The arrays of a PETSc AIJ matrix, in place. petsc4py only copies them out, so this asks the C library."""

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager

import numba
import numpy as np
from petsc4py import PETSc

_petsc = ctypes.CDLL(PETSc.__file__)


class Rows:
    """One sequential block of an assembled matrix: row `starts` and sorted `columns`."""

    def __init__(self, handle: ctypes.c_void_p, count: int) -> None:
        self._handle, starts, columns = handle, ctypes.c_void_p(), ctypes.c_void_p()
        _call("MatSeqAIJGetCSRAndMemType", handle, ctypes.byref(starts), ctypes.byref(columns), None, None)
        self.starts = _view(starts, count + 1, PETSc.IntType)
        self.columns = _view(columns, self.starts[-1], PETSc.IntType)

    @contextmanager
    def values(self) -> Iterator[np.ndarray]:
        address = ctypes.c_void_p()
        _call("MatSeqAIJGetArray", self._handle, ctypes.byref(address))
        try:
            yield _view(address, self.starts[-1], np.float64)
        finally:
            _call("MatSeqAIJRestoreArray", self._handle, ctypes.byref(address))


def blocks(A: PETSc.Mat) -> tuple[Rows, Rows | None, np.ndarray]:
    """This rank's rows: in its own columns, in the others' columns, and the global indices of those."""
    handle, count = ctypes.c_void_p(A.handle), A.getLocalSize()[0]
    if A.getType() == "seqaij":
        return Rows(handle, count), None, np.empty(0, PETSc.IntType)
    inner, outer, indices = ctypes.c_void_p(), ctypes.c_void_p(), ctypes.c_void_p()
    _call("MatMPIAIJGetSeqAIJ", handle, *map(ctypes.byref, (inner, outer, indices)))
    others = Rows(outer, count)
    return Rows(inner, count), others, _view(indices, others.columns.max(initial=-1) + 1, PETSc.IntType)


@numba.njit(cache=True)
def offset(starts: np.ndarray, columns: np.ndarray, row: int, column: int) -> int:
    """How far along its row an entry lies."""
    return int(np.searchsorted(columns[starts[row] : starts[row + 1]], column))


def _call(name: str, *arguments: object) -> None:
    if code := getattr(_petsc, name)(*arguments):
        raise PETSc.Error(code)


def _view(address: ctypes.c_void_p, length: int, dtype: type) -> np.ndarray:
    if not length:
        return np.empty(0, dtype)
    return np.ctypeslib.as_array(ctypes.cast(address, ctypes.POINTER(np.ctypeslib.as_ctypes_type(dtype))), (length,))
