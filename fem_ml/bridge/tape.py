"""Solves as nodes of torch's autograd graph."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from itertools import islice
from typing import Any

import numpy as np
import torch
import ufl
from dolfinx import fem
from torch import Tensor

from fem_ml.bridge.adjoint import Adjoint, Gradients, StepValues, assign, owned
from fem_ml.bridge.forms import depends_on
from fem_ml.bridge.results import Results
from fem_ml.parallel import together


class Solution:
    """One solve, as tensors that carry gradients to the laws' parameters.

    Under MPI, every rank calls `backward`. Build the loss from `integral`, `reaction` and `total`,
    which give all ranks the same number; all then get the same, whole gradient.
    """

    def __init__(self, tape: "Tape", outputs: StepValues) -> None:
        self._tape, self._outputs, self._system = tape, outputs, tape.adjoint.system
        #: The dof values that this rank owns; a list of them for a block problem.
        self.u = outputs.unknowns if self._system.blocked else outputs.unknowns[0]

    def total(self, local: Tensor) -> Tensor:
        """The sum over the ranks of something computed from `u`."""
        summed = self._system.comm.allreduce(local.detach().numpy())
        return local - local.detach() + torch.as_tensor(summed)

    def reaction(self, bc: fem.DirichletBC) -> Tensor:
        """The total force (d,) that this condition applies to the body."""
        index, dofs, directions = self._tape.results.reaction_dofs(bc)
        total = torch.zeros(self._system.mesh.geometry.dim, dtype=torch.float64)
        return self.total(total.index_add(0, torch.from_numpy(directions), self._outputs.forces[index][dofs]))

    def integral(self, form: ufl.Form) -> Tensor:
        """The value at this solution of a scalar form, which may hold the unknowns and the stresses."""
        system, adjoint = self._system, self._tape.adjoint
        values = dict(
            zip([*system.unknowns, *adjoint.stresses], self._outputs.unknowns + self._outputs.stresses, strict=True)
        )
        values = {function: value for function, value in values.items() if depends_on(form, [function])}
        arrays, gradients = [function.x.array for function in values], Gradients(form, system.compile_options)
        with holding(arrays, arrays):
            for function, value in values.items():
                assign(function, value)
            local = torch.tensor(fem.assemble_scalar(fem.form(form, **system.compile_options)), dtype=torch.float64)
            return self.total(local + sum(gradients(f) @ (value - value.detach()) for f, value in values.items()))


class Tape:
    """Chains the differentiable solves of one problem through the laws' history."""

    def __init__(self, adjoint: Adjoint, results: Results) -> None:
        self.adjoint, self.results = adjoint, results
        self.cut()

    def cut(self) -> None:
        """Take the present history as given, from here on."""
        self._history: list[Tensor] = []
        self._data: dict[fem.Function, np.ndarray] = {}

    def solve(self, solve: Callable[[], Any], dt: float | None, inputs: Mapping[fem.Function, Tensor]) -> Solution:
        adjoint = self.adjoint
        with together(adjoint.system.comm):
            self._check(inputs)
        for function, value in inputs.items():
            assign(function, value)
        parameters, history = adjoint.parameters(), self._history or [value.clone() for value in adjoint.history]
        solve()
        outputs = _Step.apply(self, dt, list(inputs), len(parameters), *parameters, *history, *inputs.values())
        solution = self.unpack(outputs)
        self._history, self._data = solution.history, {f: f.x.array.copy() for f in adjoint.data}
        return Solution(self, solution)

    def unpack(self, tensors: tuple[Tensor, ...]) -> StepValues:
        unknowns, rest = len(self.adjoint.system.unknowns), iter(tensors)
        return StepValues(*(list(islice(rest, n)) for n in (unknowns, len(self.adjoint.stresses), unknowns, None)))

    def _check(self, inputs: Mapping[fem.Function, Tensor]) -> None:
        for function, value in inputs.items():
            if function not in set(self.adjoint.data) or any(depends_on(f, [function]) for f in self.adjoint.fields):
                raise ValueError(f"input {function.name!r} must be a fem.Function of the residual, outside the law")
            if value.shape != owned(function).shape:
                raise ValueError(
                    f"input {function.name!r} needs {len(owned(function))} values, not {tuple(value.shape)}"
                )
        for function, before in self._data.items():
            fed_back = function not in inputs and not np.array_equal(before, function.x.array)
            if fed_back and not any(depends_on(field, [function]) for field in self.adjoint.fields):
                raise ValueError(
                    f"function {function.name!r} has changed since the last differentiable solve. If it follows "
                    "from that solve, the gradient would miss it: pass its values as inputs={function: tensor}"
                )


class _Step(torch.autograd.Function):
    """Records a solve that has just converged."""

    @staticmethod
    def forward(ctx: Any, tape: Tape, dt: float | None, inputs: list, count: int, *tensors: Tensor) -> Any:
        adjoint = tape.adjoint
        ctx.step, ctx.values = (tape, dt, inputs, list(tensors[:count])), [a.copy() for a in adjoint.arrays]
        ctx.save_for_backward(*tensors[: count + len(adjoint.history)])
        functions = [*adjoint.system.unknowns, *adjoint.stresses, *tape.results.forces]
        return *(torch.tensor(owned(f)) for f in functions), *(value.clone() for value in adjoint.history)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, *cotangents: Tensor) -> Any:
        tape, dt, inputs, parameters = ctx.step
        adjoint, history = tape.adjoint, [value.detach().numpy() for value in ctx.saved_tensors[len(parameters) :]]
        with holding(adjoint.arrays + [value.numpy() for value in adjoint.history], ctx.values + history):
            return None, None, None, None, *adjoint.pull_back(tape.unpack(cotangents), parameters, inputs, dt)


@contextmanager
def holding(arrays: list[np.ndarray], values: list[np.ndarray]) -> Iterator[None]:
    """Give the arrays other values for the length of the block."""
    kept = [array.copy() for array in arrays]
    try:
        for array, value in zip(arrays, values, strict=True):
            array[...] = value
        yield
    finally:
        for array, value in zip(arrays, kept, strict=True):
            array[...] = value
