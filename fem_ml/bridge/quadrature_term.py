"""A stress anywhere in an integrand: FFCx assembles it from values at the quadrature points."""

from torch import Tensor
from ufl import as_tensor, indices

from fem_ml.bridge.points import Chunk, MaterialPoints, store


class QuadratureTerm:
    """Stand-ins for a stress: `value` in the residual, and `linearised` in the form to differentiate."""

    def __init__(self, points: MaterialPoints) -> None:
        self.points = points
        gradient = points.stress.gradient
        self.gradient = points.sampler(gradient)
        self.value, self._at = (points.rule.function(points.mesh, gradient.ufl_shape) for _ in range(2))
        self._tangent = points.rule.function(points.mesh, 2 * gradient.ufl_shape)
        i, j, k, l = indices(4)
        self.linearised = self.value + as_tensor(self._tangent[i, j, k, l] * (gradient - self._at)[k, l], (i, j))

    def refresh(self) -> None:
        self.points.refresh()

    def update(self, tangent: bool) -> None:
        """Evaluate the law at the current displacement."""
        for chunk in self.points.chunks:
            grad_u = self.gradient(chunk)
            response = self.points.respond(chunk, grad_u, tangent)
            self.take(chunk, response.stress)
            if response.tangent is not None:
                store(self._at, chunk, grad_u)
                store(self._tangent, chunk, response.tangent)

    def take(self, chunk: Chunk, stress: Tensor) -> None:
        store(self.value, chunk, stress)
