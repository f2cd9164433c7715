"""Algebra on batches of small matrices, (..., 2, 2) or (..., 3, 3).

Everything is elementwise along the batch. With the batch as the fastest axis in memory, that is many
times quicker than torch's LAPACK and bmm routes, and so are its derivatives.
"""

import torch
from torch import Tensor

# Freeing one large block teaches glibc to keep that much heap. Otherwise it hands each batch's
# temporaries back to the kernel, and faulting them in again takes as long as the arithmetic.
torch.empty(30 * 2**20, dtype=torch.uint8)


def batch_last(A: Tensor) -> Tensor:
    """The same values (n, ...), stored so that each component is contiguous."""
    return A.movedim(0, -1).contiguous().movedim(-1, 0)


def identity(like: Tensor) -> Tensor:
    return torch.eye(like.shape[-1], dtype=like.dtype, device=like.device)


def padded(A: Tensor) -> Tensor:
    """(n, 2, 2) -> (n, 3, 3) with zeros out of plane; (n, 3, 3) passes through."""
    if A.shape[-1] == 3:
        return A
    return torch.nn.functional.pad(A.movedim(0, -1), (0, 0, 0, 1, 0, 1)).movedim(-1, 0)


def symmetric(A: Tensor) -> Tensor:
    return 0.5 * (A + A.mT)


def trace(A: Tensor) -> Tensor:
    return A.diagonal(dim1=-2, dim2=-1).sum(-1)


def contract(A: Tensor, B: Tensor) -> Tensor:
    return (A * B).sum((-2, -1))


def scaled(factor: Tensor, A: Tensor) -> Tensor:
    """Each matrix of A times its own scalar in `factor` (...)."""
    return factor[..., None, None] * A


def deviator(A: Tensor) -> Tensor:
    return A - scaled(trace(A) / 3, identity(A))


def product(A: Tensor, B: Tensor) -> Tensor:
    A, B = (x.movedim((-2, -1), (0, 1)) for x in torch.broadcast_tensors(A, B))
    columns, rows = A[:, :, None].unbind(1), B.unbind(0)
    result = columns[0] * rows[0]
    for column, row in zip(columns[1:], rows[1:], strict=True):
        result = result.addcmul(column, row)
    return _with_fast_gradient(result).movedim((0, 1), (-2, -1))


def product_last(A: Tensor, B: Tensor) -> Tensor:
    """`product` of matrices (d, d, n), whose points are the last axis."""
    return product(A.movedim(-1, 0), B.movedim(-1, 0)).movedim(0, -1)


def _with_fast_gradient(A: Tensor) -> Tensor:
    """A itself, whose gradient will be stored as A is. Autograd would put the batch first."""
    if A.requires_grad:
        A.register_hook(lambda gradient: None if gradient is None else gradient.contiguous())
    return A


def entries(A: Tensor) -> list[tuple[Tensor, ...]]:
    """Rows of components. Unlike indexing, this has a derivative that fills no matrix with zeros."""
    flat, d = A.movedim((-2, -1), (0, 1)).flatten(0, 1).unbind(0), A.shape[-1]
    return [flat[start : start + d] for start in range(0, len(flat), d)]


def cofactor(A: Tensor) -> Tensor:
    """det(A) A^-T."""
    a = A.movedim((-2, -1), (0, 1))
    if len(a) == 2:
        return torch.stack([a[1, 1], -a[1, 0], -a[0, 1], a[0, 0]]).unflatten(0, (2, 2)).movedim((0, 1), (-2, -1))
    # Rows and columns 1, 2, 0, 1, so that all nine cyclic minors are products of shifted views.
    a = torch.cat([a[1:], a[:2]])
    a = torch.cat([a[:, 1:], a[:, :2]], 1)
    return (a[:3, :3] * a[1:, 1:]).addcmul(a[:3, 1:], a[1:, :3], value=-1).movedim((0, 1), (-2, -1))


def determinant(A: Tensor) -> Tensor:
    a = entries(A)
    if len(a) == 2:
        return (a[0][0] * a[1][1]).addcmul(a[0][1], a[1][0], value=-1)
    minors = [(a[1][j - 2] * a[2][j - 1]).addcmul(a[1][j - 1], a[2][j - 2], value=-1) for j in range(3)]
    return (a[0][0] * minors[0]).addcmul(a[0][1], minors[1]).addcmul(a[0][2], minors[2])


def inverse(A: Tensor) -> Tensor:
    return scaled(1 / determinant(A), cofactor(A).mT)


def strain(grad_u: Tensor, kinematics: str) -> Tensor:
    """The small strain, or the Green-Lagrange strain, of (..., d, d)."""
    if kinematics == "small":
        return symmetric(grad_u)
    return symmetric(grad_u) + 0.5 * product(grad_u.mT, grad_u)


def symmetric_basis(dimension: int) -> Tensor:
    """An orthonormal basis of the symmetric matrices, (3 or 6, 3, 3), zero out of plane in 2D."""
    pairs = [(0, 0), (1, 1), (0, 1), (2, 2), (0, 2), (1, 2)][: 3 * dimension - 3]
    basis = torch.zeros(len(pairs), 3, 3, dtype=torch.float64)
    for matrix, (i, j) in zip(basis, pairs, strict=True):
        matrix[i, j] = matrix[j, i] = 1.0 if i == j else 0.5**0.5
    return basis
