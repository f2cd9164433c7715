"""A plate in motion."""

import math
from collections.abc import Callable, Iterator

import numpy as np

from fem_ml.fracture.coarsening import coarsen
from fem_ml.fracture.geometry import Geometry
from fem_ml.fracture.quantities import CRACKED, NEVER, measure
from fem_ml.fracture.raster import block_sums
from fem_ml.fracture.run import Run
from fem_ml.fracture.simulator import damage as phase_field
from fem_ml.fracture.simulator.elasticity import energy_row
from fem_ml.fracture.simulator.stepping import advance, observe

# A rigid shift, against which a wave's vanishing front rounds to zero. Denormal numbers are slow.
_SHIFT = 1e-6


class Plate:
    """`frames()` steps it through its case, and its attributes show the present state in SI units, per thickness.

    Inside, lengths are in cells, times in steps, and energies in units of Gc / length scale.
    """

    def __init__(self, geometry: Geometry, cracked: np.ndarray) -> None:
        """`cracked` (ny, nx) marks the cells that start fully damaged."""
        self.case = case = geometry.case
        material, (ny, nx) = case.material, geometry.solid.shape
        self.times = np.linspace(0, case.loading.duration, case.frames)
        self._substeps = math.ceil(self.times[1] / case.stable_step)
        self.step, self._strain = self.times[1] / self._substeps, (material.Gc / material.E / case.length) ** 0.5
        #: On the top edge, and that of all loads so far.
        self.force, self.work = 0.0, 0.0

        lam, mu = (value / material.E for value in material.lame)
        # With this stiffness of its hourglass modes, a cell is exact in pure bending.
        self._moduli = (
            np.float32(lam),
            np.float32(mu),
            np.float32(mu * (lam + mu) / (lam + 2 * mu) / 3),
            material.split == "spectral",
        )
        self._model = _, local, coupling = phase_field.model_constants(material.model, case.length / case.cell)
        self._solid, padded = geometry.solid.astype(np.float32), np.pad(geometry.solid, 1).astype(np.float32)
        neighbours = padded[:-2, 1:-1] + padded[2:, 1:-1] + padded[1:-1, :-2] + padded[1:-1, 2:]
        self._resistance = np.where(geometry.solid & (neighbours > 0), local + coupling * neighbours, np.float32(1e30))
        shares = (padded[1:, 1:] + padded[1:, :-1] + padded[:-1, 1:] + padded[:-1, :-1]) / 4
        self._mass = shares * material.density * case.cell**2 / (material.E * self.step**2)
        drag = case.loading.damping * self.step / 2
        self._retained = np.float32((1 - drag) / (1 + drag))
        self._mobility = (1 / np.where(shares > 0, self._mass * (1 + drag), np.inf)).astype(np.float32)

        self._u, self._v = np.full((2, ny + 1, nx + 1), _SHIFT, np.float32), np.zeros((2, ny + 1, nx + 1), np.float32)
        self._damage = np.pad(cracked & geometry.solid, 1).astype(np.float32)
        self._drive = np.zeros((ny, nx), np.float32)
        for _ in range(math.ceil(coupling)):
            phase_field.relax(self._damage, self._drive, self._resistance, self._model, 1000)

    def frames(self) -> Iterator[float]:
        """Yields each frame's time, the first at rest."""
        loading, unit = self.case.loading, self._strain * self.case.material.E
        by_traction = loading.traction is not None
        full = (
            (loading.traction or 0) / unit
            if by_traction
            else loading.velocity * self.step / (self._strain * self.case.cell)
        )
        middles = (np.arange(self._substeps) + 0.5) * self.step
        state = self._u, self._v, self._damage, self._drive, self._solid, self._resistance, self._mobility
        yield 0.0
        for start, end in zip(self.times, self.times[1:], strict=False):
            risen = np.minimum((start + middles) / max(loading.rise * loading.duration, 1e-300), 1)
            loads = full * risen**2 * (3 - 2 * risen)
            force, work = advance(
                *state, self._moduli, self._model, self._retained, loads, by_traction, loading.clamped
            )
            self.force, self.work = force * unit * self.case.cell, self.work + work * self._energy_unit
            yield end

    def run(self, report: Callable[[int], None] = lambda done: None) -> Run:
        """Step through all frames, and record them."""
        case, solid = self.case, self._solid > 0
        counts, onset = block_sums(self._solid, case.coarsening), np.full(solid.shape, NEVER, np.int16)
        stress, peaks = np.empty((case.frames, 3, *counts.shape), np.float32), np.empty(case.frames)
        for frame, _ in enumerate(self.frames()):
            fields = self._u, self._damage, self._solid, self._moduli
            peaks[frame] = observe(*fields, case.coarsening, stress[frame], onset, frame, np.float32(CRACKED))
            report(frame + 1)
        unit = self._strain * case.material.E
        stress *= unit / counts.clip(1)
        quantities = measure(onset, case.cell, self.times, peaks * unit, solid)
        return Run(coarsen(onset, case.coarsening), stress, quantities, case.cell * case.coarsening, onset == 0, onset)

    @property
    def displacement(self) -> np.ndarray:
        """(2, ny + 1, nx + 1), at the nodes."""
        return (self._u.astype(float) - _SHIFT) * self._strain * self.case.cell

    @property
    def damage(self) -> np.ndarray:
        """(ny, nx), from 0 to 1."""
        return self._damage[1:-1, 1:-1].copy()

    def energies(self) -> dict[str, float]:
        """Elastic, kinetic and fracture energy. Without damping, their sum grows by the work."""
        (threshold, local, coupling), d, solid = self._model, self.damage.astype(float), self._solid
        whole = np.empty_like(self._drive)
        for j, row in enumerate(whole):
            energy_row(self._u, j, self._moduli, False, row)
        jumps = (
            np.square(np.diff(d, axis=0) * solid[1:] * solid[:-1]).sum()
            + np.square(np.diff(d) * solid[:, 1:] * solid[:, :-1]).sum()
        )
        scaled = {
            "elastic": (solid * (whole - d * (2 - d) * self._drive)).sum() / 2,
            "kinetic": (self._mass * np.square(self._v, dtype=float)).sum() / 2,
            "fracture": (threshold * d + local * d**2 / 2).sum() + coupling * jumps / 2,
        }
        return {name: float(value * self._energy_unit) for name, value in scaled.items()}

    @property
    def _energy_unit(self) -> float:
        return self.case.material.Gc / self.case.length * self.case.cell**2
