"""Quantities of interest, coarsening, and files of runs: generated, imported and exported."""

import h5py
import meshio
import numpy as np
import pytest
from dolfinx import fem, io, mesh
from mpi4py import MPI
from PIL import Image
from programs import fem_ml_command
from scipy import ndimage
from scipy.spatial.distance import pdist

from fem_ml import fracture

SMALL = "cells = 32\nframes = 20\n[cracks]\ncount = 3\nlength = 0.4\n"
EIGHT = np.ones((3, 3))


def measured(damage, solid=None):
    return fracture.measure(fracture.onset_of(damage), 0.1, np.arange(len(damage)) / 2, np.zeros(len(damage)), solid)


def test_a_pattern_with_known_answers():
    damage = np.zeros((4, 10, 20))
    damage[:, 2, :5] = damage[:, 3, 6:18] = 1
    damage[:, 8, 8] = 0.9
    damage[1:, 2, 5] = damage[3:, [4, 5], [18, 19]] = 0.95
    found = measured(damage)
    assert found.crack_count.tolist() == [2, 1, 1, 1] and found.failure_time == 1.5
    assert found.damaged_fraction == pytest.approx(np.array([17, 18, 18, 20]) / 200)
    assert fracture.crack_lengths(damage[0], 0.1) == pytest.approx([1.2, 0.5])
    assert found.length_counts[0].tolist() == np.histogram([1.2, 0.499], found.length_edges)[0].tolist()
    assert measured(damage[:3]).failure_time is None and measured(damage[:3]).survival == 1
    assert not measured(0 * damage).crack_count.any()
    notched = np.ones((10, 20), bool)
    notched[3, 18:] = False
    assert measured(damage[:3], notched).failure_time == 0.5


@pytest.mark.parametrize("seed", range(5))
def test_counts_lengths_and_failure_against_scipy(seed):
    damage = np.random.default_rng(seed).integers(0, 14, (15, 22)) <= np.arange(8)[:, None, None]
    found, spanning = measured(damage), []
    for frame, cracked in enumerate(damage):
        labels, count = ndimage.label(cracked, EIGHT)
        lengths = sorted(1 + pdist(np.argwhere(labels == k + 1)).max(initial=0) for k in range(count))
        assert found.crack_count[frame] == count
        assert fracture.crack_lengths(cracked, 1.0)[::-1] == pytest.approx(lengths, rel=0.002)
        spanning.append(np.intersect1d(labels[:, 0], labels[:, -1]).any())
    assert found.failure_time == spanning.index(True) / 2


def test_our_coarsening_keeps_cracks_apart_until_they_join_and_the_papers_does_not():
    damage = np.zeros((3, 32, 64), bool)
    damage[:, 11:13, :31] = damage[:, 11:13, 33:] = damage[2, 11:13] = True
    onset = fracture.onset_of(damage)
    ours, papers = (
        fracture.measure(coarse, 1.0, np.arange(3), np.zeros(3))
        for coarse in (fracture.coarsen(onset, 8), fracture.coarsen_as_the_paper(onset, 3))
    )
    assert (ours.crack_count.tolist(), ours.failure_time) == ([2, 2, 1], 2)
    assert (papers.crack_count.tolist(), papers.failure_time) == ([1, 1, 1], 0)


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    (folder / "case.toml").write_text(SMALL)
    arguments = "--samples", 5, "--seed", 3, "--case", folder / "case.toml", "-o", folder / "runs.h5"
    result = fem_ml_command("fracture", "generate", *arguments, ranks=2)
    assert result.returncode == 0, result.stderr
    return folder / "runs.h5"


def test_one_rank_gives_the_same_runs_and_other_settings_are_refused(runs, tmp_path):
    fracture.generate(5, tmp_path / "one.h5", runs.with_name("case.toml"), seed=3)
    with h5py.File(runs) as two, h5py.File(tmp_path / "one.h5") as one:
        assert len(one["stress"]) == 5 and all(np.array_equal(one[name], two[name]) for name in one)
    with pytest.raises(FileExistsError, match="case"):
        fracture.generate(5, runs, seed=3)


def test_a_stored_run_is_the_simulated_one(tmp_path):
    case = fracture.Case(cells=32, cracks=[[(0.5, 1.5), (1.2, 1.6)]])
    fracture.generate(1, tmp_path / "run.h5", case)
    simulated, (stored,) = fracture.simulate(case), fracture.open(tmp_path / "run.h5")
    assert fracture.open(tmp_path / "run.h5").case == case and stored.damage.dtype == bool
    assert np.array_equal(stored.damage, simulated.damage) and np.array_equal(stored.max_stress, simulated.max_stress)
    assert abs(stored.stress - simulated.stress).max() < 2e-5 * abs(simulated.stress).max()
    assert stored.quantities.failure_time == simulated.quantities.failure_time > 0


def test_an_export_imports_as_it_was_and_animates(runs, tmp_path):
    run = fracture.open(runs)[1]
    assert fem_ml_command("fracture", "export", runs, "--run", 1, "-o", tmp_path / "run.pvd").returncode == 0
    options = "--cells", 8, "--coarsening", 1, "-o", tmp_path / "back.h5"
    assert fem_ml_command("fracture", "import", tmp_path / "run.pvd", *options).returncode == 0
    (back,) = fracture.open(tmp_path / "back.h5")
    assert np.array_equal(back.damage, run.damage) and back.times == pytest.approx(run.times)
    assert abs(back.stress - run.stress).max() < 1e-4 * abs(run.stress).max()
    with Image.open(fracture.export(run, tmp_path / "run.gif")) as gif:
        assert gif.n_frames > 10
    with pytest.raises(FileExistsError):
        fracture.export(run, tmp_path / "run.gif")


def write_series(kind, folder):
    """A crack far thinner than a pixel runs across a 2 x 1 plate at times 1, 2 and 10. Stress yy is time times y."""
    domain = mesh.create_rectangle(MPI.COMM_SELF, [[0, 0], [2, 1]], [120, 60])
    damage = fem.Function(fem.functionspace(domain, ("Lagrange", 1)), name="phi")
    stress = fem.Function(fem.functionspace(domain, ("DG", 0, (2, 2))), name="sigma")
    points, cells = domain.geometry.x, [("triangle", domain.geometry.dofmaps[0])]

    def states():
        for time, reach in ((1, 0.5), (2, 1.0), (10, 2.0)):
            damage.interpolate(lambda x, reach=reach: (abs(x[1] - 0.2 - x[0] / 4) < 0.01) & (x[0] < reach + 1e-6))
            stress.interpolate(lambda x, t=time: np.stack([1 + 0 * x[0], 2 + 0 * x[0], 2 + 0 * x[0], t * x[1]]))
            yield time, {"phi": damage.x.array.copy()}, {"sigma": [stress.x.array.reshape(-1, 4)[:, [0, 3, 1]]]}

    if kind == "dolfinx.xdmf":
        with io.XDMFFile(MPI.COMM_SELF, folder / kind, "w") as file:
            file.write_mesh(domain)
            for time, *_ in states():
                file.write_function(damage, time)
                file.write_function(stress, time)
    elif kind == "dolfinx.pvd":
        with io.VTKFile(MPI.COMM_SELF, folder / kind, "w") as file:
            for time, *_ in states():
                file.write_function([damage, stress], time)
    elif kind == "meshio.xdmf":
        with meshio.xdmf.TimeSeriesWriter(kind) as file:
            file.write_points_cells(points[:, :2], cells)
            for state in states():
                file.write_data(*state)
    elif kind == "step*.vtu":
        for time, *data in states():
            meshio.write_points_cells(folder / f"step{time}.vtu", points, cells, *data)
    else:
        write_exodus(folder / kind, points, cells[0][1], list(states()))
    return sorted(folder.glob(kind))


def write_exodus(path, points, cells, states):
    import netCDF4

    with netCDF4.Dataset(path, "w", format="NETCDF3_64BIT_OFFSET") as file:
        file.setncatts({"title": "", "version": np.float32(5.1), "api_version": np.float32(5.1)})
        file.setncatts({"floating_point_word_size": np.int32(8), "file_size": np.int32(1)})
        sizes = {"num_nodes": len(points), "num_dim": 2, "num_elem": len(cells), "num_el_blk": 1, "time_step": None}
        sizes |= {
            "num_el_in_blk1": len(cells),
            "num_nod_per_el1": 3,
            "num_nod_var": 1,
            "num_elem_var": 3,
            "len_string": 33,
        }
        for name, size in sizes.items():
            file.createDimension(name, size)

        def store(name, kind, dimensions, values):
            variable = file.createVariable(name, kind, dimensions.split())
            variable[:] = np.array(values, "S33").view("S1").reshape(-1, 33) if kind == "S1" else values
            return variable

        store("time_whole", "f8", "time_step", [state[0] for state in states])
        store("eb_status", "i4", "num_el_blk", [1])
        store("eb_prop1", "i4", "num_el_blk", [1]).setncattr("name", "ID")
        store("connect1", "i4", "num_el_in_blk1 num_nod_per_el1", cells + 1).elem_type = "TRI3"
        for axis, values in zip("xy", points.T, strict=False):
            store(f"coord{axis}", "f8", "num_nodes", values)
        store("name_nod_var", "S1", "num_nod_var len_string", ["phi"])
        store("vals_nod_var1", "f8", "time_step num_nodes", [state[1]["phi"] for state in states])
        store("name_elem_var", "S1", "num_elem_var len_string", ["sigma_xx", "sigma_yy", "sigma_xy"])
        for k in range(3):
            store(
                f"vals_elem_var{k + 1}eb1", "f8", "time_step num_el_in_blk1", [s[2]["sigma"][0][:, k] for s in states]
            )


@pytest.mark.parametrize("kind", ["dolfinx.xdmf", "dolfinx.pvd", "meshio.xdmf", "step*.vtu", "moose.e"])
def test_every_format_keeps_a_thin_crack_whole(kind, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    files, names = write_series(kind, tmp_path), "sigma_xx,sigma_yy,sigma_xy" if kind == "moose.e" else "sigma"
    (run,) = fracture.open(fracture.import_runs(files, "runs.h5", damage="phi", stress=names, cells=24, coarsening=2))
    assert run.quantities.crack_count.tolist() == [1, 1, 1] and run.quantities.failure_time == 10
    assert run.max_stress == pytest.approx([1, 2, 10], rel=0.01) and run.cell == pytest.approx(1 / 6)
    assert pytest.approx(np.array([[1, 10 * (j + 0.5) / 6, 2] for j in range(6)]), abs=0.06) == run.stress[2, :, :, 0].T
    with pytest.raises(ValueError, match=r"has no field 'damage'; its fields are .*phi, sigma"):
        fracture.import_runs(files, "other.h5")
    files[0].write_bytes(files[0].read_bytes()[:200])
    result = fem_ml_command("fracture", "import", *files, "--damage", "phi", "-o", "other.h5")
    assert result.returncode == 1 and len(result.stderr.splitlines()) == 1 and files[0].name in result.stderr
    assert not (tmp_path / "other.h5").exists()


def test_the_public_dolfinx_file(outside_data, tmp_path):
    path = outside_data / "meshes" / "notched-damage-dolfinx.vtu"
    (run,) = fracture.open(fracture.import_runs(path, tmp_path / "run.h5", damage="phi", scale=1e-3))
    assert run.damage.shape == (1, 32, 32) and run.quantities.crack_count.tolist() == [1]
    assert fracture.crack_lengths(run.initial_cracks, run.cell / 4) == pytest.approx([5e-4], rel=0.1)
