"""The PGNNIV paper's biaxial plate: generate, train, check, predict, and the paper's experiments."""

from fem_ml.plate.reproduction import reproduce
from fem_ml.plate.steps import check, generate, run, train
from fem_ml.plate.surrogate import Surrogate
from fem_ml.plate.training import Settings

__all__ = ["Settings", "Surrogate", "check", "generate", "reproduce", "run", "train"]
