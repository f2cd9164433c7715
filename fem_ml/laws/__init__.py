"""Material laws: displacement gradient in, stress and consistent tangent out."""

from fem_ml.laws.base import Elastic, Law, Response
from fem_ml.laws.coverage import Coverage
from fem_ml.laws.custom import Hyperelastic, Stateful
from fem_ml.laws.invariant_law import InvariantLaw
from fem_ml.laws.network import EnergyNetwork
from fem_ml.laws.plane_stress import Sheet
from fem_ml.laws.plasticity import J2Plasticity
from fem_ml.laws.rubber import NeoHookean, Ogden
from fem_ml.laws.small_strain import AnisotropicLinear, Linear, PowerLaw
from fem_ml.laws.viscoelastic import Viscoelastic

__all__ = [
    "AnisotropicLinear",
    "Coverage",
    "Elastic",
    "EnergyNetwork",
    "Hyperelastic",
    "InvariantLaw",
    "J2Plasticity",
    "Law",
    "Linear",
    "NeoHookean",
    "Ogden",
    "PowerLaw",
    "Response",
    "Sheet",
    "Stateful",
    "Viscoelastic",
]
