"""What every fracture surrogate shares."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from fem_ml.fracture.run import Run
from fem_ml.fracture.surrogates.domain import Domain
from fem_ml.fracture.surrogates.examples import Examples
from fem_ml.fracture.surrogates.statistics import Statistics
from fem_ml.laws.model import Model


@dataclass
class Forecast:
    """Predicted or true, at k frames of b runs, in a network's own units."""

    #: (b, k, ny, nx): the probability that a cell is cracked.
    damage: Tensor
    #: (b, k, 3, ny, nx)
    stress: Tensor
    #: Whatever else the model's losses compare.
    extras: dict[str, Tensor] = field(default_factory=dict)


class Surrogate(Model):
    """Subclasses with a `name` can be trained by that name."""

    name: ClassVar[str] = ""
    #: The weight of each of `LOSSES` that it trains with.
    losses: dict[str, float]
    #: Defaults of its training.
    batch_size: ClassVar[int]
    epochs: ClassVar[int]
    most_validation_runs: ClassVar[int]
    #: How many simulated frames it starts from. With none, it needs just the initial cracks.
    given_frames: ClassVar[int] = 0
    #: (fine ny, fine nx): where the plate has material.
    solid: Tensor

    def __init__(self, domain: str) -> None:
        """`domain` is a `Domain` in JSON."""
        super().__init__()
        self.domain = Domain.model_validate_json(domain)
        self.statistics = Statistics(self.domain)
        self.register_buffer("solid", torch.ones(self.domain.shape, dtype=torch.bool))

    @property
    def device(self) -> torch.device:
        return self.solid.device

    @property
    def training_frames(self) -> np.ndarray:
        return self.domain.keys

    def mixed_precision(self) -> torch.autocast:
        """bfloat16 where the hardware has it: emulated, it is many times slower than float32."""
        if self.device.type == "cuda":
            return torch.autocast("cuda", torch.bfloat16, torch.cuda.is_bf16_supported(including_emulation=False))
        return torch.autocast("cpu", torch.bfloat16, bool(torch.cpu.get_capabilities().get("avx512_bf16")))

    def arrange_memory(self) -> None:
        """Channels last, which is how convolutions run fastest."""
        for weight in self.parameters():
            if weight.ndim == 4:
                weight.data = weight.data.contiguous(memory_format=torch.channels_last)

    def optimisers(self) -> list[torch.optim.Optimizer]:
        return [torch.optim.Adam(self.parameters(), 1e-3)]

    def forward(self, examples: Examples, state: Any) -> tuple[Forecast, Forecast, Any]:
        """A forecast and the truth, for one update of the weights. It is called again while it returns a state."""
        raise NotImplementedError

    def calibrate(self, validation: Iterable[Examples]) -> None:
        """Set whatever is chosen after training."""

    def rollout(self, cracks: np.ndarray, times: np.ndarray, given: Examples | None) -> list[Run]:
        """Whole runs, from the initial `cracks` (b, fine ny, fine nx) and the `given_frames`."""
        raise NotImplementedError


def surrogate_named(name: str) -> type[Surrogate]:
    named = {kind.name: kind for kind in Model.kinds.values() if issubclass(kind, Surrogate) and kind.name}
    if name.lower() not in named:
        raise ValueError(f"there is no model {name!r}; choose from {', '.join(sorted(named))}")
    return named[name.lower()]
