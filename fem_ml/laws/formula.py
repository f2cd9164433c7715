"""Energies that are sums of closed-form terms, alone or with a layer of neurons."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from fem_ml.laws.base import Setting
from fem_ml.laws.fibres import FibreLaw, fibre_parameter
from fem_ml.laws.model import parameter
from fem_ml.laws.perceptron import Perceptron

# Each term is free of stress at rest, and is written as UFL reads it.
SHAPE_TERMS = (
    "I1b - 3",
    "I2b - 3",
    "(I1b - 3)**2",
    "(I1b - 3)**3",
    "(I1b - 3)**4",
    "(I1b - 3)**6",
    "(I1b - 3)*(I2b - 3)",
    "(I2b - 3)**2",
    "(I1b/3)**0.5 - 1",
    "(I2b/3)**0.5 - 1",
    "ln(I2b/3)",
)
VOLUME_TERMS = ("(J - 1)**2", "ln(J)**2", "J - 1 - ln(J)", "(J - 1)**4", "I1 - 3 - 2*ln(J)")
FIBRE_TERMS = tuple(
    tuple(
        form.format(name)
        for name in (f"{family}b", family)
        for form in ("({} - 1)**2", *(f"max_value({{}} - 1, 0)**{power}" for power in (2, 4, 6)))
    )
    for family in ("I4", "I6")
)
# Only these constants are ever evaluated: a file's terms are looked up here.
_CODE = {term: compile(term, term, "eval") for term in (*SHAPE_TERMS, *VOLUME_TERMS, *FIBRE_TERMS[0], *FIBRE_TERMS[1])}
_FUNCTIONS = {"ln": lambda x: x.log(), "max_value": lambda x, _: x.relu(), "__builtins__": {}}


class Formula(FibreLaw):
    """W = the sum of coefficient times term. I4 and I6 are the squared stretches of two `fibres`; b marks isochoric."""

    def __init__(
        self,
        terms: Sequence[str],
        coefficients: Any,
        fibres: Any = (),
        incompressible: bool = False,
        setting: Setting = "3d",
    ) -> None:
        super().__init__()
        self.terms, self.incompressible, self.setting = list(terms), incompressible, setting
        self.coefficients, self.fibres = parameter("coefficients", coefficients), fibre_parameter(fibres)
        allowed = terms_for(len(self.fibres), incompressible)
        if not terms or self.coefficients.shape != (len(terms),) or not set(terms) <= set(allowed):
            raise ValueError(f"give one coefficient for each term, and choose the terms from {allowed}")

    def potential(self, *invariants: Any) -> Any:
        I1, I2, J, *fibres = invariants
        shrink = (J.log() * (-2 / 3)).exp()
        names = {"I1": I1, "J": J, "I1b": I1 * shrink, "I2b": I2 * shrink**2}
        for name, value in zip(("I4", "I6"), fibres, strict=False):
            names |= {name: value, f"{name}b": value * shrink}
        return self._energy(names)

    def _energy(self, names: dict[str, Any]) -> Any:
        weighted = zip(self.terms, self.coefficients.unbind(-1), strict=True)
        return sum((eval(_CODE[term], _FUNCTIONS, names) * c for term, c in weighted if _matters(c)), names["J"] * 0.0)

    def expression(self, digits: int = 4) -> str:
        parts = (f"{c:.{digits}g}*({term})" for term, c in zip(self.terms, self.coefficients.tolist(), strict=True))
        return " + ".join(parts).replace("+ -", "- ")

    def ufl_source(self) -> str:
        """A Python module whose `energy(F)` is this formula in plain UFL."""
        lines = [
            "J, C = det(F), F.T * F",
            "I1 = tr(C)",
            "I1b, I2b = I1 * J ** (-2 / 3), (I1**2 - tr(C * C)) / 2 * J ** (-4 / 3)",
        ]
        for name, direction in zip(("I4", "I6"), self.directions().tolist(), strict=False):
            lines += [f"n = as_vector({direction})", f"{name} = dot(n, C * n)", f"{name}b = {name} * J ** (-2 / 3)"]
        across, plane = ("1 / det(F)", "stress") if self.incompressible else ("1", "strain")
        return "\n    ".join(
            [
                "from ufl import as_matrix, as_vector, det, dot, ln, max_value, tr\n\n\ndef energy(F):",
                f'"""Energy per reference volume. A 2 x 2 F is in plane {plane}."""',
                "if F.ufl_shape == (2, 2):",
                f"    F = as_matrix([[F[0, 0], F[0, 1], 0], [F[1, 0], F[1, 1], 0], [0, 0, {across}]])",
                *lines,
                f"return {self.expression(12)}\n",
            ]
        )


class FormulaNetwork(Formula):
    """A formula, plus neurons that let its moduli vary with the strain.

    Each of `gates` is multiplied by a layer of softplus neurons. Their inner weights are random and
    fixed, so the energy is linear in all that is fitted but the fibres. `ranges` holds the data's largest
    I1b - 3, |I2b - I1b|, |J - 1| and fibre strain; the neurons level off beyond them.
    """

    ranges: Tensor

    def __init__(
        self,
        terms: Sequence[str],
        coefficients: Any,
        fibres: Any = (),
        incompressible: bool = False,
        setting: Setting = "3d",
        ranges: Sequence[float] = (1.0, 1.0, 1.0, 1.0),
        width: int = 16,
        seed: int = 0,
    ) -> None:
        super().__init__(terms, coefficients, fibres, incompressible, setting)
        self.register_buffer("ranges", parameter("ranges", ranges, above=0).detach())
        families = [family[0] for family in FIBRE_TERMS[: len(self.fibres)]]
        self.gates = [*SHAPE_TERMS[:2], *([] if incompressible else VOLUME_TERMS[:1]), *families]
        generator = torch.Generator().manual_seed(seed)
        self.layers = nn.ModuleList(Perceptron(len(self.gates), [width], generator) for _ in self.gates)
        for name, values in self.layers.named_parameters():
            values.requires_grad_(name.endswith("output")).data *= 0 if name.endswith("output") else 3

    def _energy(self, names: dict[str, Any]) -> Any:
        layers = [(gate, layer) for gate, layer in zip(self.gates, self.layers, strict=True) if _matters(layer.output)]
        if not layers:
            return super()._energy(names)
        size, skew, volume, fibre = self.ranges
        signed = [(names["I2b"] - names["I1b"]) / skew, *([] if self.incompressible else [(names["J"] - 1) / volume])]
        signed += [(names[name] - 1) / fibre for name in ("I4b", "I6b")[: self.fibres.shape[-2]]]
        growing = ((names["I1b"] - 3) * (10 / size) + 1).log() / 1.2 - 1
        inputs = [x * (x * x * 0.25 + 1) ** -0.5 for x in (growing, *signed)]
        gated = (eval(_CODE[gate], _FUNCTIONS, names) * layer(inputs) for gate, layer in layers)
        return sum(gated, super()._energy(names))


def _matters(weights: Any) -> bool:
    """Most weights of a fitted law are zero. Their terms count only for derivatives by those weights."""
    return torch.is_grad_enabled() or bool(weights.any())


def terms_for(families: int, incompressible: bool) -> list[str]:
    """The terms that a material can have. Where the volume is kept, the isochoric ones are all."""
    fibres = [term for family in FIBRE_TERMS[:families] for term in family if "b" in term or not incompressible]
    return [*SHAPE_TERMS, *(() if incompressible else VOLUME_TERMS), *fibres]
