"""specimen.toml: what a user says about a specimen."""

import tomllib
from pathlib import Path
from typing import Literal, Self

import numpy as np
import pydantic
from pydantic import BaseModel, ConfigDict, Field

from fem_ml.laws.base import Setting
from fem_ml.learn.mesh import Mesh


class Grip(BaseModel):
    """Nodes whose motion is imposed, and the columns of the forces measured there."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    side: Literal["x-", "x+", "y-", "y+", "z-", "z+"] | None = None
    depth: float = Field(0.0, ge=0)
    tag: str | int | None = None
    box: tuple[list[float], list[float]] | None = None
    holds: str | None = Field(None, pattern="^[xyz]{1,3}$")
    force_x: str | None = None
    force_y: str | None = None
    force_z: str | None = None

    @pydantic.model_validator(mode="after")
    def _is_placed_once(self) -> Self:
        if sum(place is not None for place in (self.side, self.tag, self.box)) != 1:
            raise ValueError("give one of side, tag and box")
        return self

    @property
    def forces(self) -> dict[int, str]:
        """The column of each measured component."""
        return {axis: name for axis, name in enumerate((self.force_x, self.force_y, self.force_z)) if name}

    def held(self, mesh: Mesh) -> np.ndarray:
        """(n, d), boolean."""
        points, d = mesh.points, mesh.dimension
        axes = ["xyz".index(axis) for axis in self.holds or "xyz"[:d]]
        if max([*axes, *self.forces, "xyz".index((self.side or "x")[0])]) >= d:
            raise ValueError("it names z, and the mesh is 2D")
        if not set(self.forces) <= set(axes):
            raise ValueError("it has a force in a direction that it does not hold")
        slack, nodes = 1e-6 * np.ptp(points, axis=0).max(), np.zeros(len(points), bool)
        if self.side:
            heights = points[:, "xyz".index(self.side[0])] * (1 if self.side[1] == "+" else -1)
            nodes = heights >= heights.max() - self.depth - slack
        elif self.box:
            if any(len(corner) != d for corner in self.box):
                raise ValueError(f"its box needs two corners of {d} coordinates")
            low, high = np.sort(self.box, axis=0)
            nodes = ((points >= low - slack) & (points <= high + slack)).all(1)
        else:
            nodes[mesh.tagged(str(self.tag))] = True
        if not nodes.any():
            raise ValueError("it holds no node")
        return nodes[:, None] & np.isin(np.arange(d), axes)


class Description(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    kinematics: Setting
    thickness: float = Field(1.0, gt=0)
    mesh: str
    steps: str
    grip: list[Grip] = Field(min_length=1)

    @classmethod
    def read(cls, path: Path) -> "Description":
        try:
            return cls.model_validate(tomllib.loads(path.read_text(encoding="utf-8-sig", errors="replace")))
        except tomllib.TOMLDecodeError as error:
            raise ValueError(f"{path} is not valid TOML: {error}") from error
        except pydantic.ValidationError as error:
            faults = (
                " ".join(str(part + 1 if isinstance(part, int) else part) for part in fault["loc"])
                + f": {'unknown key' if fault['type'] == 'extra_forbidden' else fault['msg']}"
                for fault in error.errors()
            )
            raise ValueError(f"{path}: {'; '.join(faults)}") from error
