"""Long jobs survive kills and full disks."""

import sys

import pytest
from long_jobs import JOBS
from programs import ROOT, run


@pytest.mark.parametrize("job", JOBS)
def test_after_twenty_kills_and_a_full_disk_the_result_is_the_same(job, tmp_path, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    result = run(sys.executable, ROOT / "tests" / "long_jobs.py", job, tmp_path)
    assert result.returncode == 0, result.stderr
