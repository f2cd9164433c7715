"""The one interface of a material law."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import torch
from torch import Tensor

from fem_ml.laws import tensors
from fem_ml.laws.model import Model

if TYPE_CHECKING:
    from fem_ml.laws.coverage import Coverage

Kinematics = Literal["small", "finite"]
Setting = Literal["3d", "plane-strain", "plane-stress"]
State = dict[str, Tensor]
# This many points, with their tangents, fit the cache.
_RUN = 8192


class Response(NamedTuple):
    """Stress (n, d, d), its derivative (n, d, d, d, d) if asked for, and the state after the step."""

    stress: Tensor
    tangent: Tensor | None
    state: State


class Law(Model):
    """A material. Subclasses set `kinematics` and implement `update`; autograd gives the tangent.

    Stress is Cauchy stress at small strain and first Piola stress at finite strain. A 3D law that is
    given (..., 2, 2) gradients is in plane strain. Any parameter may arrive with a leading axis of n
    points, when it varies in space, so write laws that broadcast.
    """

    kinematics: Kinematics
    #: A law that is valid in 2D alone says in which sense.
    setting: Setting = "3d"
    #: The law gives no pressure: plane stress or a mixed form has to supply it.
    incompressible = False
    #: tangent_ijkl = tangent_klij, which allows cheaper assembly and solvers.
    symmetric_tangent = False
    rate_dependent = False
    #: The strains that a learned law's data covered.
    coverage: "Coverage | None"

    def __init__(self) -> None:
        super().__init__()
        self.coverage = None

    def update(self, grad_u: Tensor, state: State, dt: float) -> tuple[Tensor, State]:
        """Stress (n, 3, 3) and new state, from grad_u (n, 3, 3) and the state at the start of the step."""
        raise NotImplementedError

    def initial_state(self) -> State:
        """The history variables of one untouched point, by name."""
        return {}

    def stress(self, grad_u: Tensor, state: State | None = None, dt: float | None = None) -> Tensor:
        """(..., d, d) -> (..., d, d)."""
        return self.respond(grad_u, state, dt).stress

    def tangent(self, grad_u: Tensor, state: State | None = None, dt: float | None = None) -> Tensor:
        """d stress / d grad_u: (..., d, d) -> (..., d, d, d, d)."""
        tangent = self.respond(grad_u, state, dt, tangent=True).tangent
        assert tangent is not None
        return tangent

    def energy(self, grad_u: Tensor, overrides: Mapping[str, Tensor] | None = None) -> Tensor:
        """Energy per reference volume of an elastic law: (..., d, d) -> (...)."""
        if self.initial_state():
            raise TypeError("the energy of a law with history is not a function of the strain alone")
        points = self._points(grad_u)
        return self._call("density", overrides, points).reshape(grad_u.shape[:-2]).to(grad_u.device)

    def reach(self, grad_u: Tensor) -> Tensor:
        """(..., d, d) -> (...): strain over the largest strain of its kind in the data. Above 1 is outside."""
        return self._call("_reach", None, self._points(grad_u)).reshape(grad_u.shape[:-2]).to(grad_u.device)

    def is_learned(self) -> bool:
        """Whether the law knows which strains its data covered."""
        return any(isinstance(part, Law) and part.coverage is not None for part in self.modules())

    def plane_stress(self) -> "Law":
        """The 2D law of a thin sheet of this material. It shares this law's parameters."""
        from fem_ml.laws.plane_stress import IncompressibleSheet, PlaneStress

        if self.setting == "plane-strain":
            raise ValueError("this law is known in plane strain only, which does not determine plane stress")
        if self.setting == "plane-stress":
            return self
        return IncompressibleSheet(self) if self.incompressible else PlaneStress(self)

    def respond(
        self,
        grad_u: Tensor,
        state: State | None = None,
        dt: float | None = None,
        *,
        tangent: bool = False,
        overrides: Mapping[str, Tensor] | None = None,
    ) -> Response:
        """Stress, tangent and new state of grad_u (..., d, d), in float64 on the device of grad_u.

        `state` defaults to the untouched material. `overrides` replaces parameters, by name.
        """
        if self.rate_dependent and (dt is None or not dt >= 0):
            raise ValueError(f"{self.kind()} depends on rate: pass a time step dt of zero or more")
        points, batch = self._points(grad_u), grad_u.shape[:-2]
        state = {
            name: (state[name] if state else value).to(points).expand(batch + value.shape).reshape(-1, *value.shape)
            for name, value in self.initial_state().items()
        }
        if self._is_large(points, state, overrides):
            response = self._in_runs(overrides, points, state, dt or 0.0, tangent)
        else:
            response = self._call("evaluate", overrides, points, state, dt or 0.0, tangent)
        return _mapped(response, lambda value: value.reshape(batch + value.shape[1:]).to(grad_u.device))

    def check_dimension(self, dimension: int) -> None:
        """Raise if the law has no meaning for (dimension, dimension) gradients."""
        if dimension == 3 and self.setting != "3d":
            raise ValueError(f"this law is known in {self.setting.replace('-', ' ')} only, and not in 3D")
        if self.incompressible and self.kinematics == "small":
            raise ValueError("nu = 0.5 exists in plane stress only: use law.plane_stress()")

    def evaluate(self, grad_u: Tensor, state: State, dt: float, tangent: bool) -> Response:
        """`respond` on (n, d, d). Override it where there is a faster way than autograd."""
        d = grad_u.shape[-1]
        if not tangent:
            stress, state = self.update(tensors.padded(grad_u), state, dt)
            return Response(stress[:, :d, :d], None, state)
        keep_graph = torch.is_grad_enabled()
        with torch.enable_grad():
            grad_u = _tracked(grad_u)
            stress, state = self.update(tensors.padded(grad_u), state, dt)
            stress = stress[:, :d, :d]
            components = torch.eye(d * d, dtype=stress.dtype, device=stress.device).view(-1, d, d)
            moduli = _derivative(stress.sum(0), grad_u, keep_graph, components).unflatten(0, (d, d)).movedim(2, 0)
        if not keep_graph:
            stress, state = stress.detach(), {name: value.detach() for name, value in state.items()}
        return Response(stress, moduli, state)

    def density(self, grad_u: Tensor) -> Tensor:
        """Energy per reference volume: (n, 3, 3) -> (n,)."""
        raise TypeError(f"{self.kind()} defines no energy")

    def forward(self, grad_u: Tensor, *arguments: Any, method: str = "stress") -> Any:
        """`law(grad_u)` is `law.stress(grad_u)`."""
        if method == "density":
            grad_u = tensors.padded(grad_u)
        return getattr(self, method)(grad_u, *arguments)

    def _reach(self, grad_u: Tensor) -> Tensor:
        return grad_u.new_zeros(len(grad_u)) if self.coverage is None else self.coverage(grad_u)

    def _points(self, grad_u: Tensor) -> Tensor:
        if not isinstance(grad_u, Tensor) or grad_u.shape[-2:] not in ((2, 2), (3, 3)):
            given = tuple(grad_u.shape) if isinstance(grad_u, Tensor) else type(grad_u).__name__
            raise ValueError(f"grad_u must be a tensor of shape (..., 2, 2) or (..., 3, 3), not {given}")
        self.check_dimension(grad_u.shape[-1])
        device = next(self.parameters(), grad_u).device
        return tensors.batch_last(grad_u.reshape(-1, *grad_u.shape[-2:]).to(device, torch.float64))

    def _is_large(self, points: Tensor, state: State, overrides: Mapping[str, Tensor] | None) -> bool:
        """Whether to go in runs that fit the cache: not if a weight varies by point, or autograd keeps all anyway."""
        if len(points) <= 4 * _RUN or points.device.type != "cpu":
            return False
        weights = (*self.parameters(), *self.buffers(), *(overrides or {}).values())
        tracked = torch.is_grad_enabled() and any(value.requires_grad for value in (points, *state.values(), *weights))
        return not tracked and not any(len(points) in weight.shape for weight in weights)

    def _in_runs(
        self, overrides: Mapping[str, Tensor] | None, points: Tensor, state: State, dt: float, tangent: bool
    ) -> Response:
        for start in range(0, len(points), _RUN):
            run = slice(start, start + _RUN)
            part = self._call("evaluate", overrides, points[run], {k: v[run] for k, v in state.items()}, dt, tangent)
            if start == 0:
                whole = _mapped(part, lambda value: value.new_empty(*value.shape[1:], len(points)).movedim(-1, 0))
            whole.stress[run] = part.stress
            if whole.tangent is not None:
                whole.tangent[run] = part.tangent
            for name, value in part.state.items():
                whole.state[name][run] = value
        return whole

    def _call(self, method: str, overrides: Mapping[str, Tensor] | None, *arguments: Any) -> Any:
        # Newton cannot converge on float32 arithmetic, so such weights are widened on the way in.
        weights = (*self.named_parameters(), *self.named_buffers())
        changed = {n: w.double() for n, w in weights if w.is_floating_point() and w.dtype != torch.float64}
        changed |= {name: value.to(arguments[0].device) for name, value in (overrides or {}).items()}
        call: Callable[..., Any] = torch.func.functional_call
        return call(self, changed, arguments, {"method": method}) if changed else self(*arguments, method=method)


class Elastic(Law):
    """A law with an energy. Subclasses implement `density`; autograd gives stress and tangent."""

    symmetric_tangent = True

    def update(self, grad_u: Tensor, state: State, dt: float) -> tuple[Tensor, State]:
        keep_graph = torch.is_grad_enabled()
        with torch.enable_grad():
            grad_u = _tracked(grad_u)
            return _derivative(self.density(grad_u).sum(), grad_u, keep_graph), state


def _mapped(response: Response, change: Callable[[Tensor], Tensor]) -> Response:
    tangent = None if response.tangent is None else change(response.tangent)
    return Response(change(response.stress), tangent, {name: change(value) for name, value in response.state.items()})


def _tracked(grad_u: Tensor) -> Tensor:
    return grad_u if grad_u.requires_grad else grad_u.detach().requires_grad_()


def _derivative(total: Tensor, grad_u: Tensor, keep_graph: bool, directions: Tensor | None = None) -> Tensor:
    """Points are independent, so the derivative of their total holds every point's own."""
    batch, slope = () if directions is None else directions.shape[:1], None
    if total.requires_grad:
        options = {"create_graph": keep_graph, "allow_unused": True, "is_grads_batched": bool(batch)}
        (slope,) = torch.autograd.grad(total, grad_u, directions, **options)
    return grad_u.new_zeros(batch + grad_u.shape) if slope is None else slope
