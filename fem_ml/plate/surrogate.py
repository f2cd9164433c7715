"""A trained plate as a tool: fields for new loads, without DOLFINx."""

from pathlib import Path
from typing import Any

import numpy as np
import torch

from fem_ml import paraview
from fem_ml.batch_file import open_batch
from fem_ml.laws import Law, tensors
from fem_ml.learn import Equilibrium
from fem_ml.learn.load_map import LoadMap
from fem_ml.model_files import load_as
from fem_ml.plate.data import load_patterns, stored_mesh


def trained_models(directory: Path) -> tuple[Law, LoadMap]:
    law, predictor = directory / "law.safetensors", directory / "predictor.safetensors"
    return load_as(Law, law).requires_grad_(False), load_as(LoadMap, predictor).requires_grad_(False)


class Surrogate:
    """The Y and H that `train` left in a folder."""

    def __init__(self, directory: str | Path) -> None:
        with open_batch(Path(directory) / "data.h5") as file:
            self.mesh = stored_mesh(file)
        self.law, self.predictor = trained_models(Path(directory))
        self._patterns, self._body = load_patterns(self.mesh).reshape(14, -1, 2), Equilibrium(self.mesh, device="cpu")

    @torch.no_grad()
    def displacement(
        self, normal: Any, shear: Any = 0.0, body_force: Any = 0.0, extrapolate: bool = False
    ) -> np.ndarray:
        """(..., n, 2) in metres. Loads far from the training's are refused, unless `extrapolate` is set.

        `normal` and `shear` (..., 2, 3) are tractions in Pa at the start, middle and end of the right and
        top edges: outwards, and along y and x. `body_force` (..., 2) is in N/m^3.
        """
        try:
            parts = [np.asarray(normal, float), np.asarray(shear, float), np.asarray(body_force, float)[..., None]]
            amounts = np.empty((*np.broadcast_shapes(*(part.shape[:-2] for part in parts)), 2, 7))
            amounts[..., :3], amounts[..., 3:6], amounts[..., 6:] = parts
        except ValueError as error:
            raise ValueError("tractions must have shape (..., 2, 3), and body forces (..., 2)") from error
        return self.predictor(amounts.reshape(*amounts.shape[:-2], 14), extrapolate, self._patterns).numpy()

    @torch.no_grad()
    def strain_and_stress(self, displacement: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(..., n, 2) -> two of (..., c, 2, 2), at the cells' centres."""
        fields = displacement.reshape(-1, *self.mesh.points.shape)
        results = np.empty((2, len(fields), len(self.mesh.cells), 2, 2))
        for group in self._body.groups(len(fields)):
            grad_u = self._body.gradient(torch.tensor(fields[group], dtype=torch.float64)).mean(2)
            results[0, group], results[1, group] = tensors.strain(grad_u, self.law.kinematics), self.law.stress(grad_u)
        strain, stress = results.reshape(2, *displacement.shape[:-2], *results.shape[2:])
        return strain, stress

    def write(self, displacement: np.ndarray, path: str | Path, overwrite: bool = False) -> Path:
        """A .pvd series for ParaView, with displacement, strain and stress for each load case."""
        frames = (
            (case, {"displacement": u}, dict(zip(("strain", "stress"), self.strain_and_stress(u), strict=True)))
            for case, u in enumerate(displacement.reshape(-1, *self.mesh.points.shape))
        )
        return paraview.write_series(path, self.mesh.points, self.mesh.cells, frames, overwrite)
