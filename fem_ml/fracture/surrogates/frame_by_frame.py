"""The paper's models (Mehta et al. 2020): each frame from the three before it, on a grid eight times coarser."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from fem_ml.fracture.coarsening import coarsen_as_the_paper, paper_shape
from fem_ml.fracture.quantities import measure, onset_of
from fem_ml.fracture.run import Run
from fem_ml.fracture.surrogates.base import Forecast, Surrogate
from fem_ml.fracture.surrogates.cells import ConvLSTMCell, Stack, STLSTMCell
from fem_ml.fracture.surrogates.examples import Examples

# Training rolls out this many frames from true ones, and keeps the memories for the next.
_WINDOW = 10
# Each frame has damage and three stresses, and each stress seven derivatives.
_FIELDS, _DERIVATIVES = 4, 21


class PaperSTLSTM(Surrogate):
    name = "paper-st-lstm"
    batch_size, epochs, most_validation_runs, given_frames = 4, 400, 10, 3

    def __init__(self, domain: str, width: int = 128, layers: int = 6, derivatives: bool = True) -> None:
        super().__init__(domain)
        if self.domain.frames <= self.given_frames:
            raise ValueError(f"the paper's models start from three frames, and the runs have only {self.domain.frames}")
        self.losses = {"cross-entropy": 0.5, "l2": 0.3, "l1": 0.1, "gradient-difference": 0.1}
        self.losses |= {"derivatives": 0.1, "self-check": 0.1} if derivatives else {}
        self.derivatives, self.shape, extra = derivatives, paper_shape(self.domain.shape), _DERIVATIVES * derivatives
        enter, self.cells, leave = self.core(width, layers)
        self.encoder = nn.Sequential(
            nn.Conv2d(self.given_frames * _FIELDS + extra, width, 3, padding=1),
            nn.LeakyReLU(),
            nn.Conv2d(width, width, 3, 2, 1),
            nn.LeakyReLU(),
            enter,
        )
        self.decoder = nn.Sequential(
            leave,
            nn.ConvTranspose2d(width, width, 4, 2, 1),
            nn.LeakyReLU(),
            nn.Conv2d(width, _FIELDS + extra, 3, padding=1),
        )

    def core(self, width: int, layers: int) -> tuple[nn.Module, Stack, nn.Module]:
        """The recurrent layers, between whatever leads into them and out of them."""
        return nn.Identity(), Stack(STLSTMCell(width) for _ in range(layers)), nn.Identity()

    @property
    def training_frames(self) -> np.ndarray:
        return np.arange(self.domain.frames)

    def forward(self, examples: Examples, state: Any) -> tuple[Forecast, Forecast, Any]:
        given = self.given_frames
        true, start, recent, memories = state or (frames := self._frames(examples), given, frames[:, :given], None)
        end = min(start + _WINDOW, self.domain.frames)
        frames, derivatives, memories = self._unroll(recent, memories, end - start)
        ours, truth = (Forecast(f[:, given:, 0], f[:, given:, 1:]) for f in (frames, true[:, start - given : end]))
        if self.derivatives:
            ours.extras = {"derivatives": derivatives, "implied": _derivatives(frames[:, 1:])}
            truth.extras = {"derivatives": _derivatives(true[:, start - 2 : end])}
        recent = true[:, end - given : end] if self.training else frames[:, -given:]
        state = true, end, recent, [memory.detach() for memory in memories]
        return ours, truth, state if end < self.domain.frames else None

    def rollout(self, cracks: np.ndarray, times: np.ndarray, given: Examples | None) -> list[Run]:
        assert given is not None
        domain, runs = self.domain, []
        frames = self._unroll(self._frames(given), None, domain.frames - self.given_frames)[0]
        for own, initial in zip(frames, cracks, strict=True):
            stress, cracked = own[:, 1:] * self.statistics.stress_unit, (own[:, :1] > 0.5).float()
            peaks, cell = stress[:, 1].amax((1, 2)).cpu().numpy(), domain.cell * domain.shape[1] / self.shape[1]
            quantities = measure(onset_of(cracked[:, 0].cpu().numpy()), cell, times, peaks)
            damage = functional.interpolate(cracked, domain.frame_shape)[:, 0].cpu().numpy()
            stress = functional.interpolate(stress, domain.frame_shape, mode="bilinear").cpu().numpy()
            runs.append(Run(onset_of(damage), stress, quantities, domain.cell * domain.coarsening, initial))
        return runs

    def _frames(self, examples: Examples) -> Tensor:
        """(b, k, 4, ny, nx) on the paper's grid: damage, then stress."""
        count = len(examples.frames)
        onset = torch.tensor(
            np.stack([coarsen_as_the_paper(fine, count) for fine in examples.fine_onset.cpu().numpy()])
        )
        damage = (onset[:, None] <= examples.frames[:, None, None]).to(examples.stress)
        stress = functional.adaptive_avg_pool2d(examples.stress.flatten(0, 1), self.shape).unflatten(0, (-1, count))
        return torch.cat([damage[:, :, None], stress / self.statistics.stress_unit], 2)

    def _unroll(self, recent: Tensor, memories: list[Tensor] | None, count: int) -> tuple[Tensor, Tensor, list[Tensor]]:
        """The recent frames and `count` more, the derivatives that were predicted with those, and the memories."""
        frames, derivatives = list(recent.unbind(1)), []
        with self.mixed_precision():
            for _ in range(count):
                inputs = frames[-self.given_frames :]
                inputs += [_derivatives(torch.stack(inputs, 1))[:, 0]] if self.derivatives else []
                image = torch.cat(inputs, 1).contiguous(memory_format=torch.channels_last)
                state, memories = self.cells(self.encoder(image), memories)
                output = self.decoder(state)[..., : self.shape[0], : self.shape[1]].float()
                # The network gives changes, or six layers would first have to learn to pass each crack through.
                damage = (output[:, :1] + 12 * (frames[-1][:, :1] - 0.5)).sigmoid()
                frames.append(torch.cat([damage, frames[-1][:, 1:] + 0.1 * output[:, 1:_FIELDS]], 1))
                derivatives.append(output[:, _FIELDS:])
        return torch.stack(frames, 1), torch.stack(derivatives, 1), memories or []


class PaperConvLSTM(PaperSTLSTM):
    name = "paper-conv-lstm"

    def core(self, width: int, layers: int) -> tuple[nn.Module, Stack, nn.Module]:
        return nn.Identity(), Stack(ConvLSTMCell(width) for _ in range(layers)), nn.Identity()


class PaperStackedLSTM(PaperSTLSTM):
    """Its cells see the whole plate as one vector."""

    name = "paper-lstm"

    def core(self, width: int, layers: int) -> tuple[nn.Module, Stack, nn.Module]:
        grid, units = (-(-self.shape[0] // 2), -(-self.shape[1] // 2)), 4 * width
        cells = Stack(ConvLSTMCell(units, kernel=1) for _ in range(layers))
        return nn.Conv2d(width, units, grid), cells, nn.ConvTranspose2d(units, width, grid)


def _derivatives(frames: Tensor) -> Tensor:
    """Of the stress, from the third of `frames` (b, k, 4, ny, nx) on: x, y, xx, yy, xy, t and tt, as 21 channels."""
    stress = frames[:, :, 1:]
    rate, now = stress.diff(dim=1), stress[:, 2:]
    x, y = _central(now, -1), _central(now, -2)
    return torch.cat([x, y, _central(x, -1), _central(y, -2), _central(x, -2), rate[:, 1:], rate.diff(dim=1)], 2)


def _central(values: Tensor, axis: int) -> Tensor:
    return torch.gradient(values, dim=axis)[0] if values.shape[axis] > 1 else torch.zeros_like(values)
