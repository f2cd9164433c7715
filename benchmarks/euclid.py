"""Discovery on the public EUCLID plates: stress error against their true energies.

python benchmarks/euclid.py FOLDER [SPECIMEN...]
"""

import sys
import time
from pathlib import Path

import torch

import fem_ml
from fem_ml import laws
from fem_ml.learn.displacement_misfit import DisplacementMisfit
from fem_ml.specimens import read_specimen


def true_law(name):
    def energy(F):
        C, J = F.mT @ F, torch.linalg.det(F)
        I1 = C.diagonal(dim1=-2, dim2=-1).sum(-1)
        a, b = I1 * J ** (-2 / 3) - 3, (I1**2 - C.square().sum((-2, -1))) / 2 * J ** (-4 / 3) - 3
        if name.startswith("fibre"):
            return 0.5 * a + 0.75 * (J - 1) ** 2 + 0.5 * (J ** (-2 / 3) * C[:, :2, :2].sum((-2, -1)) / 2 - 1) ** 2
        return 0.5 * a + 1.5 * (J - 1) ** 2 + (b + a**2 if name.startswith("isihara") else 0)

    return laws.Hyperelastic(energy)


@torch.no_grad()
def stress_error(law, folder):
    """On all cells and steps of the noise-free solution, which the true law gives under the same grips."""
    experiment, truth = read_specimen(folder / "specimen.toml").experiment, true_law(folder.name)
    grad_u = experiment.body.gradient(DisplacementMisfit(truth, experiment).simulate()[0])
    return ((law.stress(grad_u) - truth.stress(grad_u)).norm() / truth.stress(grad_u).norm()).item()


if __name__ == "__main__":
    root = Path(sys.argv[1])
    print("| specimen | stress error | seconds |\n|---|---|---|")
    for name in sys.argv[2:] or sorted(folder.name for folder in root.iterdir()):
        started = time.perf_counter()
        try:
            found = fem_ml.discover(root / name / "specimen.toml", isotropic=not name.startswith("fibre"))
        except ValueError as error:
            print(f"| {name} | refused: {error} | |", flush=True)
            continue
        seconds = time.perf_counter() - started
        print(f"| {name} | {stress_error(found.law, root / name):.3%} | {seconds:.0f} |", flush=True)
