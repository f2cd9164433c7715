"""Thin sheets: a 3D law, with the thickness strain that leaves its faces free of traction."""

import torch
from torch import Tensor

from fem_ml.laws import tensors
from fem_ml.laws.base import Elastic, Law, Response, State
from fem_ml.laws.invariant_law import InvariantLaw

_ITERATIONS = 60
# One more Newton step follows, which squares this.
_TOLERANCE = 1e-8


class Sheet(Law):
    """A 3D law seen in its plane. Subclasses say what happens across the thickness."""

    setting = "plane-stress"

    def __init__(self, law: Law) -> None:
        super().__init__()
        self.law = law
        self.kinematics, self.rate_dependent = law.kinematics, law.rate_dependent
        self.symmetric_tangent = law.symmetric_tangent

    def completed(self, grad_u: Tensor) -> Tensor:
        """The 3D gradient (n, 3, 3) that goes with the in-plane part of grad_u."""
        raise NotImplementedError

    def initial_state(self) -> State:
        return self.law.initial_state()

    def density(self, grad_u: Tensor) -> Tensor:
        return self.law.density(self.completed(grad_u))

    def _reach(self, grad_u: Tensor) -> Tensor:
        if self.law.coverage is None:
            return super()._reach(grad_u)
        return self.law.coverage(self.completed(grad_u))

    def _isochoric_column(self, grad_u: Tensor) -> Tensor:
        """The third column (n, 3) of the gradient that keeps the volume."""
        plane = grad_u[:, :2, :2]
        if self.kinematics == "small":
            thickness = -tensors.trace(plane)
        else:
            thickness = 1 / tensors.determinant(plane + tensors.identity(plane)) - 1
        return thickness[:, None] * plane.new_tensor([0, 0, 1])


class IncompressibleSheet(Sheet, Elastic):
    """The thickness keeps the volume, and the pressure follows from it."""

    def completed(self, grad_u: Tensor) -> Tensor:
        return _with_column(grad_u, self._isochoric_column(grad_u))

    def evaluate(self, grad_u: Tensor, state: State, dt: float, tangent: bool) -> Response:
        law = self.law
        if isinstance(law, InvariantLaw) and self.kinematics == "finite":
            return law.differentiated(lambda *plane: law.potential(*law.thinned(*plane)), grad_u, tangent)
        return super().evaluate(grad_u, state, dt, tangent)


class PlaneStress(Sheet):
    """Newton's method at each point on the third column of the gradient. NaN where it fails."""

    def completed(self, grad_u: Tensor) -> Tensor:
        return self._relaxed(grad_u, {}, 0.0)

    def evaluate(self, grad_u: Tensor, state: State, dt: float, tangent: bool) -> Response:
        stress, A, state = self.law.evaluate(self._relaxed(grad_u, state, dt), state, dt, tangent)
        if A is not None:
            compliance = tensors.inverse(A[:, :, 2, :, 2])
            A = A[:, :2, :2, :2, :2] - torch.einsum(
                "nija,nab,nbkl->nijkl", A[:, :2, :2, :, 2], compliance, A[:, :, 2, :2, :2]
            )
        return Response(stress[:, :2, :2], A, state)

    def _relaxed(self, grad_u: Tensor, state: State, dt: float) -> Tensor:
        with torch.no_grad():
            column, compliance = self._solve(grad_u.detach(), state, dt)
        # The last step runs under autograd, which gives the root its implicit derivatives.
        traction = self.law.evaluate(_with_column(grad_u, column), state, dt, False).stress[:, :, 2]
        return _with_column(grad_u, column - (compliance * traction[:, None]).sum(-1))

    def _solve(self, grad_u: Tensor, state: State, dt: float) -> tuple[Tensor, Tensor]:
        column = accepted = 0.5 * self._isochoric_column(grad_u)
        size = grad_u.abs().amax((1, 2))[:, None] + (1e-6 if self.kinematics == "finite" else 0)
        smallest = torch.full_like(size, torch.inf)
        for _ in range(_ITERATIONS):
            stress, A, _state = self.law.evaluate(_with_column(grad_u, column), state, dt, True)
            assert A is not None
            traction, compliance = stress[:, :, 2], tensors.inverse(A[:, :, 2, :, 2])
            step = (compliance * traction[:, None]).sum(-1)
            done = _length(step) <= _TOLERANCE * (size + _length(column))
            better = _length(traction) < smallest
            if (done | (~better & smallest.isinf())).all():
                break
            accepted = torch.where(better, column, accepted)
            smallest = torch.where(better, _length(traction), smallest)
            column = torch.where(done, column, torch.where(better, column - step, (column + accepted) / 2))
        return torch.where(done, column, torch.nan), compliance


def _length(vectors: Tensor) -> Tensor:
    return vectors.abs().amax(-1, keepdim=True)


def _with_column(grad_u: Tensor, column: Tensor) -> Tensor:
    return tensors.padded(grad_u[:, :2, :2]) + column[:, :, None] * column.new_tensor([0, 0, 1])
