"""What is simulated: a plate, its material, its loading and its cracks. SI units throughout."""

import math
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import pydantic
from pydantic import Field

from fem_ml.settings import Checked

MOST_CELLS, MOST_FRAMES, MOST_VALUES, MOST_CELL_STEPS = 2**24, 30_000, 2**29, 10**13
#: From (x, y) to (x, y), with the origin at the plate's bottom left.
Segment = tuple[tuple[float, float], tuple[float, float]]
_Count = Annotated[int, Field(ge=0, le=10_000)]


class Material(Checked):
    """Concrete, by default."""

    E: float = Field(22.6e9, gt=0)
    nu: float = Field(0.242, ge=0, lt=0.5)
    density: float = Field(2500.0, gt=0)
    Gc: float = Field(60.0, gt=0)
    #: The phase field's length scale; two cells by default.
    length: float | None = Field(None, gt=0)
    model: Literal["AT1", "AT2"] = "AT1"
    #: What damage spares: a loss of volume (Amor), or the compressive principal strains (Miehe).
    split: Literal["volumetric", "spectral"] = "volumetric"
    plane: Literal["strain", "stress"] = "strain"

    @property
    def lame(self) -> tuple[float, float]:
        """In the plane."""
        mu = self.E / (2 + 2 * self.nu)
        return 2 * mu * self.nu / (1 - (2 if self.plane == "strain" else 1) * self.nu), mu


class Loading(Checked):
    """The top moves up at `velocity` while the bottom stays, or else both are pulled by `traction`."""

    velocity: float = 0.1
    traction: float | None = None
    duration: float = Field(7e-3, gt=0)
    #: The load rises smoothly over this share of the duration.
    rise: float = Field(0.03, ge=0, le=1)
    #: Whether the grips also keep the edges from sliding sideways.
    clamped: bool = False
    #: A drag in proportion to momentum, per second.
    damping: float = Field(400.0, ge=0)

    @pydantic.model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        if self.traction is not None and (self.clamped or self.velocity != 0.1):
            raise ValueError("a traction goes with neither a velocity nor clamped edges")
        return self


class RandomCracks(Checked):
    """Straight cracks that touch neither each other nor the plate's edges."""

    #: Each is a value, or the least and the most: a plate then draws its count, and a crack its length.
    count: _Count | tuple[_Count, _Count] = 20
    length: pydantic.PositiveFloat | tuple[pydantic.PositiveFloat, pydantic.PositiveFloat] = 0.2
    #: In degrees from the x axis, each as likely as the others.
    angles: tuple[float, ...] = Field((0.0, 60.0, 120.0), min_length=1)


class Case(Checked):
    """A plate and all that is done to it, in SI units. `Case.read` takes the same keys from a TOML file."""

    #: Width and height. A `mesh` brings its own.
    size: tuple[pydantic.PositiveFloat, pydantic.PositiveFloat] = (2.0, 3.0)
    #: A 2D mesh file that gives the outline, holes and notches.
    mesh: str | None = None
    #: Across the width. Cells are square.
    cells: int = Field(128, ge=2)
    frames: int = Field(260, ge=2, le=MOST_FRAMES)
    #: Fine cells along each side of a frame's cell.
    coarsening: int = Field(4, ge=1)
    material: Material = Material()
    loading: Loading = Loading()
    cracks: RandomCracks | tuple[Segment, ...] = RandomCracks()
    #: Cuts without material, one cell wide. Cracks, by contrast, are fully damaged material, and can close.
    notches: tuple[Segment, ...] = ()

    @pydantic.field_validator("cracks", mode="before")
    @classmethod
    def _choose_kind(cls, value: object) -> object:
        return RandomCracks(**value) if isinstance(value, dict) else value

    @pydantic.model_validator(mode="after")
    def _is_feasible(self) -> Self:
        if self.mesh is not None:
            return self
        (ny, nx), h = self.shape, self.cell
        if ny < 2 or abs(ny * h - self.size[1]) > 0.02 * self.size[1]:
            raise ValueError(f"the height must be about a whole number of square cells, and is {self.size[1] / h:.3g}")
        if self.length < (2 - 1e-9) * h:
            raise ValueError(
                f"the grid cannot resolve a length scale of {self.length:g} m, which must be two cells or more; "
                f"use {math.ceil(2 * self.size[0] / self.length)} cells, or a length of {2 * h:g} m"
            )
        limits = {
            "cells": (nx * ny, MOST_CELLS),
            "stored values": (3 * self.frames * nx * ny / self.coarsening**2, MOST_VALUES),
            "cells times time steps": (nx * ny * self.loading.duration / self.stable_step, MOST_CELL_STEPS),
        }
        for name, (count, most) in limits.items():
            if count > most:
                raise ValueError(f"it needs {count:.3g} {name}, and the limit is {most:.3g}; are all units SI?")
        listed = () if isinstance(self.cracks, RandomCracks) else self.cracks
        for ends in (*listed, *self.notches):
            if not all(-h <= value <= size + h for end in ends for value, size in zip(end, self.size, strict=True)):
                raise ValueError(f"the crack or notch {[list(end) for end in ends]} leaves the plate of {self.size} m")
        return self

    @classmethod
    def read(cls, path: str | Path) -> Self:
        case = super().read(path)
        return case.model_copy(update={"mesh": str(Path(path).parent / case.mesh)}) if case.mesh else case

    def changed(self, **values: Any) -> "Case":
        return Case(**(dict(self) | values))

    @property
    def cell(self) -> float:
        return self.size[0] / self.cells

    @property
    def shape(self) -> tuple[int, int]:
        """Rows, from the bottom up, and columns."""
        return round(self.size[1] / self.cell), self.cells

    @property
    def length(self) -> float:
        return self.material.length or 2 * self.cell

    @property
    def stable_step(self) -> float:
        """Nine tenths of the limit that a free cell's highest mode sets."""
        return 0.9 * self.cell * (self.material.density / (2 * sum(self.material.lame))) ** 0.5
