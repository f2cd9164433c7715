"""How a plate is trained: by which method, and with which form of H."""

from collections.abc import Callable
from typing import Literal

import torch
from pydantic import Field

from fem_ml import laws, learn
from fem_ml.learn.fitting import stiffness_ratio
from fem_ml.plate import preset, published
from fem_ml.plate.data import PlateData
from fem_ml.plate.materials import Material
from fem_ml.resuming import Snapshot
from fem_ml.settings import Checked


class Settings(Checked):
    """The keyword arguments of `train` and `run`."""

    #: "paper" is the published method.
    preset: Literal["default", "paper"] = "default"
    law: published.Form = "network"
    #: The default method's limit on H's optimiser, and its steps for Y.
    iterations: int = Field(180, ge=6)
    steps: int = Field(8000, ge=1)
    #: The paper's method stops at the first of these limits, or when its loss has settled.
    minutes: float = Field(30.0, gt=0)
    epochs: int | None = Field(None, ge=1)
    seed: int = Field(0, ge=0)

    def require_suited(self, material: Material) -> None:
        published.experiment(material.name, self.law)

    def train(
        self, data: PlateData, snapshot: Snapshot, watch: Callable[[learn.PGNNIV, float], None] | None = None
    ) -> learn.PGNNIV:
        """`watch` sees the paper's method now and then, with its seconds so far, while the clock is stopped."""
        recipe, experiment = published.experiment(data.material.name, self.law), data.experiment()
        law = _starting_law(self.law, experiment)
        if self.preset == "paper":
            return preset.Training(data, recipe, law, self.seed).run(60 * self.minutes, self.epochs, snapshot, watch)
        options = self.model_dump(include={"iterations", "steps", "seed"})
        return learn.train(experiment, data.material.kinematics, "plane-stress", law=law, snapshot=snapshot, **options)


def _starting_law(form: published.Form, experiment: learn.Experiment) -> laws.Law | None:
    """Of about the data's stiffness, and otherwise arbitrary."""

    def scaled(modulus: float) -> laws.Law:
        if form == "ogden":
            return laws.Ogden([modulus, -0.1 * modulus, 0.01 * modulus], [2.0, -2.0, 20.0]).plane_stress()
        hooke = laws.Linear(modulus, 0.1).plane_stress()
        matrix = hooke.tangent(torch.zeros(2, 2)).detach()
        return hooke if form == "hooke" else laws.AnisotropicLinear(matrix, "plane-stress")

    if form == "network":
        return None
    return scaled(stiffness_ratio(scaled(1.0).to(experiment.body.device), experiment[:50]))
