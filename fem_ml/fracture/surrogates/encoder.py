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

    def forward(self, x: Tensor, finest: int = 0) -> list[Tensor]:
        """Features on each grid. The way up stops at level `finest`, and finer ones are as on the way down."""
        levels = [self.stem(x)]
        for down in self.down:
            levels.append(down(levels[-1]))
        levels[-1] = self.bottom(levels[-1])
        for level in reversed(range(finest, len(self.up))):
            coarse = nn.functional.interpolate(self.narrow[level](levels[level + 1]), scale_factor=2)
            levels[level] = self.up[level](coarse + levels[level])
        return levels
