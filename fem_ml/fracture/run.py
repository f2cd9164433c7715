"""One plate's history."""

from dataclasses import dataclass

import numpy as np

from fem_ml.fracture.quantities import Quantities


@dataclass(frozen=True)
class Run:
    """Simulated, imported or predicted. Row 0 of every image is the bottom of the plate."""

    #: (ny, nx): the first frame in which each cell is cracked.
    onset: np.ndarray
    #: (frames, 3, ny, nx): xx, yy and xy in Pa, averaged over each cell.
    stress: np.ndarray
    #: Those of the fine grid.
    quantities: Quantities
    #: The side of a frame's cell, in metres.
    cell: float
    #: On the fine grid, boolean.
    initial_cracks: np.ndarray
    #: On the fine grid. A prediction has none.
    fine_onset: np.ndarray | None = None

    @property
    def damage(self) -> np.ndarray:
        """(frames, ny, nx), boolean."""
        return self.onset <= np.arange(len(self.stress))[:, None, None]

    @property
    def max_stress(self) -> np.ndarray:
        """(frames,): the largest yy stress on the simulation's own grid."""
        return self.quantities.max_stress

    @property
    def times(self) -> np.ndarray:
        return self.quantities.times
