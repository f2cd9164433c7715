"""Dynamic brittle phase-field fracture, explicit in time."""

from fem_ml.fracture.simulator.plate import Plate

__all__ = ["Plate"]
