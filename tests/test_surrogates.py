"""Fracture surrogates: their parts against torch and scipy, and training, prediction and scoring end to end."""

import json
import shutil

import h5py
import numpy as np
import pytest
import torch
from programs import BIN, fem_ml_command, run
from scipy import ndimage
from small_plates import SMALL

import fem_ml
from fem_ml import fracture
from fem_ml.fracture import scores
from fem_ml.fracture.predictor import PRETRAINED
from fem_ml.fracture.quantities import NEVER
from fem_ml.fracture.surrogates import LOSSES, Forecast, cells, frame_by_frame, trainer
from fem_ml.fracture.surrogates.muon import Muon
from fem_ml.fracture.surrogates.spanning import fail_at

TINY = {"width": 4, "layers": 1, "steps": 3, "batch": 4}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("surrogates")
    return [fracture.generate(count, folder / f"{count}.h5", SMALL, seed=count).path for count in (250, 20)]


@pytest.fixture(scope="module")
def model(files):
    return fracture.train(files[0], files[0].parent / "model", width=12, steps=150)


def spans(cracked):
    labels = ndimage.label(cracked, np.ones((3, 3)))[0]
    return bool(set(labels[:, 0]) & set(labels[:, -1]) - {0})


def test_a_cell_of_one_pixel_is_torchs_lstm():
    ours, theirs, (x, h, c) = cells.ConvLSTMCell(5, kernel=1), torch.nn.LSTMCell(5, 5), torch.randn(3, 2, 5)
    theirs.weight_ih.data, theirs.weight_hh.data = ours.gates.weight[..., 0, 0].chunk(2, 1)
    theirs.bias_ih.data, theirs.bias_hh.data = ours.gates.bias, torch.tensor([0.0, 1, 0, 0]).repeat_interleave(5)
    state, _ = ours(x[..., None, None], (h[..., None, None], c[..., None, None]), None)
    torch.testing.assert_close([part[..., 0, 0] for part in state], list(theirs(x, (h, c))))


def test_the_memory_goes_from_the_top_of_one_step_to_the_bottom_of_the_next():
    stack, x = cells.Stack(cells.STLSTMCell(3) for _ in range(2)), torch.randn(1, 3, 4, 4)
    first = stack(x, None)[1]
    second, top = stack(x, first)[1], stack[1].spatial.weight
    assert torch.autograd.grad(first[1].sum(), top, allow_unused=True, retain_graph=True)[0] is None
    assert torch.autograd.grad(second[1].sum(), top)[0].any()


def test_derivatives_of_a_quadratic():
    t, y, x = torch.meshgrid(*(torch.arange(n, dtype=torch.float64) for n in (3, 7, 7)), indexing="ij")
    frames = (x**2 + 2 * y**2 + 3 * x * y + 4 * t**2)[None, :, None].expand(1, 3, 4, 7, 7)
    assert frame_by_frame._derivatives(frames)[0, 0, ::3, 3, 2].tolist() == [13, 18, 2, 4, 3, 12, 8]


def test_cross_entropy_is_torchs():
    chances, truth = torch.rand(2, 3, 4, 4).clamp(0.01, 0.99), torch.rand(2, 3, 4, 4).round()
    expected = torch.nn.functional.binary_cross_entropy(chances, truth)
    assert LOSSES["cross-entropy"](Forecast(chances, None), Forecast(truth, None)) == pytest.approx(expected, rel=1e-4)


def test_muon_steps_along_the_gradients_singular_vectors():
    weight = torch.nn.Parameter(torch.zeros(6, 2, 3, 3))
    weight.grad = torch.randn(weight.shape, generator=torch.Generator().manual_seed(0))
    Muon([weight], 1.0, 0.0, torch.float32).step()
    left, _, right = torch.linalg.svd(weight.grad.flatten(1), full_matrices=False)
    assert torch.cosine_similarity(-weight.flatten(), (left @ right).flatten(), 0) > 0.97


@pytest.mark.parametrize("seed", range(20))
def test_frames_span_the_width_just_when_the_plate_fails(seed):
    rng = np.random.default_rng(seed)
    chances, failure = rng.random((9, 7)), rng.choice([3, 8, NEVER])
    onset = np.where(chances > rng.random(), rng.integers(1, 12, chances.shape), NEVER).astype(np.int16)
    fail_at(onset, chances, np.zeros(onset.shape, bool), failure)
    assert not spans(onset < failure) and spans(onset <= failure)


def test_scores_of_known_errors(files):
    assert scores.dice(np.array([True, True, False, False]), np.array([True, False, True, True])) == 0.4
    true = fracture.open(files[1])[0]
    errors = scores.errors(fracture.Run(true.onset, true.stress + 3e5, true.quantities, 1, None), true)
    assert errors["stress_mse"] == pytest.approx(9e10, rel=1e-4) and errors["dice"] == 1 and errors["qoi"] == 0


def test_a_short_training_beats_both_nulls_from_the_command_line(files, model, tmp_path):
    assert fem_ml_command("fracture", "predict", model, files[1], "-o", tmp_path / "p.h5").returncode == 0
    result = fem_ml_command("fracture", "evaluate", tmp_path / "p.h5", files[1], "-o", tmp_path, "--floor", 3)
    errors = json.loads((tmp_path / "report.json").read_text())["errors"]
    assert "training mean" in result.stdout and "image/gif" in (tmp_path / "report.html").read_text()
    for null in ("last given frame", "training mean"):
        assert errors["model"]["dice"] > errors[null]["dice"] + 0.1
        assert errors["model"]["stress_mse"] < errors[null]["stress_mse"]
    assert errors["rerun, Gc +0.1%"]["dice"] > 0.9
    with pytest.raises(FileExistsError, match=r"report\.json exists"):
        fracture.evaluate(shutil.copy(tmp_path / "p.h5", tmp_path / "q.h5"), files[1], tmp_path)


def test_predictions_start_as_the_truth_and_agree_with_their_quantities(files, model):
    predictor, runs = fracture.Predictor(model), fracture.open(files[1])
    for ours, alone, true in zip(predictor.runs(runs), predictor.quantities(runs), runs, strict=True):
        found = ours.quantities
        assert np.array_equal(ours.damage[0], true.damage[0]) and found.crack_count[0] == 3
        assert np.array_equal(found.length_counts.sum(1), found.crack_count)
        assert [spans(frame) for frame in ours.damage] == list(found.times >= (found.failure_time or np.inf))
        assert alone.max_stress == pytest.approx(found.max_stress, rel=1e-2)
        assert found.intervals["failure_time"][0] <= found.survival <= found.intervals["failure_time"][1]


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"model": "direct"},
        *({"preset": "paper", "model": m, "derivatives": d} for m in ("st-lstm", "conv-lstm", "lstm") for d in (0, 1)),
    ],
)
def test_every_model_rolls_out_without_seeing_the_future(settings, files, tmp_path):
    trained, blind = fracture.train(files[1], tmp_path, **TINY, **settings), tmp_path / "blind.h5"
    given = fem_ml.load(trained).given_frames
    with h5py.File(shutil.copy(files[1], blind), "a") as file:
        file["stress"][:, given:] = file["max_stress"][:, given:] = file["crack_count"][:, given:] = 0
        for name in ("onset", "fine_onset"):
            file[name][:] = np.where(file[name][:] < max(1, given), file[name][:], NEVER)
    a, b = (next(fracture.Predictor(trained).runs(fracture.open(path))) for path in (files[1], blind))
    assert a.stress.shape == (14, 3, 10, 8) and np.array_equal(a.stress, b.stress) and np.array_equal(a.onset, b.onset)
    assert np.array_equal(a.max_stress, b.max_stress)


def test_two_processes_of_torchrun_learn_what_one_does(files, tmp_path):
    """The paper's model draws no random mirror, so only the sum of the gradients differs."""
    options = [word for name, value in TINY.items() for word in (f"--{name}", value)]
    command = "-m", "fem_ml", "fracture", "train", files[1], "-o", tmp_path / "two", "--preset", "paper", *options
    result = run(BIN / "torchrun", "--standalone", "--nproc-per-node", 2, *command, "--no-derivatives")
    assert result.returncode == 0 and result.stdout.count("Model:") == 1, result.stderr
    fracture.train(files[1], tmp_path / "one", preset="paper", derivatives=False, **TINY)
    one, two = (json.loads((tmp_path / name / "training.json").read_text()) for name in ("one", "two"))
    assert two["validation_loss"] == pytest.approx(one["validation_loss"], rel=1e-3)


def test_an_error_in_one_process_of_torchrun_ends_both(files, tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "import os, fem_ml\n"
        "fem_ml.fracture.surrogates.LOSSES['l1'] = lambda a, b: a.stress.mean() * (1 / int(os.environ['RANK']))\n"
        f"fem_ml.fracture.train('{files[1]}', '{tmp_path}', losses={{'l1': 1}}, **{TINY})\n"
    )
    result = run(BIN / "torchrun", "--standalone", "--nproc-per-node", 2, script)
    assert result.returncode and "ZeroDivisionError" in result.stderr and not (tmp_path / "model.safetensors").exists()


def test_streaming_gives_the_same_model_and_other_settings_are_refused(files, tmp_path, monkeypatch):
    cached = fracture.train(files[1], tmp_path / "cached", **TINY)
    monkeypatch.setitem(trainer._CACHE, "cpu", 0)
    assert fracture.train(files[1], tmp_path / "streamed", **TINY).read_bytes() == cached.read_bytes()
    assert fracture.train(files[1], cached.parent, **TINY) == cached
    with pytest.raises(FileExistsError, match="other data or settings"):
        fracture.train(files[1], cached.parent, seed=1, **TINY)


def test_training_stops_when_validation_does_not_gain_or_time_is_up(files, tmp_path, monkeypatch):
    def steps(name, **settings):
        record = fracture.train(files[1], tmp_path / name, **TINY | {"steps": 500} | settings).with_name(
            "training.json"
        )
        return json.loads(record.read_text())["step"]

    assert steps("timed", minutes=1e-9) == [1]
    monkeypatch.setattr(trainer.Trainer, "_validate", lambda self: 1.0)
    assert len(steps("stalled")) == 1 + trainer._PATIENCE


def test_imported_runs_of_an_odd_size(files, tmp_path):
    series = [fracture.export(run, tmp_path / f"{k}.pvd") for k, run in enumerate(fracture.open(files[1])[:3])]
    fracture.import_runs(series, tmp_path / "imported.h5", cells=22, coarsening=3, frames=5)
    trained = fracture.train(tmp_path / "imported.h5", tmp_path, **TINY)
    predicted = fracture.predict(trained, tmp_path / "imported.h5", tmp_path / "predicted.h5", extrapolate=True)
    assert fracture.open(predicted)[0].stress.shape == fracture.open(tmp_path / "imported.h5")[0].stress.shape
    assert fracture.evaluate(predicted, tmp_path / "imported.h5", tmp_path).numbers["plates"] == 3


@pytest.mark.parametrize(
    ("plate", "message"),
    [
        (SMALL.changed(material={"Gc": 80}), "material.Gc is 80.0, not 60.0"),
        (SMALL.changed(loading={"duration": 3e-3, "velocity": 0.2}), "loading.velocity is 0.2, not 0.1"),
        (SMALL.changed(cells=64), "cells is 64, not 32"),
        ([[(0.05, 0.5), (0.95, 0.5)]], "a crack of 0.9"),
        (np.zeros((3, 3), bool), "boolean image"),
    ],
)
def test_unseen_plates_are_refused_by_name(plate, message, model):
    with pytest.raises(ValueError, match=message):
        fracture.Predictor(model).run(plate)


def test_the_packaged_model_against_the_simulator():
    patterns = fracture.random_cracks(12, seed=77)
    truths = (fracture.simulate(fracture.Case(cracks=pattern.tolist())) for pattern in patterns)
    dices = [scores.errors(*pair)["dice"] for pair in zip(fracture.Predictor().runs(patterns), truths, strict=True)]
    assert np.mean(dices) > 0.68 and PRETRAINED.stat().st_size < 5e6
