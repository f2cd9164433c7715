"""Classical elasticity at small strain."""

from typing import Any

import torch
from torch import Tensor

from fem_ml.laws import tensors
from fem_ml.laws.base import Elastic, Response, Setting, State
from fem_ml.laws.invariant_law import InvariantLaw
from fem_ml.laws.model import parameter


def unit_stiffness_norm(trace: Any, square: Any, nu: Tensor, incompressible: bool = False) -> Any:
    """eps : C : eps from tr eps and eps : eps, with C isotropic and of unit Young's modulus."""
    lateral = -1 / 3 if incompressible else nu / (1 - 2 * nu)
    return (square + trace * trace * lateral) / (1 + nu)


def hooke(strain: Tensor, E: Tensor, nu: Tensor) -> Tensor:
    """Stress (..., 3, 3) of an isotropic linear material."""
    pressure = tensors.scaled(nu / (1 - 2 * nu) * tensors.trace(strain), tensors.identity(strain))
    return tensors.scaled(E / (1 + nu), strain + pressure)


class Linear(InvariantLaw):
    """Hooke's law, with Young's modulus E and Poisson's ratio nu (0.5 in plane stress only)."""

    kinematics = "small"

    def __init__(self, E: float, nu: float) -> None:
        super().__init__()
        self.E, self.nu = parameter("E", E, above=0), parameter("nu", nu, above=-1, most=0.5)
        self.incompressible = bool(nu == 0.5)

    def potential(self, *invariants: Any) -> Any:
        return unit_stiffness_norm(invariants[0], invariants[1], self.nu, self.incompressible) * (self.E / 2)


class PowerLaw(InvariantLaw):
    """W = K e^(n+1) / (n+1), with e^2 = eps : C : eps, so that uniaxial stress is K eps^n.

    C is the isotropic stiffness of unit Young's modulus and Poisson's ratio nu (0.5 in plane stress
    only). To give the unstrained state a finite, non-zero tangent, e^2 has `REGULARISATION`^2 added.
    """

    kinematics = "small"
    REGULARISATION = 1e-8

    def __init__(self, K: float, n: float, nu: float) -> None:
        super().__init__()
        self.K, self.n = parameter("K", K, above=0), parameter("n", n, above=0)
        self.nu = parameter("nu", nu, above=-1, most=0.5)
        self.incompressible = bool(nu == 0.5)

    def potential(self, *invariants: Any) -> Any:
        norm = unit_stiffness_norm(invariants[0], invariants[1], self.nu, self.incompressible)
        floor, power = self.REGULARISATION**2, (self.n + 1) / 2
        return ((norm + floor) ** power - floor**power) * (self.K / (self.n + 1))


class AnisotropicLinear(Elastic):
    """stress_ij = C_ijkl eps_kl, with C of shape (3, 3, 3, 3), or (2, 2, 2, 2) and a 2D `setting`."""

    kinematics = "small"

    def __init__(self, C: Any, setting: Setting = "3d") -> None:
        super().__init__()
        self.C, self.setting = parameter("C", C), setting
        if setting not in ("3d", "plane-strain", "plane-stress"):
            raise ValueError(f"setting must be '3d', 'plane-strain' or 'plane-stress', not {setting!r}")
        C, d = self.C.detach().double(), 3 if setting == "3d" else 2
        if C.shape != (d,) * 4:
            raise ValueError(f"C must be a full tensor of shape {(d,) * 4} in {setting}, not {tuple(C.shape)}")
        if any((C - C.permute(axes)).norm() > 1e-6 * C.norm() for axes in ((1, 0, 2, 3), (2, 3, 0, 1))):
            raise ValueError("C must have the symmetries C_ijkl = C_jikl = C_klij")
        basis = tensors.symmetric_basis(d)[:, :d, :d].to(C)
        if torch.linalg.eigvalsh(torch.einsum("aij,ijkl,bkl->ab", basis, C, basis))[0] <= 0:
            raise ValueError("C must be positive definite")

    def density(self, grad_u: Tensor) -> Tensor:
        d = self.C.shape[-1]
        strain = tensors.symmetric(grad_u[:, :d, :d])
        return 0.5 * tensors.contract(strain, torch.einsum("...ijkl,...kl->...ij", self.C, strain))

    def evaluate(self, grad_u: Tensor, state: State, dt: float, tangent: bool) -> Response:
        d = grad_u.shape[-1]
        C = self.C[..., :d, :d, :d, :d]
        # Only the symmetric part acts, so that training keeps C's symmetries.
        for axes in ((-1, -2), (-3, -4)):
            C = (C + C.transpose(*axes)) / 2
        C = (C + C.movedim((-2, -1), (-4, -3))) / 2
        moduli = tensors.batch_last(C.expand(len(grad_u), d, d, d, d)) if tangent else None
        return Response(torch.einsum("...ijkl,...kl->...ij", C, grad_u), moduli, {})
