"""Forward differentiation, to second order, in a few scalar variables."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from torch import Tensor

Number = Tensor | float


@dataclass(slots=True)
class Jet:
    """Values (n,) with their derivatives by variable. Derivatives that are zero are left out.

    `second` holds pairs i <= j, and is None when only first derivatives are wanted. A jet has the
    arithmetic of a tensor, so that one formula for an energy serves both.
    """

    value: Tensor
    first: dict[int, Number]
    second: dict[tuple[int, int], Number] | None

    @staticmethod
    def variables(values: Sequence[Tensor], second_order: bool) -> list["Jet"]:
        return [Jet(value, {i: 1.0}, {} if second_order else None) for i, value in enumerate(values)]

    def __add__(self, other: "Jet | Number") -> "Jet":
        if isinstance(other, Jet):
            return chain(self.value + other.value, [self, other], [1.0, 1.0])
        return Jet(self.value + other, self.first, self.second)

    def __mul__(self, other: "Jet | Number") -> "Jet":
        if isinstance(other, Jet):
            value = self.value * other.value
            return chain(value, [self, other], [other.value, self.value], lambda: {(0, 1): 1.0})
        return chain(self.value * other, [self], [other])

    def __pow__(self, exponent: Number) -> "Jet":
        if isinstance(exponent, int) and exponent > 0:
            if exponent == 1:
                return self
            lower = self.value ** (exponent - 2)
            slope = lower * self.value
            return chain(
                slope * self.value, [self], [exponent * slope], lambda: {(0, 0): exponent * (exponent - 1) * lower}
            )
        # exp and log are several times as fast as pow.
        value = (exponent * self.value.log()).exp()
        slope = exponent * value / self.value
        return chain(value, [self], [slope], lambda: {(0, 0): (exponent - 1) * slope / self.value})

    def log(self) -> "Jet":
        slope = self.value.reciprocal()
        return chain(self.value.log(), [self], [slope], lambda: {(0, 0): -slope * slope})

    def exp(self) -> "Jet":
        value = self.value.exp()
        return chain(value, [self], [value], lambda: {(0, 0): value})

    def relu(self) -> "Jet":
        return chain(self.value.relu(), [self], [(self.value > 0).to(self.value)])

    def reciprocal(self) -> "Jet":
        value = self.value.reciprocal()
        slope = -value * value
        return chain(value, [self], [slope], lambda: {(0, 0): -2 * slope * value})

    def __neg__(self) -> "Jet":
        return self * -1.0

    def __sub__(self, other: "Jet | Number") -> "Jet":
        return self + -other

    def __rsub__(self, other: Number) -> "Jet":
        return -self + other

    def __truediv__(self, other: "Jet | Number") -> "Jet":
        return self * (other.reciprocal() if isinstance(other, Jet) else 1 / other)

    def __rtruediv__(self, other: Number) -> "Jet":
        return self.reciprocal() * other

    __radd__ = __add__
    __rmul__ = __mul__


def chain(
    value: Tensor,
    inputs: Sequence[Jet],
    slopes: Sequence[Number],
    curvatures: Callable[[], Mapping[tuple[int, int], Number]] = dict,
) -> Jet:
    """The jet of f(inputs), from f's first derivatives and its second ones by pairs a <= b."""
    first: dict[int, Number] = {}
    for x, slope in zip(inputs, slopes, strict=True):
        for i, derivative in x.first.items():
            _accumulate(first, i, slope, derivative)
    if inputs[0].second is None:
        return Jet(value, first, None)

    second: dict[tuple[int, int], Number] = {}
    for x, slope in zip(inputs, slopes, strict=True):
        for pair, derivative in (x.second or {}).items():
            _accumulate(second, pair, slope, derivative)
    pulled: dict[tuple[int, int], Number] = {}
    for (a, b), curvature in curvatures().items():
        for row, column in {(a, b), (b, a)}:
            for j, derivative in inputs[column].first.items():
                _accumulate(pulled, (row, j), curvature, derivative)
    for (row, j), half in sorted(pulled.items()):
        for i, derivative in inputs[row].first.items():
            if i <= j:
                _accumulate(second, (i, j), half, derivative)
    return Jet(value, first, second)


def _accumulate(total: dict[Any, Number], key: Any, a: Number, b: Number) -> None:
    if isinstance(b, float):
        a, b = b, a
    so_far = total.get(key)
    if isinstance(so_far, Tensor) and isinstance(a, Tensor) and isinstance(b, Tensor):
        total[key] = so_far.addcmul(a, b)
        return
    term = b if isinstance(a, float) and a == 1 else a * b
    total[key] = term if so_far is None else so_far + term
