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
from fem_ml.laws.jet import Jet
from fem_ml.laws.model import parameter
from fem_ml.laws.perceptron import Perceptron

# Small-strain energies become quadratic below this share of the strain scale.
_SMOOTHING = 1e-3


class EnergyNetwork(InvariantLaw):
    """A learned classical energy, the base, corrected by a network. It is objective and free of stress at rest.

    With `kinematics="finite"` the base is neo-Hookean and the network adds to it. With "small" the base
    is quadratic and the network multiplies it; that network sees the strain's direction and the
    logarithm of its size, which may span decades. Untrained, the correction is small.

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
        else:
            features = components + (1 if small else 3)
            self.stiffness_root = nn.Parameter(torch.eye(components, dtype=torch.float64) * (1 if small else 0.2))
        if isotropic or not small:
            self.log_moduli = nn.Parameter(torch.tensor([0.0, 1.0] if small else [0.0, 0.5, 0.0], dtype=torch.float64))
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
        corrected = self._multiplied if self.kinematics == "small" else self._added
        return corrected(base, features) * (self.modulus * self.strain_scale**2)

    def _multiplied(self, base: Any, features: list[tuple[Any, int]]) -> Any:
        log_size = (base + _SMOOTHING**2).log() * 0.5
        shrink = (-log_size).exp()
        directions = [value * shrink**degree for value, degree in features]
        return base * (self.network([log_size * 0.5, *directions]) + log_size * self.exponent).exp()

    def _added(self, base: Any, features: list[tuple[Any, int]]) -> Any:
        """Without the network's value at rest, and its slopes there by features that are linear in strain."""
        rest = self.network(Jet.variables(list(self.basis.new_zeros(len(features), 1)), second_order=False))
        linear = [value * -rest.first[i] for i, (value, degree) in enumerate(features) if degree == 1]
        return sum(linear, base + self.network([value for value, _ in features]) - rest.value)

    # Each of these gives the base energy, and features with their degrees in the strain, in scaled units.

    def _small_isotropic(self, trace: Any, square: Any, cube: Any) -> tuple[Any, list[tuple[Any, int]]]:
        shear, bulk = self.log_moduli.exp()
        trace, square = trace / self.strain_scale, square / self.strain_scale**2
        base = square * shear + trace * trace * (bulk / 2 - shear / 3)
        # In a plane, the first two invariants fix the third.
        return base, [(trace, 1)] + ([(cube / self.strain_scale**3, 3)] if self.setting == "3d" else [])

    def _finite_isotropic(self, I1: Any, I2: Any, J: Any) -> tuple[Any, list[tuple[Any, int]]]:
        shear, bulk, barrier = self.log_moduli.exp()
        unit, log_J = 1 / self.strain_scale, J.log()
        first = (I1 * (log_J * (-2 / 3)).exp() - 3) * unit**2
        second = (I2 * (log_J * (-4 / 3)).exp() - 3) * unit**2
        dilatation = (J - 1) * unit
        base = first * (shear / 2) + dilatation * dilatation * (bulk / 2) + (J - 1 - log_J) * (barrier * unit**2)
        return base, [(first, 2), (second, 2), (dilatation, 1)]

    def _anisotropic(self, strain: Sequence[Any]) -> tuple[Any, list[tuple[Any, int]]]:
        scaled = [component / self.strain_scale for component in strain]
        rows = [sum(scaled[j] * row[j] for j in range(i + 1)) for i, row in enumerate(self.stiffness_root)]
        base, features = sum(row * row for row in rows), [(component, 1) for component in scaled]
        if self.kinematics == "small":
            return base, features
        # A quadratic alone would let the material collapse, so the isotropic energy stays underneath.
        matrix, invariants = self._finite_isotropic(*_invariants_of_green_strain(strain))
        return base + matrix, features + invariants


def _invariants_of_green_strain(components: Sequence[Any]) -> tuple[Any, Any, Any]:
    """I1, I2 and J, from the 3 or 6 components on `tensors.symmetric_basis`."""
    e_xx, e_yy, e_xy, e_zz, e_xz, e_yz = (*components, 0.0, 0.0, 0.0)[:6]
    xx, yy, zz = (2 * e + 1 for e in (e_xx, e_yy, e_zz))
    xy, xz, yz = (2**0.5 * e for e in (e_xy, e_xz, e_yz))
    minors = yy * zz - yz * yz, xx * zz - xz * xz, xx * yy - xy * xy
    determinant = xx * minors[0] + xy * (2 * xz * yz - xy * zz) - yy * xz * xz
    return xx + yy + zz, sum(minors), determinant**0.5
