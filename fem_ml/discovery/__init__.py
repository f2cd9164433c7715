"""A law from a user's own measurements."""

from fem_ml.discovery.pipeline import Discovery, discover

__all__ = ["Discovery", "discover"]
