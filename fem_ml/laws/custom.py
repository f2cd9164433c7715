"""Laws made of the user's own torch code."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from fem_ml.laws import tensors
from fem_ml.laws.base import Elastic, Kinematics, Law, State
from fem_ml.laws.model import parameter
from fem_ml.laws.small_matrix_mode import SmallMatrixMode


class Hyperelastic(Elastic):
    """Any torch function or module `energy(F, **parameters)`: (n, 3, 3) -> (n,).

    Keyword `parameters` become the law's own: they can be trained, and can vary in space. With
    `kinematics="small"` the function receives the small strain in place of F. `incompressible` says
    that the energy holds no volumetric part.
    """

    def __init__(
        self,
        energy: Callable[..., Tensor],
        kinematics: Kinematics = "finite",
        incompressible: bool = False,
        **parameters: Any,
    ) -> None:
        super().__init__()
        self.function, self.kinematics, self.incompressible = energy, checked(kinematics), incompressible
        self.names = list(parameters)
        for name, value in parameters.items():
            self.register_parameter(name, parameter(name, value))

    def density(self, grad_u: Tensor) -> Tensor:
        with SmallMatrixMode(deformation := _deformation(grad_u, self.kinematics)):
            energy = self.function(deformation, **{name: getattr(self, name) for name in self.names})
        if energy.shape not in ((len(grad_u),), (len(grad_u), 1)):
            raise ValueError(f"energy must map (n, 3, 3) to (n,); for n = {len(grad_u)} it gave {tuple(energy.shape)}")
        return energy.reshape(-1)


class Stateful(Law):
    """Any torch function or module with memory: `step(strain, state) -> (stress, state)`.

    Strain and stress are (n, 3, 3), and state is (n, *shape) for `initial_state` of that shape. With
    `kinematics="finite"` it receives F and returns first Piola stress. With `rate_dependent` it
    receives the time step as a third argument.
    """

    start: Tensor

    def __init__(
        self,
        step: Callable[..., tuple[Tensor, Tensor]],
        initial_state: Tensor,
        kinematics: Kinematics = "small",
        rate_dependent: bool = False,
    ) -> None:
        super().__init__()
        self.step, self.kinematics, self.rate_dependent = step, checked(kinematics), rate_dependent
        self.register_buffer("start", torch.as_tensor(initial_state, dtype=torch.float64).detach())

    def initial_state(self) -> State:
        return {"state": self.start}

    def update(self, grad_u: Tensor, state: State, dt: float) -> tuple[Tensor, State]:
        old, timing = state["state"], (dt,) if self.rate_dependent else ()
        with SmallMatrixMode(deformation := _deformation(grad_u, self.kinematics)):
            # A copy, so that code which works in place cannot advance the state in mid-solve.
            stress, new = self.step(deformation, old.clone(), *timing)
        if stress.shape != grad_u.shape or new.shape != old.shape:
            raise ValueError(
                f"step must return stress {tuple(grad_u.shape)} and state {tuple(old.shape)}, "
                f"not {tuple(stress.shape)} and {tuple(new.shape)}"
            )
        return stress, {"state": new}


def checked(kinematics: Kinematics) -> Kinematics:
    if kinematics not in ("small", "finite"):
        raise ValueError(f"kinematics must be 'small' or 'finite', not {kinematics!r}")
    return kinematics


def _deformation(grad_u: Tensor, kinematics: Kinematics) -> Tensor:
    return tensors.symmetric(grad_u) if kinematics == "small" else grad_u + tensors.identity(grad_u)
