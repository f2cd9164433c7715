"""The quadrature points of one integral, at which a law is evaluated in cache-sized chunks."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import torch
import ufl
from dolfinx import fem
from torch import Tensor

from fem_ml.bridge.quadrature import Rule, compile_expression, geometry
from fem_ml.bridge.stress_function import Stress
from fem_ml.laws import InvariantLaw, Response, tensors
from fem_ml.laws.base import State

_CHUNK_POINTS = 8192
_CUDA_CHUNK_POINTS = 2**18


class InadmissibleError(ArithmeticError):
    """The law has no value at this displacement. A shorter step may have one."""


@dataclass
class Chunk:
    """Some cells (c,). Values at their points are laid out (q, c, ...)."""

    cells: np.ndarray
    inverse_jacobian: Tensor = field(init=False)
    volume: Tensor = field(init=False)
    fields: dict[str, Tensor] = field(init=False)


class MaterialPoints:
    """A stress on the owned cells of one integral, with that integral's quadrature rule."""

    def __init__(self, stress: Stress, rule: Rule, cells: np.ndarray, compile_options: dict) -> None:
        self.stress, self.law, self.rule, self.mesh = stress, stress.law, rule, stress.function_space.mesh
        self.state = stress.history(rule)
        self.dt: float | None = 0.0
        #: (nodes, q): from values at the points to the stress function's nodes.
        self.projection = torch.from_numpy(rule.projection(stress.function_space))
        self._compile_options = compile_options
        on_gpu = any(weight.is_cuda for weight in self.law.parameters())
        size = max(1, (_CUDA_CHUNK_POINTS if on_gpu else _CHUNK_POINTS) // len(rule.weights))
        self.chunks = [Chunk(part) for part in np.array_split(cells, len(cells) // size + 1) if len(part)]
        self._fields = {name: self.sampler(expression) for name, expression in stress.fields.items()}

    def sampler(self, expression: ufl.core.expr.Expr) -> Callable[[Chunk], Tensor]:
        """Compile `expression`, collectively, into a function from a chunk to its values (q, c, ...)."""
        if isinstance(expression, fem.Constant | ufl.classes.RealValue):

            def uniform(chunk: Chunk) -> Tensor:
                value = expression.value if isinstance(expression, fem.Constant) else float(expression)
                return torch.tensor(value, dtype=torch.float64).expand(chunk.volume.shape + expression.ufl_shape)

            return uniform
        mesh = self.mesh
        compiled = compile_expression(expression, mesh, self.rule.points, mesh.comm, **self._compile_options)
        return lambda chunk: torch.from_numpy(compiled.eval(mesh, chunk.cells)).transpose(0, 1)

    def refresh(self) -> None:
        """Read again what users change between solves: the mesh's coordinates and the fields."""
        for chunk in self.chunks:
            chunk.inverse_jacobian, chunk.volume = geometry(self.mesh, self.rule, chunk.cells)
            chunk.fields = {name: sample(chunk).flatten(0, 1) for name, sample in self._fields.items()}

    def state_of(self, chunk: Chunk) -> State:
        return {name: value[:, chunk.cells] for name, value in self.state.items()}

    def projected_stress(self, chunk: Chunk) -> Tensor:
        """The last converged stress (q, c, d, d)."""
        basis = self.stress.function_space.element.basix_element.tabulate(0, self.rule.points)[0, :, :, 0]
        return torch.tensordot(torch.from_numpy(basis), fetch(self.stress, chunk), 1)

    def respond(self, chunk: Chunk, grad_u: Tensor, tangent: bool = False) -> Response:
        """The law's response to grad_u (q, c, d, d). The history is read and not changed."""
        # Inference mode trims each operation's overhead, but only closed forms can do without autograd.
        with torch.inference_mode(isinstance(self.law, InvariantLaw)), torch.no_grad():
            finite = self.law.kinematics == "finite"
            if finite and tensors.determinant(grad_u + tensors.identity(grad_u)).min().item() <= 0:
                raise InadmissibleError("an element is inverted")
            response = self.law.respond(grad_u, self.state_of(chunk), self.dt, tangent=tangent, overrides=chunk.fields)
            for name, values in (("stress", response.stress), ("tangent", response.tangent)):
                if values is not None and not math.isfinite(values.sum().item()):
                    raise InadmissibleError(f"the law's {name} is NaN or infinite")
        return response


def store(function: fem.Function, chunk: Chunk, values: Tensor) -> None:
    """Put values (dofs per cell, c, ...) into a function whose dofs each belong to one cell."""
    dofmap = function.function_space.dofmap
    function.x.array.reshape(-1, dofmap.bs)[dofmap.list[chunk.cells].T] = values.reshape(*values.shape[:2], -1).numpy()


def fetch(function: fem.Function, chunk: Chunk) -> Tensor:
    """The inverse of `store`."""
    dofs = function.function_space.dofmap.list[chunk.cells].T
    return torch.from_numpy(function.x.array.reshape(-1, *function.ufl_shape)[dofs])
