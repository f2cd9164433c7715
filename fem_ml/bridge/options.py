"""Passing options to a PETSc solver without leaving them in the global database."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from petsc4py import PETSc


@contextmanager
def configure(solver: Any, options: Mapping[str, Any]) -> Iterator[None]:
    """Set `options` on a SNES or KSP. They stay readable in the block, where its parts are set up."""
    with visible(solver, options):
        solver.setFromOptions()
        yield


@contextmanager
def visible(solver: Any, options: Mapping[str, Any]) -> Iterator[None]:
    """MUMPS and multigrid levels read their options only when they first run."""
    database = PETSc.Options(solver.getOptionsPrefix())
    for name, value in options.items():
        database[name] = value
    try:
        yield
    finally:
        for name in options:
            del database[name]
