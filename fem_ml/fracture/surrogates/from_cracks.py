"""Surrogates that need only the initial cracks. They differ in how they turn features into key frames."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from fem_ml.fracture.coarsening import coarsen
from fem_ml.fracture.quantities import NEVER, Quantities
from fem_ml.fracture.run import Run
from fem_ml.fracture.surrogates.base import Forecast, Surrogate
from fem_ml.fracture.surrogates.encoder import UNet
from fem_ml.fracture.surrogates.examples import Examples
from fem_ml.fracture.surrogates.heads import Heads
from fem_ml.fracture.surrogates.muon import Muon
from fem_ml.fracture.surrogates.spanning import fail_at

# The axes along which the network may see the plate mirrored.
_VIEWS: tuple[tuple[int, ...], ...] = ((), (-1,), (-2,), (-2, -1))
# An untrained network gives each cell a chance of about e^-6 to crack between two key frames.
_RARE = 6.0
_THRESHOLDS = torch.linspace(0.15, 0.6, 10)


class FromCracks(Surrogate):
    """A subclass implements `decode`."""

    batch_size, epochs, most_validation_runs = 32, 60, 400
    #: The probability above which a cell counts as cracked.
    threshold: Tensor

    def __init__(self, domain: str, width: int) -> None:
        super().__init__(domain)
        self.losses = {"cross-entropy": 10.0, "dice": 0.5, "l2": 1.5, "quantities": 0.3}
        self.widths = [width, 3 * width // 2, 2 * width, 3 * width]
        self.encoder, self.heads = UNet(self.domain.coarsening**2 + 3, self.widths), Heads(self.domain, self.widths[1:])
        self.register_buffer("threshold", torch.tensor(0.35))

    def decode(self, levels: list[Tensor]) -> Tensor:
        """The U-Net's features -> (b, keys, 4, ny, nx): stress about its mean, then the logarithm of the hazard."""
        raise NotImplementedError

    def optimisers(self) -> list[torch.optim.Optimizer]:
        inner = {name: p for name, p in self.named_parameters() if p.ndim > 1 and "output" not in name}
        others = [p for name, p in self.named_parameters() if name not in inner]
        with self.mixed_precision():
            dtype = torch.bfloat16 if torch.is_autocast_enabled(self.device.type) else torch.float32
        return [Muon(inner.values(), 2.5e-3, 0.1, dtype), torch.optim.AdamW(others, 3e-3, (0.9, 0.99), fused=True)]

    def forward(self, examples: Examples, state: Any) -> tuple[Forecast, Forecast, None]:
        view = _VIEWS[int(torch.randint(len(_VIEWS), ()))] if self.training else ()
        ours = self._forecast(examples.fine_onset == 0, examples.onset == 0, view)
        stress = (examples.stress - self.statistics.stress).div_(self.statistics.stress_unit)
        return ours, Forecast(examples.damage, stress, self.heads.targets(examples, self.statistics)), None

    def calibrate(self, validation: Iterable[Examples]) -> None:
        scores, ours, true = [], [], []
        for examples in validation:
            forecast, truth, _ = self(examples, None)
            start, grown = truth.damage[:, 0] > 0, truth.damage[:, -1] > truth.damage[:, 0]
            chosen = (forecast.damage[:, -1] > _THRESHOLDS.to(self.device)[:, None, None, None]) & ~start
            scores.append((2 * (chosen & grown).sum((2, 3)) + 1e-6) / (chosen.sum((2, 3)) + grown.sum((1, 2)) + 1e-6))
            ours.append(forecast.extras)
            true.append(truth.extras)
        self.threshold.fill_(_THRESHOLDS[int(torch.cat(scores, 1).mean(1).argmax())])
        self.heads.calibrate(
            *(
                {name: torch.cat([part[name] for part in parts], axis) for name in parts[0]}
                for parts, axis in ((ours, 1), (true, 0))
            )
        )

    def quantities(self, cracks: np.ndarray, times: np.ndarray) -> list[Quantities]:
        """Those that `rollout` gives, without the fields."""
        with self.mixed_precision():
            outputs = self.heads(self.encoder(self._images(torch.from_numpy(cracks).to(self.device)))[1:])
        return self.heads.quantities(outputs, self.statistics, cracks, times, self.solid.cpu().numpy())

    def rollout(self, cracks: np.ndarray, times: np.ndarray, given: Examples | None) -> list[Run]:
        domain, statistics, solid = self.domain, self.statistics, self.solid.cpu().numpy()
        start = np.stack(
            [coarsen(np.where(fine, 0, NEVER).astype(np.int16), domain.coarsening) == 0 for fine in cracks]
        )
        fine, coarse = (torch.from_numpy(images).to(self.device) for images in (cracks, start))
        ours, mirrored = (self._forecast(fine, coarse, view) for view in _VIEWS[:2])
        quantities = self.heads.quantities(ours.extras, statistics, cracks, times, solid)
        present = functional.max_pool2d(self.solid[None].float(), domain.coarsening, ceil_mode=True)
        keys = (((ours.stress + mirrored.stress) / 2).mul_(statistics.stress_unit) + statistics.stress) * present
        chances, runs = (ours.damage + mirrored.damage) / 2 * present, []
        for index, found in enumerate(quantities):
            intact = (self.heads.interpolation @ chances[index].flatten(1) <= self.threshold).sum(0)
            onset = intact.where(intact < domain.frames, NEVER).short().view(start.shape[1:]).cpu().numpy()
            failure = NEVER if found.failure_time is None else int(np.searchsorted(times, found.failure_time))
            fail_at(onset, chances[index, -1].cpu().numpy(), present[0].cpu().numpy() == 0, failure)
            stress = (self.heads.interpolation @ keys[index].flatten(1)).unflatten(1, keys.shape[2:]).cpu().numpy()
            runs.append(Run(onset, stress, found, domain.cell * domain.coarsening, cracks[index]))
        return runs

    def _forecast(self, cracks: Tensor, start: Tensor, view: tuple[int, ...]) -> Forecast:
        """From the initial cracks on the fine grid and on the frames' grid."""
        with self.mixed_precision():
            levels = self.encoder(self._images(cracks, view))
            fields, extras = self.decode(levels), self.heads(levels[1:])
        fields, (ny, nx) = fields.contiguous().flip(view), self.domain.frame_shape
        stress, rates = (fields if fields.shape[-2:] == (ny, nx) else fields[..., :ny, :nx]).split(3, 2)
        # A mirror turns the sign of shear.
        stress = stress * stress.new_tensor([1, 1, (-1) ** len(view)])[:, None, None]
        # Hazards only add up, so damage cannot heal.
        later = (torch.arange(len(self.domain.keys), device=self.device) > 0)[:, None, None]
        hazard = (functional.softplus(rates.squeeze(2).float() - _RARE) * -later.float()).cumsum(1)
        return Forecast(1 - hazard.exp() * ~start[:, None], stress.float(), extras)

    def _images(self, cracks: Tensor, view: tuple[int, ...] = ()) -> Tensor:
        """A frame cell's channels are its fine cells, its share of material and its position."""
        factor, (ny, nx), solid = self.domain.coarsening, self.domain.shape, self.solid
        block = factor * 2 ** (len(self.widths) - 1)
        y, x = (torch.linspace(-1, 1, cells, device=self.device) for cells in (ny, nx))
        # A simulated plate of symmetric outline has no left or right.
        x = x.abs() if self.domain.case and torch.equal(solid, solid.flip(1)) else x
        fine, plate = (
            functional.pad(images, (0, -nx % block, 0, -ny % block)).flip(view)
            for images in (cracks[:, None], torch.stack(torch.broadcast_tensors(solid.float(), y[:, None], x)))
        )
        plate = functional.avg_pool2d(plate, factor).expand(len(fine), -1, -1, -1)
        images = torch.cat([4 * functional.pixel_unshuffle(fine, factor), plate], 1)
        return images.contiguous(memory_format=torch.channels_last)
