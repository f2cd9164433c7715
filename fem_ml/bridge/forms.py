"""Reading a residual: where its stresses are integrated, and which terms are plain virtual work."""

from collections.abc import Iterable

import numpy as np
import ufl
from dolfinx import fem
from dolfinx.mesh import Mesh
from ufl.algorithms import estimate_total_polynomial_degree, extract_arguments, extract_coefficients
from ufl.classes import Conj, Division, Inner, Product, Sum, Zero
from ufl.core.expr import Expr

from fem_ml.bridge.quadrature import Rule
from fem_ml.bridge.stress_function import Stress


def stresses_in(expression: Expr | ufl.Form | ufl.Integral) -> list[Stress]:
    return [f for f in extract_coefficients(expression) if isinstance(f, Stress)]


def depends_on(expression: Expr | ufl.Form | ufl.Integral, functions: Iterable[fem.Function]) -> bool:
    return not set(extract_coefficients(expression)).isdisjoint(functions)


def rule_of(integral: ufl.Integral, mesh: Mesh) -> Rule:
    """The measure's rule. Where it names no degree, the one that is exact for a linear law."""
    linear = {}
    for stress in stresses_in(integral):
        degree = max(map(estimate_total_polynomial_degree, stress.fields.values()), default=0)
        linear[stress] = stress.gradient * ufl.SpatialCoordinate(mesh)[0] ** degree
    integrand = ufl.algorithms.expand_derivatives(ufl.replace(integral.integrand(), linear))
    curvature = 2 * (mesh.geometry.cmaps[0].degree - 1)
    return Rule.of(integral, mesh, max(1, estimate_total_polynomial_degree(integrand) + curvature))


def cells_of(integral: ufl.Integral, mesh: Mesh) -> np.ndarray:
    """The owned cells that a cell integral runs over. Collective."""
    owned, tag = mesh.topology.index_map(mesh.topology.dim).size_local, integral.subdomain_id()
    if tag in ("everywhere", "otherwise"):
        return np.arange(owned, dtype=np.int32)
    data, tags = integral.subdomain_data() or [], np.atleast_1d(tag)
    found = [data.find(t) for t in tags] if hasattr(data, "find") else [c for t, c in data if t in tags]
    cells = np.unique(np.concatenate([[], *found])).astype(np.int32)
    if mesh.comm.allreduce(len(cells)) == 0:
        raise ValueError(f"dx({tag}) holds no cell: check the tag and the measure's subdomain_data")
    return cells[cells < owned]


def split_virtual_work(integrand: Expr, u: fem.Function) -> tuple[list[tuple[Expr, Stress]], Expr]:
    """Write the integrand as a sum of weight * inner(stress, grad(v)), and a rest.

    Each stress is that of grad(u), and no weight depends on the solution.
    """
    if not stresses_in(integrand):
        return [], integrand
    operands = integrand.ufl_operands
    if isinstance(integrand, Conj):
        return split_virtual_work(operands[0], u)
    if isinstance(integrand, Sum):
        (first, first_rest), (second, second_rest) = (split_virtual_work(term, u) for term in operands)
        return first + second, first_rest + second_rest
    if isinstance(integrand, Product | Division):
        carrier, factor = operands if stresses_in(operands[0]) else operands[::-1]
        factor = factor if isinstance(integrand, Product) else 1 / factor
        known = not (stresses_in(factor) or depends_on(factor, [u]) or extract_arguments(factor))
        if known and not (factor.ufl_free_indices or carrier.ufl_free_indices) and extract_arguments(carrier):
            terms, rest = split_virtual_work(carrier, u)
            return [(factor * weight, stress) for weight, stress in terms], factor * rest
    if isinstance(integrand, Inner):
        tensor, test = operands if extract_arguments(operands[1]) else operands[::-1]
        if isinstance(tensor, Sum):
            first, second = (ufl.inner(term, test) for term in tensor.ufl_operands)
            return split_virtual_work(first + second, u)
        v = extract_arguments(test)[0]
        if isinstance(tensor, Stress) and _is_gradient(tensor.gradient, u, tensor) and _is_gradient(test, v, tensor):
            return [(ufl.as_ufl(1.0), tensor)], Zero()
    return [], integrand


def _is_gradient(expression: Expr, field: Expr, stress: Stress) -> bool:
    """Whether the expression is grad(field), or a form of it that this law cannot tell from that."""
    if field.ufl_shape != expression.ufl_shape[:1] or ufl.grad(field).ufl_shape != expression.ufl_shape:
        return False
    spellings = [ufl.grad(field)]
    if stress.law.kinematics == "small" and stress.law.symmetric_tangent:
        for g in (ufl.grad(field), ufl.nabla_grad(field)):
            spellings += [ufl.sym(g), 0.5 * (g + g.T), (g + g.T) / 2]

    def identity(x: Expr) -> tuple[str, tuple[fem.Function, ...]]:
        # Signatures number indices afresh, which makes equal spellings compare equal.
        form = ufl.inner(stress, x) * ufl.dx
        return form.signature(), form.coefficients()

    return expression == spellings[0] or identity(expression) in map(identity, spellings[1:])
