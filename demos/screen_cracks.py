"""Screen many crack patterns for early failure with the packaged surrogate, and confirm the worst with the simulator.

python demos/screen_cracks.py [PATTERNS]
"""

import sys

import numpy as np

from fem_ml import fracture


def screen(count=10_000, confirmed=8):
    patterns = fracture.random_cracks(count, seed=2024)
    predicted = fracture.Predictor().quantities(patterns)
    lives = np.array([quantities.survival for quantities in predicted])
    print(f"Half of {count:,} plates are predicted to last {1e3 * np.median(lives):.2f} ms. The worst, in ms:")
    print("pattern  predicted  90% interval  simulated")
    simulated = []
    for index in lives.argsort()[:confirmed]:
        simulated.append(fracture.simulate(fracture.Case(cracks=patterns[index].tolist())).quantities.survival)
        low, high = 1e3 * predicted[index].intervals["failure_time"]
        print(f"{index:7}  {1e3 * lives[index]:9.2f}  {low:.2f} to {high:.2f}  {1e3 * simulated[-1]:9.2f}")
    return lives, simulated


if __name__ == "__main__":
    screen(*map(int, sys.argv[1:]))
