"""Each bad file gives one short line that names it and the cause, and a non-zero exit."""

import json
import resource
import shutil
import sys

import h5py
import meshio
import numpy as np
import psutil
import pytest
import safetensors.torch
from programs import ROOT

from fem_ml import cli

STORED = ROOT / "tests" / "stored"
SPECIMEN = 'kinematics = "plane-strain"\nmesh = "mesh.vtu"\nsteps = "steps.csv"\n[[grip]]\nside = "x+"\nforce_x = "f"\n'
#: A command that reads each file.
READERS = {
    "data.h5": "plate train . --overwrite",
    "law.safetensors": "plate check .",
    "predictor.safetensors": "plate check .",
    "training.json": "plate check .",
    "runs.h5": "fracture train runs.h5 -o out --steps 1",
    "model.safetensors": "fracture predict model.safetensors runs.h5 -o out.h5",
    "predicted.h5": "fracture evaluate predicted.h5 runs.h5 -o out",
    "cracks.csv": "fracture predict model.safetensors cracks.csv -o out.h5",
    "case.toml": "fracture generate --case case.toml -o out.h5",
    "specimen.toml": "discover specimen.toml -o out",
    "mesh.vtu": "discover specimen.toml -o out",
    "plate.msh": "plate generate linear --mesh plate.msh -o out",
    "frames.xdmf": "fracture import frames.xdmf -o out.h5",
}
COPIES = {
    "data.h5": "v1-plate.h5",
    "law.safetensors": "v1-learned.safetensors",
    "predictor.safetensors": "v1-predictor.safetensors",
    "runs.h5": "v1-runs.h5",
    "model.safetensors": "v1-st-lstm.safetensors",
    "predicted.h5": "v1-predicted.h5",
    "plate.msh": "../../meshes/cruciform.msh",
}
BINARY = [name for name in COPIES if name != "plate.msh"]


def square(path, cells=((0, 1, 2, 3),), corner=1.0):
    meshio.write_points_cells(path, [[0, 0, 0], [1, 0, 0], [corner, 1, 0], [0, 1, 0]], [("quad", cells)])


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, source in COPIES.items():
        shutil.copyfile(STORED / source, name)
    square("mesh.vtu")
    (tmp_path / "specimen.toml").write_text(SPECIMEN)
    (tmp_path / "steps.csv").write_text("file,f\n1.csv,1\n")
    (tmp_path / "1.csv").write_text("x,y,ux,uy\n0,0,0,0\n1,0,0.1,0\n1,1,0.1,0\n0,1,0,0\n")
    return tmp_path


@pytest.fixture
def refusal(monkeypatch, capfd):
    """Of the command that reads a file, with a gigabyte of memory to spare."""

    def run(name, command=None):
        monkeypatch.setattr(sys, "argv", ["fem-ml", *(command or READERS[name]).split()])
        unlimited = resource.getrlimit(resource.RLIMIT_DATA)
        resource.setrlimit(resource.RLIMIT_DATA, (psutil.Process().memory_info().data + 2**30, unlimited[1]))
        try:
            with pytest.raises(SystemExit, match="1"):
                cli.main()
        finally:
            resource.setrlimit(resource.RLIMIT_DATA, unlimited)
        (line,) = capfd.readouterr().err.splitlines()
        assert line.startswith("error: ") and name in line and len(line) < 400
        return line

    return run


def rewrite_model(path, change):
    with safetensors.safe_open(path, "pt") as file:
        header, weights = json.loads(file.metadata()["fem_ml"]), safetensors.torch.load(path.read_bytes())
    change(header, weights)
    path.write_bytes(safetensors.torch.save(weights, {"fem_ml": json.dumps(header)}))


@pytest.mark.parametrize("name", READERS)
def test_missing_empty_and_foreign_files(name, folder, refusal):
    (folder / name).unlink(missing_ok=True)
    refusal(name)
    for contents in (b"", b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", b"<html>Not found</html>"):
        (folder / name).write_bytes(contents)
        refusal(name)


@pytest.mark.parametrize("name", [*COPIES, "mesh.vtu"])
def test_truncated_files(name, folder, refusal):
    whole = (folder / name).read_bytes()
    for share in (0.1, 0.6, 0.9):
        (folder / name).write_bytes(whole[: int(share * len(whole))])
        refusal(name)


@pytest.mark.parametrize(
    ("name", "other", "cause"),
    [
        ("data.h5", "v1-runs.h5", "does not hold plate data"),
        ("runs.h5", "v1-plate.h5", "does not hold fracture runs"),
        ("runs.h5", "v1-checkpoint.h5", "is not a fem-ml batch"),
        ("runs.h5", "v1-predicted.h5", "holds predictions"),
        ("predicted.h5", "v1-runs.h5", "give the predictions first"),
        ("model.safetensors", "v1-linear.safetensors", "holds a Linear"),
        ("law.safetensors", "v1-st-lstm.safetensors", "where a Law is needed"),
    ],
)
def test_our_own_files_of_another_kind(name, other, cause, refusal):
    shutil.copyfile(STORED / other, name)
    assert cause in refusal(name)


@pytest.mark.parametrize("name", BINARY)
def test_newer_versions(name, folder, refusal):
    if name.endswith(".h5"):
        with h5py.File(name, "a") as file:
            file.attrs["runs_version" if name == "runs.h5" else "version"] = 2
    else:
        rewrite_model(folder / name, lambda header, _: header.update(version=2))
    assert "format version 2; upgrade" in refusal(name)


@pytest.mark.parametrize(("name", "key"), [("data.h5", "loads"), ("runs.h5", "max_stress"), ("predicted.h5", "times")])
def test_datasets_that_are_nan_absent_or_huge(name, key, refusal):
    for cause in ("NaN", f"lacks {key}", "declares 8e+12 bytes"):
        shutil.copyfile(STORED / COPIES[name], name)
        with h5py.File(name, "a") as file:
            file[key][1] = np.nan
            if cause != "NaN":
                del file[key]
            if "declares" in cause:
                file.create_dataset(key, (10**6, 10**6), float, chunks=(1, 100))
        assert cause in refusal(name)


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("law.safetensors", {"hidden": [10**5, 10**5]}),
        ("predictor.safetensors", {"nodes": 10**11}),
        ("model.safetensors", {"width": 10**5}),
        ("model.safetensors", {"layers": 10**9}),
    ],
)
def test_models_that_declare_a_huge_size(name, arguments, folder, refusal):
    rewrite_model(folder / name, lambda header, _: header["model"]["arguments"].update(arguments))
    assert "declares a far larger model" in refusal(name)


@pytest.mark.parametrize(
    ("name", "old", "new", "cause"),
    [
        ("mesh.vtu", b'NumberOfPoints="4"', b'NumberOfPoints="4000000000"', "declares"),
        ("plate.msh", b"$Nodes\n", b"$Nodes\n1 4000000000 1 4000000000\n2 1 0 4000000000\n", "declares"),
    ],
)
def test_meshes_that_declare_a_huge_size(name, old, new, cause, folder, refusal):
    whole = (folder / name).read_bytes()
    (folder / name).write_bytes(whole.replace(old, new))
    assert cause in refusal(name)


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("case.toml", "cells = 64\nframes = = 3", "line 2"),
        ("case.toml", "[material]\nyoung = 1", "young: unknown key"),
        ("case.toml", "[material]\nnu = 0.6", "material: nu"),
        ("case.toml", "[material]\nE = nan", "finite"),
        ("case.toml", "cells = 1000000", "the limit is"),
        ("case.toml", "[cracks]\nlength = -1", "greater than 0"),
        ("cracks.csv", "x0,y0,x1,y1\n0.2,0.5,nan,0.5", "line 2: x1"),
        ("cracks.csv", "x0,y0,x1,y1\n200,500,400,500", "leaves the plate"),
        ("specimen.toml", SPECIMEN.replace('side = "x+"', 'tag = "jaw"'), "no tag 'jaw'"),
        ("specimen.toml", "thickness = -1\n" + SPECIMEN, "thickness"),
    ],
)
def test_impossible_values(name, text, cause, folder, refusal):
    (folder / name).write_text(text)
    assert cause in refusal(name)


def test_broken_meshes(refusal):
    square("mesh.vtu", cells=[(0, 1, 3, 2)])
    assert "flat or folded" in refusal("mesh.vtu")
    square("mesh.vtu", corner=np.nan)
    assert "NaN" in refusal("mesh.vtu")


def test_a_batch_past_the_limit(refusal):
    assert "at most 100,000,000" in refusal("samples", "fracture generate --samples 1000000000000 -o out.h5")
