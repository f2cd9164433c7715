"""The paper's four materials and their loads. Pascals and metres."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fem_ml import laws
from fem_ml.laws.base import Kinematics


@dataclass(frozen=True)
class Material:
    name: str
    kinematics: Kinematics
    #: K, n and nu of the power law (n = 1 is Hooke's law), or Ogden's mu and alpha.
    parameters: dict[str, Any]
    samples: int

    def draw_tractions(self, rng: np.random.Generator, all_loads: bool = False) -> np.ndarray:
        """(2, 3): outward nominal traction at the start, middle and end of the right and top edges.

        With `all_loads` it is (2, 7): each row goes on with three shear tractions, and one component
        of the body force.
        """
        if all_loads:
            return np.hstack([self.draw_tractions(rng), rng.uniform(-0.2, 0.2, (2, 3)), rng.uniform(-2, 2, (2, 1))])
        if self.kinematics == "small":
            return -rng.uniform(0.1, 1.0, (2, 3))
        # The uniform tractions that give a plain sheet these stretches.
        stretches, mu, alpha = rng.uniform(1.0, 1.1, (2, 1)), *map(np.array, self.parameters.values())
        return np.repeat((mu * (stretches**alpha - stretches.prod() ** -alpha)).sum(1, keepdims=True) / stretches, 3, 1)

    def true_law(self) -> laws.Law:
        """For scoring and for figures. Training never sees it."""
        return (laws.PowerLaw if self.kinematics == "small" else laws.Ogden)(**self.parameters).plane_stress()


_OGDEN = {"mu": [281.0, -280.0, 0.31], "alpha": [1.66, 1.61, 38.28]}
MATERIALS = {
    material.name: material
    for material in (
        Material("linear", "small", {"K": 1000.0, "n": 1.0, "nu": 0.3}, 1000),
        Material("softening", "small", {"K": 18.69, "n": 0.45, "nu": 0.5}, 10_000),
        Material("hardening", "small", {"K": 1.869e12, "n": 3.5, "nu": 0.5}, 10_000),
        Material("ogden", "finite", _OGDEN, 10_000),
    )
}


def material_named(name: str) -> Material:
    if name.lower() not in MATERIALS:
        raise ValueError(f"there is no material {name!r}; choose from {', '.join(MATERIALS)}")
    return MATERIALS[name.lower()]
