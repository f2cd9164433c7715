"""The paper's seven experiments, with its settings (Table 4) and the errors that it reports (Tables 5 to 11)."""

from dataclasses import dataclass
from typing import Literal

#: What H is: a network, a general stiffness matrix, Hooke's law with (E, nu), or Ogden's law with three terms.
Form = Literal["network", "matrix", "hooke", "ogden"]


@dataclass(frozen=True)
class Published:
    material: str
    form: Form
    #: Of the displacements, equilibrium, the loaded edges and the edges of symmetry.
    penalties: tuple[float, float, float, float]
    rate: float
    batch: int
    errors: dict[str, float]


def _fields(displacement: float, stress: float, strain: float, **others: float) -> dict[str, float]:
    return {"displacement": displacement, "stress": stress, "strain": strain, **others}


def _biaxial(*errors: float) -> dict[str, float]:
    names = (f"P{component} at {stretch}" for stretch in (1.02, 1.05, 1.08) for component in ("xx", "yy"))
    return _fields(3.4e-3, 1.56e-2, 3.7e-3) | dict(zip(names, errors, strict=True))


_SMALL, _FINITE = ((1e3, 1e-3, 1e-3, 1e3), 5e-5, 100), ((1.0, 1e-3, 1e-3, 1e-3), 1e-3, 128)
# The paper prints 0.0144 for E1's matrix, whose entries give 0.144. Its Table 4 swaps the labels of E6 and E7.
EXPERIMENTS = {
    "E1": Published("linear", "matrix", *_SMALL, {"D": 0.144, "d11": 2e-4, "d12": 8e-4, "d22": 2e-4, "d33": 0.3359}),
    "E2": Published("linear", "hooke", *_SMALL, {"D": 2e-3, "E": 2e-3, "nu": 5.2e-3}),
    "E3": Published("linear", "network", *_SMALL, _fields(5.3e-3, 3.21e-2, 3.61e-2, H=3.02e-2)),
    "E4": Published("softening", "network", *_SMALL, _fields(9.2e-3, 2.07e-2, 4.55e-2, H=9.6e-3)),
    "E5": Published(
        "hardening", "network", (1e4, 1e-8, 1e-8, 1e4), 5e-4, 100, _fields(1.17e-2, 4.48e-2, 5.51e-2, H=5.92e-2)
    ),
    "E6": Published("ogden", "ogden", *_FINITE, _biaxial(9.8e-3, 2.65e-2, 1.15e-2, 1.93e-2, 1.32e-2, 1.10e-2)),
    "E7": Published("ogden", "network", *_FINITE, _biaxial(3.4e-3, 3.57e-2, 3.3e-3, 1.77e-2, 3.9e-3, 1.52e-2)),
}
OGDEN_PARAMETERS = {"mu": [276.0, -277.0, 0.31], "alpha": [1.53, 1.47, 38.32]}


def experiment(material: str, form: str) -> Published:
    for published in EXPERIMENTS.values():
        if (published.material, published.form) == (material, form):
            return published
    forms = [published.form for published in EXPERIMENTS.values() if published.material == material]
    raise ValueError(f"the law {form!r} does not suit the {material} plate; choose from {', '.join(forms)}")
