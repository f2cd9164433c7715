"""A law's stress as a term of UFL."""

from typing import Any
from weakref import WeakSet

import numpy as np
import torch
import ufl
from dolfinx import fem
from dolfinx.mesh import CellType, Mesh
from mpi4py import MPI

from fem_ml.bridge.quadrature import Rule, compile_expression, geometry
from fem_ml.laws import Law
from fem_ml.laws.base import State

_ALIVE: WeakSet["Stress"] = WeakSet()


def stress(law: Law, u: ufl.core.expr.Expr, **fields: Any) -> "Stress":
    """The stress of `law` under the displacement `u`, for a form given to `fem_ml.NonlinearProblem`.

    In place of `u`, pass a (2, 2) or (3, 3) expression for the displacement gradient, as in
    axisymmetry. Each keyword replaces the law's parameter of that name by a `fem.Function`, a
    `fem.Constant` or any UFL expression of the parameter's shape.
    """
    if not isinstance(law, Law):
        raise TypeError(f"law must be a fem_ml law, not {type(law).__name__}; wrap an energy in laws.Hyperelastic")
    if not isinstance(u, ufl.core.expr.Expr) or ufl.algorithms.extract_arguments(u):
        raise TypeError("u must be a fem.Function or an expression of one, not a trial or test function")
    made = Stress(law, ufl.grad(u) if len(u.ufl_shape) == 1 else u, fields)
    comm = made.function_space.mesh.comm
    at_rest = comm.allreduce(not any(function.x.array.any() for function in made.displacements), MPI.LAND)
    # Scripts call their sigma(u) again, to post-process or to rebuild a form. It is the same material.
    twins = [other for other in _ALIVE if law.initial_state() and made.is_twin_of(other)]
    twin = max(twins, key=lambda other: other.count(), default=None)
    if comm.allreduce(twin is not None and not (twin.has_advanced and at_rest), MPI.LAND):
        assert twin is not None
        return twin
    _ALIVE.add(made)
    if not at_rest:
        made.follow()
    return made


def follow_unknowns(unknowns: list[fem.Function]) -> None:
    """Update the stresses of these functions that stand in no residual. Not collective."""
    for other in list(_ALIVE):
        if not other.in_residual and not set(unknowns).isdisjoint(other.displacements):
            other.follow()


class Stress(fem.Function):
    """A law's stress, which also carries the law's history.

    A `NonlinearProblem` evaluates the law at the quadrature points. To everything else this is a
    discontinuous function that holds the stress of the last converged solve.
    """

    def __init__(self, law: Law, gradient: ufl.core.expr.Expr, fields: dict[str, Any]) -> None:
        if gradient.ufl_shape not in ((2, 2), (3, 3)):
            raise ValueError(f"the displacement gradient must be (2, 2) or (3, 3), not {gradient.ufl_shape}")
        law.check_dimension(gradient.ufl_shape[0])
        self.law, self.gradient = law, gradient
        self.fields = dict(_field(law, name, value) for name, value in fields.items())
        self._histories: dict[Rule, State] = {}
        self.has_advanced = self.in_residual = False
        self._at_nodes: list[fem.Expression] = []

        functions = [f for f in ufl.algorithms.extract_coefficients(gradient) if isinstance(f, fem.Function)]
        if not functions:
            raise ValueError("u must depend on a fem.Function")
        self.displacements = functions
        mesh = functions[0].function_space.mesh
        degree = max(f.ufl_element().embedded_superdegree for f in functions) + _is_warped(mesh)
        super().__init__(fem.functionspace(mesh, ("DG", degree, gradient.ufl_shape)), name="stress")

    def is_twin_of(self, other: "Stress") -> bool:
        def identity(stress: Stress) -> tuple[Any, ...]:
            parts = [stress.gradient, *stress.fields.values()]
            form = sum(ufl.inner(part, part) for part in parts) * ufl.dx(self.function_space.mesh)
            return list(stress.fields), form.signature(), form.coefficients(), form.constants()

        return self.law is other.law and self.displacements == other.displacements and identity(self) == identity(other)

    @torch.no_grad()
    def follow(self) -> None:
        """Evaluate a law without history at this function's nodes. Not collective."""
        if self.law.initial_state() or self.law.rate_dependent:
            return
        space = self.function_space
        parts, points = (self.gradient, *self.fields.values()), space.element.interpolation_points
        self._at_nodes = self._at_nodes or [
            compile_expression(part, space.mesh, points, MPI.COMM_SELF) for part in parts
        ]
        nodes, values = space.dofmap.list, self.x.array.reshape(-1, *self.ufl_shape)
        for cells in np.array_split(np.arange(len(nodes)), nodes.size // 8192 + 1):
            grad_u, *fields = (torch.from_numpy(part.eval(space.mesh, cells)).flatten(0, 1) for part in self._at_nodes)
            response = self.law.respond(grad_u, overrides=dict(zip(self.fields, fields, strict=True)))
            values[nodes[cells].ravel()] = response.stress.numpy()

    def history(self, rule: Rule) -> State:
        """The law's state at the rule's points in every owned cell: (points, cells, ...) by name."""
        self.in_residual = True
        if rule not in self._histories:
            initial = self.law.initial_state()
            if initial and self.has_advanced:
                raise ValueError("this stress has a history at other quadrature points; keep the same measure")
            mesh = self.function_space.mesh
            shape = (len(rule.weights), mesh.topology.index_map(mesh.topology.dim).size_local)
            self._histories[rule] = {
                name: value.detach().to("cpu", torch.float64).expand(shape + value.shape).clone()
                for name, value in initial.items()
            }
        return self._histories[rule]


def _field(law: Law, name: str, value: Any) -> tuple[str, ufl.core.expr.Expr]:
    """The parameter's full name, which a wrapper such as plane stress lengthens, and its expression."""
    known = dict(law.named_parameters()) | dict(law.named_buffers())
    matches = [name] if name in known else [full for full in known if full.endswith(f".{name}")]
    if len(matches) != 1:
        raise ValueError(f"{name!r} does not name one parameter of the law, which has {', '.join(known)}")
    expression, shape = ufl.as_ufl(value), tuple(known[matches[0]].shape)
    if expression.ufl_shape != shape:
        raise ValueError(f"{name} has shape {shape} in the law, but its field has shape {expression.ufl_shape}")
    return matches[0], expression


def _is_warped(mesh: Mesh) -> bool:
    """Whether stress needs one degree more to keep its moments against the test functions."""
    if mesh.geometry.cmaps[0].degree > 1:
        return True
    if mesh.topology.cell_type != CellType.hexahedron:
        return False
    corners = Rule(np.array([[0.0, 0, 0], [1, 1, 0], [1, 0, 1], [0, 1, 1]]), np.ones(4), {})
    cells = np.arange(mesh.topology.index_map(3).size_local)
    inverses = (geometry(mesh, corners, part)[0] for part in np.array_split(cells, len(cells) // 4096 + 1))
    warped = any((K - K[:, :, :1]).norm() > 1e-10 * K.norm() for K in inverses)
    return mesh.comm.allreduce(warped, MPI.LOR)
