"""Recurrent cells on images. Each maps (input, its own state, the memory from below) to the same three."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

#: A cell's output and its temporal memory.
State = tuple[Tensor, Tensor]


class ConvLSTMCell(nn.Module):
    """Shi et al. 2015. With a kernel of 1 on an image of one pixel, it is the plain LSTM."""

    def __init__(self, width: int, kernel: int = 3) -> None:
        super().__init__()
        self.gates = nn.Conv2d(2 * width, 4 * width, kernel, padding=kernel // 2)

    def forward(self, x: Tensor, state: State, memory: Tensor) -> tuple[State, Tensor]:
        *temporal, output = self.gates(torch.cat([x, state[0]], 1)).chunk(4, 1)
        kept = _updated(state[1], *temporal)
        return (output.sigmoid() * kept.tanh(), kept), memory


class STLSTMCell(nn.Module):
    """Wang et al. 2017: a temporal memory of its own, and a spatiotemporal one that it passes on."""

    def __init__(self, width: int, kernel: int = 3) -> None:
        super().__init__()
        self.temporal = nn.Conv2d(2 * width, 4 * width, kernel, padding=kernel // 2)
        self.spatial = nn.Conv2d(2 * width, 3 * width, kernel, padding=kernel // 2)
        self.joint = nn.Conv2d(2 * width, 2 * width, 1)

    def forward(self, x: Tensor, state: State, memory: Tensor) -> tuple[State, Tensor]:
        *temporal, output = self.temporal(torch.cat([x, state[0]], 1)).chunk(4, 1)
        kept, memory = (
            _updated(state[1], *temporal),
            _updated(memory, *self.spatial(torch.cat([x, memory], 1)).chunk(3, 1)),
        )
        peephole, both = self.joint(torch.cat([kept, memory], 1)).chunk(2, 1)
        return ((output + peephole).sigmoid() * both.tanh(), kept), memory


class Stack(nn.ModuleList):
    """Layers of cells. The memory climbs them, and goes from the top of one step to the bottom of the next."""

    def forward(self, x: Tensor, memories: Sequence[Tensor] | None) -> tuple[Tensor, list[Tensor]]:
        """One step from (b, width, ny, nx). `memories` are those that the last step returned."""
        memory, *before = memories or [torch.zeros_like(x)] * (2 * len(self) + 1)
        after = []
        for layer, cell in enumerate(self):
            state, memory = cell(x, before[2 * layer : 2 * layer + 2], memory)
            x = state[0]
            after += state
        return x, [memory, *after]


def _updated(memory: Tensor, admit: Tensor, forget: Tensor, candidate: Tensor) -> Tensor:
    return torch.addcmul((forget + 1).sigmoid() * memory, admit.sigmoid(), candidate.tanh())
