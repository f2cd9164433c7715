"""The fracture surrogates: the paper's comparison, and speed against the simulator.

python benchmarks/surrogate.py [comparison] [speed]
"""

import sys
import tempfile
import time
from itertools import product
from pathlib import Path

from fem_ml import fracture


def comparison(folder, steps=40):
    """The paper's six models on 41 runs, with 10 to validate and 10 to test, for the same number of steps."""
    runs, test = (fracture.generate(count, folder / f"{count}.h5", seed=count).path for count in (51, 10))
    print("| model | derivatives | stress MSE, MPa² | SSIM | QoI error | Dice |\n|---|---|---|---|---|---|")

    def show(name, derivatives, e):
        values = e["stress_mse"] / 1e12, e["ssim"], e["qoi"], e["dice"]
        print(f"| {name} | {derivatives} | {' | '.join(f'{value:.3f}' for value in values)} |", flush=True)

    for model, derivatives in product(("st-lstm", "conv-lstm", "lstm"), (True, False)):
        out, network = folder / f"{model}-{derivatives}", {"model": model, "derivatives": derivatives, "width": 16}
        trained = fracture.train(runs, out, preset="paper", validation=10, steps=steps, **network)
        errors = fracture.evaluate(fracture.predict(trained, test, out / "predicted.h5"), test, out).numbers["errors"]
        show(model, "yes" if derivatives else "no", errors["model"])
    for null in ("last given frame", "training mean"):
        show(null, "", errors[null])


def speed(folder, plates=400):
    """From lists of cracks, with the routes taking turns. Set OMP_NUM_THREADS=1: the simulator takes one core."""
    patterns, predictor = fracture.random_cracks(plates, seed=3), fracture.Predictor()
    routes = {
        "simulator": lambda: sum(1 for p in patterns[:10] if fracture.simulate(fracture.Case(cracks=p.tolist()))),
        "full rollout": lambda: sum(1 for _ in predictor.runs(patterns)),
        "quantities alone": lambda: len(predictor.quantities(patterns)),
    }
    best = dict.fromkeys(routes, float("inf"))
    for _, (name, route) in product(range(3), routes.items()):
        started, count = time.perf_counter(), route()
        best[name] = min(best[name], (time.perf_counter() - started) / count)
    for name, seconds in best.items():
        print(f"{name}: {1e3 * seconds:.2f} ms for each plate, {best['simulator'] / seconds:.0f} times as fast")


if __name__ == "__main__":
    for part in (comparison, speed):
        if part.__name__ in sys.argv or len(sys.argv) == 1:
            with tempfile.TemporaryDirectory() as scratch:
                part(Path(scratch))
