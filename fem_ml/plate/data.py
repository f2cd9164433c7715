"""A plate's data set: its mesh, and the loads and displacements of each sample."""

import hashlib
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from fem_ml.batch_file import open_batch
from fem_ml.hdf5 import require_parts
from fem_ml.learn import Equilibrium, Experiment, Mesh, body_load, surface_load
from fem_ml.plate.materials import Material, material_named
from fem_ml.specimens.mesh_files import read_mesh

#: The symmetry edges, which hold x and y, and then the loaded edges.
EDGES = ("left", "bottom", "right", "top")
SYMMETRY = ("left", "bottom", "back")
_ARRAYS = ("tractions", "loads", "displacement")
_TRAINING_SHARE = 0.8


def read_plate_mesh(path: str | Path) -> Mesh:
    mesh = read_mesh(path)
    if mesh.dimension != 2 or not set(EDGES) <= {tag.casefold() for tag in mesh.tags}:
        raise ValueError(
            f"{path}: the plate needs a 2D mesh with edges tagged {', '.join(EDGES)}; "
            f"this one is {mesh.dimension}D, with tags {list(mesh.tags)}"
        )
    return mesh


def attributes(material: Material, mesh: Mesh) -> dict[str, Any]:
    """What a batch has to store besides its samples."""
    edges = {f"{name} edge": mesh.tagged(name) for name in EDGES}
    return {"material": material.name, "points": mesh.points, "cells": mesh.cells, **edges}


def stored_mesh(file: h5py.File) -> Mesh:
    if "left edge" not in file.attrs:
        raise ValueError(f"{file.filename} does not hold plate data")
    require_parts(file, _ARRAYS, ["material", "points", "cells", *(f"{name} edge" for name in EDGES)])
    try:
        return Mesh(file.attrs["points"], file.attrs["cells"], {name: file.attrs[f"{name} edge"] for name in EDGES})
    except ValueError as error:
        raise ValueError(f"{file.filename}: {error}") from error


def supports(mesh: Mesh) -> np.ndarray:
    """(n, d), boolean. A block has a third plane of symmetry."""
    held = np.zeros(mesh.points.shape, bool)
    for axis, name in enumerate(SYMMETRY[: mesh.dimension]):
        held[mesh.tagged(name), axis] = True
    return held


def load_patterns(mesh: Mesh) -> np.ndarray:
    """(2, 7, n, 2): the nodal forces of each entry of the tractions."""
    patterns = []
    for edge, name in enumerate(EDGES[2:]):
        along = mesh.points[mesh.tagged(name), 1 - edge]
        shapes = [partial(_parabola, k, 1 - edge, along.min(), np.ptp(along)) for k in range(3)]
        normal = [surface_load(mesh, name, normal=shape) for shape in shapes]
        shear = [(1 - 2 * edge) * surface_load(mesh, name, shear=shape) for shape in shapes]
        patterns.append([*normal, *shear, body_load(mesh, np.eye(2)[edge])])
    return np.array(patterns)


def parabolas(s: Any) -> tuple[Any, Any, Any]:
    """Those that are one at the start, the middle and the end of s from 0 to 1."""
    return (1 - s) * (1 - 2 * s), 4 * s * (1 - s), s * (2 * s - 1)


def _parabola(k: int, axis: int, start: float, length: float, x: np.ndarray) -> np.ndarray:
    return parabolas((x[:, axis] - start) / length)[k]


@dataclass(frozen=True)
class PlateData:
    material: Material
    mesh: Mesh
    #: (s, 2, 3) or (s, 2, 7), as `Material.draw_tractions` gives them.
    tractions: np.ndarray
    #: (s, n, 2): nodal forces per unit thickness.
    loads: np.ndarray
    #: (s, n, 2)
    displacement: np.ndarray

    @classmethod
    def read(cls, path: str | Path) -> tuple["PlateData", "PlateData"]:
        """The first 80% of the samples, to train on, and the rest, to test on."""
        with open_batch(path) as file:
            mesh = stored_mesh(file)
            split, material = int(_TRAINING_SHARE * len(file["loads"])), material_named(file.attrs["material"])
            training, test = (
                cls(material, mesh, *(file[name][part] for name in _ARRAYS))
                for part in (slice(split), slice(split, None))
            )
        for name, part in product(_ARRAYS, (training, test)):
            if not np.isfinite(getattr(part, name)).all():
                raise ValueError(f"{path}: {name} holds NaN or infinity")
        return training, test

    def first(self, count: int) -> "PlateData":
        return replace(
            self, tractions=self.tractions[:count], loads=self.loads[:count], displacement=self.displacement[:count]
        )

    def experiment(self) -> Experiment:
        held = supports(self.mesh)
        return Experiment.of(Equilibrium(self.mesh), self.displacement * ~held, held, self.loads)

    def digest(self) -> str:
        return hashlib.sha256(self.displacement.tobytes() + self.loads.tobytes()).hexdigest()
