"""What a converged step leaves behind: new history, stress, reactions and fields for output."""

from dataclasses import dataclass

import numpy as np
import torch
from dolfinx import fem, la
from mpi4py import MPI
from torch import Tensor

from fem_ml.bridge.errors import ExtrapolationError
from fem_ml.bridge.points import Chunk, MaterialPoints, store
from fem_ml.bridge.quadrature_term import QuadratureTerm
from fem_ml.bridge.stress_function import follow_unknowns
from fem_ml.bridge.system import System
from fem_ml.laws.base import State
from fem_ml.parallel import together

_TOLERATED_SHARE = 0.01


@dataclass
class Extrapolation:
    """The share of the volume whose strain a law's data did not cover, and the largest `law.reach`."""

    share: float = 0.0
    reach: float = 0.0


class Results:
    def __init__(self, system: System) -> None:
        self._system = system
        # Where integrals overlap, as in selective integration, the finest rule writes last.
        self._terms = sorted(system.terms, key=lambda term: len(term.points.rule.weights))
        self.extrapolation = Extrapolation()
        self.forces = [fem.Function(u.function_space, name="reaction") for u in system.unknowns]
        self._fields: dict[str, fem.Function] = {}

    def accept(self, extrapolate: bool) -> None:
        """Take the current displacement as converged. If this raises, nothing has changed."""
        system = self._system
        self.extrapolation = self._measure_extrapolation()
        if not extrapolate and self.extrapolation.share > _TOLERATED_SHARE:
            raise ExtrapolationError(
                f"{self.extrapolation.share:.1%} of the volume is outside the strains that the law's data covered, "
                f"at up to {self.extrapolation.reach:.3g} times their range; pass extrapolate=True to accept that"
            )
        responses: list[tuple[MaterialPoints, Chunk, Tensor, State]] = []
        internal = np.zeros_like(self.forces[0].x.array)
        with together(system.comm):
            for term in self._terms:
                for chunk in term.points.chunks:
                    stress, _, state = term.points.respond(chunk, term.gradient(chunk))
                    responses.append((term.points, chunk, stress, state))
                    if isinstance(term, QuadratureTerm):
                        term.take(chunk, stress)
                    else:
                        term.add_forces(internal, chunk, stress)

        for points, chunk, stress, state in responses:
            store(points.stress, chunk, torch.tensordot(points.projection, stress, 1))
            for name, value in state.items():
                points.state[name][:, chunk.cells] = value
        for term in self._terms:
            term.points.stress.has_advanced = True
            term.points.stress.x.scatter_forward()
        for index, (forces, form) in enumerate(
            zip(self.forces, system.F if system.blocked else [system.F], strict=True)
        ):
            forces.x.array[:] = 0 if index else internal
            fem.assemble_vector(forces.x.array, form)
            forces.x.scatter_reverse(la.InsertMode.add)
            forces.x.scatter_forward()
            forces.x.array[~system.constrained[index]] = 0
        self.refresh_fields()

    def reaction_dofs(self, bc: fem.DirichletBC) -> tuple[int, np.ndarray, np.ndarray]:
        """Which unknown `bc` acts on, its owned dofs, and the direction of each."""
        system = self._system
        index = next((i for i, u in enumerate(system.unknowns) if bc in system.bcs_of(u)), None)
        if index is None:
            raise ValueError("this boundary condition is not one of the problem's")
        dofs, owned = bc.dof_indices()
        return index, dofs[:owned].copy(), _directions(system.unknowns[index].function_space)[dofs[:owned]]

    def field(self, name: str) -> fem.Function:
        if name not in self._fields:
            shapes = {"stress": self._terms[0].points.stress.ufl_shape, "energy": ()} if self._terms else {}
            shapes |= {key: tuple(value.shape[2:]) for t in self._terms for key, value in t.points.state.items()}
            if name not in shapes:
                raise ValueError(f"there is no field {name!r}; the fields are {', '.join(shapes)}")
            function = fem.Function(fem.functionspace(self._system.mesh, ("DG", 0, shapes[name])), name=name)
            self._average(name, function)
            self._fields[name] = function
        return self._fields[name]

    def refresh_fields(self) -> None:
        with together(self._system.comm):
            follow_unknowns(self._system.unknowns)
        for name, function in self._fields.items():
            self._average(name, function)

    def _average(self, name: str, function: fem.Function) -> None:
        with together(self._system.comm):
            for term in self._terms:
                points = term.points
                for chunk in points.chunks:
                    if name in points.state:
                        values = points.state[name][:, chunk.cells]
                    elif name == "stress":
                        values = points.projected_stress(chunk)
                    elif name == "energy":
                        with torch.no_grad():
                            values = points.law.energy(term.gradient(chunk), chunk.fields)
                    else:
                        continue
                    store(
                        function,
                        chunk,
                        torch.einsum("qc,qc...->c...", chunk.volume / chunk.volume.sum(0), values)[None],
                    )
        function.x.scatter_forward()

    def _measure_extrapolation(self) -> Extrapolation:
        """The worst of the laws, each judged by the volume that it fills."""
        comm, worst = self._system.comm, Extrapolation()
        for term in self._terms:
            if not term.points.law.is_learned():
                continue
            volumes, furthest = np.zeros(2), 0.0
            with together(comm), torch.no_grad():
                for chunk in term.points.chunks:
                    reach = term.points.law.reach(term.gradient(chunk))
                    volumes += chunk.volume[reach > 1].sum().item(), chunk.volume.sum().item()
                    furthest = max(furthest, reach.max().item())
            outside, total = comm.allreduce(volumes)
            furthest = comm.allreduce(furthest, MPI.MAX)
            worst = Extrapolation(max(worst.share, float(outside / total)), max(worst.reach, furthest))
        return worst


def _directions(space: fem.FunctionSpace) -> np.ndarray:
    """For each dof, its component in the vector field that it belongs to."""
    directions = np.zeros(
        space.dofmap.index_map_bs * (space.dofmap.index_map.size_local + space.dofmap.index_map.num_ghosts), int
    )

    def label(part: fem.FunctionSpace) -> None:
        for component in range(part.num_sub_spaces):
            if not part.ufl_element().is_mixed:
                directions[part.sub(component).dofmap.list] = component
            label(part.sub(component))

    label(space)
    return directions
