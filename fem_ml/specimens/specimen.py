"""From specimen.toml and its files to an experiment."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree

from fem_ml.laws.base import Setting
from fem_ml.learn.equilibrium import Equilibrium, Experiment
from fem_ml.learn.mesh import Mesh
from fem_ml.specimens.description import Description
from fem_ml.specimens.mesh_files import read_mesh, read_mesh_and_fields
from fem_ml.specimens.tables import read_table

_MESH_SUFFIXES = (".vtu", ".vtk", ".xdmf", ".exo", ".e")
_FIELD_NAMES = ("displacement", "u")


@dataclass(frozen=True)
class Specimen:
    experiment: Experiment
    setting: Setting
    #: The column name of each of the experiment's load cells.
    gauge_names: list[str]


def read_specimen(path: str | Path) -> Specimen:
    path = Path(path)
    description = Description.read(path)
    mesh = read_mesh(path.parent / description.mesh)
    if (mesh.dimension == 3) != (description.kinematics == "3d"):
        raise ValueError(f"{path}: kinematics is {description.kinematics!r}, and the mesh is {mesh.dimension}D")
    if mesh.dimension == 3 and "thickness" in description.model_fields_set:
        raise ValueError(f"{path}: thickness is for 2D specimens")

    masks = []
    for number, grip in enumerate(description.grip, 1):
        try:
            masks.append(grip.held(mesh))
        except ValueError as error:
            raise ValueError(f"{path}: grip {number}: {error}") from error
    directions, holders = np.eye(mesh.dimension, dtype=bool), np.sum(masks, 0)
    gauges = [
        (name, mask & directions[axis])
        for g, mask in zip(description.grip, masks, strict=True)
        for axis, name in g.forces.items()
    ]
    if not gauges:
        raise ValueError(f"{path}: no grip has a measured force, so the size of the stress is unknown")
    for name, mask in gauges:
        if (holders[mask] > 1).any():
            raise ValueError(
                f"{path}: the grip that measures {name!r} shares nodes with another that holds that direction"
            )

    names, steps_file = [name for name, _ in gauges], path.parent / description.steps
    steps = read_table(steps_file, list(dict.fromkeys(names)), ["file"])
    fields = [_read_field(steps_file.parent / name.replace("\\", "/"), mesh) for name in steps["file"]]
    experiment = Experiment.of(
        Equilibrium(mesh, description.thickness),
        np.stack(fields),
        holders > 0,
        gauges=np.stack([mask for _, mask in gauges]),
        readings=np.stack([steps[name] for name in names], 1),
    )
    return Specimen(experiment, description.kinematics, names)


def _read_field(path: Path, mesh: Mesh) -> np.ndarray:
    """The displacement (n, d) at the mesh's nodes, from rows in any order."""
    axes = "xyz"[: mesh.dimension]
    if path.suffix.lower() in _MESH_SUFFIXES:
        source, data = read_mesh_and_fields(path)
        name = next((name for name in data if name.casefold() in _FIELD_NAMES), None)
        if name is None or source.dimension != mesh.dimension:
            raise ValueError(f"{path} has no {mesh.dimension}D point field 'displacement' or 'u'; it has {list(data)}")
        points, values = source.points, data[name][:, : mesh.dimension]
    else:
        table = read_table(path, [*axes, *(f"u{axis}" for axis in axes)])
        points, values = (np.stack([table[prefix + axis] for axis in axes], 1) for prefix in ("", "u"))

    distances, rows = KDTree(points).query(mesh.points, k=[1, 2])
    spacing = KDTree(mesh.points).query(mesh.points, k=[2])[0][:, 0]
    near = distances <= 0.05 * spacing[:, None]
    if len(missing := np.flatnonzero(~near[:, 0])):
        raise ValueError(
            f"{path} has no row for {len(missing)} of the mesh's nodes, the first at {mesh.points[missing[0]]}"
        )
    doubled = np.flatnonzero(near[:, 1])
    if len(clashes := doubled[(values[rows[doubled, 0]] != values[rows[doubled, 1]]).any(1)]):
        raise ValueError(f"{path} has two different rows for the node at {mesh.points[clashes[0]]}")
    return values[rows[:, 0]]
