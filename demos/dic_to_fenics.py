"""From image-correlation exports to a FEniCS solve.

A virtual laboratory pulls a rubber strip with a hole, and saves what DaVis and a load cell would. The law is
discovered from those files, and then solves another part.
"""

from pathlib import Path

import gmsh
import numpy as np
import ufl
from dolfinx import fem, geometry, io, mesh
from dolfinx.fem.petsc import NonlinearProblem
from mpi4py import MPI

import fem_ml

SPECIMEN = """
kinematics = "plane-stress"
thickness = 2.0
steps = "load.csv"
fields = "B*.csv"
mesh = "strip.msh"

[[grip]]
side = "y-"

[[grip]]
side = "y+"
force_y = "Force"
"""


def secret_energy(F):
    """What the discovery does not know: an incompressible Mooney-Rivlin rubber that stiffens, in MPa."""
    square, area = ufl.inner(F, F), ufl.det(F)
    I1, I2 = square + area**-2, square / area**2 + area**2
    return 0.3 * (I1 - 3) + 0.05 * (I2 - 3) + 0.02 * (I1 - 3) ** 2


def tensile_test(domain, length, stress, problem_class, **options):
    """Clamped at both ends. Returns the displacement, and a function that pulls and gives the force per thickness."""
    V = fem.functionspace(domain, ("Lagrange", 2, (2,)))
    u, v, pull = fem.Function(V), ufl.TestFunction(V), fem.Constant(domain, np.zeros(2))
    bottom, top = (fem.locate_dofs_geometrical(V, lambda x, y=y: np.isclose(x[1], y)) for y in (0, length))
    R = ufl.inner(stress(u), ufl.grad(v)) * ufl.dx(degree=4)
    problem = problem_class(
        R, u, bcs=[fem.dirichletbc(np.zeros(2), bottom, V), fem.dirichletbc(pull, top, V)], **options
    )

    def pull_to(distance):
        u.interpolate(lambda x: np.stack([0 * x[0], distance * x[1] / length]))
        pull.value[1] = distance
        problem.solve()
        return fem.assemble_vector(fem.form(R)).array[2 * top + 1].sum()

    return u, pull_to


def native_test(domain, length, energy):
    def stress(u):
        F = ufl.variable(ufl.Identity(2) + ufl.grad(u))
        return ufl.diff(energy(F), F)

    options = {"ksp_type": "preonly", "pc_type": "lu", "snes_error_if_not_converged": True}
    return tensile_test(domain, length, stress, NonlinearProblem, petsc_options_prefix="lab_", petsc_options=options)


def laboratory(folder, energy=secret_energy, spacing=0.5, pulls=(4, 8, 12, 16, 20), noise=0.005, seed=0):
    """A 20 x 40 mm strip. The field stops 0.5 mm short of every edge, drifts, and loses 2% of its points."""
    folder.mkdir(exist_ok=True)
    gmsh.initialize(interruptible=False)
    gmsh.option.setNumber("General.Terminal", 0)
    gmsh.option.setNumber("Mesh.MeshSizeMax", 1.3)
    gmsh.option.setNumber("Mesh.MeshSizeFromCurvature", 40)
    shape = gmsh.model.occ.cut(
        [(2, gmsh.model.occ.addRectangle(0, 0, 0, 20, 40))], [(2, gmsh.model.occ.addDisk(9, 20, 0, 4, 4))]
    )
    gmsh.model.occ.synchronize()
    gmsh.model.addPhysicalGroup(2, [shape[0][0][1]])
    gmsh.model.mesh.generate(2)
    gmsh.write(str(folder / "strip.msh"))
    gmsh.model.mesh.setOrder(2)
    domain = io.gmsh.model_to_mesh(gmsh.model, MPI.COMM_SELF, 0, gdim=2).mesh
    gmsh.finalize()

    x, y = (axis.ravel() for axis in np.meshgrid(np.arange(0.5, 19.51, spacing), np.arange(0.5, 39.51, spacing)))
    points = np.column_stack([x, y, 0 * x])[np.hypot(x - 9, y - 20) > 4.5]
    near = geometry.compute_collisions_points(geometry.bb_tree(domain, 2), points)
    holders = geometry.compute_colliding_cells(domain, near, points)
    (u, pull_to), rng, log = native_test(domain, 40, energy), np.random.default_rng(seed), ["Time;Force", "s;kN"]
    for step, distance in enumerate(pulls, 1):
        log.append(f"{step};{2.0 * pull_to(distance) / 1000:.7f}")
        field = (
            u.eval(points, holders.array[holders.offsets[:-1]])
            + rng.normal(0, noise, (len(points), 2))
            + rng.normal(0, 0.2, 2)
        )
        field[rng.random(len(points)) < 0.02] = 0
        header = "x [mm];y [mm];X-displacement [mm];Y-displacement [mm]"
        np.savetxt(
            folder / f"B{step:04d}.csv", np.hstack([points[:, :2], field]), "%.6f", ";", header=header, comments=""
        )
    (folder / "load.csv").write_text("\n".join(log))
    (folder / "specimen.toml").write_text(SPECIMEN)
    return folder / "specimen.toml"


if __name__ == "__main__":
    found = fem_ml.discover(laboratory(Path("strip")), "strip/discovered", overwrite=True)
    print("W =", found.formula.expression(), found.stress_unit)

    law = fem_ml.load("strip/discovered/law.safetensors")
    band = mesh.create_rectangle(MPI.COMM_SELF, [[0, 0], [10, 30]], [6, 18])
    force = tensile_test(band, 30, lambda u: fem_ml.stress(law, u), fem_ml.NonlinearProblem)[1](12)
    true_force = native_test(band, 30, secret_energy)[1](12)
    print(
        f"A plain band, stretched by 40%: {force:.4f} N/mm with the discovered law, {true_force:.4f} with the true one"
    )
