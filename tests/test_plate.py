"""The plate from end to end, at a small size."""

import json
import shutil

import h5py
import numpy as np
import pytest
import torch
import ufl
from programs import fem_ml_command

import fem_ml
from fem_ml import plate
from fem_ml.plate.data import PlateData, read_plate_mesh
from fem_ml.plate.materials import MATERIALS
from fem_ml.plate.model import Plate, ReferenceSolver, paper_mesh
from fem_ml.plate.steps import MESHES


@pytest.fixture(scope="module")
def softening(tmp_path_factory):
    """The demo's command, with fewer samples and steps."""
    folder = tmp_path_factory.mktemp("softening")
    run = fem_ml_command("plate", "run", "softening", "-o", folder, "--samples", 600, "--steps", 1000, ranks=2)
    assert run.returncode == 0, run.stderr
    assert run.stdout.count("held-out loads") == 1 and run.stdout.rstrip().endswith("report.html")
    return folder


def assert_beats_the_paper(numbers):
    assert all(
        numbers["held_out"][name] < published for name, published in numbers["published"].items() if name[0] != "P"
    )
    assert numbers["plug_back"]["training_mesh"]["displacement"] < 0.01
    assert all(not solve["failures"] for solve in numbers["plug_back"].values())


def test_softening_from_the_command_line(softening):
    numbers = json.loads((softening / "report.json").read_text())
    assert_beats_the_paper(numbers)
    other = numbers["plug_back"]["other_shape"]
    assert other["displacement"] < 0.01 and 0 < other["share_outside_data"] < 0.5
    assert (softening / "report.html").read_text().count("data:image/png") == 7


@pytest.mark.parametrize(("name", "samples"), [("linear", 50), ("hardening", 500), ("ogden", 100)])
def test_the_other_materials(name, samples, tmp_path):
    assert_beats_the_paper(plate.run(name, tmp_path, samples=samples, iterations=45, steps=1000).numbers)


def test_a_users_mesh(tmp_path):
    report = plate.run("linear", tmp_path, samples=30, steps=100, mesh=MESHES / "plate-with-hole.msh")
    assert_beats_the_paper(report.numbers)
    assert [solve["nodes"] for solve in report.numbers["plug_back"].values()] == [635, 413]


@pytest.mark.parametrize("name", MATERIALS)
def test_the_true_law_in_the_bridge_equals_native_ufl(name):
    material, model = MATERIALS[name], Plate(read_plate_mesh(MESHES / "cruciform.msh"))
    expected = ReferenceSolver(model, material).solve(material.draw_tractions(np.random.default_rng(0)))
    model.displacement = 0.0
    fem_ml.NonlinearProblem(model.residual(fem_ml.stress(material.true_law(), model.u)), model.u, model.bcs).solve()
    assert abs(model.displacement - expected).max() < 1e-9 * abs(expected).max()


def test_ogden_tractions_give_the_papers_stretches():
    material, mesh = MATERIALS["ogden"], paper_mesh()
    field = ReferenceSolver(Plate(mesh), material).solve(material.draw_tractions(np.random.default_rng(5)))
    assert mesh.points.shape == (99, 2)
    assert field == pytest.approx(mesh.points * (np.random.default_rng(5).uniform(1, 1.1, 2) - 1), abs=1e-12)


def test_parabolic_loads_sum_by_simpsons_rule():
    model = Plate(paper_mesh())
    model.apply(np.array([[-0.1, -0.9, -0.3], [-1.0, -0.2, -0.5]]))
    assert model.loads().sum(0) == pytest.approx([-0.08 * 4.0 / 6, -0.10 * 2.3 / 6])
    assert model.sampler(ufl.grad(model.u))().shape == (80, 2, 2)


def test_training_sees_no_stress_and_no_test_sample(softening, tmp_path):
    shutil.copy(softening / "data.h5", tmp_path)
    with h5py.File(tmp_path / "data.h5", "r+") as file:
        assert set(file) == {"tractions", "loads", "displacement"}
        file["displacement"][480:] = file["loads"][480:] = 1e6
    grad_u = 1e-4 * torch.ones(2, 2)
    again, first = fem_ml.load(plate.train(tmp_path, steps=10)), fem_ml.load(softening / "law.safetensors")
    assert torch.allclose(again.stress(grad_u), first.stress(grad_u), rtol=1e-4)


def test_results_are_kept_and_other_settings_refused(softening):
    written = (softening / "law.safetensors").stat().st_mtime_ns
    assert plate.train(softening, steps=1000).stat().st_mtime_ns == written
    with pytest.raises(FileExistsError, match="other data or settings"):
        plate.train(softening, steps=5)
    with pytest.raises(FileExistsError, match="another material"):
        plate.generate("hardening", softening, samples=600)


def test_the_predictor_refuses_unfamiliar_loads(softening):
    predictor, loads = fem_ml.load(softening / "predictor.safetensors"), PlateData.read(softening / "data.h5")[1].loads
    assert predictor(loads).shape == loads.shape and not predictor(0 * loads).any()
    for unfamiliar in (5 * loads[0], -loads[0], loads[0, :, ::-1].copy()):
        with pytest.raises(ValueError, match="far outside the training loads"):
            predictor(unfamiliar)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("run", "steel"), "there is no material 'steel'"),
        (("generate", "linear", "--mesh", "absent.msh"), "absent.msh does not exist"),
    ],
)
def test_errors_are_one_line_on_any_number_of_ranks(arguments, message, tmp_path):
    run = fem_ml_command("plate", *arguments, "-o", tmp_path, ranks=2)
    assert run.returncode == 1 and len(run.stderr.splitlines()) == 1 and message in run.stderr
