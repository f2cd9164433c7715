"""A law's trainable parameters as one vector."""

import numpy as np
from torch import Tensor, nn
from torch.nn.utils import parameters_to_vector, vector_to_parameters

from fem_ml.laws import Law, Sheet
from fem_ml.learn.sensitivity import stress_sensitivity


def trainable(law: Law) -> dict[str, nn.Parameter]:
    return {name: value for name, value in law.named_parameters() if value.requires_grad and value.numel()}


def values(law: Law) -> np.ndarray:
    return parameters_to_vector(trainable(law).values()).detach().cpu().numpy()


def place(law: Law, vector: np.ndarray) -> None:
    parameters = list(trainable(law).values())
    vector_to_parameters(parameters[0].new_tensor(vector), parameters)


def positions(law: Law, suffix: str) -> list[np.ndarray]:
    """In the vector, of each parameter whose name ends so."""
    ends = np.cumsum([value.numel() for value in trainable(law).values()])
    named = zip(trainable(law).items(), ends, strict=True)
    return [np.arange(end - value.numel(), end) for (name, value), end in named if name.endswith(suffix)]


def stress_slopes(law: Law, grad_u: Tensor) -> Tensor:
    """(n, d, d) -> (n, d, d, p). A sheet has the same vector as its material."""
    return stress_sensitivity(law, list(trainable(law)), grad_u)


def material(law: Law) -> Law:
    return law.law if isinstance(law, Sheet) else law
