"""Files that appear whole or not at all."""

import glob
import os
import secrets
import socket
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil


@contextmanager
def replacing(path: str | Path) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path` once the block has succeeded."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    prefix = f".{path.stem}.{socket.gethostname()[:16]}-"
    _remove_orphans(path.parent, prefix)
    scratch = path.with_name(f"{prefix}{os.getpid()}-{secrets.token_hex(3)}{path.suffix}")
    try:
        yield scratch
        with scratch.open("rb") as written:
            os.fsync(written.fileno())
        scratch.replace(path)
    except OSError as error:
        if error.errno is None or error.filename not in (None, str(scratch)):
            raise
        raise type(error)(error.errno, os.strerror(error.errno), str(path)) from error
    finally:
        scratch.unlink(missing_ok=True)


class ResultFolder:
    """Files that belong together. A set that an interrupted run left half written is no result, and may be replaced."""

    def __init__(self, directory: str | Path, names: Iterable[str]) -> None:
        self._paths = [Path(directory) / name for name in names]
        self._mark = self._paths[0].with_name(f".{self._paths[0].stem}.unfinished")

    def is_whole(self) -> bool:
        return self._paths[0].exists() and not self._mark.exists()

    def refuse_existing(self, overwrite: bool) -> None:
        refuse_existing(self._paths, overwrite or self._mark.exists())

    @contextmanager
    def writing(self) -> Iterator[None]:
        self._mark.parent.mkdir(parents=True, exist_ok=True)
        self._mark.touch()
        yield
        self._mark.unlink()


def refuse_existing(paths: Iterable[Path], overwrite: bool) -> None:
    for path in paths:
        if path.exists() and not overwrite:
            raise FileExistsError(f"{path} exists; choose another path, or overwrite it")


def _remove_orphans(folder: Path, prefix: str) -> None:
    """The scratch files of writers that were killed on this host."""
    for scratch in folder.glob(f"{glob.escape(prefix)}*"):
        writer = scratch.name.removeprefix(prefix).partition("-")[0]
        if writer.isdigit() and not psutil.pid_exists(int(writer)):
            scratch.unlink(missing_ok=True)
