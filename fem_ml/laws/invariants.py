"""The scalars of a deformation that energies are written in, with their derivatives in closed form.

Points are the last axis here: a matrix is (d, d, n), and a tangent is (d, d, d, d, n). 2D is plane strain.
"""

from collections.abc import Mapping
from functools import cached_property
from itertools import combinations_with_replacement
from typing import Protocol

import torch
from torch import Tensor

from fem_ml.laws import tensors
from fem_ml.laws.jet import Number
from fem_ml.laws.spectrum import Spectrum
from fem_ml.laws.tensors import product_last


class Invariants(Protocol):
    values: list[Tensor]

    def gradient(self, index: int) -> Tensor:
        """d value / d grad_u, (d, d, n) or (d, d, 1)."""

    def add_curvature(self, tangent: Tensor, slopes: Mapping[int, Number]) -> None:
        """Add each value's second derivative, times its slope, to `tangent`."""


class FiniteIsotropic:
    """I1 = tr C, I2 = tr cof C and J = det F."""

    def __init__(self, grad_u: Tensor) -> None:
        F = grad_u + tensors.identity(grad_u)
        self.F, self.cofactor = F.movedim(0, -1), tensors.cofactor(F).movedim(0, -1)
        volume_ratio = (self.F[0] * self.cofactor[0]).sum(0)
        I1 = _squared(self.F)
        in_plane = len(self.F) == 2
        self.values = (
            [I1 + 1, I1 + volume_ratio**2, volume_ratio] if in_plane else [I1, _squared(self.cofactor), volume_ratio]
        )

    @cached_property
    def C(self) -> Tensor:
        return product_last(self.F.transpose(0, 1), self.F)

    def gradient(self, index: int) -> Tensor:
        if index == 1:
            return 2 * (self.values[0] * self.F - product_last(self.F, self.C))
        return self.cofactor if index == 2 else 2 * self.F

    def add_curvature(self, tangent: Tensor, slopes: Mapping[int, Number]) -> None:
        I1, _, J = self.values[:3]
        if 2 in slopes:
            _add_minors(tangent, self.cofactor, slopes[2] / J)
        if 1 in slopes:
            twice = 2 * slopes[1]
            _add_minors(tangent, self.F, twice, weight=2)
            _add_on_diagonal(tangent, 0, -twice * self.C)
            _add_on_diagonal(tangent, 1, -twice * product_last(self.F, self.F.transpose(0, 1)))
        tangent.flatten(2, 3).flatten(0, 1).diagonal().mT.add_(2 * (slopes.get(0, 0) + slopes.get(1, 0) * I1))


class Fibred(FiniteIsotropic):
    """Those, and the squared stretch of each unit direction (m, 3), or (n, m, 3) where they vary."""

    def __init__(self, grad_u: Tensor, directions: Tensor) -> None:
        super().__init__(grad_u)
        d = len(self.F)
        columns = list(directions.movedim(0, -1) if directions.ndim == 3 else directions[..., None])
        self._directions = [n[:d] for n in columns]
        self._images = [(self.F * n).sum(1) for n in self._directions]
        self.values += [(f * f).sum(0) + n[d:].square().sum(0) for f, n in zip(self._images, columns, strict=True)]

    def gradient(self, index: int) -> Tensor:
        if index < 3:
            return super().gradient(index)
        return 2 * self._images[index - 3][:, None] * self._directions[index - 3]

    def add_curvature(self, tangent: Tensor, slopes: Mapping[int, Number]) -> None:
        super().add_curvature(tangent, slopes)
        for index, n in enumerate(self._directions, 3):
            if index in slopes:
                _add_on_diagonal(tangent, 0, 2 * slopes[index] * n[:, None] * n)


class PowerSums(FiniteIsotropic):
    """I1, I2, J, and tr C^p for each of the powers (m,), or (n, m) where they vary."""

    def __init__(self, grad_u: Tensor, powers: Tensor) -> None:
        super().__init__(grad_u)
        self._spectrum = Spectrum(self.C, powers)
        self._axes, self._images = self._spectrum.axes.transpose(0, 1), product_last(self.F, self._spectrum.axes)
        self.values += list(self._spectrum.traces() + (3 - len(self.F)))

    def gradient(self, index: int) -> Tensor:
        if index < 3:
            return super().gradient(index)
        return product_last(self._images, product_last(2 * self._spectrum.gradient(index - 3), self._axes))

    def add_curvature(self, tangent: Tensor, slopes: Mapping[int, Number]) -> None:
        super().add_curvature(tangent, slopes)
        axes, images = self._axes, self._images.transpose(0, 1)
        first, second = (
            torch.stack([2 * slopes[index] * term for index, term in enumerate(terms, 3)]).sum(0)
            for terms in (self._spectrum.slopes, self._spectrum.curvatures)
        )
        _add_on_diagonal(tangent, 0, product_last(axes.transpose(0, 1) * first, axes))
        for a, b in combinations_with_replacement(range(len(axes)), 2):
            mode = (images[a, :, None] * axes[b]).addcmul(images[b, :, None], axes[a])
            tangent.addcmul_(mode[:, :, None, None], mode * second[a, b], value=0.5 if a == b else 1)


class SmallIsotropic:
    """tr eps, tr eps^2 and tr eps^3."""

    def __init__(self, grad_u: Tensor) -> None:
        self.strain = tensors.symmetric(grad_u).movedim(0, -1)
        self.square = product_last(self.strain, self.strain)
        self.identity = tensors.identity(grad_u)[..., None]
        self.values = [self.strain.diagonal().mT.sum(0), _squared(self.strain), (self.square * self.strain).sum((0, 1))]

    def gradient(self, index: int) -> Tensor:
        return (index + 1) * (self.identity, self.strain, self.square)[index]

    def add_curvature(self, tangent: Tensor, slopes: Mapping[int, Number]) -> None:
        matrix = 0.5 * slopes.get(1, 0) * self.identity
        if 2 in slopes:
            matrix = matrix + 1.5 * slopes[2] * self.strain
        for view in (tangent, tangent.transpose(2, 3)):
            _add_on_diagonal(view, 0, matrix)
            _add_on_diagonal(view, 1, matrix)


class StrainComponents:
    """The strain's components on an orthonormal basis (m, 3, 3), for materials with no symmetry."""

    def __init__(self, grad_u: Tensor, kinematics: str, basis: Tensor) -> None:
        d = grad_u.shape[-1]
        self.basis = basis[:, :d, :d, None]
        self.F = (grad_u + tensors.identity(grad_u)).movedim(0, -1) if kinematics == "finite" else None
        self.values = list(torch.einsum("aij,nij->an", basis[:, :d, :d], tensors.strain(grad_u, kinematics)))

    def gradient(self, index: int) -> Tensor:
        return self.basis[index] if self.F is None else product_last(self.F, self.basis[index])

    def add_curvature(self, tangent: Tensor, slopes: Mapping[int, Number]) -> None:
        if self.F is not None:
            for index, slope in slopes.items():
                _add_on_diagonal(tangent, 0, slope * self.basis[index])


def _squared(A: Tensor) -> Tensor:
    return (A * A).sum((0, 1))


def _add_minors(tangent: Tensor, A: Tensor, factor: Number, weight: int = 1) -> None:
    """tangent_ijkl += factor (weight A_ij A_kl - A_il A_kj)."""
    B = factor * A
    tangent.addcmul_(A[:, :, None, None], B, value=weight)
    tangent.transpose(1, 3).addcmul_(A[:, :, None, None], B, value=-1)


def _add_on_diagonal(tangent: Tensor, axis: int, A: Tensor) -> None:
    """tangent_ijkl += delta_ik A_jl for axis 0, or A_ik delta_jl for axis 1."""
    tangent.diagonal(dim1=axis, dim2=axis + 2).movedim(-1, 0).add_(A)
