"""Energies of a few invariants: the fast route to stress and tangent."""

from collections.abc import Callable
from functools import reduce
from typing import Any

import torch
from torch import Tensor

from fem_ml.laws.base import Elastic, Response, State
from fem_ml.laws.invariants import FiniteIsotropic, Invariants, SmallIsotropic
from fem_ml.laws.jet import Jet


class InvariantLaw(Elastic):
    """An energy written in invariants. Subclasses set `kinematics` and implement `potential`.

    Only the scalar formula is differentiated; the invariants' own derivatives are known.
    """

    def potential(self, *invariants: Any) -> Any:
        """Energy of (I1, I2, J) at finite strain, or of (tr eps, tr eps^2, tr eps^3) at small strain.

        Use + - * / ** and the methods `log`, `exp` and `relu`. A power other than a positive int needs a
        positive base.
        """
        raise NotImplementedError

    def invariants(self, grad_u: Tensor) -> Invariants:
        return FiniteIsotropic(grad_u) if self.kinematics == "finite" else SmallIsotropic(grad_u)

    def density(self, grad_u: Tensor) -> Tensor:
        return self.potential(*self.invariants(grad_u).values)

    def evaluate(self, grad_u: Tensor, state: State, dt: float, tangent: bool) -> Response:
        return self.differentiated(self.potential, grad_u, tangent)

    def thinned(self, *invariants: Any) -> list[Any]:
        """From the finite-strain invariants of a plane, those of a sheet whose thickness keeps its volume."""
        I1, _, J, *others = invariants
        across = J**-2.0
        return [I1 - 1 + across, (I1 - 1) * across + J**2, J * 0.0 + 1, *others]

    def differentiated(self, potential: Callable[..., Jet], grad_u: Tensor, tangent: bool) -> Response:
        """Stress and tangent of any function of this law's invariants."""
        n, d = grad_u.shape[:2]
        invariants = self.invariants(grad_u)
        energy: Jet = potential(*Jet.variables(invariants.values, second_order=tangent))
        gradients = {index: invariants.gradient(index) for index in energy.first}
        stress = reduce(torch.add, (slope * gradients[index] for index, slope in energy.first.items()))
        stress = stress.expand(d, d, n).movedim(-1, 0)
        if energy.second is None:
            return Response(stress, None, {})

        moduli = grad_u.new_zeros(d, d, d, d, n)
        for index, gradient in gradients.items():
            row = [value * gradients[sum(pair) - index] for pair, value in energy.second.items() if index in pair]
            if row:
                moduli.addcmul_(gradient[:, :, None, None], reduce(torch.add, row))
        invariants.add_curvature(moduli, energy.first)
        return Response(stress, moduli.movedim(-1, 0), {})
