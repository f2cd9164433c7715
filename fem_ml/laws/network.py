"""Strain energy as a neural network."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from fem_ml.laws import tensors
from fem_ml.laws.base import Kinematics, Setting
from fem_ml.laws.custom import checked
from fem_ml.laws.invariant_law import InvariantLaw
from fem_ml.laws.invariants import Invariants, StrainComponents
from fem_ml.laws.model import parameter
from fem_ml.laws.perceptron import Perceptron

# Small-strain energies become quadratic below this share of the strain scale.
_SMOOTHING = 1e-3


class EnergyNetwork(InvariantLaw):
    """W = modulus * base(strain) * exp(network(strain)), for `kinematics` "finite" or "small".

    The base is a learned elastic energy that vanishes with its slope at zero strain: neo-Hookean at
    finite strain, otherwise quadratic. So W is positive, objective and free of stress at rest whatever
    the weights, and an untrained network is a usable material. At small strain the network sees the
    logarithm of the strain's size, which may span decades, and its direction.

    `modulus` (stress units) and `strain_scale` set the units that the weights work in.
    """

    modulus: Tensor
    strain_scale: Tensor
    basis: Tensor

    def __init__(
        self,
        hidden: Sequence[int] = (32, 32),
        kinematics: Kinematics = "finite",
        isotropic: bool = True,
        setting: Setting = "3d",
        modulus: float = 1.0,
        strain_scale: float = 1.0,
        seed: int = 0,
    ) -> None:
        super().__init__()
        if setting not in ("3d", "plane-strain", "plane-stress"):
            raise ValueError(f"setting must be '3d', 'plane-strain' or 'plane-stress', not {setting!r}")
        self.kinematics, self.isotropic, self.setting = checked(kinematics), isotropic, setting
        self.register_buffer("modulus", parameter("modulus", modulus, above=0).detach())
        self.register_buffer("strain_scale", parameter("strain_scale", strain_scale, above=0).detach())
        self.register_buffer("basis", tensors.symmetric_basis(3 if setting == "3d" else 2), persistent=False)

        small, components = kinematics == "small", len(self.basis)
        if isotropic:
            features = 2 if small and setting != "3d" else 3
            self.log_moduli = nn.Parameter(torch.tensor([0.0, 1.0], dtype=torch.float64))
        else:
            features = components + small
            self.stiffness_root = nn.Parameter(torch.eye(components, dtype=torch.float64))
        if small:
            self.exponent = nn.Parameter(torch.zeros((), dtype=torch.float64))
        # Seeded, so that every rank of an MPI run builds the same material.
        self.network = Perceptron(features, hidden, torch.Generator().manual_seed(seed))

    def invariants(self, grad_u: Tensor) -> Invariants:
        if self.isotropic:
            return super().invariants(grad_u)
        return StrainComponents(grad_u, self.kinematics, self.basis)

    def potential(self, *invariants: Any) -> Any:
        if not self.isotropic:
            base, features = self._anisotropic(invariants)
        elif self.kinematics == "small":
            base, features = self._small_isotropic(*invariants)
        else:
            base, features = self._finite_isotropic(*invariants)
        if self.kinematics == "small":
            log_size = (base + _SMOOTHING**2).log() * 0.5
            shrink = (-log_size).exp()
            directions = [value * shrink**order for value, order in features]
            exponent = self.network([log_size * 0.5, *directions]) + log_size * self.exponent
        else:
            exponent = self.network([value for value, _ in features])
        return base * exponent.exp() * (self.modulus * self.strain_scale**2)

    # Each of these gives the base energy, and features with their degrees in the strain, in scaled units.

    def _small_isotropic(self, trace: Any, square: Any, cube: Any) -> tuple[Any, list[tuple[Any, int]]]:
        shear, bulk = self.log_moduli.exp()
        trace, square = trace / self.strain_scale, square / self.strain_scale**2
        base = square * shear + trace * trace * (bulk / 2 - shear / 3)
        # In a plane, the first two invariants fix the third.
        return base, [(trace, 1)] + ([(cube / self.strain_scale**3, 3)] if self.setting == "3d" else [])

    def _finite_isotropic(self, I1: Any, I2: Any, J: Any) -> tuple[Any, list[tuple[Any, int]]]:
        shear, bulk = self.log_moduli.exp()
        unit, log_J = 1 / self.strain_scale, J.log()
        first = (I1 * (log_J * (-2 / 3)).exp() - 3) * unit**2
        second = (I2 * (log_J * (-4 / 3)).exp() - 3) * unit**2
        dilatation = log_J * unit
        base = first * (shear / 2) + (J - 1) * dilatation * (unit * bulk / 2)
        return base, [((first + 1).log(), 0), ((second + 1).log(), 0), (dilatation, 1)]

    def _anisotropic(self, strain: Sequence[Any]) -> tuple[Any, list[tuple[Any, int]]]:
        strain = [component / self.strain_scale for component in strain]
        rows = [sum(strain[j] * row[j] for j in range(i + 1)) for i, row in enumerate(self.stiffness_root)]
        return sum(row * row for row in rows), [(component, 1) for component in strain]
