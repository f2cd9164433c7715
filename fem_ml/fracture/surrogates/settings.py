"""Which surrogate is trained, and for how long."""

import inspect
from typing import Literal, Self

import pydantic
import torch
from pydantic import Field

from fem_ml.fracture.surrogates.base import Surrogate, surrogate_named
from fem_ml.fracture.surrogates.domain import Domain
from fem_ml.fracture.surrogates.losses import LOSSES
from fem_ml.settings import Checked


class Settings(Checked):
    """What is None is the model's own default."""

    model: str = "st-lstm"
    #: "paper" makes `model` one of the paper's: "st-lstm", "conv-lstm" or "lstm".
    preset: Literal["default", "paper"] = "default"
    width: int | None = Field(None, ge=1, le=1024)
    layers: int | None = Field(None, ge=1, le=64)
    derivatives: bool | None = None
    #: Weights of `LOSSES`, in place of the model's. Zero drops a term.
    losses: dict[str, pydantic.NonNegativeFloat] = Field(default_factory=dict)
    #: The learning rate falls towards the end of `steps`, or of the model's epochs or of `minutes` if that is sooner.
    minutes: float = Field(60.0, gt=0)
    steps: int | None = Field(None, ge=1)
    #: Runs in each step, over all processes.
    batch: int | None = Field(None, ge=1)
    #: Runs that are kept out of training.
    validation: int | None = Field(None, ge=1)
    seed: int = Field(0, ge=0)

    @pydantic.model_validator(mode="after")
    def _is_known(self) -> Self:
        if unknown := self.losses.keys() - LOSSES.keys():
            raise ValueError(f"there is no loss {unknown.pop()!r}; choose from {', '.join(LOSSES)}")
        if foreign := self._options().keys() - inspect.signature(self._kind().__init__).parameters.keys():
            raise ValueError(f"the model {self._kind().name} has no option {foreign.pop()!r}")
        return self

    def build(self, domain: Domain) -> Surrogate:
        with torch.random.fork_rng([]):
            torch.default_generator.manual_seed(self.seed)
            return self._kind()(domain.model_dump_json(), **self._options())

    def _kind(self) -> type[Surrogate]:
        return surrogate_named(f"paper-{self.model.removeprefix('paper-')}" if self.preset == "paper" else self.model)

    def _options(self) -> dict[str, int]:
        return self.model_dump(include={"width", "layers", "derivatives"}, exclude_none=True)
