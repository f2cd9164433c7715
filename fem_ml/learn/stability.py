"""Keeping a network stable where the data says nothing, so that Newton's method may pass through there."""

import math

import torch
from torch import Tensor

from fem_ml.laws import tensors
from fem_ml.learn.least_squares import Misfit
from fem_ml.learn.sensitivity import stress_sensitivity

# Probes reach this many times the data's strain, but not much past a logarithmic strain that would tear.
_PROBES, _REACH, _LARGEST_LOG_STRAIN = 600, 4.0, 1.2
# The least stiffness, as a share of the shear modulus, and what falling short costs beside the data.
_MARGIN, _WEIGHT = 0.1, 2e-5
_STEP = 1e-4


class Stabilised:
    """A misfit, with a row more for each test of stability that fails at probe strains around the data.

    The tests: stress rises with strain in every direction (Hill's condition: Kirchhoff stress and
    logarithmic strain, at finite strain), and nominal stress rises under stretch along each axis and
    along all at once.
    """

    def __init__(self, misfit: Misfit, grad_u: Tensor, isotropic: bool) -> None:
        """`grad_u` (..., d, d) is the data's. The law should already have about the right modulus."""
        self.law, self._misfit = misfit.law, misfit
        self._finite, device, dimension = self.law.kinematics == "finite", grad_u.device, grad_u.shape[-1]
        sizes = tensors.strain(grad_u, self.law.kinematics).flatten(-2).norm(dim=-1).flatten()
        largest_strain = sizes.kthvalue(math.ceil(0.999 * len(sizes))).values.item()
        largest_strain = math.log1p(2 * largest_strain) / 2 if self._finite else largest_strain
        # A small-strain law may be softest at either end of its range.
        shears = largest_strain * grad_u.new_tensor([0.01] if self._finite else [0.01, _REACH])
        sheared = grad_u.new_zeros(len(shears), dimension, dimension)
        sheared[:, 0, 1] = shears
        self._modulus = (self.law.stress(sheared)[:, 0, 1] / shears).abs().min().item()

        axes = torch.eye(dimension, dtype=torch.float64).diag_embed()
        self._basis = (axes if isotropic else tensors.symmetric_basis(dimension)[:, :dimension, :dimension]).to(device)
        self._stretches = torch.cat([axes, axes.sum(0, keepdim=True) / dimension**0.5]).to(device)

        samples = torch.quasirandom.SobolEngine(len(self._basis) + 1, scramble=True, seed=0).draw(
            _PROBES, dtype=torch.float64
        )
        directions = torch.nn.functional.normalize(torch.special.ndtri(samples[:, 1:]))
        radius = min(_REACH * largest_strain, max(_LARGEST_LOG_STRAIN, 1.2 * largest_strain))
        self._probes = torch.einsum("na,aij->nij", (radius * samples[:, :1] * directions).to(device), self._basis)
        self._step = _STEP * radius

    def residual(self) -> Tensor:
        probes = self._probes[:, None]
        points, weights = self._differences(probes, self._basis, kirchhoff=True)
        stress = self.law.stress(points) @ self._deformation(points).mT
        hessian = torch.einsum("aij,nbij->nab", self._basis, stress[0] - stress[1])
        hessian = hessian.nan_to_num(0, 0, 0)
        softest = torch.einsum("na,aij->nij", torch.linalg.eigh(hessian + hessian.mT)[1][..., 0], self._basis)
        tests = [self._differences(probes, softest[:, None], kirchhoff=True)]
        tests += [self._differences(probes, self._stretches, kirchhoff=False)] * self._finite
        points, weights = (torch.cat(parts, 2).flatten(1, 2) for parts in zip(*tests, strict=True))

        shortfall = _MARGIN - (weights * self.law.stress(points)).sum((0, 2, 3))
        self._tests = points, weights, shortfall
        return torch.cat([self._misfit.residual(), _WEIGHT * shortfall.clamp(min=0).asinh()])

    def jacobian(self, names: list[str]) -> Tensor:
        (points, weights, shortfall), data = self._tests, self._misfit.jacobian(names)
        rows, failed = data.new_zeros(len(shortfall), data.shape[1]), shortfall > 0
        if failed.any():
            slopes = stress_sensitivity(self.law, names, points[:, failed].flatten(0, 1)).unflatten(0, (2, -1))
            rows[failed] = torch.einsum("snij,snijp->np", weights[:, failed], slopes)
        return torch.cat([data, rows * -_WEIGHT / (1 + shortfall[:, None] ** 2).sqrt()])

    def _differences(self, strain: Tensor, direction: Tensor, kirchhoff: bool) -> tuple[Tensor, Tensor]:
        """Two gradients (2, ..., d, d), and weights on their stresses that sum to the relative stiffness."""
        sides = strain.new_tensor([1.0, -1.0])[:, None, None, None, None]
        points = strain + sides * self._step * direction
        if self._finite:
            points = torch.linalg.matrix_exp(points.contiguous()) - tensors.identity(points)
        weights = direction @ self._deformation(points) if kirchhoff else direction.expand_as(points)
        return points, sides * weights / (2 * self._step * self._modulus)

    def _deformation(self, points: Tensor) -> Tensor:
        return tensors.identity(points) + self._finite * points
