"""Learn material laws from displacements and forces, and run them inside DOLFINx."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fem_ml import fracture, laws, learn, plate
    from fem_ml.batch import generate
    from fem_ml.bridge import ConvergenceError, ExtrapolationError, NonlinearProblem, stress
    from fem_ml.discovery import discover
    from fem_ml.model_files import load, save

__all__ = [
    "ConvergenceError",
    "ExtrapolationError",
    "NonlinearProblem",
    "discover",
    "fracture",
    "generate",
    "laws",
    "learn",
    "load",
    "plate",
    "save",
    "stress",
]

# Loaded on first use: training hosts have no DOLFINx, and `fem-ml --help` should not wait for torch.
_HOMES = {
    "ConvergenceError": "bridge",
    "ExtrapolationError": "bridge",
    "NonlinearProblem": "bridge",
    "stress": "bridge",
    "generate": "batch",
    "discover": "discovery",
    "load": "model_files",
    "save": "model_files",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"fem_ml.{_HOMES[name]}"), name)
    if name in __all__:
        return import_module(f"fem_ml.{name}")
    raise AttributeError(f"module 'fem_ml' has no attribute {name!r}")
