"""Generating samples over MPI: the same data on any number of ranks, and resumable."""

import hashlib
import inspect
import shutil
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from mpi4py import MPI
from threadpoolctl import threadpool_limits

from fem_ml import batch_file, journal
from fem_ml.batch_file import Batch
from fem_ml.journal import Journal, Sample
from fem_ml.parallel import fair_threads, on_root, together
from fem_ml.progress import progress

MOST_SAMPLES = 10**8
Sampler = Callable[[np.random.Generator], Mapping[str, Any]]


def generate(
    sample: Sampler,
    count: int,
    path: str | Path,
    seed: int = 0,
    *,
    attributes: Mapping[str, Any] | None = None,
    overwrite: bool = False,
    comm: MPI.Comm = MPI.COMM_WORLD,
    show_progress: bool = True,
) -> Batch:
    """Call `sample(rng)` `count` times, shared among the ranks, and store its arrays in the HDF5 file `path`.

    `sample` runs on one rank alone, so it builds its meshes on `MPI.COMM_SELF`. It returns a dict of
    numeric arrays; each key becomes a dataset whose first axis is the sample. A sample that raises, or
    returns NaN or infinity, is recorded and left out. `attributes` are stored with the data.

    The same call resumes a run that was killed, or returns one that has finished. Other settings, or a
    function that gives other data, are refused unless `overwrite` is set.
    """
    path, reserved = Path(path), {*batch_file.RESERVED, "count", "seed"} & set(attributes or {})
    if not (isinstance(count, int | np.integer) and isinstance(seed, int | np.integer) and count > 0 and seed >= 0):
        raise ValueError(f"count must be a positive integer and seed a non-negative one, not {count!r} and {seed!r}")
    if count > MOST_SAMPLES:
        raise ValueError(f"a batch holds at most {MOST_SAMPLES:,} samples, not {count:,}")
    if reserved:
        raise ValueError(f"attribute names {sorted(reserved)} are reserved")
    run = _Run(sample, path, {**(attributes or {}), "count": count, "seed": seed})

    pending = on_root(comm, lambda: run.prepare(overwrite))
    if pending is not None:
        mine = np.flatnonzero(pending)[comm.rank :: comm.size]
        shown, resumed = show_progress and comm.rank == 0, count - int(pending.sum())
        with (
            together(comm, patient=True),
            threadpool_limits(fair_threads()),
            progress("samples", count, shown) as report,
        ):
            # Rank 0 speaks for all: their shares are equal, and asking them would make them wait.
            run.work(mine, comm.rank, lambda done: report(min(count, resumed + done * comm.size)))
        on_root(comm, run.finish)

    batch = on_root(comm, lambda: batch_file.summary(path))
    if batch.failures and comm.rank == 0:
        index, message = next(iter(batch.failures.items()))
        print(f"{len(batch.failures)} of {count} samples failed and are left out; {index}: {message}", file=sys.stderr)
    return batch


class _Run:
    """Until the file is complete, finished samples live in journals in the folder `<path>.partial`."""

    def __init__(self, sample: Sampler, path: Path, attributes: dict[str, Any]) -> None:
        self._sample, self._path, self._attributes = sample, path, attributes
        self._folder = path.with_name(f"{path.name}.partial")
        self._settings = self._folder / "settings.h5"

    def prepare(self, overwrite: bool) -> np.ndarray | None:
        """Which samples are still to do, or None if the file is complete."""
        if self._path.is_dir():
            raise IsADirectoryError(f"{self._path} is a folder; give the name of a file")
        if overwrite:
            self._discard_journals()
        if self._settings.exists():
            self._check_unfinished()
        elif self._path.exists() and not overwrite:
            self._check_finished()
            return None
        else:
            self._discard_journals()
            with batch_file.writing(self._settings, self._attributes) as file:
                file.attrs["fingerprint"] = _fingerprint(self._sample)
        with self._journals() as journals:
            return ~self._finished(journals)

    def work(self, indices: np.ndarray, rank: int, report: Callable[[int], None]) -> None:
        first = None
        with journal.opened(self._folder / f"rank-{rank}.sqlite") as mine:
            for done, index in enumerate(map(int, indices), 1):
                sample, failure = self._draw(index)
                if sample is not None:
                    shapes = index, {name: array.shape for name, array in sample.items()}
                    batch_file.require_same_shapes(first := first or shapes, shapes)
                mine.add(index, sample, failure)
                report(done)

    def finish(self) -> None:
        with self._journals() as journals:
            batch_file.merge(journals, self._path, self._attributes, self._finished(journals))
        self._discard_journals()

    def _draw(self, index: int) -> tuple[Sample | None, str | None]:
        rng = np.random.default_rng(np.random.SeedSequence(self._attributes["seed"], spawn_key=(index,)))
        try:
            result = self._sample(rng)
        except Exception as error:
            return None, f"{type(error).__name__}: {error}"[:1000].replace("\0", "")
        if not isinstance(result, Mapping) or not result or not all(isinstance(name, str) for name in result):
            raise TypeError(f"sample must return a dict of arrays by name, not {result!r:.60}")
        sample = {name: np.asarray(value) for name, value in result.items()}
        for name, array in sample.items():
            if array.dtype.kind not in "biufc":
                raise TypeError(f"sample's {name!r} is not a numeric array")
            if not np.isfinite(array).all():
                return None, f"{name!r} holds NaN or infinity"
        return sample, None

    def _check_unfinished(self) -> None:
        with batch_file.open_batch(self._settings) as file:
            stored = dict(file.attrs)
        with self._journals() as journals:
            edited = stored.pop("fingerprint") != _fingerprint(self._sample)
            witness = next((item for part in journals for item in part.samples()), None)
            if witness is not None:
                self._require_same(self._folder, stored, witness if edited else None)
        if witness is None:
            self._settings.unlink()
            self.prepare(overwrite=True)

    def _check_finished(self) -> None:
        try:
            file = batch_file.open_batch(self._path)
        except ValueError as error:
            raise FileExistsError(f"{error}; choose another path, or overwrite it") from error
        with file:
            names: list[str] = []
            file.visit(names.append)
            failed = set(file.attrs["failed"])
            first = next(index for index in range(file.attrs["count"]) if index not in failed)
            sample = {name: file[name][0] for name in names if hasattr(file[name], "shape")}
            self._require_same(self._path, dict(file.attrs), (first, sample))

    def _require_same(self, place: Path, stored: dict[str, Any], witness: tuple[int, Sample] | None) -> None:
        """Refuse other settings, or a function that no longer makes the `witness` sample."""
        names = (stored.keys() | self._attributes.keys()) - set(batch_file.RESERVED)
        changed = sorted(name for name in names if not np.array_equal(stored.get(name), self._attributes.get(name)))  # type: ignore[arg-type]
        if not changed and witness is not None and not _agree(self._draw(witness[0])[0] or {}, witness[1]):
            changed = ["sample function"]
        if changed:
            raise FileExistsError(
                f"{place} was made with another {', '.join(changed)}; choose another path, or overwrite it"
            )

    @contextmanager
    def _journals(self) -> Iterator[list[Journal]]:
        with ExitStack() as stack:
            yield [stack.enter_context(journal.opened(path)) for path in sorted(self._folder.glob("*.sqlite"))]

    def _finished(self, journals: list[Journal]) -> np.ndarray:
        finished = np.zeros(self._attributes["count"], bool)
        for part in journals:
            finished[np.fromiter(part.finished(), np.int64)] = True
        return finished

    def _discard_journals(self) -> None:
        # The settings go first: journals without them count for nothing, should this be interrupted.
        self._settings.unlink(missing_ok=True)
        if self._folder.exists():
            shutil.rmtree(self._folder)


def _agree(new: Sample, old: Sample) -> bool:
    return new.keys() == old.keys() and all(
        new[name].shape == np.shape(value) and np.allclose(new[name], value, 0, 1e-7 * np.abs(value).max(initial=0))
        for name, value in old.items()
    )


def _fingerprint(sample: Sampler) -> str:
    """Equal for the same function, closure, script and command line. Such a run resumes unquestioned."""
    if not inspect.isfunction(sample) or not Path(script := inspect.getfile(sample)).is_file():
        return np.random.default_rng().bytes(16).hex()
    used = inspect.getclosurevars(sample)
    values = {name: value for name, value in {**used.globals, **used.nonlocals}.items() if not callable(value)}
    parts = sample.__qualname__, sample.__defaults__, sorted(values.items()), sys.argv, Path(script).read_bytes()
    return hashlib.sha256(repr(parts).encode()).hexdigest()
