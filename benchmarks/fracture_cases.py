"""Cases with known answers. The tests run them small, and fracture.py at full size."""

import numpy as np

from fem_ml import fracture
from fem_ml.fracture import Case, Loading, Material


def history(plate, *probes):
    """A column for the time, and one for each function of the plate."""
    return np.array([[time, *(probe(plate) for probe in probes)] for time in plate.frames()]).T


def bar(model, nu=0.2):
    """A short bar pulled slowly: strain, stress, and the closed form's strength."""
    material = Material(model=model, nu=nu, plane="stress", length=0.05)
    strength = (material.E * material.Gc / material.length * {"AT1": 3 / 8, "AT2": 27 / 256}[model]) ** 0.5
    loading = Loading(velocity=2.2 * strength / material.E * 0.1 / 0.02, duration=0.02, rise=0.1)
    plate = fracture.plate(Case(size=(0.05, 0.1), cells=4, material=material, loading=loading, cracks=(), frames=2000))
    _, strain, stress = history(plate, lambda p: p.displacement[1, -1, 0] / 0.1, lambda p: p.force / 0.05)
    return strain, stress, strength


def wave():
    """A step in velocity runs down a strip with nu = 0: times, the front's distance, and sqrt(E / density)."""
    material, loading = Material(nu=0), Loading(velocity=0.01, duration=8e-4, rise=0.05, damping=0)
    run = fracture.simulate(Case(size=(0.125, 3), cells=8, coarsening=1, material=material, loading=loading, cracks=()))
    speed = (material.E / material.density) ** 0.5
    behind = run.stress[:, 1, :, 0] > material.density * speed * loading.velocity / 2
    return run.times[40:], behind.sum(1)[40:] * run.cell, speed


def energy_balance(seed=0, **material):
    """The default plate without damping: times, work, and the growth of each energy."""
    plate = fracture.plate(Case(loading=Loading(damping=0), material=Material(**material)), seed)
    start = plate.energies()
    times, work, *energies = history(
        plate, lambda p: p.work, *(lambda p, k=k: p.energies()[k] - start[k] for k in start)
    )
    return times, work, dict(zip(start, energies, strict=True))


def elastic_field(cells=64):
    """A clamped plate with a notch, at rest after a small pull: our displacement at the nodes, and DOLFINx's."""
    import ufl
    from dolfinx import fem, mesh
    from dolfinx.fem.petsc import LinearProblem
    from mpi4py import MPI

    h, loading = 1 / cells, Loading(velocity=1e-4, duration=0.05, rise=0.2, clamped=True)
    case = Case(size=(1, 1), cells=cells, loading=loading, cracks=(), notches=[[(0, 0.5), (0.25, 0.5)]], frames=2)
    list((plate := fracture.plate(case)).frames())
    whole = mesh.create_unit_square(MPI.COMM_SELF, cells, cells, mesh.CellType.quadrilateral)
    every = np.arange(cells**2, dtype=np.int32)
    x, y, _ = mesh.compute_midpoints(whole, 2, every).T
    domain = mesh.create_submesh(whole, 2, every[(x > 0.25) | (abs(y - 0.5 - h / 2) > h / 4)])[0]
    V = fem.functionspace(domain, ("Lagrange", 2, (2,)))
    u, v, (lam, mu) = ufl.TrialFunction(V), ufl.TestFunction(V), case.material.lame
    a = (2 * mu * ufl.inner(ufl.sym(ufl.grad(u)), ufl.grad(v)) + lam * ufl.div(u) * ufl.div(v)) * ufl.dx
    bcs = [
        fem.dirichletbc(
            np.array([0, at * plate.displacement[1, -1, 0]]),
            fem.locate_dofs_geometrical(V, lambda x, at=at: np.isclose(x[1], at)),
            V,
        )
        for at in (0, 1)
    ]
    load = ufl.dot(fem.Constant(domain, np.zeros(2)), v) * ufl.dx
    solved = LinearProblem(
        a, load, bcs=bcs, petsc_options_prefix="field_", petsc_options={"ksp_type": "preonly", "pc_type": "lu"}
    ).solve()
    places = V.tabulate_dof_coordinates()[:, :2] * cells
    nodes = (abs(places - places.round()) < 0.1).all(1)
    i, j = places[nodes].round().astype(int).T
    return places[nodes] * h, plate.displacement[:, j, i].T, solved.x.array.reshape(-1, 2)[nodes]


def notched_tension(cells, duration, split="spectral"):
    """Miehe's test: the top's displacement in mm and the force in kN, on a plate 1 mm thick."""
    material = Material(E=210e9, nu=0.3, density=7800, Gc=2700, length=15e-6, model="AT2", split=split)
    loading = Loading(velocity=7e-6 / duration, duration=duration, rise=0.1, clamped=True, damping=1e6)
    notches = [[(0, 5e-4), (5e-4, 5e-4)]]
    plate = fracture.plate(
        Case(size=(1e-3, 1e-3), cells=cells, material=material, loading=loading, cracks=(), notches=notches, frames=600)
    )
    return history(plate, lambda p: 1e3 * p.displacement[1, -1, 0], lambda p: 1e-6 * p.force)[1:]


def branching(cells=800):
    """The run, its tip's speed over 5 us at a time, and Rayleigh's speed."""
    material = Material(E=32e9, nu=0.2, density=2450, Gc=3, model="AT2")
    loading = Loading(traction=1e6, duration=8e-5, rise=0, damping=0)
    case = Case(
        size=(0.1, 0.04),
        cells=cells,
        material=material,
        loading=loading,
        cracks=(),
        notches=[[(0, 0.02), (0.05, 0.02)]],
        frames=81,
        coarsening=8,
    )
    run = fracture.simulate(case)
    cracked = (np.argwhere(run.fine_onset[case.shape[0] // 2 :] <= frame) for frame in range(0, 81, 5))
    tips = np.array([cells[cells[:, 1].argmax()] if len(cells) else (0, case.cells // 2) for cells in cracked])
    rayleigh = (0.862 + 1.14 * material.nu) / (1 + material.nu) * (material.lame[1] / material.density) ** 0.5
    return run, np.linalg.norm(np.diff(tips, axis=0), axis=1) * case.cell / 5e-6, rayleigh
