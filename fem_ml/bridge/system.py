"""The discrete equations: residual and Jacobian of a form that holds stresses."""

from collections.abc import Sequence
from typing import Any

import dolfinx.fem.petsc as fem_petsc
import dolfinx.la.petsc as la_petsc
import numpy as np
import ufl
from dolfinx import fem, la
from mpi4py import MPI
from petsc4py import PETSc

from fem_ml.bridge import virtual_work
from fem_ml.bridge.insertion import Inserter
from fem_ml.bridge.quadrature_term import QuadratureTerm
from fem_ml.bridge.split import Split
from fem_ml.bridge.virtual_work import VirtualWork
from fem_ml.parallel import together


class System:
    """The matrix `A`, the vectors `x` and `b`, and how to fill them. Methods raise on all ranks or none."""

    def __init__(
        self,
        residual: ufl.Form | Sequence[ufl.Form],
        u: Any,
        bcs: Sequence[fem.DirichletBC],
        preconditioner: Any,
        kind: Any,
        compile_options: dict[str, Any],
    ) -> None:
        self.blocked = isinstance(u, Sequence)
        self.u, self.bcs, self.compile_options = u, list(bcs), compile_options
        self.unknowns: list[fem.Function] = list(u) if self.blocked else [u]
        self.forms: list[ufl.Form] = list(residual) if isinstance(residual, Sequence) else [residual]
        if len(self.forms) != len(self.unknowns) or any(len(form.arguments()) != 1 for form in self.forms):
            raise ValueError("each unknown needs one residual, a form with a test function and no trial function")
        self.mesh = self.unknowns[0].function_space.mesh
        self.comm: MPI.Comm = self.mesh.comm
        # Under MPI, petsc4py keeps dropped solvers until all ranks agree to free them.
        PETSc.garbage_cleanup(self.comm)

        fast = not self.blocked and kind in (None, "aij", "mpi") and virtual_work.suits(u.function_space)
        self.split = Split(self.forms, self.unknowns, compile_options, fast)
        self.virtual_work, self.quadrature_terms = self.split.virtual_work, self.split.quadrature_terms
        self.terms: list[VirtualWork | QuadratureTerm] = [*self.virtual_work, *self.quadrature_terms]
        kind = None if fast else kind
        self._compile(kind)
        self._preconditioner = fem.form(preconditioner, **compile_options)
        self.P = None if preconditioner is None else fem_petsc.create_matrix(self._preconditioner, kind)

        self.constrained = [self._constrained_dofs(unknown) for unknown in self.unknowns]
        self._free = self.x.duplicate()
        self.fill(self._free, [~mask for mask in self.constrained])
        self._forces = fem.Function(self.unknowns[0].function_space)
        if self.virtual_work:
            self._inserter = Inserter(self.A, u.function_space, self.constrained[0])
        self.refresh()

    def refresh(self) -> None:
        with together(self.comm):
            for term in self.terms:
                term.refresh()

    def move_to(self, x: PETSc.Vec) -> None:
        """Make x the value of the unknowns."""
        la_petsc._ghost_update(x, PETSc.InsertMode.INSERT, PETSc.ScatterMode.FORWARD)
        fem_petsc.assign(x, self.u)

    def residual(self, x: PETSc.Vec, b: PETSc.Vec) -> None:
        """As in DOLFINx, Dirichlet rows hold x - g, and the others are linearised over that gap."""
        self.move_to(x)
        lifting, forces = self.has_gap(), self._forces.x
        forces.array[:] = 0
        with together(self.comm):
            for term in self.quadrature_terms:
                term.update(tangent=lifting)
            for work in self.virtual_work:
                work.add_residual(forces.array, self._gap(self.u) if lifting else None)
        fem_petsc.assemble_residual(None, x, b, self.u, self.F, self.J, self.bcs, self.b.getAttr("_blocks"))
        if self.virtual_work:
            forces.array[self.constrained[0]] = 0
            forces.scatter_reverse(la.InsertMode.add)
            b.array[:] += forces.array[: b.getLocalSize()]

    def jacobian(self, x: PETSc.Vec) -> None:
        """Assemble `A` at x, and `P` if the user gave a form to precondition with."""
        self.move_to(x)
        self.A.zeroEntries()
        if self.virtual_work:
            with self._inserter.adding() as add_blocks, together(self.comm):
                for work in self.virtual_work:
                    work.add_stiffness(add_blocks)
        with together(self.comm):
            for term in self.quadrature_terms:
                term.update(tangent=True)
        fem_petsc.assemble_matrix(self.A, self.J, self.bcs).assemble()
        if self.P is not None:
            self.P.zeroEntries()
            fem_petsc.assemble_matrix(self.P, self._preconditioner, self.bcs).assemble()

    def has_gap(self) -> bool:
        """Whether the unknowns still differ from their Dirichlet values by more than rounding."""
        apart = any(abs(self._gap(u)).max(initial=0) > 1e-13 * abs(u.x.array).max(initial=0) for u in self.unknowns)
        return self.comm.allreduce(apart, MPI.LOR)

    def force_norm(self, b: PETSc.Vec) -> float:
        """The norm of a residual without its Dirichlet rows, whose unit is length."""
        return (b * self._free).norm()

    def force_scale(self) -> float:
        """The size of the terms that cancel in the residual, which sets its rounding error."""
        return self.force_norm(self.A.getDiagonal() * self.x)

    def bcs_of(self, unknown: fem.Function) -> list[fem.DirichletBC]:
        return fem.bcs_by_block([unknown.function_space._cpp_object], self.bcs)[0]

    def _compile(self, kind: Any) -> None:
        tests = [form.arguments()[0] for form in self.forms]
        trials = [ufl.Argument(u.function_space, 1, v.part()) for u, v in zip(self.unknowns, tests, strict=True)]

        def compiled(form: ufl.Form, *arguments: ufl.Argument) -> fem.Form:
            return fem.form(ufl.ZeroBaseForm(arguments) if form.empty() else form, **self.compile_options)

        F = [compiled(form, v) for form, v in zip(self.split.rest("value"), tests, strict=True)]
        blocks = [
            [_derivative(form, u, du) for u, du in zip(self.unknowns, trials, strict=True)]
            for form in self.split.rest("linearised")
        ]
        J = [
            [compiled(block, v, du) for block, du in zip(row, trials, strict=True)]
            for row, v in zip(blocks, tests, strict=True)
        ]
        self.F: Any = F if self.blocked else F[0]
        self.J: Any = J if self.blocked else J[0][0]

        pattern = self.J
        if self.virtual_work:
            # Any integral over all cells lays out the entries that virtual work fills.
            pattern = compiled(blocks[0][0] + ufl.inner(trials[0][0], tests[0][0]) * ufl.dx(degree=0))
        self.A = fem_petsc.create_matrix(pattern, kind)
        if self.virtual_work:
            fem_petsc.assemble_matrix(self.A, pattern).assemble()
        layout = ("nest" if self.A.getType() == "nest" else "mpi") if self.blocked else None
        spaces = [u.function_space for u in self.unknowns] if self.blocked else self.u.function_space
        self.x, self.b = (fem_petsc.create_vector(spaces, kind=layout) for _ in range(2))

    def _constrained_dofs(self, unknown: fem.Function) -> np.ndarray:
        mask = np.zeros(len(unknown.x.array), bool)
        for bc in self.bcs_of(unknown):
            mask[bc.dof_indices()[0]] = True
        return mask

    def _gap(self, unknown: fem.Function) -> np.ndarray:
        gap = np.zeros_like(unknown.x.array)
        for bc in self.bcs_of(unknown):
            bc.set(gap, unknown.x.array)
        return gap

    def fill(self, vector: PETSc.Vec, values: list[np.ndarray]) -> None:
        """Write each unknown's dof values, ghosts included, into a vector of the system."""
        functions = [fem.Function(unknown.function_space) for unknown in self.unknowns]
        for function, array in zip(functions, values, strict=True):
            function.x.array[:] = array
        fem_petsc.assign(functions if self.blocked else functions[0], vector)


def _derivative(form: ufl.Form, u: fem.Function, du: ufl.Argument) -> ufl.Form:
    return form if form.empty() else ufl.algorithms.expand_derivatives(ufl.derivative(form, u, du))
