"""The PGNNIV paper's experiments by both methods, and the problems that it leaves open."""

from fem_ml.plate.reproduction.driver import reproduce

__all__ = ["reproduce"]
