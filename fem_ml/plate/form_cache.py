"""The plate's own cache of compiled forms, which a kill cannot spoil.

FFCx marks a form as taken before it compiles it. After a kill the mark stays, and every later run waits for it in vain.
"""

import fcntl
import os
from contextlib import suppress
from functools import cache
from typing import Any

from dolfinx import jit


@cache
def jit_options() -> dict[str, Any]:
    """A process shares a lock on the cache until it ends. One that finds itself alone removes unfinished forms."""
    folder = jit.get_options()["cache_dir"] / "fem-ml"
    folder.mkdir(parents=True, exist_ok=True)
    lock = os.open(folder / "lock", os.O_RDWR | os.O_CREAT, 0o666)
    # Some clusters' file systems have no locks.
    with suppress(OSError):
        with suppress(BlockingIOError):
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            for source in folder.glob("*.c"):
                if not source.with_suffix(".c.cached").exists():
                    source.unlink()
        fcntl.flock(lock, fcntl.LOCK_SH)
    # All ranks need the same forms at once, and wait for the one that compiles them.
    return {"cache_dir": folder, "timeout": 120}
