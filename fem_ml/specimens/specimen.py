"""From specimen.toml and its files to an experiment and test curves."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from fem_ml.laws.base import Setting
from fem_ml.learn.equilibrium import Equilibrium
from fem_ml.learn.experiment import Experiment, View
from fem_ml.learn.mesh import Mesh
from fem_ml.progress import progress
from fem_ml.specimens import grips, units
from fem_ml.specimens.clouds import mesh_cloud
from fem_ml.specimens.curves import Curve, read_curve
from fem_ml.specimens.description import Description
from fem_ml.specimens.fields import Field, read_field
from fem_ml.specimens.mesh_files import read_mesh
from fem_ml.specimens.sampling import Sampler
from fem_ml.specimens.tables import read_table


@dataclass(frozen=True)
class Specimen:
    """One test's measurements: fields and forces as an `experiment`, or `curves`, or both."""

    path: Path
    description: Description
    curves: list[Curve]
    #: None if there are only curves.
    experiment: Experiment | None = None
    #: The column name of each of the experiment's load cells.
    gauge_names: list[str] = field(default_factory=list)
    #: The experiment's unit of stress in pascals, if it is known.
    pascals: float | None = None

    @property
    def setting(self) -> Setting:
        return self.description.kinematics or "plane-stress"


def read_specimen(path: str | Path) -> Specimen:
    """A specimen.toml, with all the files that it names."""
    path = Path(path)
    description = Description.read(path)
    curves = [read_curve(path.parent, entry) for entry in description.curve]
    if description.steps is None:
        return Specimen(path, description, curves)

    names = [name for grip in description.grip for name in grip.forces.values()]
    files, readings, in_newtons = _read_steps(path.parent, description, names)
    fields = _read_fields(files, description)
    mesh = read_mesh(path.parent / description.mesh.replace("\\", "/")) if description.mesh else None
    with _blaming(path):
        mesh = mesh or _mesh_of(fields, description)
        if mesh.dimension != description.dimension:
            raise ValueError(f"kinematics is {description.kinematics!r}, and the mesh is {mesh.dimension}D")
        masks, gauges = description.place_grips(mesh)
    sampler, sampled = Sampler(mesh), []
    for file, one in zip(files, fields, strict=True):
        with _blaming(file):
            sampled.append(sampler.sample(one))
    with _blaming(path):
        experiment = _experiment(Equilibrium(mesh, description.thickness), sampled, masks, gauges, readings)
    unit = fields[0].unit
    pascals = units.size(unit, "length") ** -2 if unit and in_newtons else None
    return Specimen(path, description, curves, experiment, names, pascals)


@contextmanager
def _blaming(path: Path) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error


def _read_steps(folder: Path, description: Description, names: list[str]) -> tuple[list[Path], np.ndarray, bool]:
    """Each step's file, the forces (s, g), and whether those are known to be in newtons."""
    path = folder / str(description.steps).replace("\\", "/")
    table = read_table(path, list(dict.fromkeys(names)), [] if description.fields else ["file"])
    named = [table.units.get(name, description.force_unit) for name in names]
    with _blaming(path):
        readings = np.stack([table[n] * units.size(u or "N", "force") for n, u in zip(names, named, strict=True)], 1)
    if not description.fields:
        return [path.parent / name.replace("\\", "/") for name in table["file"]], readings, all(named)
    files = sorted(
        folder.glob(description.fields), key=lambda file: re.sub(r"\d+", lambda n: n[0].zfill(12), str(file))
    )
    if len(files) != len(readings):
        raise ValueError(f"{path} has {len(readings)} rows, and {len(files)} files match {description.fields!r}")
    return files, readings, all(named)


def _read_fields(files: list[Path], description: Description) -> list[Field]:
    fields: list[Field] = []
    options = description.model_dump(include={"columns", "scale", "y_down"})
    with progress("fields", len(files)) as report:
        for file in files:
            unit = fields[0].unit if fields else description.length_unit
            fields.append(read_field(file, description.dimension, unit=unit, **options))
            if fields[-1].unit == "pixel":
                raise ValueError(f"{file} is in pixels; give the length of a pixel as `scale` in the specimen's file")
            report(len(fields))
    return fields


def _mesh_of(fields: list[Field], description: Description) -> Mesh:
    """On the points that some step measured. Those that all lost, as in a hole, are no part of the specimen."""
    points = np.empty((0, description.dimension))
    for one in fields:
        points = np.unique(np.vstack([points, one.points[one.valid]]), axis=0)
    if len(points) > 1.5 * max(len(one.points) for one in fields) and len(fields) > 1:
        raise ValueError("the steps' points differ; export reference coordinates, not deformed ones, or give a mesh")
    return mesh_cloud(points, description.margin, tuple(grip.side for grip in description.grip if grip.side))


def _experiment(
    body: Equilibrium,
    sampled: list[tuple[np.ndarray, View]],
    masks: list[np.ndarray],
    gauges: np.ndarray,
    readings: np.ndarray,
) -> Experiment:
    points, held, fields, views = body.mesh.points, np.any(masks, 0), [], []
    for estimate, view in sampled:
        # A grip that slides lies along the machine's axes. One that holds all can turn with the body.
        if not all(mask[mask.any(1)].all() for mask in masks):
            rotation, places = grips.camera_rotation(points, estimate, masks), view.matrix @ points
            change = rotation - np.eye(len(rotation))
            estimate = estimate @ rotation + points @ change
            view = replace(view, values=view.values @ rotation + places @ change)
        fields.append(estimate)
        views.append(view)
    displacement, seen = np.stack(fields), np.all([view.matrix.sum(0) > 0.3 for view in views], 0)
    motions = grips.smooth_grips(points, displacement, masks, seen)
    experiment = Experiment.of(body, displacement, held, gauges=gauges, readings=readings)
    if not motions and all(view.matrix.nnz == len(points) == len(view.values) for view in views):
        return experiment
    motions += [np.broadcast_to(axis, points.shape) for axis in np.eye(points.shape[1])[~held.any(0)]]
    uncertain = experiment.displacement.new_tensor(np.array(motions)) if motions else None
    return replace(experiment, views=tuple(views), motions=uncertain)
