"""A trained Y against the DOLFINx solve that it stands in for, on the same loads.

python benchmarks/predictor.py
"""

import tempfile
import time

import numpy as np

from fem_ml import plate
from fem_ml.plate.materials import MATERIALS
from fem_ml.plate.model import Plate, ReferenceSolver


def best_of_five(job):
    def once():
        started = time.perf_counter()
        job()
        return time.perf_counter() - started

    return min(once() for _ in range(5))


def compare(material, folder):
    plate.generate(material.name, folder, samples=1000, all_loads=True)
    plate.train(folder, iterations=6, steps=10)
    surrogate, rng = plate.Surrogate(folder), np.random.default_rng(1)
    loads = np.array([material.draw_tractions(rng, all_loads=True) for _ in range(20_000)])
    solver = ReferenceSolver(Plate(surrogate.mesh), material)
    solve = best_of_five(lambda: [solver.solve(case) for case in loads[:50]]) / 50
    predict = best_of_five(lambda: surrogate.displacement(loads[..., :3], loads[..., 3:6], loads[..., 6], True)) / len(
        loads
    )
    print(f"| {material.name} | {1e3 * solve:.2f} | {1e6 * predict:.2f} | {solve / predict:,.0f} |", flush=True)


print("| material | DOLFINx, ms | Y, µs | times as fast |\n|---|---|---|---|")
for material in MATERIALS.values():
    with tempfile.TemporaryDirectory() as folder:
        compare(material, folder)
