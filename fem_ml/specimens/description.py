"""specimen.toml: what a user says about a specimen."""

from typing import Literal, Self

import numpy as np
import pydantic
from pydantic import Field, PositiveInt

from fem_ml.laws.base import Setting
from fem_ml.learn.mesh import Mesh
from fem_ml.settings import Checked


class Grip(Checked):
    """Nodes whose motion is imposed, and the columns of the forces measured there."""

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

    def held(self, mesh: Mesh, ragged: bool) -> np.ndarray:
        """(n, d), boolean. A `ragged` mesh, as of a point cloud, has no straight sides."""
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
            if ragged:
                outer = mesh.facing(np.eye(d)["xyz".index(self.side[0])] * (1 if self.side[1] == "+" else -1))
                spacing = np.median(np.linalg.norm(points[mesh.cells[:, 0]] - points[mesh.cells[:, 1]], axis=1))
                nodes[outer] |= heights[outer] > heights.max() - 2.5 * spacing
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


class CurveEntry(Checked):
    file: str
    mode: Literal["uniaxial", "equibiaxial", "pure-shear"]
    columns: dict[str, str | PositiveInt] = Field({"stretch": "stretch", "stress": "stress"})
    stress_unit: str | None = None

    @pydantic.model_validator(mode="after")
    def _has_two_columns(self) -> Self:
        if set(self.columns) not in [{x, y} for x in ("stretch", "strain") for y in ("stress", "true_stress")]:
            raise ValueError("columns needs stretch or strain, and stress or true_stress")
        return self


class Description(Checked):
    kinematics: Setting | None = None
    thickness: float = Field(1.0, gt=0)
    mesh: str | None = None
    steps: str | None = None
    fields: str | None = Field(None, pattern="^[^/]")
    columns: dict[Literal["x", "y", "z", "ux", "uy", "uz", "quality"], str | PositiveInt] = Field({})
    length_unit: Literal["m", "cm", "mm", "um", "in"] | None = None
    force_unit: Literal["N", "kN", "lbf"] | None = None
    scale: float | None = Field(None, gt=0)
    y_down: bool | None = None
    margin: float = Field(0.0, ge=0)
    incompressible: bool | None = None
    grip: list[Grip] = Field([])
    curve: list[CurveEntry] = Field([])

    @property
    def dimension(self) -> int:
        return 3 if self.kinematics == "3d" else 2

    @pydantic.model_validator(mode="after")
    def _is_complete(self) -> Self:
        has_fields = self.steps is not None
        faults = {
            "give steps, or a [[curve]]": not has_fields and (bool(self.grip or self.mesh) or not self.curve),
            "give the kinematics: plane-stress, plane-strain or 3d": has_fields and self.kinematics is None,
            "no grip has a measured force, so the size of the stress is unknown": has_fields
            and not any(grip.forces for grip in self.grip),
            "thickness is for 2D specimens": self.dimension == 3 and "thickness" in self.model_fields_set,
            "margin is for 2D point clouds": self.margin > 0 and (self.dimension == 3 or self.mesh is not None),
            "curves give no lateral stretch, so they need incompressible = true": bool(self.curve)
            and self.incompressible is False,
        }
        if fault := next((message for message, found in faults.items() if found), None):
            raise ValueError(fault)
        return self

    def place_grips(self, mesh: Mesh) -> tuple[list[np.ndarray], np.ndarray]:
        """The components (n, d) that each grip holds, and those (g, n, d) that each load cell sums."""
        masks = []
        for number, grip in enumerate(self.grip, 1):
            try:
                masks.append(grip.held(mesh, ragged=self.mesh is None))
            except ValueError as error:
                raise ValueError(f"grip {number}: {error}") from error
        gauges, holders = [], np.sum(masks, 0)
        for grip, mask in zip(self.grip, masks, strict=True):
            for axis, name in grip.forces.items():
                gauges.append(mask & (np.arange(mesh.dimension) == axis))
                if (holders[gauges[-1]] > 1).any():
                    raise ValueError(
                        f"the grip that measures {name!r} shares nodes with another that holds that direction"
                    )
        return masks, np.stack(gauges)
