"""Linear viscoelasticity at small strain."""

from collections.abc import Sequence

import torch
from torch import Tensor

from fem_ml.laws import tensors
from fem_ml.laws.base import Law, State
from fem_ml.laws.model import parameter
from fem_ml.laws.small_strain import hooke


class Viscoelastic(Law):
    """A generalised Maxwell solid with relaxation modulus E + sum of moduli exp(-t / times).

    Poisson's ratio is constant. The update is exact for strain that is linear in time over the step.
    """

    kinematics = "small"
    symmetric_tangent = True
    rate_dependent = True

    def __init__(self, E: float, nu: float, moduli: Sequence[float], times: Sequence[float]) -> None:
        super().__init__()
        self.E, self.nu = parameter("E", E, least=0), parameter("nu", nu, above=-1, most=0.499999)
        self.moduli, self.times = parameter("moduli", moduli, above=0), parameter("times", times, above=0)
        if self.moduli.ndim != 1 or self.moduli.shape != self.times.shape:
            raise ValueError("moduli and times must be lists of one length")

    def initial_state(self) -> State:
        springs = torch.zeros(self.times.shape[-1], 3, 3)
        return {"strain": torch.zeros(3, 3), "spring_strains": springs, "energy": torch.zeros(())}

    def update(self, grad_u: Tensor, state: State, dt: float) -> tuple[Tensor, State]:
        strain, age = tensors.symmetric(grad_u), dt / self.times
        mean_decay = -(-age).expm1() / age if dt > 0 else torch.ones_like(age)
        springs = tensors.scaled((-age).exp(), state["spring_strains"])
        springs = springs + tensors.scaled(mean_decay, (strain - state["strain"])[:, None])

        lasting, fading = hooke(strain, self.E, self.nu), hooke(springs, self.moduli, self.nu[..., None])
        energy = 0.5 * (tensors.contract(lasting, strain) + tensors.contract(fading, springs).sum(1))
        return lasting + fading.sum(1), {"strain": strain, "spring_strains": springs, "energy": energy}
