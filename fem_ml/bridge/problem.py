"""The nonlinear problem that users solve."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import dolfinx.fem.petsc as fem_petsc
import numpy as np
import torch
import ufl
from dolfinx import fem
from petsc4py import PETSc

from fem_ml.bridge import stepping
from fem_ml.bridge.adjoint import Adjoint
from fem_ml.bridge.checkpoint import Checkpoint
from fem_ml.bridge.newton import Newton
from fem_ml.bridge.results import Extrapolation, Results
from fem_ml.bridge.system import System
from fem_ml.bridge.tape import Solution, Tape
from fem_ml.parallel import fair_threads


class NonlinearProblem:
    """Find u with F(u; v) = 0 for all v, where F may hold `fem_ml.stress` terms.

    It takes the arguments of `dolfinx.fem.petsc.NonlinearProblem`, all but F and u optional. The exact
    Jacobian is always derived, so `J` is not used. With `extrapolate`, a solution may leave the strains
    that a learned law's data covered. Every method is collective.
    """

    def __init__(
        self,
        F: ufl.Form | Sequence[ufl.Form],
        u: fem.Function | Sequence[fem.Function],
        bcs: Sequence[fem.DirichletBC] | None = None,
        *,
        extrapolate: bool = False,
        petsc_options: Mapping[str, Any] | None = None,
        petsc_options_prefix: str | None = None,
        J: Any = None,
        P: Any = None,
        kind: Any = None,
        form_compiler_options: dict[str, Any] | None = None,
        jit_options: dict[str, Any] | None = None,
        entity_maps: Any = None,
    ) -> None:
        if torch.get_num_threads() > fair_threads():
            torch.set_num_threads(fair_threads())
        compiling = {
            "form_compiler_options": form_compiler_options,
            "jit_options": jit_options,
            "entity_maps": entity_maps,
        }
        self._system = System(F, u, bcs or [], P, kind, compiling)
        self._newton = Newton(self._system, petsc_options or {}, petsc_options_prefix)
        self._results = Results(self._system)
        self._tape: Tape | None = None
        self.extrapolate = extrapolate
        self.u, self.solver = u, self._newton.snes
        self.A: PETSc.Mat = self._system.A
        self.b: PETSc.Vec = self._system.b
        self.x: PETSc.Vec = self._system.x

    def solve(self, dt: float | None = None) -> Any:
        """Solve from the present u, advance the laws' history, and return u.

        `dt` is the time step of rate-dependent laws. On `ConvergenceError`, `ExtrapolationError` or any
        other error, u and the history stay as they were.
        """
        self._solve(dt)
        return self.u

    def ramp(
        self,
        load: fem.Constant | Callable[[float], Any],
        to: float = 1.0,
        *,
        steps: int = 1,
        start: float | None = None,
        cutbacks: int = 10,
        after_step: Callable[[float], Any] | None = None,
    ) -> list[float]:
        """Take a load to the value `to` in equal steps, halving any that fails. Returns the values reached.

        `load` is a scalar Constant, which starts from its value, or a function that applies a value,
        starting from 0. For rate-dependent laws the value is the time. `after_step(value)` follows each
        converged step. On failure, the load is put back to the last converged value.
        """
        if isinstance(load, fem.Constant):
            constant: fem.Constant = load
            if constant.ufl_shape:
                raise ValueError("load must be a scalar Constant; for other loads pass a function that sets them")
            load, start = partial(setattr, constant, "value"), float(constant.value) if start is None else start
        return stepping.ramp(self._solve, load, start or 0.0, to, steps, cutbacks, after_step)

    def solve_differentiable(
        self, dt: float | None = None, inputs: Mapping[fem.Function, torch.Tensor] | None = None
    ) -> Solution:
        """`solve`, with a result that `loss.backward()` can pass through.

        Successive calls are chained through the laws' history, until `solve` or `restore`. `inputs` gives
        functions of the residual their owned dof values, such as the last step's `solution.u`.
        """
        if self._tape is None:
            self._tape = Tape(Adjoint(self._system, self._newton.multigrid), self._results)
        return self._tape.solve(lambda: self._solve(dt), dt, inputs or {})

    @property
    def residuals(self) -> list[float]:
        """The residual's norm at each Newton iteration of the last solve."""
        return self._newton.history

    @property
    def extrapolation(self) -> Extrapolation:
        """How far the last solve left the strains that its laws' data covered."""
        return self._results.extrapolation

    @property
    def reactions(self) -> Any:
        """The nodal forces that the Dirichlet conditions apply, as a function like u."""
        return self._results.forces if self._system.blocked else self._results.forces[0]

    def reaction(self, bc: fem.DirichletBC) -> np.ndarray:
        """The total force (d,) that this condition applies to the body."""
        index, dofs, directions = self._results.reaction_dofs(bc)
        local = np.bincount(directions, self._results.forces[index].x.array[dofs], self._system.mesh.geometry.dim)
        return self._system.comm.allreduce(local.astype(float))

    def field(self, name: str) -> fem.Function:
        """Cell averages of "stress", "energy" or a history variable, kept up to date by later solves."""
        return self._results.field(name)

    def checkpoint(self, path: str | Path | None = None) -> Checkpoint:
        """The present u and history, also written to the HDF5 file `path` if one is given."""
        checkpoint = Checkpoint.take(self._system, self._results.forces)
        if path is not None:
            checkpoint.write(self._system, path)
        return checkpoint

    def restore(self, source: Checkpoint | str | Path) -> None:
        """Go back to a checkpoint, or to its file, which any number of ranks may have written."""
        checkpoint = source if isinstance(source, Checkpoint) else Checkpoint.read(self._system, source)
        checkpoint.put_back(self._system, self._results.forces)
        self._results.refresh_fields()
        if self._tape is not None:
            self._tape.cut()

    def _solve(self, dt: float | None, wary: bool = False) -> None:
        system = self._system
        for term in system.terms:
            term.points.dt = dt
        system.refresh()
        start = [u.x.array.copy() for u in system.unknowns]
        fem_petsc.assign(self.u, self.x)
        try:
            self._newton.solve(wary)
            system.move_to(self.x)
            self._results.accept(self.extrapolate)
        except BaseException:
            for u, values in zip(system.unknowns, start, strict=True):
                u.x.array[:] = values
            fem_petsc.assign(self.u, self.x)
            raise
        if self._tape is not None:
            self._tape.cut()
