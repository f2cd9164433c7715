"""Time and memory of a whole training against the number of nodes. Each runs in a process of its own."""

import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import psutil
from scipy.spatial import Delaunay

from fem_ml import learn
from fem_ml.plate.data import EDGES, supports
from fem_ml.plate.materials import MATERIALS

_SIZE, _SAMPLES = np.array([0.10, 0.08, 0.02]), 8
# The softening law, with a Poisson's ratio that exists in 3D.
_MATERIAL = replace(MATERIALS["softening"], parameters=MATERIALS["softening"].parameters | {"nu": 0.3})


def triangles(nodes: int) -> learn.Mesh:
    """An unstructured mesh of the plate: a Delaunay triangulation of shaken grid points."""
    points, spacing = _lattice(nodes, 2)
    inner = (points > 0) & (points < _SIZE[:2] - 1e-9)
    shaken = points + inner * spacing * np.random.default_rng(0).uniform(-0.3, 0.3, points.shape)
    return _tagged(shaken.reshape(-1, 2), Delaunay(shaken.reshape(-1, 2)).simplices)


def block(nodes: int) -> learn.Mesh:
    """The plate, 2 cm thick, in hexahedra."""
    points = _lattice(nodes, 3)[0]
    index = np.arange(points.size // 3).reshape(points.shape[:3])
    corners = [index[i:, j:, k:] for k in (0, 1) for i, j in ((0, 0), (1, 0), (1, 1), (0, 1))]
    inner = tuple(map(slice, np.subtract(index.shape, 1)))
    return _tagged(points.reshape(-1, 3), np.stack([corner[inner].ravel() for corner in corners], 1))


def measure(dimension: int, nodes: int, iterations: int, steps: int) -> dict[str, Any]:
    from fem_ml.plate.model import Plate, ReferenceSolver

    mesh, rng = (triangles if dimension == 2 else block)(nodes), np.random.default_rng(0)
    solver = ReferenceSolver(Plate(mesh), _MATERIAL)
    cases = [(solver.solve(_MATERIAL.draw_tractions(rng)), solver.plate.loads()) for _ in range(_SAMPLES)]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "cases.npz"
        np.savez(path, points=mesh.points, cells=mesh.cells, held=supports(mesh), cases=cases)
        command = [sys.executable, "-c", f"from {__name__} import _train; _train()", path, str(iterations), str(steps)]
        # The child is no rank of this MPI run.
        environment, peak = os.environ | {"MPI4PY_RC_INITIALIZE": "0"}, 0
        with psutil.Popen(command, stdout=subprocess.PIPE, env=environment) as child:
            while child.status() != psutil.STATUS_ZOMBIE:
                peak = max(peak, child.memory_info().rss)
                time.sleep(0.02)
            output = child.communicate()[0]
    if child.returncode:
        raise RuntimeError(f"training on {len(mesh.points)} nodes failed")
    result = json.loads(output)
    return {"nodes": len(mesh.points), "megabytes": (peak - result.pop("resident")) / 1e6, **result}


def _train() -> None:
    from fem_ml import laws

    stored, (iterations, steps) = np.load(sys.argv[1]), map(int, sys.argv[2:])
    mesh, (fields, loads) = learn.Mesh(stored["points"], stored["cells"]), stored["cases"].swapaxes(0, 1)
    resident, started = psutil.Process().memory_info().rss, time.perf_counter()
    experiment = learn.Experiment.of(learn.Equilibrium(mesh), fields[1:], stored["held"], loads[1:])
    flat = mesh.dimension == 2
    trained = learn.train(experiment, "small", "plane-stress" if flat else "3d", iterations=iterations, steps=steps)
    seconds, truth = time.perf_counter() - started, laws.PowerLaw(**_MATERIAL.parameters)
    grad_u = experiment.body.gradient(experiment.displacement.new_tensor(fields[:1]))[:, ::10]
    true, learned = ((truth.plane_stress() if flat else truth).stress(grad_u), trained.law.stress(grad_u))
    numbers = {"seconds": seconds, "iterations": len(trained.fit.history), "resident": resident}
    print(json.dumps(numbers | {"error": ((learned - true).norm() / true.norm()).item()}))


def _lattice(nodes: int, d: int) -> tuple[np.ndarray, float]:
    spacing = (_SIZE[:d].prod() / nodes) ** (1 / d)
    axes = [np.linspace(0, size, max(2, round(size / spacing))) for size in _SIZE[:d]]
    return np.stack(np.meshgrid(*axes, indexing="ij"), -1), spacing


def _tagged(points: np.ndarray, cells: np.ndarray) -> learn.Mesh:
    planes = dict(zip(EDGES, ((0, 0), (1, 0), (0, _SIZE[0]), (1, _SIZE[1])), strict=True)) | {"back": (-1, 0)}
    return learn.Mesh(points, cells, {n: np.argwhere(np.isclose(points[:, a], at)) for n, (a, at) in planes.items()})
