"""A trained surrogate, for plates that it knows."""

from collections.abc import Iterable, Iterator
from itertools import batched
from pathlib import Path
from typing import Any

import numpy as np
import torch

from fem_ml.fracture.case import Case
from fem_ml.fracture.geometry import Geometry, rasterised
from fem_ml.fracture.quantities import Quantities
from fem_ml.fracture.run import Run
from fem_ml.fracture.run_files import Runs
from fem_ml.fracture.surrogates import Surrogate
from fem_ml.fracture.surrogates.domain import Domain
from fem_ml.fracture.surrogates.examples import Corpus
from fem_ml.fracture.surrogates.from_cracks import FromCracks
from fem_ml.fracture.surrogates.statistics import extents
from fem_ml.model_files import load_as

PRETRAINED = Path(__file__).with_name("pretrained.safetensors")
#: A `Case`, cracks as segments (m, 2, 2) in metres, or a boolean image of them on the fine grid.
Plate = Case | Any
# Fine cells in one batch: about what stays in a processor's cache.
_BATCH_CELLS = {"cpu": 2**19, "cuda": 2**22}
# Initial cracks may be this many times as extensive as any in training, or as scarce.
_LEEWAY = 1.5


class Predictor:
    """By default the packaged model, which knows the default concrete plate.

    `extrapolate` admits cracks that are far more, fewer or longer than in training.
    """

    def __init__(self, model: str | Path = "pretrained", extrapolate: bool = False) -> None:
        loaded = load_as(Surrogate, PRETRAINED if str(model) == "pretrained" else model)
        self.model = loaded.eval().requires_grad_(False).to("cuda" if torch.cuda.is_available() else "cpu")
        self.model.arrange_memory()
        self.domain, self._extrapolate, self.solid = loaded.domain, extrapolate, loaded.solid.cpu().numpy()
        self._extents = loaded.statistics.extents.cpu().numpy()
        self._batch = max(1, _BATCH_CELLS[loaded.device.type] // self.solid.size)

    def run(self, plate: Plate) -> Run:
        """Damage, stress and quantities of one plate."""
        return next(self.runs([plate]))

    @torch.inference_mode()
    def runs(self, plates: Iterable[Plate] | Runs) -> Iterator[Run]:
        """The same of many, in batches. Of a file's runs, only the first frames are read."""
        count = self.model.given_frames
        if count and not isinstance(plates, Runs):
            raise ValueError(f"{self.model.name} starts from {count} simulated frames, so it needs a file of runs")
        corpus, done = Corpus([plates.path]) if count and isinstance(plates, Runs) else None, 0
        for cracks in self._batches(plates):
            given = corpus and corpus.read(range(done, done + len(cracks)), np.arange(count)).to(self.model.device)
            done += len(cracks)
            yield from self.model.rollout(cracks, self.domain.times, given or None)

    @torch.inference_mode()
    def quantities(self, plates: Iterable[Plate] | Runs) -> list[Quantities]:
        """Those of `runs`, much sooner."""
        if not isinstance(self.model, FromCracks):
            return [run.quantities for run in self.runs(plates)]
        times = self.domain.times
        return [found for cracks in self._batches(plates) for found in self.model.quantities(cracks, times)]

    def check(self, plate: Plate) -> None:
        """Raise, with the difference, if the model has not seen such a plate."""
        next(self._batches([plate]))

    def _batches(self, plates: Iterable[Plate] | Runs) -> Iterator[np.ndarray]:
        if isinstance(plates, Runs):
            self._require_known(Domain.of_runs(plates), plates.solid, f"the plate of {plates.path}")
            plates = plates.datasets["initial_cracks"]
        for batch in batched(enumerate(plates), self._batch):
            yield np.stack([self._within_range(self._image(plate), index) for index, plate in batch])

    def _image(self, plate: Plate) -> np.ndarray:
        if isinstance(plate, Case):
            geometry = Geometry.of(plate)
            self._require_known(Domain.of_case(geometry.case), geometry.solid, "this plate")
            plate = geometry.draw_cracks(np.random.default_rng(0))
        values, (ny, nx), cell = np.asarray(plate), self.solid.shape, self.domain.cell
        if values.dtype == bool and values.shape == (ny, nx):
            return values & self.solid
        if values.dtype == bool or (values.size and values.shape[1:] not in ((2, 2), (4,))):
            raise ValueError(
                f"cracks are segments (m, 2, 2) or a boolean image {(ny, nx)}, not of shape {values.shape}"
            )
        segments = values.astype(float).reshape(-1, 2, 2) / cell
        if not (inside := (segments >= -1) & (segments <= (nx + 1, ny + 1))).all():
            crack = values[inside.all((1, 2)).argmin()].tolist()
            raise ValueError(f"the crack {crack} leaves the plate of {nx * cell:g} x {ny * cell:g} m")
        return rasterised((ny, nx), segments) & self.solid

    def _require_known(self, domain: Domain, solid: np.ndarray, what: str) -> None:
        outline = [] if np.array_equal(solid, self.solid) else ["its outline differs"]
        if differences := self.domain.differences(domain) or outline:
            raise ValueError(f"the model has not seen {what}: {'; '.join(differences)}. Train one on runs of it")

    def _within_range(self, cracked: np.ndarray, index: int) -> np.ndarray:
        if not self._extrapolate:
            (fewest, _), (most, longest) = self._extents
            cells, length = extents(cracked)
            if not fewest / _LEEWAY <= cells <= most * _LEEWAY or length > longest * _LEEWAY:
                raise ValueError(
                    f"plate {index} has {cells} cracked cells and a crack of {length * self.domain.cell:.2f} m, "
                    f"but the model has seen {fewest:.0f} to {most:.0f} cells and {longest * self.domain.cell:.2f} m "
                    "at most; simulate it, or extrapolate"
                )
        return cracked
