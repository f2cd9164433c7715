"""A law from a user's own measurements."""

from fem_ml.discovery.pipeline import discover
from fem_ml.discovery.result import Discovery

__all__ = ["Discovery", "discover"]
