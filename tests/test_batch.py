"""Batches: the same data however they are run, interrupted or not."""

import os
import subprocess
import sys
import tracemalloc

import h5py
import numpy as np
import pytest
from mpi4py import MPI

import fem_ml

WORLD = MPI.COMM_WORLD


def draw(rng):
    return {"x": rng.normal(size=(2, 3)), "n": rng.integers(9)}


def expected(count, seed=0):
    return np.stack([np.random.default_rng(s).normal(size=(2, 3)) for s in np.random.SeedSequence(seed).spawn(count)])


def stored(path, name="x"):
    with h5py.File(path, locking=False) as file:
        return file[name][:]


@pytest.mark.parallel
@pytest.mark.parametrize("count", [1, 20])
def test_data_does_not_depend_on_the_ranks(shared_path, count):
    batch = fem_ml.generate(draw, count, shared_path / "out.h5", seed=3)
    assert np.array_equal(stored(batch.path), expected(count, 3))
    assert stored(batch.path, "n").shape == (count,) and batch.stored == count
    assert os.listdir(shared_path) == ["out.h5"]


@pytest.mark.parallel
def test_failed_samples_are_recorded_and_left_out(shared_path, capsys):
    def fragile(rng):
        sample = draw(rng)
        if sample["x"][0, 0] > 1:
            raise RuntimeError("diverged")
        return sample | {"x": np.nan * sample["x"]} if sample["x"][0, 0] < -1 else sample

    batch, first = fem_ml.generate(fragile, 30, shared_path / "out.h5"), expected(30)[:, 0, 0]
    assert np.array_equal(stored(batch.path), expected(30)[abs(first) <= 1])
    reasons = {1: "RuntimeError: diverged", -1: "'x' holds NaN or infinity"}
    assert batch.failures == {index: reasons[np.sign(value)] for index, value in enumerate(first) if abs(value) > 1}
    assert (f"{len(batch.failures)} of 30 samples failed" in capsys.readouterr().err) == (WORLD.rank == 0)


@pytest.mark.parallel
def test_existing_data_is_kept_unless_asked(shared_path):
    path = fem_ml.generate(draw, 6, shared_path / "out.h5").path
    assert fem_ml.generate(draw, 6, path).stored == 6
    for cause, arguments in {
        "seed": (draw, 6, path, 1),
        "count": (draw, 7, path),
        "sample function": (lambda rng: draw(rng) | {"x": np.ones((2, 3))}, 6, path),
    }.items():
        with pytest.raises(FileExistsError, match=f"another {cause}"):
            fem_ml.generate(*arguments)
    assert np.array_equal(stored(path), expected(6))
    WORLD.barrier()
    assert np.array_equal(stored(fem_ml.generate(draw, 4, path, 1, overwrite=True).path), expected(4, 1))


@pytest.mark.parallel
@pytest.mark.parametrize(
    ("sample", "error", "message"),
    [
        (lambda rng: {"x": np.zeros(rng.integers(1, 9))}, ValueError, "same keys and shapes"),
        (lambda rng: rng.normal(size=3), TypeError, "dict of arrays"),
        (lambda rng: {"x": "text"}, TypeError, "not a numeric array"),
        (lambda rng: 1 / 0, RuntimeError, "all 3 samples failed, the first with ZeroDivisionError"),
    ],
)
def test_misuse_raises_on_every_rank_and_the_mended_call_works(shared_path, sample, error, message):
    with pytest.raises(error, match=message):
        fem_ml.generate(sample, 3, shared_path / "out.h5")
    assert not (shared_path / "out.h5").exists()
    assert fem_ml.generate(draw, 3, shared_path / "out.h5", overwrite=error is ValueError).stored == 3


def test_an_integer_first_sample_does_not_round_the_rest(tmp_path):
    values = iter([0, 0.5])
    assert stored(fem_ml.generate(lambda rng: {"x": next(values)}, 2, tmp_path / "out.h5").path).tolist() == [0, 0.5]


def test_other_files_are_not_overwritten(tmp_path):
    (tmp_path / "out.h5").write_text("notes")
    with pytest.raises(FileExistsError, match="not a readable HDF5 file"):
        fem_ml.generate(draw, 2, tmp_path / "out.h5")
    assert (tmp_path / "out.h5").read_text() == "notes"


KILLABLE = """
import os, signal, fem_ml

def sample(rng):
    with open("calls", "a") as calls:
        calls.write("x")
    if os.path.getsize("calls") == 9:
        os.kill(os.getpid(), signal.SIGKILL)
    return {"x": SCALE * rng.normal(size=(2, 3))}

SCALE = float(os.environ["SCALE"])
fem_ml.generate(sample, 20, "out.h5")
"""


def test_a_killed_run_resumes_on_other_ranks_and_repeats_no_finished_sample(tmp_path):
    (tmp_path / "script.py").write_text(KILLABLE)

    def run(*launcher, scale="1"):
        command = [*launcher, sys.executable, "script.py"]
        return subprocess.run(command, cwd=tmp_path, env=os.environ | {"SCALE": scale}, capture_output=True, text=True)

    assert run().returncode == -9 and not (tmp_path / "out.h5").exists()
    assert "another sample function" in run(scale="2").stderr
    assert run("mpiexec", "-n", "2").returncode == 0
    assert np.array_equal(stored(tmp_path / "out.h5"), expected(20))
    assert len((tmp_path / "calls").read_text()) == 20 + 2, "one was killed, and one exposed the changed function"


def test_memory_does_not_grow_with_the_count(tmp_path):
    peaks = []
    for count in (100, 500):
        tracemalloc.start()
        fem_ml.generate(lambda rng: {"x": rng.random(20_000)}, count, tmp_path / f"{count}.h5")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.2 * peaks[0]
