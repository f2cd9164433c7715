"""The usual term, weight * inner(stress, grad(v)) * dx, assembled with matrix products."""

import numba
import numpy as np
import torch
from dolfinx import fem
from torch import Tensor
from ufl.core.expr import Expr

from fem_ml.bridge.insertion import AddBlocks, add_nodal_forces
from fem_ml.bridge.points import Chunk, MaterialPoints
from fem_ml.bridge.quadrature import reference_gradient, shape_gradients

# Pulled-back tangents go through the matrix product in tiles that fit a core's own cache.
_TILE_VALUES = 64_000


def suits(space: fem.FunctionSpace) -> bool:
    """Whether the space is one scalar element for each direction, on a mesh that fills its space."""
    mesh, element = space.mesh, space.ufl_element()
    blocked = not element.is_mixed and element.block_size == mesh.topology.dim == mesh.geometry.dim
    return blocked and not space.element.needs_dof_transformations


class VirtualWork:
    """Forces and stiffness of one stress.

    Stress and tangent are pulled back to the reference cell. There all cells share their shape
    functions, so a whole chunk's element matrices are one matrix product.
    """

    def __init__(self, points: MaterialPoints, u: fem.Function, weight: Expr) -> None:
        self.points, self._u, self._weight = points, u, points.sampler(weight)
        self._nodes = u.function_space.dofmap.list
        self._shapes = shapes = shape_gradients(u.function_space.element.basix_element, points.rule)
        d, _, nodes = shapes.shape
        self._d = d
        a, b = np.triu_indices(nodes, 0 if points.law.symmetric_tangent else -nodes)
        self._pairs = np.empty((nodes, nodes), np.int64)
        self._pairs[b, a] = ~np.arange(len(a))
        self._pairs[a, b] = np.arange(len(a))
        self._shape_products = (shapes[:, None, :, a] * shapes[None, :, :, b]).flatten(0, 2)
        self._weights: dict[int, Tensor] = {}

    def refresh(self) -> None:
        self.points.refresh()
        self._weights = {id(chunk): (chunk.volume * self._weight(chunk)).contiguous() for chunk in self.points.chunks}

    def gradient(self, chunk: Chunk, values: np.ndarray | None = None) -> Tensor:
        """The gradient (q, c, d, d) of u, or of other dof values on its space."""
        values = self._u.x.array if values is None else values
        reference = reference_gradient(self._shapes, values.reshape(-1, self._d), self._nodes[chunk.cells])
        gradient = reference.new_empty(self._d, self._d, *chunk.volume.shape)
        _contract(reference.transpose(1, 2)[:, :, None], chunk.inverse_jacobian, gradient)
        return gradient.permute(2, 3, 0, 1)

    def add_residual(self, forces: np.ndarray, gap: np.ndarray | None) -> None:
        """Add the nodal forces, linearised over `gap`: the way that Dirichlet values have yet to go."""
        for chunk in self.points.chunks:
            shift = None if gap is None else self.gradient(chunk, gap)
            lifted = shift is not None and bool(shift.any())
            stress, tangent, _ = self.points.respond(chunk, self.gradient(chunk), lifted)
            if tangent is not None and shift is not None:
                stress = stress + (tangent * shift[:, :, None, None]).sum((-2, -1))
            self.add_forces(forces, chunk, stress)

    def add_forces(self, forces: np.ndarray, chunk: Chunk, stress: Tensor) -> None:
        """Add the nodal forces of stress (q, c, d, d) to the dof values `forces`."""
        d, (q, c) = self._d, chunk.volume.shape
        weighted = (chunk.inverse_jacobian * self._weights[id(chunk)]).transpose(0, 1)
        flux = stress.new_empty(d, q, d, c)
        _contract(weighted[:, :, :, None], stress.permute(3, 0, 2, 1), flux)
        local = self._shapes.flatten(0, 1).T @ flux.view(d * q, d * c)
        add_nodal_forces(forces, self._nodes[chunk.cells], local.view(-1, d, c).numpy())

    def add_stiffness(self, add_blocks: AddBlocks) -> None:
        d = self._d
        for chunk in self.points.chunks:
            tangent = self.points.respond(chunk, self.gradient(chunk), True).tangent
            assert tangent is not None
            q, c = chunk.volume.shape
            inputs = tangent.permute(2, 3, 4, 5, 0, 1).contiguous(), chunk.inverse_jacobian, self._weights[id(chunk)]
            A, K, weights = (x.numpy() for x in inputs)
            size = max(16, _TILE_VALUES // (d**4 * q))
            for start in range(0, c, size):
                cells = chunk.cells[start : start + size]
                pulled = torch.from_numpy(_pull_back(A, K, weights, start, start + len(cells)))
                blocks = pulled.view(d * d * q, -1).T @ self._shape_products
                add_blocks(cells, self._pairs, blocks.numpy().reshape(d, d, len(cells), -1))


def _contract(a: Tensor, b: Tensor, out: Tensor) -> None:
    """out = sum over the first axis of a * b, without the temporary."""
    torch.mul(a[0], b[0], out=out)
    for index in range(1, len(a)):
        out.addcmul_(a[index], b[index])


@numba.njit(cache=True, fastmath=True)
def _pull_back(A: np.ndarray, K: np.ndarray, weights: np.ndarray, start: int, stop: int) -> np.ndarray:
    """out[J, L, q, i, k, c] = weights[q, c] K[J, j, q, c] A[i, j, k, l, q, c] K[L, l, q, c], for some c."""
    d, points, cells = len(K), len(weights), np.uint64(stop - start)
    out, half, first = np.empty((d, d, points, d, d, stop - start)), np.empty((d, stop - start)), np.uint64(start)
    # The sums are spelled out and indexed without sign, which is the form that the compiler vectorises.
    z, has_z = d - 1, d - 2.0
    for q, i, k, L in np.ndindex(points, d, d, d):
        at = min(q, K.shape[2] - 1)
        for j in range(d):
            for n in range(cells):
                c = first + n
                total = A[i, j, k, 0, q, c] * K[L, 0, at, c] + A[i, j, k, 1, q, c] * K[L, 1, at, c]
                half[j, n] = weights[q, c] * (total + has_z * A[i, j, k, z, q, c] * K[L, z, at, c])
        for J in range(d):
            for n in range(cells):
                c = first + n
                total = K[J, 0, at, c] * half[0, n] + K[J, 1, at, c] * half[1, n]
                out[J, L, q, i, k, n] = total + has_z * K[J, z, at, c] * half[z, n]
    return out
