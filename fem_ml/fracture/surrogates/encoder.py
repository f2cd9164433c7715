"""A U-Net, which lets each cell know of the cracks across the whole plate."""

from collections.abc import Sequence
from itertools import pairwise

from torch import Tensor, nn


class Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.first, self.second = (nn.Conv2d(width, width, 3, padding=1) for _ in range(2))

    def forward(self, x: Tensor) -> Tensor:
        return self.second(self.first(x).relu_()).add_(x)


class UNet(nn.Module):
    def __init__(self, channels: int, widths: Sequence[int]) -> None:
        """Each of `widths` is for a grid half as fine as the last."""
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(channels, widths[0], 3, padding=1), nn.ReLU(True))
        self.down = nn.ModuleList(nn.Sequential(nn.Conv2d(a, b, 2, 2), Residual(b)) for a, b in pairwise(widths))
        self.bottom = Residual(widths[-1])
        self.narrow = nn.ModuleList(nn.Conv2d(b, a, 1) for a, b in pairwise(widths))
        self.up = nn.ModuleList(map(Residual, widths[:-1]))

    def forward(self, x: Tensor) -> list[Tensor]:
        """Features on each grid. The way up stops short of the finest, which only the fields need."""
        levels = [self.stem(x)]
        for down in self.down:
            levels.append(down(levels[-1]))
        levels[-1] = self.bottom(levels[-1])
        for level in reversed(range(1, len(self.up))):
            levels[level] = self.rise(levels[level + 1], levels, level)
        return levels

    def rise(self, coarse: Tensor, levels: Sequence[Tensor], level: int) -> Tensor:
        """One step of the way up, to `level`."""
        return self.up[level](nn.functional.interpolate(self.narrow[level](coarse), scale_factor=2) + levels[level])
