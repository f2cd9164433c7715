"""Long jobs survive kills and full disks."""

import sys

import pytest
from long_jobs import JOBS
from programs import ROOT, fem_ml_command, run


@pytest.mark.parametrize("job", JOBS)
def test_after_twenty_kills_and_a_full_disk_the_result_is_the_same(job, tmp_path, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    result = run(sys.executable, ROOT / "tests" / "long_jobs.py", job, tmp_path)
    assert result.returncode == 0, result.stderr


def test_a_kill_while_a_form_compiles_does_not_block_the_next_run(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    command = "plate", "generate", "linear", "--samples", 10, "-o"
    assert fem_ml_command(*command, tmp_path / "first").returncode == 0
    next(tmp_path.glob("fenics/**/*.c.cached")).unlink()
    result = fem_ml_command(*command, tmp_path / "second")
    assert result.returncode == 0, result.stderr
