"""Discovery on public data and on synthetic specimens.

python benchmarks/discovery.py FOLDER [euclid] [treloar] [dvc] [coverage] [large]

FOLDER holds euclid/, treloar/ and polyurethane-dvc/ as specimens.
"""

import resource
import runpy
import shutil
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch

import fem_ml
from fem_ml import laws
from fem_ml.learn.displacement_misfit import DisplacementMisfit
from fem_ml.specimens import read_specimen
from fem_ml.specimens.curves import gradients

ROOT = Path(__file__).parents[1]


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


def timed(*arguments, **options):
    started = time.perf_counter()
    return fem_ml.discover(*arguments, **options), time.perf_counter() - started


def euclid(data, scratch):
    print("| specimen | stress error | fibre angle | seconds |\n|---|---|---|---|")
    for folder in sorted((data / "euclid").iterdir()):
        found, seconds = timed(folder / "specimen.toml", scratch / folder.name)
        angles = ", ".join(f"{value:.2f} ± {half:.2f}" for value, half in found.intervals().values())
        print(f"| {folder.name} | {stress_error(found.law, folder):.3%} | {angles} | {seconds:.0f} |", flush=True)


@torch.no_grad()
def r_squared(law, curve):
    stress = law.plane_stress().stress(torch.tensor(gradients(curve.mode, curve.stretch)))[:, 0, 0].numpy()
    return 1 - np.square(stress - curve.stress).sum() / np.square(curve.stress - curve.stress.mean()).sum()


def without_pure_shear(folder, scratch):
    path = shutil.copytree(folder, scratch / "two-tests", copy_function=shutil.copyfile) / "specimen.toml"
    path.write_text("[[curve]]".join(part for part in path.read_text().split("[[curve]]") if "pure-shear" not in part))
    return path


def treloar(data, scratch):
    whole = data / "treloar" / "specimen.toml"
    for name, path in (("all fitted", whole), ("pure shear left out", without_pure_shear(whole.parent, scratch))):
        found, seconds = timed(path)
        scores = {curve.mode: round(float(r_squared(found.law, curve)), 4) for curve in read_specimen(whole).curves}
        print(f"{name}: R² {scores}, {seconds:.0f} s, W = {found.formula.expression()}", flush=True)


def dolfinx_step(law, experiment, step):
    """The force and the nodal displacements of a DOLFINx solve under that step's measured grips."""
    import basix.ufl
    import ufl
    from dolfinx import fem, mesh
    from mpi4py import MPI
    from scipy.spatial import KDTree

    specimen, element = experiment.body.mesh, basix.ufl.element("Lagrange", "tetrahedron", 1, shape=(3,))
    V = fem.functionspace(
        mesh.create_mesh(MPI.COMM_SELF, specimen.cells.astype(np.int64), element, specimen.points), element
    )
    u, dofs = fem.Function(V), KDTree(V.tabulate_dof_coordinates()).query(specimen.points)[1]
    u.x.array.reshape(-1, 3)[dofs] = experiment.displacement[step].cpu().numpy()
    top, held = experiment.gauges[0].any(1).cpu().numpy(), experiment.held.any(1).cpu().numpy()
    bcs = [fem.dirichletbc(u.copy(), np.sort(dofs[nodes]).astype(np.int32)) for nodes in (top, held & ~top)]
    problem = fem_ml.NonlinearProblem(
        ufl.inner(fem_ml.stress(law, u), ufl.grad(ufl.TestFunction(V))) * ufl.dx(degree=1), u, bcs
    )
    problem.solve()
    return problem.reaction(bcs[0])[2], u.x.array.reshape(-1, 3)[dofs]


def dvc(data, scratch):
    folder = shutil.copytree(data / "polyurethane-dvc", scratch / "dvc", copy_function=shutil.copyfile)
    whole = read_specimen(folder / "specimen.toml").experiment
    rows = (folder / "steps.csv").read_text().splitlines(keepends=True)
    (folder / "steps.csv").write_text("".join(row for row in rows if "step3" not in row))
    for name, law in (("network", "network"), ("neo-Hookean", laws.NeoHookean(1.0, 3.0))):
        found, seconds = timed(folder / "specimen.toml", scratch / name, law=law)
        force, field = dolfinx_step(found.law, whole, 2)
        error = np.sqrt(np.mean((field - whole.displacement[2].cpu().numpy()) ** 2))
        print(f"{name}: force {force:.0f} N of {whole.readings[2, 0]:.0f}, RMS error {error:.5f} mm, {seconds:.0f} s")
        print(found.report.summary.rows, flush=True)


def coverage(data, scratch, draws=30):
    """How often the 95% band holds the true stress, over noise draws and the strains that the data covered."""
    sys.path.insert(0, str(ROOT / "tests"))
    from specimen_files import ENERGIES, block, write_specimen

    for name, (stress, truth) in ENERGIES.items():
        exact, shares, rng = block(stress), [], np.random.default_rng(0)
        grad_u = exact.body.gradient(exact.displacement).flatten(0, 2)[::7].cpu()
        for _ in range(draws):
            found = fem_ml.discover(
                write_specimen(scratch, exact, rng, noise=1e-3, force_noise=2e-3), symmetry="isotropic"
            )
            (low, high), true = found.band(grad_u), truth.stress(grad_u)
            shares.append(((low <= true) & (true <= high)).double().mean().item())
        print(
            f"{name}: the band holds the truth {np.mean(shares):.1%} ± {np.std(shares) / draws**0.5:.1%} of the time",
            flush=True,
        )


def large(data, scratch):
    """100,000 points in each of 50 steps, as a point cloud."""
    path = runpy.run_path(ROOT / "demos" / "dic_to_fenics.py")["laboratory"](
        scratch, spacing=0.082, pulls=np.linspace(0.4, 20, 50)
    )
    path.write_text(path.read_text().replace('mesh = "strip.msh"', "margin = 0.53\nincompressible = true"))
    found, seconds = timed(path, scratch / "out")
    points = len((scratch / "B0001.csv").read_text().splitlines()) - 1
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(f"{points} points: {seconds:.0f} s, peak {peak / 1e6:.2f} GB, W = {found.formula.expression()}")


if __name__ == "__main__":
    for part in (euclid, treloar, dvc, coverage, large):
        if part.__name__ in sys.argv[2:] or len(sys.argv) == 2:
            with tempfile.TemporaryDirectory() as scratch:
                part(Path(sys.argv[1]), Path(scratch))
