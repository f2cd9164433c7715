"""The package as users get it: from a wheel, from git, on a host without DOLFINx, and under Slurm."""

import json
import os
import shutil
import sys

import pytest
from programs import ROOT, run

import fem_ml

PIP, OFFLINE = (sys.executable, "-m", "pip"), ("--no-deps", "--no-build-isolation", "--no-index", "--no-cache-dir")
FENICS = ["dolfinx", "ufl", "basix", "ffcx", "petsc4py", "mpi4py", "meshio", "gmsh", "vtkmodules"]


def succeed(*command, cwd=None):
    result = run(*command, cwd=cwd)
    assert result.returncode == 0, result.stderr
    return result.stdout


def packaged(site):
    return {
        path.relative_to(site): path.read_bytes()
        for path in site.glob("fem_ml/**/*.*")
        if "cache" not in path.parent.name
    }


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    succeed(*PIP, "wheel", *OFFLINE, "-w", folder, ROOT)
    succeed(*PIP, "install", *OFFLINE, "--target", folder / "site", *folder.glob("*.whl"))
    return folder / "site"


@pytest.fixture
def installed(site, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(site))
    assert succeed(sys.executable, "-c", "import fem_ml; print(fem_ml.__file__)").startswith(str(site))
    return site / "bin" / "fem-ml"


def test_the_main_job_and_a_prediction_run_from_the_wheel(installed, tmp_path):
    succeed(installed, "plate", "run", "linear", "--samples", 30, "--steps", 50, "-o", "plate")
    assert json.loads((tmp_path / "plate" / "report.json").read_text())["held_out"]["stress"] < 1e-3
    (tmp_path / "cracks.csv").write_text("Survey\nX0 [mm];Y0 [mm];X1 [mm];Y1 [mm]\n800;1500,5;1150;1500,5\n")
    assert "Failure: " in succeed(installed, "fracture", "predict", "pretrained", "cracks.csv", "-o", "p.h5")
    assert fem_ml.fracture.open("p.h5")[0].quantities.crack_count[0] == 1


def test_a_git_url_installs_the_same_files(site, tmp_path):
    source = shutil.copytree(
        ROOT, tmp_path / "source", True, shutil.ignore_patterns(".[!g]*", ".git", "results", "tests")
    )
    for command in ("init", "add -A", "-c user.name=test -c user.email=test@invalid commit -m test"):
        succeed("git", *command.split(), cwd=source)
    succeed(*PIP, "install", *OFFLINE, "--target", tmp_path / "site", f"git+{source.as_uri()}")
    assert packaged(tmp_path / "site") == packaged(site) == packaged(ROOT)


def test_a_host_without_dolfinx_or_mpi_trains(installed, site, tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text(f"import sys\nsys.modules.update(dict.fromkeys({FENICS}))\n")
    monkeypatch.setenv("PYTHONPATH", f"{site}:{tmp_path}")
    shutil.copy(ROOT / "tests" / "stored" / "v1-plate.h5", "data.h5")
    assert "Law: " in succeed(installed, "plate", "train", ".", "--steps", 10, "--law", "hooke")
    runs = ROOT / "tests" / "stored" / "v1-runs.h5"
    assert "Model: " in succeed(installed, "fracture", "train", runs, "-o", "model", "--steps", 1)
    result = run(installed, "plate", "generate", "linear", "-o", "more")
    assert result.returncode == 1 and result.stderr == "error: this command needs DOLFINx, which is not installed\n"


def test_the_slurm_scripts_on_one_node(tmp_path, monkeypatch):
    for name, body in {"srun": 'exec "$@"', "scontrol": "echo localhost"}.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{body}\n")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    for name, value in {"NTASKS": 2, "NNODES": 1, "GPUS_ON_NODE": 1, "JOB_ID": os.getpid(), "JOB_NODELIST": 0}.items():
        monkeypatch.setenv(f"SLURM_{name}", str(value))
    (tmp_path / "case.toml").write_text("cells = 32\nframes = 5\n[cracks]\ncount = 3\n")
    succeed("bash", ROOT / "slurm" / "generate.sbatch", "--samples", 4, "--case", "case.toml", cwd=tmp_path)
    assert "Model: " in succeed("bash", ROOT / "slurm" / "train.sbatch", "--steps", 1, cwd=tmp_path)
