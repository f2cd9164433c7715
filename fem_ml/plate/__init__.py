"""The PGNNIV paper's biaxial plate: generate, train, check."""

from fem_ml.plate.steps import check, generate, run, train

__all__ = ["check", "generate", "run", "train"]
