"""The adjoint of one step: from derivatives by its outputs to derivatives by its inputs."""

from dataclasses import dataclass
from typing import Any

import dolfinx.fem.petsc as fem_petsc
import numpy as np
import torch
import ufl
from dolfinx import fem, la
from petsc4py import PETSc
from torch import Tensor
from ufl.algorithms import extract_coefficients

from fem_ml.bridge.errors import ConvergenceError
from fem_ml.bridge.linear_solver import LinearSolver
from fem_ml.bridge.points import fetch, store
from fem_ml.bridge.split import Split
from fem_ml.bridge.system import System
from fem_ml.parallel import together


def owned(function: fem.Function) -> np.ndarray:
    """A view of the dof values that this rank owns."""
    dofmap = function.function_space.dofmap
    return function.x.array[: dofmap.index_map.size_local * dofmap.index_map_bs]


def assign(function: fem.Function, values: Tensor | np.ndarray) -> None:
    owned(function)[:] = values.detach().cpu().numpy() if isinstance(values, Tensor) else values
    function.x.scatter_forward()


class Gradients:
    """Derivatives of a scalar form with respect to the owned dofs of functions, compiled once each."""

    def __init__(self, form: ufl.Form, compile_options: dict[str, Any]) -> None:
        self._form, self._options = form, compile_options
        self._compiled: dict[fem.Function, fem.Form | None] = {}

    def vector(self, function: fem.Function) -> fem.Function:
        if function not in self._compiled:
            direction = ufl.TestFunction(function.function_space)
            form = ufl.algorithms.expand_derivatives(ufl.derivative(self._form, function, direction))
            self._compiled[function] = None if form.empty() else fem.form(form, **self._options)
        gradient = fem.Function(function.function_space)
        if self._compiled[function] is not None:
            fem.assemble_vector(gradient.x.array, self._compiled[function])
            gradient.x.scatter_reverse(la.InsertMode.add)
        return gradient

    def __call__(self, function: fem.Function) -> Tensor:
        return torch.from_numpy(owned(self.vector(function)).copy())


@dataclass
class StepValues:
    """What a step returns, or the derivatives of the loss with respect to it."""

    unknowns: list[Tensor]
    stresses: list[Tensor]
    forces: list[Tensor]
    history: list[Tensor]


class Adjoint:
    """One step's pull-back. A step maps (parameters, history, inputs) to (u, stress, reactions, history)."""

    def __init__(self, system: System, multigrid: bool) -> None:
        self.system, self._multigrid = system, multigrid
        split = Split(system.forms, system.unknowns, system.compile_options, fast=False)
        self._terms = sorted(split.quadrature_terms, key=lambda term: len(term.points.rule.weights))
        self.stresses = list(dict.fromkeys(term.points.stress for term in self._terms))
        self.history = list(dict.fromkeys(value for term in self._terms for value in term.points.state.values()))

        # The work of the residual on multipliers, plus that of each law's cotangent on its gradient.
        self._multipliers = [fem.Function(u.function_space) for u in system.unknowns]
        self._duals = [fem.Function(term.value.function_space) for term in self._terms]
        work = sum(
            ufl.replace(f, {f.arguments()[0]: m}) for f, m in zip(split.rest("value"), self._multipliers, strict=True)
        )
        for term, dual in zip(self._terms, self._duals, strict=True):
            work += ufl.inner(dual, term.points.stress.gradient) * ufl.dx(
                system.mesh, metadata=term.points.rule.metadata
            )
        self._gradients = Gradients(work, system.compile_options)

        self.fields = [field for stress in self.stresses for field in stress.fields.values()]
        parts = [*system.forms, *self.fields, *(stress.gradient for stress in self.stresses)]
        functions = dict.fromkeys(f for part in parts for f in extract_coefficients(part))
        self.data = [f for f in functions if f not in {*system.unknowns, *self.stresses}]
        constants = dict.fromkeys(c for part in parts for c in ufl.algorithms.analysis.extract_constants(part))
        #: Everything besides the history that the equations of a step depend on.
        self.arrays = [f.x.array for f in (*system.unknowns, *self.data)] + [c.value for c in constants]

    def parameters(self) -> list[Tensor]:
        return list(dict.fromkeys(p for stress in self.stresses for p in stress.law.parameters() if p.requires_grad))

    def pull_back(
        self, given: StepValues, parameters: list[Tensor], inputs: list[fem.Function], dt: float | None
    ) -> list[Tensor]:
        """StepValues of parameters, old history and inputs. The system must stand at the step's values."""
        system = self.system
        for term in (*system.terms, *self._terms):
            term.points.dt = dt
            term.refresh()
        with together(system.comm):
            for term in self._terms:
                term.update(tangent=False)
        for multiplier, forces, constrained in zip(self._multipliers, given.forces, system.constrained, strict=True):
            assign(multiplier, forces.numpy() * constrained[: len(forces)])

        self._through_laws(given, [])
        loads = [fem.Function(u.function_space) for u in system.unknowns]
        for load, u, cotangent, constrained in zip(
            loads, system.unknowns, given.unknowns, system.constrained, strict=True
        ):
            assign(load, cotangent + self._gradients(u))
            load.x.array[constrained] = 0
        self._solve_transposed(loads)
        for multiplier, load in zip(self._multipliers, loads, strict=True):
            multiplier.x.array[:] -= load.x.array
        return [*self._through_laws(given, parameters), *map(self._gradients, inputs)]

    def _solve_transposed(self, loads: list[fem.Function]) -> None:
        system = self.system
        x, b, functions = system.x.duplicate(), system.b.duplicate(), loads if system.blocked else loads[0]
        fem_petsc.assign(system.u, x)
        system.jacobian(x)
        transposed = system.A.transpose(PETSc.Mat())
        if self._multigrid:
            transposed.setNearNullSpace(system.A.getNearNullSpace())
        solver = LinearSolver(transposed, self._multigrid)
        fem_petsc.assign(functions, b)
        solved = solver.solve(transposed, b, x)
        fem_petsc.assign(x, functions)
        for part in (solver, transposed, x, b):
            part.destroy()
        if not solved:
            raise ConvergenceError("the adjoint equations are singular")
        for load in loads:
            load.x.scatter_forward()

    def _through_laws(self, given: StepValues, parameters: list[Tensor]) -> list[Tensor]:
        """Set the duals of the gradients, and return the cotangents of parameters and old history."""
        totals = [torch.zeros(p.shape, dtype=torch.float64) for p in parameters]
        old_history = {value: torch.zeros_like(value) for value in self.history}
        # A cell's outputs come from the last term that wrote them, so each is used up on first reading.
        new_history = {value: c.clone() for value, c in zip(self.history, given.history, strict=True)}
        outputs = {stress: fem.Function(stress.function_space) for stress in self.stresses}
        for output, cotangent in zip(outputs.values(), given.stresses, strict=True):
            assign(output, cotangent)

        for term, dual in reversed(list(zip(self._terms, self._duals, strict=True))):
            points, work = term.points, self._gradients.vector(term.value)
            with together(self.system.comm), torch.enable_grad():
                for chunk in points.chunks:
                    grad_u = term.gradient(chunk).requires_grad_()
                    state = {name: value.requires_grad_() for name, value in points.state_of(chunk).items()}
                    response = points.law.respond(grad_u, state, points.dt, overrides=chunk.fields)

                    nodal = fetch(outputs[points.stress], chunk)
                    store(outputs[points.stress], chunk, torch.zeros_like(nodal))
                    weights = fetch(work, chunk) + torch.tensordot(points.projection.T, nodal, 1)
                    loss = (weights * response.stress).sum()
                    for name, value in points.state.items():
                        loss = loss + (new_history[value][:, chunk.cells] * response.state[name]).sum()
                        new_history[value][:, chunk.cells] = 0

                    pulled = iter(
                        torch.autograd.grad(loss, [grad_u, *state.values(), *parameters], materialize_grads=True)
                    )
                    store(dual, chunk, next(pulled) / chunk.volume[..., None, None])
                    for value in points.state.values():
                        old_history[value][:, chunk.cells] += next(pulled)
                    for total in totals:
                        total += next(pulled).cpu()
        summed = [torch.as_tensor(self.system.comm.allreduce(total.numpy())) for total in totals]
        return [*(total.to(p) for total, p in zip(summed, parameters, strict=True)), *old_history.values()]
