"""A plate's data set: its mesh, and the loads and displacements of each sample."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from fem_ml.batch_file import open_batch
from fem_ml.learn import Equilibrium, Experiment, Mesh
from fem_ml.plate.materials import Material, material_named
from fem_ml.specimens.mesh_files import read_mesh

#: The symmetry edges, which hold x and y, and then the loaded edges.
EDGES = ("left", "bottom", "right", "top")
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


@dataclass(frozen=True)
class PlateData:
    material: Material
    mesh: Mesh
    #: (s, 2, 3), as `Material.draw_tractions` gives them.
    tractions: np.ndarray
    #: (s, n, 2): nodal forces per unit thickness.
    loads: np.ndarray
    #: (s, n, 2)
    displacement: np.ndarray

    @classmethod
    def read(cls, path: str | Path) -> tuple["PlateData", "PlateData"]:
        """The first 80% of the samples, to train on, and the rest, to test on."""
        with open_batch(path) as file:
            stored = file.attrs
            if "left edge" not in stored:
                raise ValueError(f"{path} does not hold plate data")
            mesh = Mesh(stored["points"], stored["cells"], {name: stored[f"{name} edge"] for name in EDGES})
            split, material = int(_TRAINING_SHARE * len(file["loads"])), material_named(stored["material"])
            training, test = (
                cls(material, mesh, *(file[name][part] for name in ("tractions", "loads", "displacement")))
                for part in (slice(split), slice(split, None))
            )
        return training, test

    def experiment(self) -> Experiment:
        held = np.zeros(self.mesh.points.shape, bool)
        for axis, name in enumerate(EDGES[:2]):
            held[self.mesh.tagged(name), axis] = True
        return Experiment.of(Equilibrium(self.mesh), self.displacement, held, self.loads)
