"""The paper's measures of a learned law: its virtual tests (equations 35, 36) and its parameters (33, 34)."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fem_ml import laws
from fem_ml.plate.materials import Material

_POINTS = 401
_ENTRIES = {"d11": (0, 0), "d12": (0, 1), "d13": (0, 2), "d22": (1, 1), "d23": (1, 2), "d33": (2, 2)}


@dataclass(frozen=True)
class Curve:
    name: str
    quantity: str
    along: str
    amounts: np.ndarray
    true: np.ndarray
    learned: np.ndarray

    @property
    def error(self) -> float:
        return float(np.sqrt(np.trapezoid((self.learned - self.true) ** 2) / np.trapezoid(self.true**2)))


@torch.no_grad()
def curves(law: laws.Law, material: Material, gradients: Tensor) -> list[Curve]:
    """Uniaxial strain over the compressive range of `gradients` (..., 2, 2), or the three biaxial tests."""

    def curve(name: str, quantity: str, along: str, xx: np.ndarray, yy: float, axis: int) -> Curve:
        grad_u = torch.tensor(np.stack([xx, np.full_like(xx, yy)], 1)).diag_embed()
        true, learned = (one.stress(grad_u)[:, axis, axis].numpy() for one in (material.true_law(), law))
        return Curve(name, quantity, along, xx + (material.kinematics == "finite"), true, learned)

    if material.kinematics == "small":
        strains = gradients[..., 0, 0]
        amounts = np.linspace(strains.min().item(), min(0.0, strains.max().item()), _POINTS)
        return [curve("H", "stress xx", "strain xx", amounts, 0.0, 0)]
    return [
        curve(f"P{name} at {stretch}", f"P{name}", "stretch x", np.linspace(0, 0.1, _POINTS), stretch - 1, axis)
        for stretch in (1.02, 1.05, 1.08)
        for axis, name in enumerate(("xx", "yy"))
    ]


def parameters(law: laws.Law) -> dict[str, Any]:
    """Those of a classical law, by name. A network has none to report."""
    inner = law.law if isinstance(law, laws.Sheet) else law
    if isinstance(inner, laws.AnisotropicLinear):
        return {"D": _matrix(law).tolist()}
    classical = isinstance(inner, laws.Linear | laws.Ogden)
    return {name: value.tolist() for name, value in inner.named_parameters()} if classical else {}


def parameter_errors(law: laws.Law, material: Material) -> dict[str, float]:
    """Of a linear law. Entries of the matrix that should be zero are relative to d11."""
    found = parameters(law)
    if not found or material.kinematics == "finite":
        return {}
    learned, true = _matrix(law), _matrix(material.true_law())
    errors = {"D": float(np.linalg.norm(learned - true) / np.linalg.norm(true))}
    if "D" in found:
        sizes = np.where(abs(true) > 1e-9 * true[0, 0], true, true[0, 0])
        return errors | {name: float(abs((learned - true) / sizes)[at]) for name, at in _ENTRIES.items()}
    return errors | {name: abs(found[name] / material.parameters[key] - 1) for name, key in (("E", "K"), ("nu", "nu"))}


@torch.no_grad()
def _matrix(law: laws.Law) -> np.ndarray:
    """The paper's matrix, which acts on (xx, yy, xy) of the strain tensor."""
    strains = 1e-3 * torch.tensor([[[1, 0], [0, 0]], [[0, 0], [0, 1]], [[0, 1], [1, 0]]], dtype=torch.float64)
    return 1e3 * law.stress(strains)[:, [0, 1, 0], [0, 1, 1]].T.numpy()
