"""Quadrature rules as FFCx reads them from a measure, and the geometry at their points."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import basix
import basix.ufl
import numpy as np
import torch
import ufl
from dolfinx import fem
from dolfinx.mesh import Mesh
from torch import Tensor

from fem_ml.laws import tensors


@dataclass(frozen=True, eq=False)
class Rule:
    """Points (q, d) and weights (q,) on the reference cell, and the metadata that selects them."""

    points: np.ndarray
    weights: np.ndarray
    metadata: dict[str, Any]

    def __hash__(self) -> int:
        return hash(self.points.tobytes())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Rule) and np.array_equal(self.points, other.points)

    @classmethod
    def of(cls, integral: ufl.Integral, mesh: Mesh, default_degree: int) -> "Rule":
        metadata, cell = dict(integral.metadata()), mesh.basix_cell()
        for element in ufl.algorithms.extract_elements(integral):
            # A quadrature element overrides the measure in FFCx, so it does here.
            if element.has_custom_quadrature:
                points, weights = element.custom_quadrature()
                return cls(points, weights, metadata)
        scheme = metadata.get("quadrature_rule", "default")
        if scheme == "custom":
            return cls(np.asarray(metadata["quadrature_points"]), np.asarray(metadata["quadrature_weights"]), metadata)
        if scheme == "vertex":
            points = basix.cell.geometry(cell)
            return cls(points, np.full(len(points), basix.cell.volume(cell) / len(points)), metadata)

        def make(degree: int) -> tuple[np.ndarray, np.ndarray]:
            return basix.make_quadrature(cell, degree, basix.quadrature.string_to_type(scheme))

        degree = metadata.get("quadrature_degree", -1)
        if degree < 0:
            # A negative weight would make a stable material look unstable.
            degree = next(n for n in range(default_degree, default_degree + 4) if make(n)[1].min() > 0)
        return cls(*make(degree), metadata | {"quadrature_degree": degree})

    def function(self, mesh: Mesh, shape: tuple[int, ...]) -> fem.Function:
        """A function with a value of `shape` at each of these points."""
        element = basix.ufl.quadrature_element(mesh.basix_cell(), shape, points=self.points, weights=self.weights)
        return fem.Function(fem.functionspace(mesh, element))

    def projection(self, space: fem.FunctionSpace) -> np.ndarray:
        """(nodes, q): point values to the nodal values of their least-squares polynomial.

        The degree is the highest that the points determine, so nodal forces are kept.
        """
        element = space.element.basix_element
        for degree in range(element.degree, -1, -1):
            at_points, at_nodes = (
                basix.tabulate_polynomials(basix.PolynomialType.legendre, element.cell_type, degree, x)
                for x in (self.points, element.points)
            )
            gram = at_points * self.weights @ at_points.T
            if np.linalg.cond(gram) < 1e3:
                break
        return at_nodes.T @ np.linalg.solve(gram, at_points * self.weights)


def compile_expression(expression: Any, mesh: Mesh, points: np.ndarray, comm: Any, **options: Any) -> fem.Expression:
    """`fem.Expression`, also for literals and constants, which DOLFINx cannot tie to a mesh."""
    if not ufl.algorithms.extract_coefficients(expression):
        expression = expression * (1 + fem.Constant(mesh, 0.0) * ufl.SpatialCoordinate(mesh)[0])
    return fem.Expression(expression, points, comm, **options)


def shape_gradients(element: Any, rule: Rule) -> Tensor:
    """(d, q, nodes): the reference gradients of a scalar Basix element."""
    return torch.from_numpy(element.tabulate(1, rule.points)[1:, :, :, 0].copy())


def reference_gradient(shapes: Tensor, values: np.ndarray, nodes: np.ndarray) -> Tensor:
    """(d, q, components, c) of a field with `values` (n, components), on cells with `nodes` (c, nodes)."""
    local = torch.from_numpy(values.take(nodes.T, axis=0)).mT
    return (shapes.flatten(0, 1) @ local.flatten(1)).reshape(*shapes.shape[:2], *local.shape[1:])


def geometry(mesh: Mesh, rule: Rule, cells: np.ndarray) -> tuple[Tensor, Tensor]:
    """d reference / d physical coordinates (d, d, q, c), and the volume (q, c) of each point.

    If all the cells are affine, the first has one q for all.
    """
    d, cmap = mesh.topology.dim, mesh.geometry.cmaps[0]
    shapes = _geometry_gradients(mesh.basix_cell(), cmap.degree, int(cmap.variant), rule)
    jacobian = reference_gradient(shapes, mesh.geometry.x, mesh.geometry.dofmaps[0][cells])[:, :, :d]
    jacobian = jacobian.permute(1, 3, 2, 0)
    if (jacobian - jacobian[:1]).norm() <= 1e-13 * jacobian.norm():
        jacobian = jacobian[:1]
    inverse = tensors.inverse(jacobian).permute(2, 3, 0, 1).contiguous()
    return inverse, tensors.determinant(jacobian).abs() * torch.from_numpy(rule.weights)[:, None]


@cache
def _geometry_gradients(cell: basix.CellType, degree: int, variant: int, rule: Rule) -> Tensor:
    element = basix.create_element(basix.ElementFamily.P, cell, degree, basix.LagrangeVariant(variant))
    return shape_gradients(element, rule)
