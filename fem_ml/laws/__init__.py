"""Material laws: displacement gradient in, stress and consistent tangent out."""

from fem_ml.laws.base import Elastic, Law, Response
from fem_ml.laws.coverage import Coverage
from fem_ml.laws.custom import Hyperelastic, Stateful
from fem_ml.laws.fibres import Holzapfel
from fem_ml.laws.formula import Formula, FormulaNetwork
from fem_ml.laws.invariant_law import InvariantLaw
from fem_ml.laws.isochoric import ArrudaBoyce, Gent, MooneyRivlin, Yeoh
from fem_ml.laws.network import EnergyNetwork
from fem_ml.laws.plane_stress import Sheet
from fem_ml.laws.plasticity import J2Plasticity
from fem_ml.laws.rubber import NeoHookean, Ogden
from fem_ml.laws.small_strain import AnisotropicLinear, Linear, PowerLaw
from fem_ml.laws.stress_network import StressNetwork
from fem_ml.laws.viscoelastic import Viscoelastic

__all__ = [
    "AnisotropicLinear",
    "ArrudaBoyce",
    "Coverage",
    "Elastic",
    "EnergyNetwork",
    "Formula",
    "FormulaNetwork",
    "Gent",
    "Holzapfel",
    "Hyperelastic",
    "InvariantLaw",
    "J2Plasticity",
    "Law",
    "Linear",
    "MooneyRivlin",
    "NeoHookean",
    "Ogden",
    "PowerLaw",
    "Response",
    "Sheet",
    "Stateful",
    "StressNetwork",
    "Viscoelastic",
    "Yeoh",
]
