"""Synthetic specimens that DOLFINx solves with laws in native UFL, saved as users' files."""

import meshio
import numpy as np
import torch
import ufl
from test_learning import measure

from fem_ml import laws

DESCRIPTION = """
kinematics = "plane-strain"
thickness = 2.0
mesh = "mesh.vtu"
steps = "steps.csv"

[[grip]]
box = [[0, 0], [0.01, 1]]

[[grip]]
side = "x+"
force_x = "<b>$pull"
"""


def twins(energy):
    """A plane-strain stress in UFL and a torch law, from one energy(I1b, I2b, J, C, log)."""

    def of(C, I1, J, log):
        return energy(I1 * J ** (-2 / 3), (I1 - 1 + J**2) * J ** (-4 / 3), J, C, log)

    def stress(grad_u):
        F = ufl.variable(ufl.Identity(2) + grad_u)
        return ufl.diff(of(F.T * F, ufl.inner(F, F) + 1, ufl.det(F), ufl.ln), F)

    return stress, laws.Hyperelastic(
        lambda F: of((F.mT @ F).movedim(0, -1), F.square().sum((1, 2)), torch.linalg.det(F), torch.log)
    )


def fibre(C, degrees):
    c, s = np.cos(np.radians(degrees)).item(), np.sin(np.radians(degrees)).item()
    return c * c * C[0, 0] + 2 * c * s * C[0, 1] + s * s * C[1, 1]


ENERGIES = {
    "mooney-rivlin": twins(lambda a, b, J, C, log: 0.4 * (a - 3) + 0.1 * (b - 3) + 2 * (J - 1) ** 2),
    "gent": twins(lambda a, b, J, C, log: -log(1 - (a - 3) / 2) + 2 * (J - 1) ** 2),
    "yeoh": twins(lambda a, b, J, C, log: 0.5 * (a - 3) - 0.1 * (a - 3) ** 2 + 0.1 * (a - 3) ** 3 + 2 * (J - 1) ** 2),
}


def block(stress, n=12, pulls=(0.1, 0.2, 0.3, 0.4)):
    return measure(stress, n=n, pulls=pulls)


def write_specimen(folder, experiment, rng=None, noise=0.0, force_noise=0.0):
    """Rows are shuffled. Noise is on every node, and `force_noise` is relative to the largest force."""
    rng, mesh = rng or np.random.default_rng(0), experiment.body.mesh
    meshio.write_points_cells(folder / "mesh.vtu", np.pad(mesh.points, ((0, 0), (0, 1))), [("triangle", mesh.cells)])
    forces = 2 * experiment.readings[:, 0].numpy()
    forces += rng.normal(0, force_noise * forces.max(), len(forces))
    for step, field in enumerate(experiment.displacement.numpy()):
        rows = rng.permutation(np.hstack([mesh.points, field + rng.normal(0, noise, field.shape)]))
        np.savetxt(folder / f"{step}.csv", rows, delimiter=",", header="x,y,ux,uy", comments="")
    (folder / "steps.csv").write_text(
        "file,<b>$pull\n" + "".join(f"{k}.csv,{force}\n" for k, force in enumerate(forces))
    )
    (folder / "specimen.toml").write_text(DESCRIPTION, "utf-8-sig", newline="\r\n")
    return folder / "specimen.toml"
