"""Re-simulating an experiment with a law, on the equilibrium operator."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse
import torch
from scipy.sparse.linalg import splu
from torch import Tensor

from fem_ml.laws import Law, Linear
from fem_ml.learn.equilibrium import Experiment

_ITERATIONS, _SHORTENINGS = 30, 8
# The last step is taken too, which squares this.
_TOLERANCE = 1e-5


class Stiffness:
    """A factorised stiffness matrix. Raises RuntimeError if it is singular.

    Along an axis that no support holds, the body does not move on average.
    """

    def __init__(self, matrix: scipy.sparse.csc_array, experiment: Experiment) -> None:
        held = experiment.held.cpu().numpy()
        free = np.flatnonzero(~held)
        self._loose = [np.flatnonzero(free % held.shape[1] == axis) for axis in np.flatnonzero(~held.any(0))]
        # A spring on one node stops each such translation, and carries no force in equilibrium.
        springs = np.zeros(len(free))
        springs[[rows[0] for rows in self._loose]] = matrix.diagonal().mean()
        columns = matrix[:, free]
        self._gauges = experiment.gauges.flatten(1).cpu().numpy() @ columns
        supported = (columns[free] + scipy.sparse.diags_array(springs)).tocsc()
        self._factor = splu(supported, "MMD_AT_PLUS_A", 0.01, options={"SymmetricMode": True})

    def response(self, forces: Tensor) -> tuple[Tensor, Tensor]:
        """Under forces (free, ...): the free components' motion, and what it adds to the load cells (g, ...)."""
        motion = self._factor.solve(forces.cpu().numpy())
        for rows in self._loose:
            motion[rows] -= motion[rows].mean(0)
        return torch.from_numpy(motion).to(forces), torch.from_numpy(self._gauges @ motion).to(forces)


@dataclass
class Simulated:
    """One load case in equilibrium, with the stiffness of its last Newton step."""

    displacement: Tensor
    forces: Tensor
    stiffness: Stiffness


class Simulator:
    """Solves for the free components, under the measured loads and the supports' measured motion."""

    def __init__(self, experiment: Experiment) -> None:
        self._experiment, mesh = experiment, experiment.body.mesh
        dofs = (mesh.dimension * mesh.cells[:, :, None] + np.arange(mesh.dimension)).reshape(len(mesh.cells), -1)
        size = mesh.points.size
        keys, self._slots = np.unique(dofs[:, None, :].astype(np.int64) * size + dofs[:, :, None], return_inverse=True)
        self._pattern = keys % size, np.searchsorted(keys // size, np.arange(size + 1))

    def linear(self) -> Stiffness:
        """The body in a linear material, scaled so that forces and the motions they cause are of one size."""
        body, field = self._experiment.body, self._experiment.displacement[:1]
        length = body.volumes.sum().item() / np.ptp(body.mesh.points, axis=0).max() ** 2
        return self._stiffness(Linear(1 / length, 0.3).to(body.device).tangent(body.gradient(field))[0])

    def solve(self, law: Law, case: int, guess: Tensor) -> Simulated | None:
        """Newton's method from `guess` (n, d), which must have the supports' values. None if it fails."""
        body, free, u = self._experiment.body, ~self._experiment.held, guess.clone()
        loads = self._experiment.loads[case]
        forces = body.internal_forces(law, u[None])[0]
        for _ in range(_ITERATIONS):
            if not forces.isfinite().all():
                return None
            try:
                stiffness = self._stiffness(law.tangent(body.gradient(u[None]))[0])
            except RuntimeError:
                return None
            imbalance, step = (forces - loads)[free], torch.zeros_like(u)
            step[free] = stiffness.response(imbalance)[0]
            converged = step.norm() <= _TOLERANCE * u.norm()
            for _ in range(_SHORTENINGS):
                trial = u - step
                forces = body.internal_forces(law, trial[None])[0]
                if converged or (forces - loads)[free].norm() < 2 * imbalance.norm():
                    break
                step /= 3
            u = trial
            if converged:
                return Simulated(u, forces, stiffness)
        return None

    def _stiffness(self, tangent: Tensor) -> Stiffness:
        values = self._experiment.body.element_stiffness(tangent).detach().cpu().numpy()
        matrix = scipy.sparse.csc_array((np.bincount(self._slots.ravel(), values.ravel()), *self._pattern))
        return Stiffness(matrix, self._experiment)
