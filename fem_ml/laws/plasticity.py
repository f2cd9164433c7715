"""Von Mises plasticity at small strain."""

import torch
from torch import Tensor

from fem_ml.laws import tensors
from fem_ml.laws.base import Law, State
from fem_ml.laws.model import parameter
from fem_ml.laws.small_strain import hooke


class J2Plasticity(Law):
    """Radial return with linear isotropic and kinematic hardening.

    In uniaxial tension, stress = yield_stress + (hardening + kinematic_hardening) * plastic strain.
    """

    kinematics = "small"
    symmetric_tangent = True

    def __init__(
        self, E: float, nu: float, yield_stress: float, hardening: float = 0.0, kinematic_hardening: float = 0.0
    ) -> None:
        super().__init__()
        self.E, self.nu = parameter("E", E, above=0), parameter("nu", nu, above=-1, most=0.499999)
        self.yield_stress = parameter("yield_stress", yield_stress, above=0)
        self.hardening = parameter("hardening", hardening, least=0)
        self.kinematic_hardening = parameter("kinematic_hardening", kinematic_hardening, least=0)

    def initial_state(self) -> State:
        zero = torch.zeros(())
        return {"plastic_strain": torch.zeros(3, 3), "equivalent_plastic_strain": zero, "energy": zero}

    def update(self, grad_u: Tensor, state: State, dt: float) -> tuple[Tensor, State]:
        strain, mu = tensors.symmetric(grad_u), self.E / (2 + 2 * self.nu)
        plastic, accumulated = state["plastic_strain"], state["equivalent_plastic_strain"]
        trial = tensors.scaled(2 * mu, tensors.deviator(strain) - plastic)
        trial = trial - tensors.scaled(2 / 3 * self.kinematic_hardening, plastic)
        radius = self.yield_stress + self.hardening * accumulated

        # The margin makes a point that rests on the yield surface start its next step as elastic.
        squared = 1.5 * tensors.contract(trial, trial)
        yielding = squared > radius**2 * (1 + 1e-12)
        von_mises = torch.where(yielding, squared, 1.0).sqrt()
        flow = torch.where(yielding, von_mises - radius, 0.0) / (3 * mu + self.hardening + self.kinematic_hardening)

        plastic = plastic + tensors.scaled(1.5 * flow / von_mises, trial)
        stress = hooke(strain - plastic, self.E, self.nu)
        return stress, {
            "plastic_strain": plastic,
            "equivalent_plastic_strain": accumulated + flow,
            "energy": 0.5 * tensors.contract(stress, strain - plastic),
        }
