"""The default surrogate: ST-LSTM cells on a coarse grid, which take many frames in each step."""

import torch
from torch import Tensor, nn

from fem_ml.fracture.surrogates.cells import Stack, STLSTMCell
from fem_ml.fracture.surrogates.encoder import Residual
from fem_ml.fracture.surrogates.from_cracks import FromCracks

_STEPS = 7


class STLSTM(FromCracks):
    name = "st-lstm"

    def __init__(self, domain: str, width: int = 32, layers: int = 2) -> None:
        super().__init__(domain, width)
        self.features = nn.Conv2d(self.widths[2], width, 1)
        self.clock = nn.Parameter(torch.zeros(_STEPS * width))
        self.cells = Stack(STLSTMCell(width) for _ in range(layers))
        self.history = nn.Conv2d(_STEPS * width, self.widths[1], 1)
        self.merge = Residual(self.widths[1])
        self.output = nn.Conv2d(width, 4 * len(self.domain.keys), 1)
        self.coarse_output = nn.Conv2d(width, 4 * -(-len(self.domain.keys) // _STEPS), 1)

    def decode(self, levels: list[Tensor]) -> Tensor:
        """Each step gives its own frames coarsely, and all steps together give the detail of every frame."""
        features, memories, states = self.features(levels[2]), None, []
        for tick in self.clock.view(_STEPS, -1, 1, 1).to(features):
            state, memories = self.cells(features + tick, memories)
            states.append(state)
        history = nn.functional.interpolate(self.history(torch.cat(states, 1)), scale_factor=2)
        fine = self.output(self.encoder.rise(self.merge(history + levels[1]), levels, 0))
        waves = torch.cat([self.coarse_output(state) for state in states], 1)[:, : fine.shape[1]]
        return (fine.contiguous() + _enlarged(waves, fine.shape[2:])).unflatten(1, (-1, 4))


def _enlarged(images: Tensor, shape: torch.Size) -> Tensor:
    """Bilinearly, as two matrix products, whose gradient is several times as fast as `interpolate`'s."""
    rows, columns = (
        nn.functional.interpolate(torch.eye(old, device=images.device)[None], new, mode="linear")[0]
        for old, new in zip(images.shape[2:], shape, strict=True)
    )
    return rows.T @ (images @ columns)
