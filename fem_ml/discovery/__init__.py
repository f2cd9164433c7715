"""A law from a user's own measurements."""

from fem_ml.discovery.discover import Discovery, discover

__all__ = ["Discovery", "discover"]
