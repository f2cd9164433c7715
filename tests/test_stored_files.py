"""Files that released versions wrote must open, and mean the same. Add files here; never rewrite one."""

import json
import shutil
import sys
from pathlib import Path

import pytest
import torch
from programs import run
from test_bridge_history import tensile_test

import fem_ml
from fem_ml.plate.data import PlateData

STORED = Path(__file__).parent / "stored"
#: The stress that each law gave for GRADIENT when it was saved.
STRESSES = json.loads((STORED / "stresses.json").read_text())
#: The last mean and largest yy stress that each surrogate gave for the first of v1-runs.h5.
FORECASTS = json.loads((STORED / "forecasts.json").read_text())
GRADIENT = torch.tensor([[0.05, 0.02], [-0.01, 0.03]], dtype=torch.float64)


@pytest.mark.parametrize("name", STRESSES)
def test_laws(name):
    stress = fem_ml.load(STORED / name).stress(GRADIENT, dt=0.5)
    assert stress.flatten().tolist() == pytest.approx(STRESSES[name], rel=1e-10)


def test_plate_data_with_its_predictor_and_law():
    _, test = PlateData.read(STORED / "v1-plate.h5")
    predicted = fem_ml.load(STORED / "v1-predictor.safetensors")(test.loads, extrapolate=True)
    assert predicted.detach().numpy() == pytest.approx(test.displacement, abs=1e-9)
    law = fem_ml.load(STORED / "v1-learned.safetensors")
    assert law.setting == "plane-stress" and law.reach(-1e-4 * torch.eye(2)) < 1 < law.reach(GRADIENT)


@pytest.mark.parametrize("name", FORECASTS)
def test_surrogates(name):
    run = next(fem_ml.fracture.Predictor(STORED / name).runs(fem_ml.fracture.open(STORED / "v1-runs.h5")))
    # Some processors compute in bfloat16.
    assert [run.stress[-1, 1].mean(), run.max_stress[-1]] == pytest.approx(FORECASTS[name], abs=1e4)


def test_runs_and_predictions():
    true, predicted = (fem_ml.fracture.open(STORED / f"v1-{name}.h5") for name in ("runs", "predicted"))
    assert len(true) == 3 and true.case.cells == 32 and true[0].quantities.crack_count[0] == 3
    run = predicted[0]
    assert [run.stress[-1, 1].mean(), run.max_stress[-1]] == pytest.approx(FORECASTS["v1-st-lstm.safetensors"], 1e-3)
    assert (run.damage[0] == true[0].damage[0]).all() and run.quantities.intervals["max_stress"].shape == (2, 14)


def test_an_unfinished_training_goes_on(tmp_path):
    shutil.copy(STORED / "v1-plate.h5", tmp_path / "data.h5")
    shutil.copy(STORED / "v1-unfinished.snapshot", tmp_path / "unfinished.safetensors")
    fem_ml.plate.train(tmp_path, law="hooke", iterations=6, steps=10)
    assert fem_ml.load(tmp_path / "law.safetensors").law.E.item() == pytest.approx(1000)
    shutil.copy(STORED / "v1-training.json", tmp_path / "training.json")
    assert fem_ml.plate.train(tmp_path, law="hooke", iterations=6, steps=10).exists()


def test_checkpoint():
    problem, pull, bcs, _ = tensile_test(fem_ml.laws.J2Plasticity(200.0, 0.3, 1.0, hardening=20.0))
    problem.restore(STORED / "v1-checkpoint.h5")
    problem.ramp(pull, 0.012, start=0.016)
    assert problem.reaction(bcs[-1])[0] == pytest.approx(0.4, rel=1e-9)


def test_a_new_process_knows_every_stored_class():
    script = "import sys, fem_ml; [fem_ml.load(path) for path in sys.argv[1:]]"
    result = run(sys.executable, "-c", script, *STORED.glob("*.safetensors"))
    assert result.returncode == 0, result.stderr


def test_the_papers_predictor():
    _, test = PlateData.read(STORED / "v1-plate.h5")
    predicted = fem_ml.load(STORED / "v1-paper-predictor.safetensors")(test.loads, extrapolate=True)
    assert predicted.norm().item() == pytest.approx(0.000104713, rel=1e-4)
