"""Brittle fracture: a simulator, other solvers' results, surrogates, and their quantities of interest."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from fem_ml.fracture.case import Case, Loading, Material, RandomCracks
from fem_ml.fracture.coarsening import coarsen, coarsen_as_the_paper
from fem_ml.fracture.exporting import export
from fem_ml.fracture.importing import import_runs
from fem_ml.fracture.quantities import Quantities, crack_lengths, measure, onset_of
from fem_ml.fracture.run import Run
from fem_ml.fracture.run_files import Runs
from fem_ml.fracture.simulation import generate, plate, random_cracks, simulate

if TYPE_CHECKING:
    from fem_ml.fracture import surrogates
    from fem_ml.fracture.evaluation import evaluate
    from fem_ml.fracture.prediction import predict
    from fem_ml.fracture.predictor import Predictor
    from fem_ml.fracture.training import train

#: The runs of a file, as a sequence.
open = Runs

__all__ = [
    "Case",
    "Loading",
    "Material",
    "Predictor",
    "Quantities",
    "RandomCracks",
    "Run",
    "Runs",
    "coarsen",
    "coarsen_as_the_paper",
    "crack_lengths",
    "evaluate",
    "export",
    "generate",
    "import_runs",
    "measure",
    "onset_of",
    "open",
    "plate",
    "predict",
    "random_cracks",
    "simulate",
    "surrogates",
    "train",
]

# Loaded on first use, since the simulator does without torch.
_HOMES = {"Predictor": "predictor", "evaluate": "evaluation", "predict": "prediction", "train": "training"}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'fem_ml.fracture' has no attribute {name!r}")
    module = import_module(f"fem_ml.fracture.{_HOMES.get(name, name)}")
    return getattr(module, name) if name in _HOMES else module
