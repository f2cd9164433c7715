"""Re-simulating an experiment with a law, on the equilibrium operator."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse
import torch
from scipy.sparse.linalg import LinearOperator, SuperLU, cg, splu
from torch import Tensor

from fem_ml.laws import Law, Linear
from fem_ml.learn.experiment import Experiment

_ITERATIONS, _SHORTENINGS = 40, 8
# The last step is taken too, which squares this.
_TOLERANCE = 1e-5
# Below this many unknowns, factorising costs less than iterating.
_ITERATIVE = 1000


class Stiffness:
    """A stiffness matrix, factorised when that is first needed. That raises RuntimeError if it is singular.

    Along an axis that no support holds, the body does not move on average.
    """

    def __init__(self, matrix: scipy.sparse.csc_array, experiment: Experiment) -> None:
        held = experiment.held.cpu().numpy()
        free = np.flatnonzero(~held)
        self._loose = [np.flatnonzero(free % held.shape[1] == axis) for axis in np.flatnonzero(~held.any(0))]
        # A spring on one node stops each such translation, and carries no force in equilibrium.
        springs = np.zeros(len(free))
        springs[[rows[0] for rows in self._loose]] = matrix.diagonal().mean()
        self._matrix, self._experiment, columns = matrix, experiment, matrix[:, free]
        self._gauges = experiment.gauges.flatten(1).cpu().numpy() @ columns
        self._supported = (columns[free] + scipy.sparse.diags_array(springs)).tocsc()
        self.factor: SuperLU | None = None

    def response(self, forces: Tensor) -> tuple[Tensor, Tensor]:
        """Under forces (free, ...): the free components' motion, and what it adds to the load cells (g, ...)."""
        if self.factor is None:
            self.factor = splu(self._supported, "MMD_AT_PLUS_A", 0.01, options={"SymmetricMode": True})
        return self._finished(self.factor.solve(forces.cpu().numpy()), forces)

    def motion(self, forces: Tensor, nearby: SuperLU | None) -> Tensor:
        """Under forces (free,), to Newton's needs. A few iterations on a similar matrix's factors often do."""
        if nearby is not None and len(forces) > _ITERATIVE:
            guide = LinearOperator(self._supported.shape, nearby.solve, dtype=float)
            motion, failed = cg(self._supported, forces.cpu().numpy(), rtol=1e-3, maxiter=12, M=guide)
            if not failed:
                return self._finished(motion, forces)[0]
        return self.response(forces)[0]

    def _finished(self, motion: np.ndarray, forces: Tensor) -> tuple[Tensor, Tensor]:
        for rows in self._loose:
            motion[rows] -= motion[rows].mean(0)
        return torch.from_numpy(motion).to(forces), torch.from_numpy(self._gauges @ motion).to(forces)

    def follow(self, motions: Tensor) -> tuple[Tensor, Tensor]:
        """The body's motion (q, n, d) when the supports move as in `motions`, and the nodal forces of that."""
        free, fields = ~self._experiment.held.flatten(), motions.flatten(1).T.clone()
        fields[free] -= self.response(self._times(fields)[free])[0]
        return fields.T.reshape(motions.shape), self._times(fields).T.reshape(motions.shape)

    def _times(self, fields: Tensor) -> Tensor:
        return torch.from_numpy(self._matrix @ fields.cpu().numpy()).to(fields)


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
        self._nearby: SuperLU | None = None
        keys, self._slots = np.unique(dofs[:, None, :].astype(np.int64) * size + dofs[:, :, None], return_inverse=True)
        self._pattern = keys % size, np.searchsorted(keys // size, np.arange(size + 1))

    def linear(self) -> Stiffness:
        """The body in a linear material, scaled so that forces and the motions they cause are of one size."""
        body, field = self._experiment.body, self._experiment.displacement[:1]
        length = body.volumes.sum().item() / np.ptp(body.mesh.points, axis=0).max() ** 2
        return self._stiffness(Linear(1 / length, 0.3).to(body.device).tangent(body.gradient(field))[0])

    def solve(self, law: Law, case: int, guess: Tensor, iterations: int = _ITERATIONS) -> Simulated | None:
        """Newton's method from `guess` (n, d), which must have the supports' values. None if it fails."""
        body, free, u = self._experiment.body, ~self._experiment.held, guess.clone()
        loads = self._experiment.loads[case]
        forces = body.internal_forces(law, u[None])[0]
        for _ in range(iterations):
            if not forces.isfinite().all():
                return None
            stiffness = self._stiffness(law.tangent(body.gradient(u[None]))[0])
            imbalance, step = (forces - loads)[free], torch.zeros_like(u)
            try:
                step[free] = stiffness.motion(imbalance, self._nearby)
            except RuntimeError:
                return None
            self._nearby = stiffness.factor or self._nearby
            converged = step.norm() <= _TOLERANCE * u.norm()
            slope = step[free] @ imbalance
            for _ in range(_SHORTENINGS):
                trial = u - step
                forces = body.internal_forces(law, trial[None])[0]
                # Search for the least energy along the step, or for a smaller imbalance where it is not convex.
                left = step[free] @ (forces - loads)[free] / slope
                if converged or (left > -0.5 if slope > 0 else (forces - loads)[free].norm() < 2 * imbalance.norm()):
                    break
                shortening = (1 / (1 - left)).nan_to_num(0).clamp(0.2, 0.7)
                step, slope = step * shortening, slope * shortening
            u = trial
            if not converged:
                # The same matrix often shows that one more small step is all that is left.
                step[free] = stiffness.motion((forces - loads)[free], self._nearby)
                if converged := step.norm() <= 0.1 * _TOLERANCE * u.norm():
                    u = u - step
                    forces = body.internal_forces(law, u[None])[0]
            if converged:
                return Simulated(u, forces, stiffness)
        return None

    def _stiffness(self, tangent: Tensor) -> Stiffness:
        values = self._experiment.body.element_stiffness(tangent).detach().cpu().numpy()
        matrix = scipy.sparse.csc_array((np.bincount(self._slots.ravel(), values.ravel()), *self._pattern))
        return Stiffness(matrix, self._experiment)
