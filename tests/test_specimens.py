"""Reading users' files, and discovering a law from them."""

import json
import runpy
import shutil
import sys

import meshio
import numpy as np
import pytest
import torch
from programs import ROOT, fem_ml_command
from test_learning import measure, stress_error
from twins import neo_hookean

import fem_ml
from fem_ml import laws
from fem_ml.plate.steps import MESHES
from fem_ml.specimens import read_mesh, read_specimen, read_table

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


@pytest.fixture(scope="module")
def experiment():
    return measure(neo_hookean, pulls=(0.1, 0.2, 0.3))


@pytest.fixture
def specimen(experiment, tmp_path):
    """Its rows are shuffled, and one step is a mesh file."""
    mesh, fields = experiment.body.mesh, experiment.displacement.numpy()
    grid = np.pad(mesh.points, ((0, 0), (0, 1))), [("triangle", mesh.cells)]
    meshio.write_points_cells(tmp_path / "mesh.vtu", *grid, point_data={"Displacement": fields[2]})
    for step in (0, 1):
        rows = np.random.default_rng(step).permutation(np.hstack([mesh.points, fields[step]]))
        np.savetxt(tmp_path / f"{step}.csv", rows, delimiter=",", header="x,y,ux,uy", comments="")
    steps = zip(("0.csv", "1.csv", "mesh.vtu"), (2 * experiment.readings[:, 0]).tolist(), strict=True)
    (tmp_path / "steps.csv").write_text("file,<b>$pull\n" + "".join(f"{name},{force}\n" for name, force in steps))
    (tmp_path / "specimen.toml").write_text(DESCRIPTION, "utf-8-sig", newline="\r\n")
    return tmp_path / "specimen.toml"


def edit(path, old, new):
    path.write_text(path.read_text().replace(old, new))


def test_discover_and_use_the_law_in_a_script(specimen, experiment, monkeypatch):
    folder = specimen.parent / "out"
    result = fem_ml_command("discover", specimen, "-o", folder)
    assert result.returncode == 0, result.stderr
    law, truth = fem_ml.load(folder / "law.safetensors"), laws.NeoHookean(1.0, 4.0)
    assert stress_error(law, truth, experiment) < 1e-3
    assert json.loads((folder / "report.json").read_text())["initial_shear_modulus"] == pytest.approx(1, rel=0.01)
    with pytest.raises(ValueError, match="not in 3D"):
        law.stress(torch.zeros(3, 3))
    with pytest.raises(FileExistsError):
        fem_ml.discover(specimen, folder)

    # The demo stretches both ways, which a tensile test does not cover.
    monkeypatch.setattr(sys, "argv", ["demo", str(folder / "law.safetensors")])
    with pytest.raises(fem_ml.ExtrapolationError):
        runpy.run_path(ROOT / "demos" / "use_discovered_law.py")
    fem_ml.save(truth, folder / "law.safetensors")
    expected = truth.stress(torch.tensor([[0.15, 0], [0, 0.1]], dtype=torch.float64))[0, 0].item()
    assert runpy.run_path(ROOT / "demos" / "use_discovered_law.py")["mean_stress"] == pytest.approx(expected)


def test_the_public_isihara_plate(outside_data, tmp_path, monkeypatch):
    euclid, folder = runpy.run_path(ROOT / "benchmarks" / "euclid.py"), outside_data / "euclid" / "isihara-exact"
    assert euclid["stress_error"](fem_ml.discover(folder / "specimen.toml", tmp_path).law, folder) < 0.005
    monkeypatch.setattr(sys, "argv", ["demo", str(tmp_path / "law.safetensors")])
    expected = euclid["true_law"]("isihara").stress(torch.tensor([[0.15, 0], [0, 0.1]]))[0, 0].item()
    assert runpy.run_path(ROOT / "demos" / "use_discovered_law.py")["mean_stress"] == pytest.approx(expected, rel=0.005)


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("specimen.toml", "thickness", "thicknes", "thicknes: unknown key"),
        ("specimen.toml", "2.0", "-2.0", "thickness: Input should be greater than 0"),
        ("specimen.toml", "2.0", "2,0", "not valid TOML.*line 3"),
        ("specimen.toml", '"plane-strain"', '"3d"', "the mesh is 2D"),
        ("specimen.toml", 'side = "x+"', 'tag = "top"', "grip 2: the mesh has no tag 'top'"),
        ("specimen.toml", "force_x", "# force_x", "no grip has a measured force"),
        ("specimen.toml", "force_x", 'holds = "y"\nforce_x', "direction that it does not hold"),
        ("specimen.toml", "0.01, 1", "1, 1", "shares nodes"),
        ("steps.csv", "pull", "push", "steps.csv has no column"),
        ("steps.csv", ".csv,", ".csv,-9", "forces act against the displacements"),
        ("0.csv", "\n1.250", "\n1.350", "0.csv has no row for 9 of the mesh's nodes"),
        ("mesh.vtu", "</Cells>", "", "mesh.vtu: it is not a complete VTU file"),
    ],
)
def test_bad_specimens_name_the_cause(specimen, file, old, new, message, capfd):
    edit(specimen.parent / file, old, new)
    with pytest.raises(ValueError, match=message):
        fem_ml.discover(specimen, specimen.parent / "out")
    assert not (specimen.parent / "out").exists() and not capfd.readouterr().err


def test_data_that_no_elastic_law_explains_is_refused(specimen, monkeypatch):
    """The same displacements under two different forces, as after plastic flow."""
    edit(specimen.parent / "steps.csv", "mesh.vtu", "0.csv")
    with pytest.raises(ValueError, match=r"no isotropic elastic law explains it|finds no equilibrium"):
        fem_ml.discover(specimen)


def test_rows_are_matched_to_nodes(specimen, experiment):
    assert torch.equal(read_specimen(specimen).experiment.displacement.cpu(), experiment.displacement)


@pytest.mark.parametrize(
    "contents",
    [
        b"x,ux\n1.5,-2e-3\n1000,4\n",
        b"\xef\xbb\xbfX;UX\r\n1,5;-2,0E-03\r\n\r\n;\r\n1000;4\r\n",
        b"Test 3, 20 \xb0C\n\nux [\xb5m]\tnote\tx (mm)\n-0.002\ta, b\t1.5\n4\t\t1000\n",
        b'"x","ux",\n"1,5","-0,002",\n1000,4,\n',
        b"x;ux\n1,5;-2.0e-3\n1000;4\n",
        b"#  x   ux\n  1.5  -0.002\n 1000   4\n",
    ],
)
def test_tables_as_users_save_them(contents, tmp_path):
    (tmp_path / "table.csv").write_bytes(contents)
    table = read_table(tmp_path / "table.csv", ["x", "ux"])
    assert table["x"].tolist() == [1.5, 1000] and table["ux"].tolist() == [-0.002, 4]


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (b"", "no column 'x', 'ux'"),
        (b"x,ux\n", "no rows"),
        (b"x,ux\n1,2\n3,\n", "line 3: ux is ''"),
        (b"x,ux\n1,nan\n", "line 2: ux is 'nan'"),
        (b"x,ux\n1,5,2,5\n", "line 2: more values"),
        (b"x;ux\n280;1,110\n", "may separate thousands"),
        (b"x;ux\n0,5;1.110\n", "may separate thousands"),
        (b"X,x (mm),ux\n1,2,3\n", "2 columns are named 'x'"),
        ("x,ux\n1,2\n".encode("utf-16"), "not UTF-8"),
    ],
)
def test_bad_tables_name_the_cause(contents, message, tmp_path):
    (tmp_path / "table.csv").write_bytes(contents)
    with pytest.raises(ValueError, match=message):
        read_table(tmp_path / "table.csv", ["x", "ux"])


def test_gmsh_files_run_no_script(tmp_path):
    script = f'Printf("ran") > "{tmp_path / "ran"}";\n'
    (tmp_path / "script.msh").write_text(script)
    with pytest.raises(ValueError, match="does not begin with"):
        read_mesh(tmp_path / "script.msh")
    (tmp_path / "cruciform.msh.opt").write_text(script)
    mesh = read_mesh(shutil.copy(MESHES / "cruciform.msh", tmp_path))
    assert not (tmp_path / "ran").exists()
    assert fem_ml.learn.Equilibrium(mesh).volumes.sum().item() == pytest.approx(68e-4 - np.pi * 1e-4, rel=1e-3)


@pytest.mark.parametrize(
    ("name", "outcome"),
    [
        ("annulus.msh", 2),
        ("beams.msh", 3),
        ("notched-damage-dolfinx.vtu", 2),
        ("notched-partial-tags.msh", 3),
        ("notched.inp", 3),
        ("mixedtriquad.msh", "mixes cells of 3 and 4 nodes"),
        ("quadratic_tri.msh", "cells have 6 nodes"),
    ],
)
def test_public_meshes_load_or_say_why_not(name, outcome, outside_data):
    if isinstance(outcome, int):
        assert read_mesh(outside_data / "meshes" / name).dimension == outcome
    else:
        with pytest.raises(ValueError, match=outcome):
            read_mesh(outside_data / "meshes" / name)
