"""What everything.py times. A workload builds its input of a given size, and returns the calls by name."""

import subprocess
import sys
from pathlib import Path

import fem_ml

TESTS = Path(__file__).parents[1] / "tests"
sys.path.insert(0, str(TESTS))


def law_calls(points):
    import torch
    from catalogue import ELASTIC, HISTORY

    grad_u = 0.02 * torch.randn(points, 3, 3, dtype=torch.float64)
    torch.set_grad_enabled(False)
    laws = [make() for make in (ELASTIC | HISTORY).values()]
    solids = {law.kind(): law for law in laws if law.setting == "3d" and not law.incompressible}
    calls = {f"{name}.tangent": lambda law=law: law.tangent(grad_u, dt=1.0) for name, law in solids.items()}
    rubber = solids["NeoHookean"]
    return calls | {
        "NeoHookean.stress": lambda: rubber.stress(grad_u),
        "NeoHookean.plane_stress().tangent": lambda: rubber.plane_stress().tangent(grad_u[:, :2, :2]),
        "Coverage.around": lambda: fem_ml.laws.Coverage.around(grad_u, "finite", True),
    }


def file_calls(weights):
    law = fem_ml.laws.EnergyNetwork((round(weights**0.5),) * 2)
    return {"save": lambda: fem_ml.save(law, "law.safetensors"), "load": lambda: fem_ml.load("law.safetensors")}


def bridge_calls(unknowns):
    import ufl
    from dolfinx import fem, mesh
    from mpi4py import MPI
    from twins import hold

    n = round((unknowns / 2) ** 0.5) - 1
    V = fem.functionspace(mesh.create_unit_square(MPI.COMM_WORLD, n, n), ("Lagrange", 1, (2,)))
    u, v, clamp, load, made = fem.Function(V), ufl.TestFunction(V), hold(V, 0, 0.0), fem.Constant(V.mesh, 0.02), []

    def build():
        R = (ufl.inner(fem_ml.stress(fem_ml.laws.NeoHookean(1.0, 4.0), u), ufl.grad(v)) + load * v[1]) * ufl.dx
        made.append(fem_ml.NonlinearProblem(R, u, [clamp]))

    return {
        "stress, NonlinearProblem": build,
        "problem.solve": lambda: made[0].solve(),
        "problem.ramp": lambda: made[0].ramp(load, 0.03),
        "problem.reaction, field": lambda: (made[0].reaction(clamp), made[0].field("stress")),
        "problem.checkpoint, restore": lambda: (made[0].checkpoint("state.h5"), made[0].restore("state.h5")),
        "problem.solve_differentiable": lambda: made[0].solve_differentiable().u.square().sum().backward(),
    }


def batch_calls(samples):
    return {"generate": lambda: fem_ml.generate(lambda rng: {"x": rng.random(200)}, samples, "out.h5")}


def write_specimen(nodes, folder="."):
    import specimen_files

    block = specimen_files.block(specimen_files.ENERGIES["mooney-rivlin"][0], round(nodes**0.5) - 1, (0.15, 0.3))
    specimen_files.write_specimen(Path(folder), block, noise=1e-4 * (100 / nodes) ** 0.5)
    return block


def specimen_calls(nodes):
    from fem_ml import learn, specimens

    block = write_specimen(nodes)
    return {
        "specimens.read_table": lambda: specimens.read_table("0.csv", ["x", "ux"]),
        "specimens.read_field": lambda: specimens.read_field("0.csv"),
        "specimens.read_mesh": lambda: specimens.read_mesh("mesh.vtu"),
        "specimens.read_specimen": lambda: specimens.read_specimen("specimen.toml"),
        "learn.body_load": lambda: learn.body_load(block.body.mesh, [0, 1]),
        "learn.fit": lambda: learn.fit(fem_ml.laws.MooneyRivlin(1.0, 1.0, 1.0), block),
        "learn.learn_law": lambda: learn.learn_law(block, "finite", "plane-strain", iterations=6),
    }


def plate_calls(loads):
    import numpy as np

    fem_ml.plate.generate("linear", ".", samples=40)
    fem_ml.plate.train(".", iterations=6, steps=10)
    surrogate, normal = fem_ml.plate.Surrogate("."), np.random.default_rng(0).uniform(-0.6, -0.4, (loads, 2, 3))
    fields = surrogate.displacement(normal)
    return {
        "plate.Surrogate.displacement": lambda: surrogate.displacement(normal),
        "plate.Surrogate.strain_and_stress": lambda: surrogate.strain_and_stress(fields),
        "plate.Surrogate.write, a hundredth": lambda: surrogate.write(fields[::100], "fields.pvd"),
    }


def grid_calls(cells):
    import numpy as np

    fracture, across = fem_ml.fracture, round((cells / 1.5) ** 0.5)
    # A run is shorter on a finer grid, so that all take the same number of steps.
    case = fracture.Case(cells=across, frames=20, loading={"duration": 0.2 / across, "velocity": across / 300})
    run = fracture.simulate(case)
    damage = run.fine_onset <= np.arange(20)[:, None, None]
    return {
        "fracture.simulate": lambda: fracture.simulate(case),
        "fracture.onset_of, measure": lambda: fracture.measure(fracture.onset_of(damage), 1, run.times, run.max_stress),
        "fracture.crack_lengths": lambda: fracture.crack_lengths(damage[-1], 1.0),
        "fracture.coarsen": lambda: fracture.coarsen(run.fine_onset, 4),
        "fracture.coarsen_as_the_paper": lambda: fracture.coarsen_as_the_paper(run.fine_onset, 20),
        "fracture.export": lambda: fracture.export(run, "run.pvd"),
        "fracture.import_runs": lambda: fracture.import_runs(["run.pvd"], "runs.h5", cells=across),
    }


def predictor_calls(plates):
    predictor, patterns = fem_ml.fracture.Predictor(), fem_ml.fracture.random_cracks(plates)
    return {
        "fracture.random_cracks": lambda: fem_ml.fracture.random_cracks(plates),
        "Predictor.quantities": lambda: predictor.quantities(patterns),
        "Predictor.runs": lambda: sum(1 for _ in predictor.runs(patterns)),
    }


#: A workload, what its size counts, and the small and the large size.
FUNCTIONS = {
    "laws": (law_calls, "points", (2_000, 200_000)),
    "files": (file_calls, "weights", (1_000, 100_000)),
    "bridge": (bridge_calls, "unknowns", (2_000, 200_000)),
    "batches": (batch_calls, "samples", (1_000, 100_000)),
    "specimens": (specimen_calls, "nodes", (200, 20_000)),
    "plate-surrogate": (plate_calls, "loads", (1_000, 100_000)),
    "grids": (grid_calls, "cells", (6_144, 245_760)),
    "predictor": (predictor_calls, "plates", (20, 2_000)),
}
#: Each command is a thin call of the Python function of its name, and uses what those before it wrote.
COMMANDS = {
    "plate-commands": (
        "samples",
        (100, 10_000),
        ["plate generate linear --samples {} -o p", "plate train p", "plate check p"],
    ),
    "discover": ("nodes", (150, 15_000), ["discover specimen.toml -o found"]),
    "fracture-commands": (
        "runs",
        (10, 1_000),
        [
            "fracture generate --case case.toml --samples {} -o runs.h5",
            "fracture train runs.h5 --steps 20 -o model",
            "fracture predict model/model.safetensors runs.h5 -o predicted.h5 --extrapolate",
            "fracture evaluate predicted.h5 runs.h5 -o scores",
            "fracture export runs.h5 -o run.pvd",
            "fracture import run.pvd -o imported.h5",
        ],
    ),
}


def prepare_commands(group, folder, size):
    """In another process, since a child's peak memory starts from its parent's."""
    (folder / "case.toml").write_text("cells = 64\nframes = 100\n[cracks]\ncount = 10\n")
    if group == "discover":
        script = f"import workloads; workloads.write_specimen({size}, {str(folder)!r})"
        subprocess.run([sys.executable, "-c", script], cwd=Path(__file__).parent, check=True)
