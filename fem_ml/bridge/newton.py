"""Newton's method on PETSc SNES, made to back off from bad steps and to fail loudly."""

import itertools
import math
import weakref
from collections.abc import Callable, Mapping
from typing import Any

from petsc4py import PETSc

from fem_ml.bridge import virtual_work
from fem_ml.bridge.errors import ConvergenceError
from fem_ml.bridge.linear_solver import LinearSolver, attach_rigid_body_modes, is_bulky, longest_side
from fem_ml.bridge.options import configure, visible
from fem_ml.bridge.points import InadmissibleError
from fem_ml.bridge.system import System

_Reason = PETSc.SNES.ConvergedReason
_REASONS = {value: name for name, value in vars(_Reason).items() if name.startswith("DIVERGED")}
_PREFIXES = (f"fem_ml_{number}_" for number in itertools.count())

# Full steps often raise the residual on their way to the solution, in bending above all. A few such
# rises are allowed; after them the residual has to fall, which breaks the cycles of plasticity.
_RISES, _LARGEST_RISE = 5, 1e5
_SHORTENINGS = 40


class Newton:
    """Owns the SNES. Errors in callbacks are held back, so that PETSc always unwinds cleanly."""

    def __init__(self, system: System, options: Mapping[str, Any], prefix: str | None) -> None:
        self._system, self._options = system, dict(options)
        self.history: list[float] = []
        self._trial, self._trial_residual = system.x.duplicate(), system.b.duplicate()
        self._trial_is_current = self._solving = False
        self._error: Exception | None = None
        self._last_step = 0.0

        displacement = not system.blocked and virtual_work.suits(system.u.function_space)
        if displacement:
            attach_rigid_body_modes(system.A, system.u.function_space)
        self.multigrid = displacement and is_bulky(system.u.function_space)
        self._linear = LinearSolver(system.A, self.multigrid)
        # F = I + grad u cannot resolve steps below this.
        finite = any(term.points.law.kinematics == "finite" for term in system.terms)
        self._resolution = finite * 1e-15 * longest_side(system.mesh) * system.x.getSize() ** 0.5

        self.snes = PETSc.SNES().create(system.comm)
        self.snes.setOptionsPrefix(prefix or next(_PREFIXES))
        self.snes.setFunction(_weak(self._function), system.b)
        self.snes.setJacobian(_weak(self._jacobian), system.A, system.P)
        self.snes.setTolerances(rtol=1e-12, stol=1e-9, max_it=50)
        chosen = set(options) | set(PETSc.Options(self.snes.getOptionsPrefix()).getAll())
        line_search = "snes_type" not in chosen or options.get("snes_type") == "newtonls"
        if line_search:
            self.snes.setType("newtonls")
            self.snes.getLineSearch().setType("none")
        if "pc_type" not in chosen and system.P is None:
            self.snes.getKSP().setType("preonly")
            pc = self.snes.getKSP().getPC()
            if line_search:
                pc.setType("python")
                pc.setPythonContext(self._linear)
            else:
                # Other methods, such as active sets for contact, change the matrix under a kept factorisation.
                self._options = {"pc_type": "lu", "pc_factor_mat_solver_type": "mumps"} | self._options
        with configure(self.snes, self._options):
            if self.snes.getType() == "newtonls":
                self.snes.setLineSearchPreCheck(_weak(self._shorten))
                self.snes.setConvergenceTest(_weak(self._test))
        self.snes.setErrorIfNotConverged(False)
        self.snes.getKSP().setErrorIfNotConverged(False)

    def solve(self, wary: bool = False) -> None:
        """Iterate from `system.x`, and leave the solution in it.

        An iteration that wanders may end on another branch of solutions. If `wary`, it is stopped.
        """
        start, self._wary = self._system.x.copy(), wary
        try:
            self._attempt(_RISES)
        except ConvergenceError:
            if wary or self._rises_left == _RISES:
                raise
            # A bold step may have led astray, so try once more without any.
            start.copy(self._system.x)
            self._attempt(0)

    def _attempt(self, rises: int) -> None:
        self.history, self._error, self._obstacle = [], None, ""
        self._rises_left, self._shortened, self._stuck, self._solving = rises, False, False, True
        try:
            with visible(self.snes, self._options):
                self.snes.solve(None, self._system.x)
        finally:
            self._solving = self._trial_is_current = False
        reason = self.snes.getConvergedReason()
        if self._error is not None and not isinstance(self._error, InadmissibleError):
            raise self._error
        if reason <= 0 or self._error is not None:
            cause = str(self._error or self._obstacle)
            if reason == _Reason.DIVERGED_LINEAR_SOLVE and not cause:
                cause = "the linear solve failed, so look for a rigid motion that no condition holds"
            raise ConvergenceError(
                f"Newton's method stopped after {self.snes.getIterationNumber()} iterations with "
                f"{_REASONS.get(reason, reason)}{cause and ': '}{cause}"
            )

    def _guarded(self, assemble: Callable[[], None]) -> Exception | None:
        try:
            assemble()
        except Exception as error:
            if not self._solving:
                raise
            return error
        return None

    def _function(self, snes: PETSc.SNES, x: PETSc.Vec, b: PETSc.Vec) -> None:
        reusable, self._trial_is_current = self._trial_is_current and x.equal(self._trial), False
        if reusable:
            self._trial_residual.copy(b)
        elif error := self._guarded(lambda: self._system.residual(x, b)):
            self._error = error
            b.set(math.inf)
        elif isinstance(self._error, InadmissibleError):
            self._error = None

    def _jacobian(self, snes: PETSc.SNES, x: PETSc.Vec, A: PETSc.Mat, P: PETSc.Mat) -> None:
        if error := self._guarded(lambda: self._system.jacobian(x)):
            self._error = error
            # Any regular matrix lets the iteration reach the test, which ends it.
            A.zeroEntries()
            A.shift(1.0)

    def _shorten(self, x: PETSc.Vec, step: PETSc.Vec) -> bool:
        """Scale `step` until the law accepts x - step and the residual there is tolerable."""
        norm, self._shortened = self.history[-1], False
        self._system.move_to(x)
        unconditional = self._near_floor(norm, step.norm(), x.norm()) or self._system.has_gap()
        allowed = math.inf if unconditional else norm * (_LARGEST_RISE if self._rises_left else 1)
        for _ in range(_SHORTENINGS * (self._error is None)):
            self._trial.waxpy(-1.0, step, x)
            error = self._guarded(lambda: self._system.residual(self._trial, self._trial_residual))
            reached = math.inf if error else self._trial_residual.norm()
            if reached < allowed:
                self._rises_left -= reached > norm and not unconditional
                self._trial_is_current = True
                return self._shortened
            if error and not isinstance(error, InadmissibleError):
                self._error = error
                break
            self._obstacle = f"steps were cut short because {error}" if error else self._obstacle
            step.scale(0.1 if math.isfinite(reached) and reached > 1e3 * allowed else 0.5)
            self._shortened = True
        self._stuck = True
        step.set(0)
        return True

    def _near_floor(self, norm: float, step: float, solution: float) -> bool:
        """Whether rounding may be what keeps the residual from falling."""
        if step <= max(1e-7 * solution, self._resolution):
            return True
        # A body that nothing holds flies off until rounding is as large as its load, hence the first bound.
        return norm <= 1e-4 * self._first and norm <= 1e-14 * self._system.force_scale()

    def _test(self, snes: PETSc.SNES, iteration: int, norms: tuple[float, float, float]) -> int:
        (solution, step, norm), (rtol, atol, stol, limit) = norms, snes.getTolerances()
        self.history.append(norm)
        if self._stuck or self._error is not None:
            return _Reason.DIVERGED_LINE_SEARCH
        if iteration == 0:
            self._first = self._system.force_norm(self._system.b)
        if not self._system.has_gap():
            if norm <= atol:
                return _Reason.CONVERGED_FNORM_ABS
            if iteration and norm <= rtol * self._first:
                return _Reason.CONVERGED_FNORM_RELATIVE
            if iteration and not self._shortened and self._has_settled(step, solution, stol):
                return _Reason.CONVERGED_SNORM_RELATIVE
        self._last_step = step if iteration else 0.0
        wanders = self._wary and iteration > 2 and norm > max(self.history[-3:-1])
        if wanders and not self._near_floor(norm, step, solution):
            return _Reason.DIVERGED_DTOL
        # Solve no closer than quadratic convergence needs, and no closer than the goal.
        progress = norm / self._first if self._first and norm else 1.0
        self._linear.tolerance = min(1e-3, max(progress, 0.1 * rtol / progress, 1e-12))
        return _Reason.DIVERGED_MAX_IT if iteration >= limit else _Reason.ITERATING

    def _has_settled(self, step: float, solution: float, stol: float) -> bool:
        """Whether the last step was negligible, the next one would be, or only rounding is left."""
        contraction = self.history[-1] / (self.history[-2] or 1.0)
        if step <= max(stol * solution, self._resolution):
            return True
        # The residual's fall alone would flatter stiff problems, whose soft modes hardly show in it.
        next_step = step * max(contraction, (step / self._last_step) ** 2 if self._last_step else 1.0)
        # Near incompressibility, an inexact linear solve leaves a few hundred times this estimate.
        if step <= stol**0.5 * solution and next_step <= 1e-3 * stol * solution:
            return True
        return len(self.history) > 2 and contraction > 0.5 and self._near_floor(self.history[-1], step, solution)


def _weak(method: Callable[..., Any]) -> Callable[..., Any]:
    """A callback that does not keep its owner, and so the factorisation, alive."""
    reference: Any = weakref.WeakMethod(method)
    return lambda *arguments: reference()(*arguments)
