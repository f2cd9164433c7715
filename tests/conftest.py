import os
import shutil
import tempfile
import time
from pathlib import Path

import pytest
from mpi4py import MPI

# Forms are small here, so compiling them is what takes time. Two workers may also wait for the same form.
os.environ["XDG_CONFIG_HOME"] = str(Path(__file__).parent / "config")


@pytest.fixture
def shared_path():
    """A scratch folder that is the same on all ranks."""
    comm = MPI.COMM_WORLD
    path = Path(comm.bcast(tempfile.mkdtemp() if comm.rank == 0 else None))
    yield path
    comm.barrier()
    if comm.rank == 0:
        shutil.rmtree(path)


@pytest.fixture
def outside_data():
    path = Path(__file__).parents[2] / "shared" / "data"
    if not path.is_dir():
        pytest.skip("the public data sets are not in ../shared/data")
    return path


def pytest_runtest_logreport(report):
    """A rank that failed alone would leave the others waiting in a collective."""
    if report.failed and MPI.COMM_WORLD.size > 1:
        print(f"\n{report.nodeid} failed on rank {MPI.COMM_WORLD.rank}\n{report.longreprtext}", flush=True)
        time.sleep(1)
        MPI.COMM_WORLD.Abort(1)
