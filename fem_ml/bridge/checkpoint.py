"""A converged step, kept in memory or in a file that any number of ranks can read."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from dolfinx import fem

from fem_ml import hdf5
from fem_ml.bridge.system import System
from fem_ml.parallel import on_root, together

FORMAT_VERSION = 1


@dataclass
class Checkpoint:
    """Unknowns, stresses, reactions and history: by name, an array with a row for each owned cell."""

    arrays: dict[str, np.ndarray]

    @classmethod
    def take(cls, system: System, forces: list[fem.Function]) -> "Checkpoint":
        arrays = {name: _by_node(f)[_cell_nodes(f)] for name, f in _functions(system, forces)}
        return cls(arrays | {name: history.copy() for name, history in _histories(system)})

    def put_back(self, system: System, forces: list[fem.Function]) -> None:
        with together(system.comm):
            expected = {name: array.shape for name, array in self.take(system, forces).arrays.items()}
            if {name: array.shape for name, array in self.arrays.items()} != expected:
                raise ValueError("the checkpoint comes from other elements, laws or quadrature rules")
        for name, function in _functions(system, forces):
            _by_node(function)[_cell_nodes(function)] = self.arrays[name]
            function.x.scatter_forward()
        for name, history in _histories(system):
            history[:] = self.arrays[name]

    def write(self, system: System, path: str | Path) -> None:
        cells, corners = _identity(system)
        parts = system.comm.gather((cells, self.arrays | {"corners": corners}))

        def write() -> None:
            assert parts is not None
            order = np.argsort(np.concatenate([cells for cells, _ in parts]))
            with hdf5.writing(path, "fem-ml checkpoint", FORMAT_VERSION) as file:
                for name in parts[0][1]:
                    file[name] = np.concatenate([arrays[name] for _, arrays in parts])[order]

        on_root(system.comm, write)

    @classmethod
    def read(cls, system: System, path: str | Path) -> "Checkpoint":
        cells, corners = _identity(system)
        count = system.comm.allreduce(len(cells))
        with together(system.comm), hdf5.open_checked(path, "fem-ml checkpoint", FORMAT_VERSION) as file:
            same_size = file["corners"].shape == (count, *corners.shape[1:])
            if not same_size or not np.allclose(
                file["corners"][:][cells], corners, 0, 1e-10 * abs(corners).max(initial=0)
            ):
                raise ValueError(f"{path} comes from another mesh")
            arrays = {name: file[name][:][cells] for name in file if name != "corners"}
        return cls(arrays)


def _functions(system: System, forces: list[fem.Function]) -> Iterator[tuple[str, fem.Function]]:
    stresses = dict.fromkeys(term.points.stress for term in system.terms)
    for kind, functions in (("unknown", system.unknowns), ("reaction", forces), ("stress", stresses)):
        yield from ((f"{kind} {index}", function) for index, function in enumerate(functions))


def _histories(system: System) -> Iterator[tuple[str, np.ndarray]]:
    for index, term in enumerate(system.terms):
        for name, value in term.points.state.items():
            yield f"history {index} {name}", value.numpy().swapaxes(0, 1)


def _by_node(function: fem.Function) -> np.ndarray:
    return function.x.array.reshape(-1, function.function_space.dofmap.bs)


def _cell_nodes(function: fem.Function) -> np.ndarray:
    topology = function.function_space.mesh.topology
    return function.function_space.dofmap.list[: topology.index_map(topology.dim).size_local]


def _identity(system: System) -> tuple[np.ndarray, np.ndarray]:
    """Each owned cell's rank in the input order, and its nodes' coordinates. Neither depends on the ranks."""
    mesh = system.mesh
    owned = mesh.topology.index_map(mesh.topology.dim).size_local
    return mesh.topology.original_cell_index[:owned], mesh.geometry.x[mesh.geometry.dofmaps[0][:owned]]
