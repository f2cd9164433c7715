"""The plate's steps. They share one folder, and each is collective over all ranks."""

from pathlib import Path
from typing import Any

import numpy as np

import fem_ml
from fem_ml.batch_file import Batch
from fem_ml.model_files import save
from fem_ml.parallel import once
from fem_ml.plate import data
from fem_ml.plate.data import PlateData
from fem_ml.plate.materials import material_named
from fem_ml.plate.surrogate import trained_models
from fem_ml.plate.training import Settings
from fem_ml.report import Report
from fem_ml.resuming import TrainingFolder, read_record

MESHES = Path(__file__).parent / "meshes"


def generate(
    material: str,
    directory: str | Path,
    *,
    samples: int | None = None,
    mesh: str | Path | None = None,
    all_loads: bool = False,
    seed: int = 0,
    overwrite: bool = False,
) -> Batch:
    """Solve the plate under random loads, into `directory`/data.h5. The paper's count is the default.

    `mesh` is a file whose edges are tagged left, bottom, right and top; the default is the paper's grid.
    `all_loads` adds shear tractions and body forces to the paper's normal tractions.
    """
    from fem_ml.plate.model import Plate, ReferenceSolver, paper_mesh

    chosen = material_named(material)
    if samples is not None and samples < 5:
        raise ValueError(f"at least 5 samples are needed to train and test on, not {samples}")
    plate = Plate(paper_mesh() if mesh is None else data.read_plate_mesh(mesh))
    solver = ReferenceSolver(plate, chosen)

    def sample(rng: np.random.Generator) -> dict[str, np.ndarray]:
        tractions = chosen.draw_tractions(rng, all_loads)
        return {"tractions": tractions, "displacement": solver.solve(tractions), "loads": plate.loads()}

    attributes = data.attributes(chosen, plate.mesh)
    path = Path(directory) / "data.h5"
    return fem_ml.generate(sample, samples or chosen.samples, path, seed, attributes=attributes, overwrite=overwrite)


def train(directory: str | Path, *, overwrite: bool = False, **settings: Any) -> Path:
    """Train a PGNNIV on the first 80% of the data. Returns the path of its law. Needs no DOLFINx.

    `settings` are those of `Settings`. It writes law.safetensors (H), predictor.safetensors (Y) and
    training.json. A finished training with the same data and settings is kept.
    """
    return once(lambda: _train(Path(directory), Settings(**settings), overwrite))


def check(directory: str | Path, *, other_mesh: str | Path | None = None) -> Report:
    """Score the PGNNIV on the last 20% of the data, solve with its law in DOLFINx, and write the report.

    `other_mesh` is the second shape to solve on; the default is a plate with a hole.
    """
    return once(lambda: _check(Path(directory), other_mesh))


def run(
    material: str,
    directory: str | Path,
    *,
    samples: int | None = None,
    mesh: str | Path | None = None,
    all_loads: bool = False,
    seed: int = 0,
    overwrite: bool = False,
    **settings: Any,
) -> Report:
    """`generate`, `train` and `check`. Run again, it goes on from the last finished sample or step."""
    Settings(**settings).require_suited(material_named(material))
    generate(material, directory, samples=samples, mesh=mesh, all_loads=all_loads, seed=seed, overwrite=overwrite)
    train(directory, seed=seed, overwrite=overwrite, **settings)
    return check(directory)


def _train(directory: Path, chosen: Settings, overwrite: bool) -> Path:
    training, _ = PlateData.read(directory / "data.h5")
    chosen.require_suited(training.material)
    settings = {"data": training.digest(), **chosen.model_dump()}
    folder = TrainingFolder(directory, ["law.safetensors", "predictor.safetensors"], settings, overwrite)
    if not folder.is_finished:
        trained = chosen.train(training, folder.snapshot)
        with folder.finishing({"H": trained.fit.history, "Y": trained.history}):
            save(trained.predictor, directory / "predictor.safetensors")
            save(trained.law, folder.model_path)
    return folder.model_path


def _check(directory: Path, other_mesh: str | Path | None) -> Report:
    from fem_ml.plate import checking, reporting

    training, test = PlateData.read(directory / "data.h5")
    law, predictor = trained_models(directory)
    record = read_record(directory / "training.json")
    if record["settings"]["data"] != training.digest():
        raise ValueError(f"the law in {directory} was trained on other data than its data.h5; train it again")
    other = data.read_plate_mesh(other_mesh or MESHES / "plate-with-hole.msh")
    if other_mesh is None and np.array_equal(other.points, test.mesh.points):
        other = data.read_plate_mesh(MESHES / "cruciform.msh")
    solves = {
        "training_mesh": checking.plug_back(law, test.mesh, test),
        "other_shape": checking.plug_back(law, other, test),
    }
    return reporting.write(directory, law, record, checking.HeldOut(test), predictor, solves)
