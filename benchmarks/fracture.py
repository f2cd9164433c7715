"""The fracture simulator's validation, with its figure, and its speed.

python benchmarks/fracture.py [validation] [refinement] [coarsening] [speed] [generation]
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import fracture_cases as cases
import numpy as np
from matplotlib.figure import Figure

from fem_ml import fracture
from fem_ml.fracture.geometry import Geometry

ROOT = Path(__file__).parents[1]
PUBLISHED = ROOT.parent / "shared" / "data" / "miehe" / "tension.txt"


def validation():
    figure = Figure((12, 7), layout="constrained")
    strengths, wave, energy, field, notched, branches = figure.subplots(2, 3).ravel()
    for model in ("AT1", "AT2"):
        strain, stress, strength = cases.bar(model)
        (line,) = strengths.plot(1e3 * strain, stress / 1e6, label=model)
        strengths.axhline(strength / 1e6, color=line.get_color(), linestyle=":")
        print(f"{model} strength: {stress.max() / strength - 1:+.2%}")
    strengths.set(title="A bar, and the closed-form strengths", xlabel="strain (1/1000)", ylabel="stress (MPa)")

    times, distances, speed = cases.wave()
    wave.plot(1e3 * times[::10], distances[::10], "o", label="simulated")
    wave.plot(1e3 * times, speed * (times - 2e-5), "k:", label="sqrt(E / density)")
    wave.set(title="A wave's front", xlabel="time (ms)", ylabel="distance (m)")
    print(f"wave speed: {np.polyfit(times, distances, 1)[0] / speed - 1:+.2%}")

    runs = [cases.energy_balance(seed) for seed in range(10)]
    times, work, energies = runs[0]
    energy.stackplot(1e3 * times, *energies.values(), labels=energies)
    energy.plot(1e3 * times, work, "k:", label="work")
    energy.set(title="The default plate without damping", xlabel="time (ms)", ylabel="energy (J/m)")
    print(f"energy balance, worst of ten: {max(abs(sum(e.values()) - w).max() / w[-1] for _, w, e in runs):.2%}")

    points, ours, theirs = cases.elastic_field()
    errors = 100 * np.linalg.norm(ours - theirs, axis=1) / abs(theirs).max()
    figure.colorbar(field.scatter(*points.T, 12, errors, marker="s"))
    field.set(title="Against DOLFINx (% of the pull)", aspect="equal")
    print(f"elastic field: {np.linalg.norm(ours - theirs) / np.linalg.norm(theirs):.2%}")

    for cells in (134, 266, 534, 800):
        pulls, forces = cases.notched_tension(cells, 1.5e-5)
        notched.plot(1e3 * pulls, forces, label=f"{cells} cells")
        print(f"notched tension, {cells} cells: {forces.max():.3f} kN", flush=True)
    if PUBLISHED.exists():
        notched.plot(*(np.loadtxt(PUBLISHED) * [1e3, 1]).T, "k.", label="Miehe et al. 2010")
    notched.set(title="Notched tension", xlabel="displacement (µm)", ylabel="force (kN)")

    run, speeds, rayleigh = cases.branching()
    image = branches.imshow(np.ma.masked_greater(run.fine_onset, 80), origin="lower", extent=(0, 100, 0, 40))
    figure.colorbar(image, label="time (µs)", location="bottom")
    branches.plot([0, 50], [20, 20], "k")
    branches.set(title="Dynamic branching (mm)")
    print(f"branching: the tip reaches {speeds.max() / rayleigh:.0%} of the Rayleigh speed")
    for ax in (strengths, wave, energy, notched):
        ax.legend(frameon=False)
    figure.savefig(ROOT / "docs" / "fracture-validation.png", dpi=90)


def refinement(plates=12):
    """The same cracks and length scale on finer grids: means, and mean distances from the finest grid's."""
    default, found = Geometry.of(fracture.Case()), {}
    patterns = [default.draw_cracks(np.random.default_rng(seed)).tolist() for seed in range(plates)]
    for cells in (128, 192, 256, 384):
        material = fracture.Material(length=default.case.length)
        runs = (fracture.simulate(fracture.Case(cells=cells, material=material, cracks=p)).quantities for p in patterns)
        found[cells] = np.array(
            [
                [1e3 * q.survival, q.crack_count[-1], q.max_stress.max() / 1e6, 100 * q.damaged_fraction[-1]]
                for q in runs
            ]
        )
    print("| cells | failure time, ms | last crack count | peak stress, MPa | damaged, % |\n|---|---|---|---|---|")
    for cells, values in found.items():
        pairs = zip(values.mean(0), abs(values - found[384]).mean(0), strict=True)
        print(f"| {cells} | {' | '.join(f'{mean:.2f} ({distance:.2f})' for mean, distance in pairs)} |", flush=True)


def coarsening(plates=100):
    runs = [fracture.simulate(seed=seed) for seed in range(plates)]
    print(f"{sum(run.quantities.failure_time is not None for run in runs)} of {plates} plates fail")
    methods = {
        "the paper's, by 8": lambda onset: fracture.coarsen_as_the_paper(onset, 260),
        "ours, by 8": lambda onset: fracture.coarsen(onset, 8),
        "ours, by 4": lambda onset: fracture.coarsen(onset, 4),
    }
    print(
        "| coarsening | crack count: mean error | bias | failure time, ms: mean error | bias |\n|---|---|---|---|---|"
    )
    for name, method in methods.items():
        pairs = [
            (fracture.measure(method(run.fine_onset), 1.0, run.times, run.max_stress), run.quantities) for run in runs
        ]
        counts = np.array([coarse.crack_count - fine.crack_count for coarse, fine in pairs])
        times = 1e3 * np.array([coarse.survival - fine.survival for coarse, fine in pairs])
        print(f"| {name} | " + "".join(f"{abs(e).mean():.3f} | {e.mean():+.3f} | " for e in (counts, times)))


def speed():
    run = fracture.simulate()
    for cells in (64, 128, 256, 512):
        plates = [fracture.plate(fracture.Case(cells=cells), seed) for seed in range(3)]
        started = time.perf_counter()
        for plate in plates:
            plate.run()
        seconds, work = (time.perf_counter() - started) / 3, 1.5 * cells**2 * plate.times[-1] / plate.step
        print(f"{cells} cells: {seconds:.3f} s, {1e9 * seconds / work:.1f} ns for each cell and step")
    started = time.perf_counter()
    for _ in range(100):
        fracture.measure(run.fine_onset, 1.0, run.times, run.max_stress)
    print(f"quantities of interest: {10 * (time.perf_counter() - started):.2f} ms")


def generation():
    with tempfile.TemporaryDirectory() as folder:
        started, path = time.perf_counter(), Path(folder, "runs.h5")
        subprocess.run(
            ["mpiexec", "-n", "2", "fem-ml", "fracture", "generate", "--samples", "1000", "-o", path],
            check=True,
            capture_output=True,
        )
        print(f"1,000 runs on two ranks: {time.perf_counter() - started:.0f} s, {path.stat().st_size / 1e9:.2f} GB")


if __name__ == "__main__":
    for part in (validation, refinement, coarsening, speed, generation):
        if part.__name__ in sys.argv or len(sys.argv) == 1:
            part()
