"""The true laws in native UFL. They share no code with the torch laws or with the bridge."""

import ufl
from scipy.special import binom
from ufl.core.expr import Expr

from fem_ml.plate.materials import Material

#: Added in square to the power law's equivalent strain, as in `laws.PowerLaw`.
REGULARISATION = 1e-8


def true_stress(material: Material, grad_u: Expr) -> Expr:
    """Plane stress (2, 2), or (3, 3) for a power law in a block."""
    return (power_law if material.kinematics == "small" else ogden)(grad_u, **material.parameters)


def power_law(grad_u: Expr, K: float, n: float, nu: float) -> Expr:
    strain = ufl.sym(grad_u)
    d = strain.ufl_shape[0]
    linear = (strain + nu / (1 - (d - 1) * nu) * ufl.tr(strain) * ufl.Identity(d)) / (1 + nu)
    return K * (ufl.inner(strain, linear) + REGULARISATION**2) ** ((n - 1) / 2) * linear


def ogden(grad_u: Expr, mu: list[float], alpha: list[float]) -> Expr:
    """Incompressible. The eigenvalues of C are mean (1 +- sqrt(z)), with a series where they nearly meet."""
    F = ufl.variable(ufl.Identity(2) + grad_u)
    C = F.T * F
    mean = ufl.tr(C) / 2
    z = ((C[0, 0] - mean) ** 2 + C[0, 1] ** 2) / mean**2

    def power_sum(p: float) -> Expr:
        series = 2 + sum(2 * binom(p, 2 * k) * z**k for k in range(1, 5))
        return mean**p * ufl.conditional(z < 1e-5, series, (1 + ufl.sqrt(z)) ** p + (1 - ufl.sqrt(z)) ** p)

    return ufl.diff(sum(m / a * (power_sum(a / 2) + ufl.det(F) ** -a) for m, a in zip(mu, alpha, strict=True)), F)
