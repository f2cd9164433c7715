"""The baseline without recurrence: a U-Net that gives all key frames at once."""

from torch import Tensor, nn

from fem_ml.fracture.surrogates.encoder import Residual
from fem_ml.fracture.surrogates.from_cracks import FromCracks


class DirectNetwork(FromCracks):
    name = "direct"

    def __init__(self, domain: str, width: int = 32, layers: int = 1) -> None:
        super().__init__(domain, width)
        self.blocks = nn.Sequential(*(Residual(self.widths[1]) for _ in range(layers)))
        self.output = nn.Conv2d(width, 4 * len(self.domain.keys), 1)

    def decode(self, levels: list[Tensor]) -> Tensor:
        return self.output(self.encoder.rise(self.blocks(levels[1]), levels, 0)).unflatten(1, (-1, 4))
