"""HDF5 files of a named format and version. Those that are read may be damaged, or larger than they look."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import h5py

from fem_ml.atomic import replacing

# No compression of real data does better.
_MOST_COMPRESSION = 2000


@contextmanager
def writing(path: str | Path, kind: str, version: int) -> Iterator[h5py.File]:
    """Atomically."""
    with replacing(path) as scratch:
        # Older layouts cannot hold attributes above 64 kB.
        file = h5py.File(scratch, "w", libver=("v110", "v110"))
        try:
            file.attrs.update(format=kind, version=version)
            yield file
        finally:
            try:
                file.close()
            except RuntimeError as error:
                raise OSError(f"{path} cannot be written; is the disk full?") from error


def open_checked(path: str | Path, kind: str, version: int) -> h5py.File:
    """A file whose `format` is `kind`, of at most that version."""
    if not Path(path).is_file():
        raise FileNotFoundError(f"{path} does not exist, or is a folder")
    try:
        file = h5py.File(path)
    except OSError as error:
        raise ValueError(f"{path} is not a readable HDF5 file: {error}") from error
    try:
        if file.attrs.get("format") != kind:
            raise ValueError(f"{path} is not a {kind}")
        require_version(file, "version", version)
        file.visititems(lambda _, item: require_stored(item))
    except ValueError:
        file.close()
        raise
    return file


def require_version(file: h5py.File, attribute: str, newest: int) -> None:
    require_parts(file, attributes=[attribute])
    if file.attrs[attribute] > newest:
        raise ValueError(f"{file.filename} has format version {file.attrs[attribute]}; upgrade fem-ml to read it")


def require_parts(file: h5py.File, datasets: Iterable[str] = (), attributes: Iterable[str] = ()) -> None:
    absent = [name for name in datasets if name not in file] + [name for name in attributes if name not in file.attrs]
    if absent:
        raise ValueError(f"{file.filename} is damaged: it lacks {', '.join(absent)}")


def require_stored(item: h5py.HLObject) -> None:
    """HDF5 makes up the values of a dataset that was declared and never written."""
    if isinstance(item, h5py.Dataset) and item.nbytes > _MOST_COMPRESSION * item.file.id.get_filesize():
        raise ValueError(
            f"{item.file.filename} declares {item.nbytes:.3g} bytes in {item.name}, and does not hold them"
        )
