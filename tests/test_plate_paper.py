"""The paper's own method and measures, the parametric laws, and a trained Y as a tool."""

import json

import meshio
import numpy as np
import pytest
import torch
import ufl
from test_learning import as_mesh, nodal
from twins import displacement, unit_mesh

import fem_ml
from fem_ml import laws, learn, plate
from fem_ml.plate import measures
from fem_ml.plate.data import PlateData, load_patterns, read_plate_mesh
from fem_ml.plate.grid import Grid
from fem_ml.plate.materials import MATERIALS
from fem_ml.plate.model import Plate, ReferenceSolver, paper_mesh
from fem_ml.plate.parametric import Parametric
from fem_ml.plate.published import EXPERIMENTS
from fem_ml.plate.reproduction.studies import study
from fem_ml.plate.steps import MESHES
from fem_ml.resuming import Snapshot


@pytest.fixture(scope="module")
def linear(tmp_path_factory):
    return plate.generate("linear", tmp_path_factory.mktemp("linear"), samples=50).path.parent


def test_finite_differences_are_exact_on_quadratics():
    grid = Grid(mesh := paper_mesh())
    x, y = torch.tensor(1000 * mesh.points)[grid.nodes][None].unbind(-1)
    middle_x, middle_y = ((c[:, 1:, 1:] + c[:, :-1, :-1]) / 2 for c in (x, y))
    strain = grid.strain(torch.stack([x * y, y**2 + 3 * x], -1), finite=False)
    assert torch.allclose(strain, torch.stack([middle_y, 2 * middle_y, (middle_x + 3) / 2], -1))
    assert torch.allclose(grid.divergence(strain), torch.tensor([0, 2.5]).double())
    turned = torch.stack([-0.4 * x - 0.8 * y, 0.8 * x - 0.4 * y], -1)
    assert grid.strain(turned, finite=True).abs().max() < 1e-12
    with pytest.raises(ValueError, match="uniform rectangular grid"):
        Grid(read_plate_mesh(MESHES / "cruciform.msh"))


@pytest.mark.parametrize("name", ["linear", "ogden"])
def test_the_true_solution_balances_the_papers_boundary_term(name):
    material, grid = MATERIALS[name], Grid(mesh := paper_mesh())
    tractions = np.array([[0.3] * 3, [0.7] * 3])
    field = 1000 * torch.tensor(ReferenceSolver(Plate(mesh), material).solve(tractions))[None, grid.nodes]
    law = laws.Linear(1000.0, 0.3).plane_stress() if name == "linear" else material.true_law()
    stress = Parametric(law)(grid.strain(field, name == "ogden"))
    assert torch.allclose(grid.boundary_tractions(stress), grid.applied_tractions(tractions[None]), atol=1e-3)


def test_the_papers_measures_of_its_own_results():
    """Its printed matrix and its Ogden parameters give back its Tables 7 and 10, to their rounding."""
    C = torch.zeros(2, 2, 2, 2)
    C[0, 0, 0, 0] = C[1, 1, 1, 1] = 1099
    C[0, 0, 1, 1] = C[1, 1, 0, 0] = 330
    C[[0, 0, 1, 1], [1, 1, 0, 0], [0, 1, 0, 1], [1, 0, 1, 0]] = 511 / 2
    errors = measures.parameter_errors(laws.AnisotropicLinear(C, "plane-stress"), MATERIALS["linear"])
    assert [errors["D"], errors["d33"]] == pytest.approx([0.144, 0.3359], abs=1e-3)
    (curve,) = measures.curves(laws.Linear(1030.0, 0.3).plane_stress(), MATERIALS["linear"], -torch.rand(9, 2, 2))
    assert curve.error == pytest.approx(0.03)


@pytest.mark.parametrize("law", ["matrix", "hooke"])
def test_linear_parameters_are_recovered(law, linear):
    plate.train(linear, law=law, steps=50, overwrite=True)
    errors = plate.check(linear).numbers["held_out"]
    assert all(errors[name] < 1e-9 for name in EXPERIMENTS["E1" if law == "matrix" else "E2"].errors)


def test_the_preset_has_the_papers_layers_and_its_loss_falls(linear):
    plate.train(linear, preset="paper", epochs=3, overwrite=True)
    law, predictor = (fem_ml.load(linear / f"{name}.safetensors") for name in ("law", "predictor"))
    assert [layer.out_features for layer in law.layers[::2]] == [100] * 7 + [3]
    assert [layer.in_features for layer in predictor.layers[::2]] == [36, 50, 50, 50, 50]
    plate.train(linear, preset="paper", law="hooke", epochs=900, overwrite=True)
    losses = json.loads((linear / "training.json").read_text())["Y"]
    assert losses[2] < 0.5 * losses[0]
    with pytest.raises(ValueError, match="does not suit the linear plate"):
        plate.train(linear, law="ogden")


def test_an_interrupted_preset_ends_as_an_uninterrupted_one(linear, tmp_path, monkeypatch):
    monkeypatch.setattr("fem_ml.resuming.INTERVAL", 0)
    data, settings = PlateData.read(linear / "data.h5")[0], plate.Settings(preset="paper", law="matrix", epochs=30)
    calls = iter(range(12))
    with pytest.raises(StopIteration):
        settings.train(data, Snapshot(tmp_path / "state", {"seed": 0}), lambda *_: next(calls))
    with pytest.raises(FileExistsError, match="another seed"):
        settings.train(data, Snapshot(tmp_path / "state", {"seed": 1}))
    epochs = []
    resumed = settings.train(data, Snapshot(tmp_path / "state", {"seed": 0}), lambda *_: epochs.append(1))
    assert len(epochs) == 18 and torch.equal(resumed.law.C, settings.train(data, Snapshot(None, {})).law.C)


def test_load_patterns_equal_those_of_dolfinx():
    model, tractions = Plate(read_plate_mesh(MESHES / "cruciform.msh")), np.random.default_rng(0).normal(size=(2, 7))
    model.apply(tractions)
    assert np.tensordot(tractions, load_patterns(model.mesh)) == pytest.approx(model.loads(), abs=1e-14)


@pytest.mark.parametrize("cell", ["tetrahedron", "hexahedron"])
def test_loads_in_3d_equal_those_of_dolfinx(cell):
    u, v = displacement(domain := unit_mesh(cell))
    mesh, x = as_mesh(u.function_space), ufl.SpatialCoordinate(domain)
    on_top = mesh.points[mesh.cells, 2] > 0.999
    faces = on_top.sum(1) == (3 if cell == "tetrahedron" else 4)
    facets = mesh.cells[faces][on_top[faces]].reshape(faces.sum(), -1)
    offsets = mesh.points[facets] - mesh.points[facets].mean(1, keepdims=True)
    mesh.tags["top"] = np.take_along_axis(facets, np.arctan2(offsets[..., 1], offsets[..., 0]).argsort(1), 1)
    ours = learn.surface_load(mesh, "top", lambda x: x[:, 0], traction=[1, 2, 0]) + learn.body_load(mesh, lambda x: x)
    top = ufl.conditional(x[2] > 0.999, 1, 0) * (x[0] * v[2] + v[0] + 2 * v[1]) * ufl.ds(degree=2)
    assert ours == pytest.approx(nodal(top + ufl.dot(x, v) * ufl.dx, 3), abs=1e-13)


def test_a_surrogate_takes_shear_and_body_forces_and_writes_for_paraview(tmp_path):
    plate.generate("linear", tmp_path, samples=100, all_loads=True)
    plate.train(tmp_path, steps=50)
    surrogate, material = plate.Surrogate(tmp_path), MATERIALS["linear"]
    loads = 0.5 * material.draw_tractions(np.random.default_rng(9), all_loads=True) - [0.25, 0.25, 0.25, 0, 0, 0, 0]
    predicted = surrogate.displacement([loads[:, :3]] * 2, loads[:, 3:6], loads[:, 6])
    expected = ReferenceSolver(model := Plate(surrogate.mesh), material).solve(loads)
    assert abs(predicted - expected).max() < 1e-5 * abs(expected).max()
    assert torch.allclose(surrogate.predictor(model.loads()), torch.tensor(predicted[0]), atol=1e-10)
    surrogate.write(predicted, tmp_path / "fields.pvd")
    written = meshio.read(tmp_path / "fields.frames" / "00001.vtu")
    assert np.array_equal(written.point_data["displacement"][:, :2], predicted[1])
    assert written.cell_data["stress"][0][:, 0].mean() == pytest.approx(loads[0, :3] @ [1, 4, 1] / 6, abs=0.1)
    with pytest.raises(ValueError, match="far outside"):
        surrogate.displacement(loads[:, :3], body_force=[0, -50])


def test_a_reproduction_resumes_and_reports_what_is_done(tmp_path):
    first = plate.reproduce(tmp_path, quick=True, minutes=0.01, only="E2")
    assert first.numbers["default-E2-0"]["errors"]["E"] < 1e-9 < first.numbers["paper-E2"]["errors"]["E"]
    plate.reproduce(tmp_path, quick=True, minutes=0.01, only="samples-softening-10")
    last = plate.reproduce(tmp_path, quick=True, minutes=0.01, only="scaling-3D-100")
    assert last.numbers["paper-E2"] == first.numbers["paper-E2"]
    assert (
        last.numbers["samples-softening-100"]["errors"]["H"] < 9.6e-3 and last.numbers["scaling-3D-100"]["error"] < 0.01
    )
    with pytest.raises(FileExistsError, match="other settings"):
        plate.reproduce(tmp_path)


def test_heavy_noise_does_not_trap_the_law(tmp_path):
    plate.generate("softening", tmp_path, samples=25)
    assert study(tmp_path / "data.h5", 60, noise=0.05)["errors"]["H"] < 9.6e-3
