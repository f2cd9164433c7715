"""An experiment as a law would have it, its distance from what was measured, and that distance's derivatives."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from fem_ml.laws import Law
from fem_ml.learn.equilibrium import Equilibrium
from fem_ml.learn.experiment import Experiment
from fem_ml.learn.refinement import Refinement
from fem_ml.learn.simulation import Simulated, Simulator

#: The derivatives (s, n, d, p) of the nodal forces, at displacements (s, n, d), by p parameters.
ForceSlopes = Callable[[Equilibrium, Tensor], Tensor]
# A correction of the supports this small, beside the displacement, needs no new solve.
_LINEAR, _CORRECTIONS = 3e-4, 4
_MOST_REFINED_NODES = 10_000


class Resimulation:
    """Some things besides the law are fitted to each case's displacements, and then drop out of its errors.

    They are the supports' uncertain motions and, after `allow_for_mesh`, the size of the mesh's own error.
    """

    def __init__(self, experiment: Experiment) -> None:
        self.experiment, self._simulator = experiment, Simulator(experiment)
        self._guesses, self._states = experiment.displacement, list[Simulated]()
        # For each case: what a finer mesh changes in the field (n, d) and in the load cells (g,).
        self._mesh_errors: list[tuple[Tensor, Tensor]] = []
        self.rows = sum(len(self._measured(case)) + len(experiment.gauges) for case in range(len(experiment)))

    @property
    def displacement(self) -> Tensor:
        """(s, n, d)"""
        return torch.stack([state.displacement for state in self._states])

    @property
    def readings(self) -> Tensor:
        """(s, g)"""
        return self.experiment.readings + torch.stack([self.errors(case)[1] for case in range(len(self._states))])

    def run(self, law: Law, persist: bool = False) -> bool:
        """Solve all cases from the last accepted run, and say whether that worked. `persist` tries other starts too."""
        self._states = []
        for case, (guess, measured) in enumerate(zip(self._guesses, self.experiment.displacement, strict=True)):
            state = self._solve(law, case, guess, persist)
            if state is None and persist and self._guesses is not self.experiment.displacement:
                state = self._solve(law, case, measured, persist)
            if state is None and persist:
                # Noise may have folded cells of the measured field. A linear body's is smooth.
                state = self._solve(law, case, self._simulator.linear().follow(measured[None])[0][0], persist)
            if state is None:
                return False
            self._states.append(state)
        return True

    def require(self, law: Law) -> None:
        if not self.run(law, persist=True):
            raise ValueError("the law finds no equilibrium near the measured fields; check the supports")

    def accept(self) -> None:
        """Start later runs from this one."""
        self._guesses = self.displacement

    def allow_for_mesh(self, law: Law) -> bool:
        """Solve the last run again on a finer mesh, if it is 2D and not too large. Says whether that worked.

        A real body is softer than its mesh, most of all round a hole, and a flexible law would bend to explain that.
        """
        experiment, count = self.experiment, len(self.experiment.held)
        if experiment.body.mesh.dimension == 3 or count > _MOST_REFINED_NODES:
            return False
        try:
            fine = Refinement(experiment.body.mesh).of(experiment, self.displacement.cpu().numpy())
        except ValueError:
            # Rounding the boundary folded a sliver.
            return False
        simulator, errors = Simulator(fine), []
        for case, coarse in enumerate(self._states):
            if (state := simulator.solve(law, case, fine.displacement[case])) is None:
                return False
            readings = (fine.gauges * state.forces).sum((1, 2)) - (experiment.gauges * coarse.forces).sum((1, 2))
            errors.append((state.displacement[:count] - coarse.displacement, readings))
        # A homogeneous field has no such error, and its rounding would be mistaken for one.
        if sum(field.norm() for field, _ in errors) < 1e-6 * self.displacement.norm():
            return False
        self._mesh_errors = errors
        return True

    def errors(self, case: int) -> tuple[Tensor, Tensor]:
        """Simulated less measured: displacement values (m,), and load cells (g,)."""
        state, experiment = self._states[case], self.experiment
        field = self._observe(case, state.displacement[..., None]) - self._measured(case)[:, None]
        gauges = (experiment.gauges * state.forces).sum((1, 2)) - experiment.readings[case]
        field, gauges, _ = self._refitted(case, field, gauges[:, None])
        return field[:, 0], gauges[:, 0]

    def mesh_error(self) -> np.ndarray:
        """The sums of squares of the errors that are put down to the mesh: of displacements, and of load cells."""
        totals = np.zeros(2)
        for case, (field, readings) in enumerate(self._mesh_errors):
            mode, seen = self._observe(case, torch.stack([field, self._states[case].displacement], -1)).T
            amount = mode @ (self._measured(case) - seen) / (mode @ mode + 1e-300)
            # All of the error is up to twice what one refinement removes. More than that is not the mesh's.
            totals += [(amount.clamp(0, 2) * errors).square().sum().item() for errors in (mode, readings)]
        return totals

    def unknowns(self, case: int) -> np.ndarray:
        """(m,): for each displacement value, the nearest of the n d nodal components."""
        experiment, d = self.experiment, self.experiment.body.mesh.dimension
        if experiment.views is None:
            return np.flatnonzero(~experiment.held.cpu().numpy())
        return (d * experiment.views[case].matrix.argmax(axis=1)[:, None] + np.arange(d)).ravel()

    def slopes(self, force_slopes: ForceSlopes) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
        """For each case, the derivatives of both `errors`, (m, p) and (g, p), by some parameters.

        The third, (g, g), is the covariance that unit noise in the displacements gives the load cells through what
        else is fitted.
        """
        experiment, fields, free = self.experiment, self.displacement, ~self.experiment.held
        for group in experiment.body.groups(len(experiment)):
            for case, direct in enumerate(force_slopes(experiment.body, fields[group]), group.start):
                motion, relief = self._states[case].stiffness.response(direct[free])
                gauges, field = torch.tensordot(experiment.gauges, direct) - relief, torch.zeros_like(direct)
                field[free] = -motion
                yield self._refitted(case, self._observe(case, field), gauges)

    def _solve(self, law: Law, case: int, guess: Tensor, persist: bool) -> Simulated | None:
        uncorrected = None
        for _ in range(_CORRECTIONS):
            state = self._simulator.solve(law, case, guess, 40 if persist else 12)
            if state is None or self.experiment.motions is None:
                # Under a law that is still far off, a correction of the supports may fold cells.
                return state or uncorrected
            uncorrected = replace(state)
            motions, forces = (values.movedim(0, -1) for values in state.stiffness.follow(self.experiment.motions))
            left = self._measured(case) - self._observe(case, state.displacement[..., None])[:, 0]
            amounts = torch.linalg.pinv(self._observe(case, motions), rtol=1e-3) @ left
            guess = state.displacement = state.displacement + motions @ amounts
            state.forces = state.forces + forces @ amounts
            if (motions @ amounts).norm() < _LINEAR * guess.norm():
                break
        return state

    def _refitted(self, case: int, field: Tensor, gauges: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Columns of errors, (m, k) and (g, k), less what the things besides the law can explain."""
        experiment, modes = self.experiment, self._mesh_errors[case : case + 1]
        if experiment.motions is not None:
            motions, forces = self._states[case].stiffness.follow(experiment.motions)
            modes += zip(motions, torch.einsum("gnd,qnd->qg", experiment.gauges, forces), strict=True)
        if not modes:
            return field, gauges, field.new_zeros(len(gauges), len(gauges))
        fields, readings = (torch.stack(parts, -1) for parts in zip(*modes, strict=True))
        sizes = fields.norm(dim=(0, 1)).clamp(min=1e-300)
        seen = self._observe(case, fields / sizes)
        fitting = torch.linalg.pinv(seen, rtol=1e-3)
        through = readings / sizes @ fitting
        return field - seen @ (fitting @ field), gauges - through @ field, through @ through.T

    def _measured(self, case: int) -> Tensor:
        experiment = self.experiment
        if experiment.views is None:
            return experiment.displacement[case][~experiment.held]
        return experiment.displacement.new_tensor(experiment.views[case].values).flatten()

    def _observe(self, case: int, fields: Tensor) -> Tensor:
        """(n, d, k) -> (m, k)."""
        if self.experiment.views is None:
            return fields[~self.experiment.held]
        seen = self.experiment.views[case].matrix @ fields.flatten(1).cpu().numpy()
        return torch.from_numpy(seen).to(fields).reshape(-1, fields.shape[-1])
