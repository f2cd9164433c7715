"""Re-simulating an experiment with a law, on the equilibrium operator."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse
import torch
from scipy.sparse.linalg import SuperLU, splu
from torch import Tensor

from fem_ml.laws import Law
from fem_ml.learn.equilibrium import Experiment

_ITERATIONS, _SHORTENINGS, _TOLERANCE = 25, 8, 1e-7


@dataclass
class Simulated:
    """One load case in equilibrium, with the stiffness of its last Newton step."""

    displacement: Tensor
    forces: Tensor
    stiffness: scipy.sparse.csc_array
    factor: SuperLU


class Simulator:
    """Solves for the free components, under the measured loads and the supports' measured motion."""

    def __init__(self, experiment: Experiment) -> None:
        self._experiment, mesh = experiment, experiment.body.mesh
        self.free = np.flatnonzero(~experiment.held.cpu().numpy())
        dofs = (mesh.dimension * mesh.cells[:, :, None] + np.arange(mesh.dimension)).reshape(len(mesh.cells), -1)
        size = mesh.points.size
        keys, self._slots = np.unique(dofs[:, None, :].astype(np.int64) * size + dofs[:, :, None], return_inverse=True)
        self._pattern = keys % size, np.searchsorted(keys // size, np.arange(size + 1))

    def solve(self, law: Law, case: int, guess: Tensor) -> Simulated | None:
        """Newton's method from `guess` (n, d), which must have the supports' values. None if it fails."""
        body, free, u = self._experiment.body, ~self._experiment.held, guess.clone()
        loads = self._experiment.loads[case]
        for _ in range(_ITERATIONS):
            stress, tangent, _ = law.respond(body.gradient(u[None]), tangent=True)
            assert tangent is not None
            forces = body.forces(stress)[0]
            imbalance = (forces - loads)[free]
            values = np.bincount(self._slots.ravel(), body.element_stiffness(tangent[0]).cpu().numpy().ravel())
            if not np.isfinite(values).all():
                return None
            stiffness = scipy.sparse.csc_array((values, *self._pattern))
            try:
                factor = splu(stiffness[:, self.free][self.free], "MMD_AT_PLUS_A", 0.01, options={"SymmetricMode": True})
            except RuntimeError:
                return None
            step = torch.zeros_like(u)
            step[free] = torch.from_numpy(factor.solve(imbalance.cpu().numpy())).to(u)
            converged = step.norm() <= _TOLERANCE**0.5 * u.norm() and imbalance.norm() <= 1e-2 * forces.norm()
            for _ in range(_SHORTENINGS):
                forces = body.internal_forces(law, (u - step)[None])[0]
                if converged or (forces - loads)[free].norm() < 2 * imbalance.norm():
                    break
                step /= 3
            u -= step
            if converged:
                return Simulated(u, forces, stiffness, factor)
        return None
