"""The four plates from end to end, and the rate of generation on one rank and on two.

python benchmarks/plate.py [accuracy] [generation]
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

GENERATE = """
import sys, time, fem_ml
fem_ml.plate.generate("softening", sys.argv[1] + "/warm", samples=10)
started = time.perf_counter()
fem_ml.plate.generate("softening", sys.argv[1], samples=10_000)
sys.stdout.write(f"{time.perf_counter() - started} ")
"""


def run(ranks, *command):
    command = ["mpiexec", "-n", str(ranks), *command]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def accuracy():
    print(
        "| material | displacement | stress | strain | H alone | plug-back | other shape (outside the data) | seconds |"
    )
    print("|---" * 8 + "|")
    for material in ("linear", "softening", "hardening", "ogden"):
        with tempfile.TemporaryDirectory() as folder:
            started = time.perf_counter()
            run(2, "fem-ml", "plate", "run", material, "-o", folder)
            seconds, numbers = time.perf_counter() - started, json.loads(Path(folder, "report.json").read_text())
        same, other = numbers["plug_back"].values()
        assert not same["failures"] and not other["failures"]
        cells = [
            f"{numbers['held_out'][name]:.1e} ({paper:.1e})" for name, paper in list(numbers["published"].items())[:3]
        ]
        cells += [f"{numbers['held_out']['law']:.1e}", f"{same['displacement']:.1e}"]
        cells += [f"{other['displacement']:.1e} ({other['share_outside_data']:.1%})", f"{seconds:.0f}"]
        print(f"| {material} | {' | '.join(cells)} |", flush=True)


def generation():
    def seconds(ranks):
        with tempfile.TemporaryDirectory() as folder:
            return max(map(float, run(ranks, sys.executable, "-c", GENERATE, folder).split()))

    one, two = map(min, zip(*((seconds(1), seconds(2)) for _ in range(2)), strict=True))
    print(f"10,000 samples: {one:.1f} s on one rank, {two:.1f} s on two, {one / two:.2f} times the rate")


if __name__ == "__main__":
    for part in (accuracy, generation):
        if part.__name__ in sys.argv or len(sys.argv) == 1:
            part()
