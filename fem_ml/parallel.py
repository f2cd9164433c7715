"""Running under MPI without hangs: shared errors, quiet waiting and a fair share of the cores."""

import os
import pickle
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from mpi4py import MPI


@contextmanager
def together(comm: "MPI.Comm", *, patient: bool = False) -> Iterator[None]:
    """Run a block without collectives in it. If it raises on any rank, it raises on all.

    With `patient`, ranks that finish early sleep, where MPI would spin and take a core.
    """
    if comm.size == 1:
        yield
        return
    error: Exception | None = None
    try:
        yield
    except Exception as raised:
        error = raised
    if patient:
        arrival = comm.Ibarrier()
        while not arrival.Test():
            time.sleep(0.002)
    culprit = comm.allreduce(comm.size if error is None else comm.rank, min)
    if culprit < comm.size:
        shared = comm.bcast(_portable(error) if comm.rank == culprit else None, culprit)
        raise error or shared


def on_root[T](comm: "MPI.Comm", job: Callable[[], T]) -> T:
    """Run `job` on rank 0 while the others sleep. All get its result, or its error."""
    with together(comm, patient=True):
        result = job() if comm.rank == 0 else None
    return comm.bcast(result) if comm.size > 1 else result  # type: ignore[return-value]


def world() -> "MPI.Comm | None":
    """None under torchrun, whose processes are no ranks, and on a training host without an MPI library."""
    if "TORCHELASTIC_RUN_ID" in os.environ:
        return None
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError):
        return None
    return MPI.COMM_WORLD


def once[T](job: Callable[[], T]) -> T:
    """`on_root` of all ranks, if there are any."""
    return job() if (comm := world()) is None else on_root(comm, job)


def cores() -> int:
    """The cores that this process may run on."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def fair_threads() -> int:
    """This rank's share of its node's cores, or what OMP_NUM_THREADS asks for."""
    if (asked := os.environ.get("OMP_NUM_THREADS", "")).isdigit():
        return max(1, int(asked))
    # The launcher's count needs no collective, which a rank in a sub-communicator could not make.
    counts = [os.environ.get(name) for name in ("MPI_LOCALNRANKS", "OMPI_COMM_WORLD_LOCAL_SIZE")]
    return max(1, cores() // int(next(filter(None, counts), getattr(world(), "size", 1))))


def _portable(error: Exception | None) -> Exception:
    try:
        return pickle.loads(pickle.dumps(error))
    except Exception:
        return RuntimeError(f"{type(error).__name__}: {error}")
