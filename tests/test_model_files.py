"""Saving and loading."""

import json

import pytest
import safetensors.torch
import torch
from catalogue import ELASTIC, HISTORY, random_gradients

import fem_ml
from fem_ml import laws

ALL = ELASTIC | HISTORY
OWN_CODE = ("function", "gru")


@pytest.mark.parametrize("thin", [False, True])
@pytest.mark.parametrize("name", ALL)
def test_round_trip(name, thin, tmp_path):
    def build():
        return ALL[name]().plane_stress() if thin else ALL[name]()

    law, grad_u = build(), random_gradients(2)
    for parameter in law.parameters():
        parameter.data *= 1.01
    law.coverage = laws.Coverage.around(grad_u, law.kinematics, isotropic=False)
    fem_ml.save(law, tmp_path / "law.safetensors")
    loaded = fem_ml.load(tmp_path / "law.safetensors", into=build() if name in OWN_CODE else None)
    assert torch.equal(loaded.stress(grad_u, dt=1.0), law.stress(grad_u, dt=1.0))
    assert torch.equal(loaded.reach(grad_u), law.reach(grad_u)) and loaded.setting == law.setting


def test_users_code_is_never_rebuilt_from_a_file(tmp_path):
    fem_ml.save(ALL["function"](), tmp_path / "law.safetensors")
    with pytest.raises(ValueError, match="into="):
        fem_ml.load(tmp_path / "law.safetensors")


def test_bad_files_are_named_with_their_cause(tmp_path):
    path = tmp_path / "law.safetensors"
    fem_ml.save(laws.Linear(1.0, 0.3), path)
    whole, weights = path.read_bytes(), safetensors.torch.load_file(path)
    with safetensors.safe_open(path, "pt") as file:
        header = json.loads(file.metadata()["fem_ml"])

    def rewritten(weights=weights, **changes):
        return safetensors.torch.save(weights, {"fem_ml": json.dumps(header | changes)})

    for cause, contents in {
        "header": b"",
        "incomplete": whole[:-3],
        "not written by fem_ml.save": safetensors.torch.save(weights),
        "format version 2": rewritten(version=2),
        "E holds NaN": rewritten(weights | {"E": torch.tensor(torch.nan)}),
        "your own code": rewritten(model={"class": "os.system", "arguments": {"command": "true"}}),
    }.items():
        path.write_bytes(contents)
        with pytest.raises(ValueError, match=f"law.safetensors .*{cause}"):
            fem_ml.load(path)
