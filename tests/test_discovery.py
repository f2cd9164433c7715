"""Discovering laws from specimens that DOLFINx solved, and from public data."""

import json
import runpy
import sys
from dataclasses import replace
from itertools import pairwise

import meshio
import numpy as np
import pytest
import torch
import ufl
from dolfinx import fem
from mpi4py import MPI
from programs import ROOT, fem_ml_command
from specimen_files import ENERGIES, block, fibre, twins, write_specimen
from test_learning import measure, stress_error
from twins import displacement, hold, neo_hookean, unit_mesh

import fem_ml
from fem_ml import laws
from fem_ml.discovery.stability import unstable_share
from fem_ml.specimens import read_specimen

BENCHMARK = runpy.run_path(ROOT / "benchmarks" / "discovery.py")
TRUTH = laws.NeoHookean(1.0, 4.0)


@pytest.fixture(scope="module")
def experiment():
    """Its first step is the unloaded one, as in most exports."""
    return block(neo_hookean, pulls=(0.0, 0.1, 0.2, 0.3))


@pytest.fixture
def specimen(experiment, tmp_path):
    return write_specimen(tmp_path, experiment)


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def rewrite_fields(specimen, change, header="x,y,ux,uy"):
    for path in sorted(specimen.parent.glob("?.csv")):
        np.savetxt(path, change(np.loadtxt(path, delimiter=",", skiprows=1)), delimiter=",", header=header, comments="")


def test_discover_and_use_the_law_in_a_script(specimen, experiment, monkeypatch):
    folder = specimen.parent / "out"
    result = fem_ml_command("discover", specimen, "-o", folder)
    assert result.returncode == 0 and "does not separate I1 from I2" in result.stdout, result.stderr
    law = fem_ml.load(folder / "law.safetensors")
    assert stress_error(law, TRUTH, experiment) < 1e-5
    assert json.loads((folder / "report.json").read_text())["initial_shear_modulus"] == pytest.approx(1, rel=1e-4)
    with pytest.raises(ValueError, match="not in 3D"):
        law.stress(torch.zeros(3, 3))
    with pytest.raises(FileExistsError):
        fem_ml.discover(specimen, folder)

    def printed(grad_u):
        F = ufl.variable(ufl.Identity(2) + grad_u)
        return ufl.diff(runpy.run_path(folder / "formula.py")["energy"](F), F)

    assert torch.allclose(
        block(printed, pulls=(0.0, 0.1, 0.2, 0.3)).readings, experiment.readings, rtol=1e-4, atol=1e-9
    )

    # The demo stretches both ways, which a tensile test does not cover.
    monkeypatch.setattr(sys, "argv", ["demo", str(folder / "law.safetensors")])
    with pytest.raises(fem_ml.ExtrapolationError):
        runpy.run_path(ROOT / "demos" / "use_discovered_law.py")


def test_noise_is_estimated_and_the_band_holds_the_truth(tmp_path):
    stress, truth = ENERGIES["gent"]
    found = fem_ml.discover(write_specimen(tmp_path, exact := block(stress), noise=1e-3), tmp_path / "out")
    assert found.report.numbers["sources"][0]["noise"] == pytest.approx(1e-3, rel=0.06)
    assert stress_error(found.law, truth, exact) < 0.015 and not len(found.law.fibres)
    grad_u = exact.body.gradient(exact.displacement)
    (low, high), true = found.band(grad_u), truth.stress(grad_u)
    assert ((low < true) & (true < high)).double().mean() > 0.8 and (high - low).norm() < 0.05 * true.norm()


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("mooney-rivlin", {"c1": 0.4, "c2": 0.1}),
        ("gent", {"mu": 1, "Jm": 2}),
        ("yeoh", {"c1": 0.5, "c2": -0.1, "c3": 0.1}),
    ],
)
def test_classical_parameters_lie_in_their_intervals(name, expected, tmp_path):
    found = fem_ml.discover(write_specimen(tmp_path, block(ENERGIES[name][0]), noise=1e-4), law=name).intervals()
    for key, true in (expected | {"kappa": 4}).items():
        assert abs(found[key][0] - true) < 1.5 * found[key][1] < 0.1 * abs(true)


def test_two_families_of_fibres_are_found(tmp_path):
    def energy(a, b, J, C, log):
        return (a - 3) / 2 + 2 * (J - 1) ** 2 + sum(k * (fibre(C, at) - 1) ** 2 for k, at in ((0.5, 23), (0.3, 128)))

    stress, truth = twins(energy)
    found = fem_ml.discover(write_specimen(tmp_path, exact := block(stress), noise=2e-4))
    assert sorted(angle for angle, _ in found.intervals().values()) == pytest.approx([23, 128], abs=0.5)
    assert stress_error(found.law, truth, exact) < 0.003


def test_a_cloud_in_pixels_with_lost_points_a_turned_camera_and_kilonewtons(tmp_path):
    exact, rng = block(neo_hookean, 20), np.random.default_rng(0)
    specimen = write_specimen(tmp_path, exact, noise=3e-4)

    def as_dice(rows):
        angle, points = rng.normal(0, 0.01), rows[:, :2]
        turned = (points + rows[:, 2:]) @ [[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]]
        pixels = 500 * np.hstack([points, turned + rng.normal(0, 0.05, 2) - points]) * [1, -1, 1, -1]
        lost = rng.random(len(rows)) < 0.1
        pixels[lost, 2:] = 0
        pixels[np.flatnonzero(~lost)[0], 2] += 900
        return np.column_stack([pixels, 0.01 - lost])[20:]

    rewrite_fields(specimen, as_dice, "COORDINATE_X,COORDINATE_Y,DISPLACEMENT_X,DISPLACEMENT_Y,SIGMA")
    edit(specimen, 'mesh = "mesh.vtu"', "")
    with pytest.raises(ValueError, match="in pixels; give the length of a pixel"):
        fem_ml.discover(specimen)
    edit(specimen, "thickness = 2.0", 'thickness = 2000.0\nscale = 0.002\nlength_unit = "mm"\nforce_unit = "kN"')
    found = fem_ml.discover(specimen, symmetry="isotropic")
    assert found.stress_unit == "MPa" and stress_error(found.law, TRUTH, exact) < 0.01


def test_a_turned_camera_is_undone_where_grips_slide(tmp_path):
    specimen = write_specimen(tmp_path, block(neo_hookean))
    edit(specimen, 'side = "x+"', 'side = "x+"\nholds = "x"')
    upright = read_specimen(specimen).experiment.displacement
    turn = np.array([[np.cos(0.05), np.sin(0.05)], [-np.sin(0.05), np.cos(0.05)]])
    rewrite_fields(specimen, lambda rows: np.hstack([rows[:, :2], (rows[:, :2] + rows[:, 2:]) @ turn - rows[:, :2]]))
    assert torch.allclose(read_specimen(specimen).experiment.displacement, upright)


def test_a_compressible_sheet_and_a_second_specimen(specimen, experiment, tmp_path_factory):
    """With lam = 0 the thickness does not change, so plane stress and plane strain are the same."""

    def stress(grad_u):
        F = ufl.Identity(2) + grad_u
        return F - ufl.inv(F).T

    exact = measure(stress, n=6, pulls=(0.15, 0.3))
    strain, sheet = (write_specimen(tmp_path_factory.mktemp("one"), exact, noise=1e-4) for _ in range(2))
    edit(sheet, "plane-strain", "plane-stress")
    alone, both = (fem_ml.discover(files, symmetry="isotropic").law for files in (sheet, [sheet, strain]))
    assert (alone.setting, alone.law.incompressible, both.setting) == ("plane-stress", False, "3d")
    assert all(stress_error(law, laws.NeoHookean(1.0, 0.0), exact) < 0.005 for law in (alone, both))


def test_curves_in_two_units(tmp_path):
    stretch, entries = np.linspace(0.7, 3, 12), []
    for mode, lateral, unit in (("uniaxial", -0.5, 1), ("equibiaxial", 1, 1000)):
        stress = 2 * (stretch - stretch ** (-3 - 2 * lateral)) * (0.4 + 0.1 * stretch ** (2 * lateral)) * unit
        header = f"Strain (%),Stress [{'MPa' if unit == 1 else 'kPa'}]"
        np.savetxt(tmp_path / mode, np.c_[100 * (stretch - 1), stress], delimiter=",", header=header, comments="")
        entries.append(
            f'[[curve]]\nfile = "{mode}"\nmode = "{mode}"\ncolumns = {{strain = "strain", stress = "stress"}}\n'
        )
    (tmp_path / "specimen.toml").write_text("".join(entries))
    found = fem_ml.discover(tmp_path / "specimen.toml", tmp_path, law="formula")
    assert {term: value for term, (value, _) in found.intervals().items()} == pytest.approx(
        {"I1b - 3": 0.4, "I2b - 3": 0.1}
    )
    assert found.stress_unit == "MPa" and found.law.incompressible


@pytest.mark.parametrize("name", ["ogden", "arruda-boyce", "network"])
def test_treloars_rubber(name, outside_data, tmp_path):
    whole = outside_data / "treloar" / "specimen.toml"
    law = fem_ml.discover(BENCHMARK["without_pure_shear"](whole.parent, tmp_path), law=name).law
    assert all(
        BENCHMARK["r_squared"](law, c) > (0.995 if name == "network" else 0.9) for c in read_specimen(whole).curves
    )


@pytest.mark.parametrize(("name", "limit"), [("neo-hookean-raw", 0.003), ("isihara-published", 0.007)])
def test_the_public_plates(name, limit, outside_data, tmp_path, monkeypatch):
    folder = outside_data / "euclid" / name
    assert BENCHMARK["stress_error"](fem_ml.discover(folder / "specimen.toml", tmp_path).law, folder) < limit
    monkeypatch.setattr(sys, "argv", ["demo", str(tmp_path / "law.safetensors")])
    expected = BENCHMARK["true_law"](name).stress(torch.tensor([[0.15, 0], [0, 0.1]]))[0, 0].item()
    assert runpy.run_path(ROOT / "demos" / "use_discovered_law.py")["mean_stress"] == pytest.approx(expected, rel=0.01)


def test_instability_is_detected():
    """In simple shear, 1 - 0.3 (I1 - 3) as the modulus makes the stress fall beyond a shear of 1.05."""
    law, shear = laws.Yeoh(1.0, -0.15, 0.0, kappa=50.0), torch.tensor([[[0, 1.0], [0, 0]]], dtype=torch.float64)
    assert unstable_share(law, 0.5 * shear) == 0 < unstable_share(law, 1.4 * shear)


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("specimen.toml", "thickness", "thicknes", "thicknes: unknown key"),
        ("specimen.toml", "2.0", "-2.0", "thickness: Input should be greater than 0"),
        ("specimen.toml", "2.0", "2,0", "not valid TOML.*line 3"),
        ("specimen.toml", '"plane-strain"\nthickness = 2.0', '"3d"', "no column 'z', 'uz'"),
        ("specimen.toml", "2.0", "2.0\nincompressible = true", "plane-stress fields only"),
        ("specimen.toml", "2.0", '2.0\ncolumns = {ux = "uy", uy = "ux"}', "ux and uy look swapped"),
        ("specimen.toml", "2.0", "2.0\nscale = 1000", "most of its points lie outside the mesh"),
        ("specimen.toml", 'side = "x+"', 'tag = "top"', "grip 2: the mesh has no tag 'top'"),
        ("specimen.toml", "force_x", "# force_x", "no grip has a measured force"),
        ("specimen.toml", "force_x", 'holds = "y"\nforce_x', "direction that it does not hold"),
        ("specimen.toml", "0.01, 1", "1, 1", "shares nodes"),
        ("steps.csv", "pull", "push", "steps.csv has no column"),
        ("steps.csv", "pull", "pull [kg]", "'kg' is not a unit of force"),
        ("steps.csv", ".csv,", ".csv,-", "check the sign of '<b>.pull'"),
        ("steps.csv", "1.csv", "3.csv", "plastic, viscous or damaged"),
        ("mesh.vtu", "</Cells>", "", "mesh.vtu: it is not a complete VTU file"),
    ],
)
def test_bad_specimens_name_the_cause(specimen, file, old, new, message):
    edit(specimen.parent / file, old, new)
    with pytest.raises(ValueError, match=message):
        fem_ml.discover(specimen, specimen.parent / "out")
    assert not (specimen.parent / "out").exists()


def test_rows_and_mesh_files_are_matched_to_nodes(specimen, experiment):
    mesh, field = experiment.body.mesh, {"Displacement": experiment.displacement[2].numpy()}
    meshio.write_points_cells(
        specimen.parent / "2.vtu", np.pad(mesh.points, ((0, 0), (0, 1))), [("triangle", mesh.cells)], field
    )
    edit(specimen.parent / "steps.csv", "2.csv", "2.vtu")
    assert torch.equal(read_specimen(specimen).experiment.displacement.cpu(), experiment.displacement)


@pytest.mark.parametrize("pulls", [(0.002, 0.004, 0.008, 0.016), (0.002, 0.004, 0.008, 0.006)])
def test_a_plastic_specimen_is_refused(pulls, experiment, tmp_path):
    domain = unit_mesh("triangle", 12, MPI.COMM_SELF)
    (u, v), pull = displacement(domain), fem.Constant(domain, np.zeros(2))
    bcs = [hold(u.function_space, 0, 0.0), hold(u.function_space, 0, 1.0, pull)]
    stress = fem_ml.stress(laws.J2Plasticity(200.0, 0.3, 0.5, hardening=5.0), u)
    problem, fields, forces = fem_ml.NonlinearProblem(ufl.inner(stress, ufl.grad(v)) * ufl.dx(degree=1), u, bcs), [], []
    for before, amount in pairwise((0, *pulls)):
        problem.ramp(lambda value: setattr(pull, "value", [value, value / 2]), amount, start=before)
        fields.append(u.x.array.reshape(-1, 2).copy())
        forces.append([problem.reaction(bcs[1])[0]])
    plastic = replace(experiment, displacement=torch.tensor(np.array(fields)), readings=torch.tensor(forces).double())
    with pytest.raises(ValueError, match="plastic"):
        fem_ml.discover(write_specimen(tmp_path, plastic, noise=2e-6), symmetry="isotropic")


def test_a_ragged_cloud_is_held_along_its_whole_side(specimen):
    def shaken(rows):
        return rows + np.pad(0.01 * np.sin(50 * rows[:, 1::-1]), ((0, 0), (0, 2)))

    rewrite_fields(specimen, shaken)
    edit(specimen, 'mesh = "mesh.vtu"', "")
    assert read_specimen(specimen).experiment.gauges.sum() == 13
