"""Reading users' tables, meshes and image-correlation exports, and meshing their points."""

import shutil

import numpy as np
import pytest

import fem_ml
from fem_ml.plate.steps import MESHES
from fem_ml.specimens import read_field, read_mesh, read_table
from fem_ml.specimens.clouds import mesh_cloud
from fem_ml.specimens.grips import smooth_grips


@pytest.mark.parametrize(
    "contents",
    [
        b"x,ux\n1.5,-2e-3\n1000,4\n",
        b"\xef\xbb\xbfX;UX\r\n1,5;-2,0E-03\r\n\r\n;\r\n1000;4\r\n",
        b"Test 3, 20 \xb0C\n\nux [\xb5m]\tnote\tx (mm)\n-0.002\ta, b\t1.5\n4\t\t1000\n",
        b'"x","ux",\n"1,5","-0,002",\n1000,4,\n',
        b"x;ux\n1,5;-2.0e-3\n1000;4\n",
        b"x;ux\nmm;kN\n1,5;-0,002\n1000;4\n",
        b"x,ux\n1.5,-2e-3\n#7,8\n# PAUSE, 2 min\n1000,4\n",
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
        (b"x,ux\n#DIV/0!,2\n3,4\n", "line 2: x is '#DIV/0!'"),
        (b"x;ux\n#N/A;#N/A\n3;4\n", "line 2: x is '#N/A'"),
        (b"x;ux\n1;2\n#####;4\n", "line 3: x is '#####'"),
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


@pytest.mark.parametrize(
    "contents",
    ["1.5 -0.002\n  1000  4", "Test 7\nA;B\n1,5;-0,002\n1000;4", "1.5,-2e-3\n1000,4", "1,5\t-0,002\n1000\t4"],
)
def test_columns_by_position_need_no_header(contents, tmp_path):
    (tmp_path / "table.txt").write_text(contents)
    table = read_table(tmp_path / "table.txt", {"ux": 2, "x": 1})
    assert table["x"].tolist() == [1.5, 1000] and table["ux"].tolist() == [-0.002, 4]


@pytest.mark.parametrize(
    ("contents", "options"),
    [
        (b"x [mm];y [mm];X-displacement [\xb5m];Y-displacement [\xb5m]\n1;2;100;200\n3;4;0;0\n", {}),
        (b"x_pic,y_pic,x,y,z,u,v,w\n7,8,1,2,0,0.1,0.2,0\n9,9,3,4,0,NaN,NaN,NaN\n", {}),
        (
            b"***\nCOORDINATE_X,COORDINATE_Y,DISPLACEMENT_X,DISPLACEMENT_Y,SIGMA\n10,-20,1,-2,0.1\n30,-40,5,5,-1\n",
            {"scale": 0.1, "unit": "mm"},
        ),
        (
            b"a,b,c,d\nm,m,mm,mm\n0.001,-0.002,0.1,-0.2\n0.003,-0.004,,\n",
            {"columns": {"x": "a", "y": "b", "ux": "c", "uy": 4}, "unit": "mm", "y_down": True},
        ),
    ],
)
def test_exports_give_one_field_and_a_failed_point_is_not_zero(contents, options, tmp_path):
    (tmp_path / "export.csv").write_bytes(contents)
    field = read_field(tmp_path / "export.csv", **options)
    assert field.unit == "mm" and field.points == pytest.approx(np.array([[1, 2], [3, 4]]))
    assert field.valid.tolist() == [True, False] and field.displacement[0] == pytest.approx([0.1, 0.2])


@pytest.mark.parametrize(
    ("name", "count", "unit", "first"),
    [
        ("davis.csv", 3855, "mm", [-0.303971, 3.625975, -0.771192, 0.079523]),
        ("matchid.csv", 4064, "mm", [0.338036, -4.70651, -1.90315e-4, -2.11928e-4]),
        ("dice-full-field.txt", 972, "pixel", [46, -366, -0.086941, 0.6908]),
        ("dice-open-hole.txt", 230, "pixel", [61, -971, -0.16353, 5.0113]),
    ],
)
def test_public_exports(name, count, unit, first, outside_data):
    field = read_field(outside_data / "dic-exports" / name)
    assert (field.valid.sum(), field.unit) == (count, unit) and [*field.points[0], *field.displacement[0]] == first
    mesh = mesh_cloud(field.points)
    edges = np.unique(np.sort(mesh.cells[:, [[0, 1], [1, 2], [2, 0]]].reshape(-1, 2)), axis=0)
    holes = 1 - len(mesh.points) + len(edges) - len(mesh.cells)
    assert holes == ("dice" in name) and len(mesh.points) > 0.98 * count


def test_the_public_load_log(outside_data):
    table = read_table(outside_data / "dic-exports" / "davis-load.csv", {"force": "kilo Newton ADC channel 1"})
    assert (table.units["force"], len(table["force"]), table["force"][0]) == ("kN", 1332, 0.003513)


@pytest.mark.parametrize(("count", "scattered"), [(60, False), (60, True), (150, False)])
def test_a_cloud_keeps_its_hole_and_notch_and_a_margin_widens_it(count, scattered):
    points = np.mgrid[0 : 1 : count * 1j, 0 : 1 : count * 1j].reshape(2, -1).T
    if scattered:
        points = np.random.default_rng(0).random(points.shape)
    x, y = points.T
    points = points[(np.hypot(x - 0.6, y - 0.6) > 0.2) & ((x > 0.4) | (abs(y - 0.2) > 0.07))]

    def area(*arguments):
        return fem_ml.learn.Equilibrium(mesh_cloud(points, *arguments)).volumes.sum().item()

    assert area() == pytest.approx(1 - 0.04 * np.pi - 0.056, rel=0.06 if scattered else 0.02)
    assert area(0.02, ("y-", "y+")) - area() == pytest.approx(
        0.02 * (2 + 0.38 * np.pi + 0.8), rel=0.25 if scattered else 0.1
    )


def test_a_grips_corners_move_with_its_edge():
    """A margin's corners lie a little off the edge of a dense cloud, and no point sees them."""
    points = np.column_stack([np.linspace(0, 20, 200), np.zeros(200)])
    points[[0, -1], 1] = 0.08
    fields = np.random.default_rng(0).normal(0, 0.005, (3, 200, 2))
    fields[:, [0, -1]] = 0.3
    motions = smooth_grips(points, fields, [np.ones((200, 2), bool)], points[:, 1] == 0)
    assert abs(fields).max() < 0.05 and all(abs(np.diff(motion, axis=0)).max() < 0.1 for motion in motions)
