"""Kills a small version of a long job at random moments, then fills its disk, and checks what is left.

python tests/long_jobs.py JOB FOLDER
"""

import json
import os
import resource
import shutil
import signal
import sys
import time
import traceback
from functools import partial
from pathlib import Path

import h5py
import numpy as np
import safetensors.numpy
from small_plates import SMALL

import fem_ml
from fem_ml import fracture, resuming

KILLS = 20


def generation(inputs):
    return lambda folder: fracture.generate(30, folder / "runs.h5", SMALL)


def plate(inputs, **settings):
    def job(folder):
        if not (folder / "data.h5").exists():
            (folder / "data.h5").symlink_to(Path(__file__).parent / "stored" / "v1-plate.h5")
        fem_ml.plate.train(folder, **settings)

    return job


def surrogate(inputs, **settings):
    runs = fracture.generate(10, inputs / "runs.h5", SMALL).path
    return partial(fracture.train, runs, width=4, layers=1, batch=2, **settings)


def discovery(inputs):
    stretch = np.linspace(1.1, 2, 10)
    np.savetxt(inputs / "curve.txt", np.column_stack([stretch, stretch - stretch**-2]))
    (inputs / "specimen.toml").write_text(
        '[[curve]]\nfile = "curve.txt"\nmode = "uniaxial"\ncolumns = {stretch = 1, stress = 2}\n'
    )

    def job(folder):
        # A finished discovery is never repeated unasked.
        if not (folder / "law.safetensors").exists() or any(folder.glob(".*.unfinished")):
            fem_ml.discover(inputs / "specimen.toml", folder, law="neo-hookean")

    return job


JOBS = {
    "generation": generation,
    "pgnniv": partial(plate, iterations=6, steps=30),
    "paper-pgnniv": partial(plate, preset="paper", law="matrix", epochs=40),
    "surrogate": partial(surrogate, steps=5),
    "paper-surrogate": partial(surrogate, preset="paper", steps=3),
    "discovery": discovery,
}


def contents(folder):
    """All stored arrays. It raises if a file does not open."""
    arrays = {}
    for path in folder.glob("[!.]*.*"):
        if path.suffix == ".safetensors":
            arrays[path.name] = safetensors.numpy.load_file(path)
        elif path.suffix == ".h5":
            with h5py.File(path) as file:
                arrays[path.name] = {name: dataset[:] for name, dataset in file.items()}
        elif path.suffix == ".json":
            arrays[path.name] = json.loads(path.read_text())["version"]
        elif path.suffix == ".html":
            arrays[path.name] = path.read_text().endswith("</html>")
    return arrays


def in_child(job, folder):
    """Forked, so that no kill is spent on the imports."""
    if not (child := os.fork()):
        try:
            job(folder)
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        os._exit(0)
    return child


def kill(job, folder, expected, seconds):
    rng, kills = np.random.default_rng(0), 0
    while kills < KILLS:
        child, deadline = in_child(job, folder), time.monotonic() + rng.uniform(0, seconds)
        while time.monotonic() < deadline and not os.waitid(os.P_PID, child, os.WEXITED | os.WNOHANG | os.WNOWAIT):
            time.sleep(0.001)
        os.kill(child, signal.SIGKILL)
        code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        assert code in (0, -signal.SIGKILL)
        left, kills = contents(folder), kills + (code != 0)
        if code == 0:
            np.testing.assert_equal(left, expected)
            shutil.rmtree(folder)
            folder.mkdir()


def fill(job, folder):
    """The limit on a file's size stands in for the disk. It grows until the job fits."""
    unlimited, failures = resource.getrlimit(resource.RLIMIT_FSIZE), 0
    for limit in 300 * 4 ** np.arange(10):
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, unlimited[1]))
        try:
            job(folder)
            break
        except OSError as error:
            assert str(folder) in str(error), error
            failures += 1
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, unlimited)
        contents(folder)
    assert failures


def main(name, root):
    resuming.INTERVAL = 0.02
    inputs, whole, timed, killed, filled = folders = [root / str(number) for number in range(5)]
    for folder in folders:
        folder.mkdir()
    job = JOBS[name](inputs)
    job(whole)
    started = time.monotonic()
    os.waitpid(in_child(job, timed), 0)
    kill(job, killed, contents(whole), time.monotonic() - started)
    job(killed)
    fill(job, filled)
    for folder in (killed, filled):
        np.testing.assert_equal(contents(folder), contents(whole))
        assert sorted(os.listdir(folder)) == sorted(os.listdir(whole))


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
