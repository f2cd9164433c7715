"""Networks that predict a plate's fracture. They need torch, and neither DOLFINx nor a mesh library."""

from fem_ml.fracture.surrogates import direct, frame_by_frame, st_lstm  # noqa: F401
from fem_ml.fracture.surrogates.base import Forecast, Surrogate
from fem_ml.fracture.surrogates.examples import Examples
from fem_ml.fracture.surrogates.losses import LOSSES

__all__ = ["LOSSES", "Examples", "Forecast", "Surrogate"]
