"""Progress bars on standard error."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

_LOG_INTERVAL = 5.0


@contextmanager
def progress(title: str, total: int | None, shown: bool = True) -> Iterator[Callable[..., None]]:
    """Yield `report(done, note="")`. Without a terminal, as under mpiexec, it prints a line now and then."""
    console = Console(stderr=True, markup=False, highlight=False)
    columns = (
        TextColumn(title),
        BarColumn(),
        MofNCompleteColumn(),
        TimeElapsedColumn(),
        TextColumn("{task.description}"),
    )
    started = logged = time.monotonic()
    with Progress(*columns, console=console, disable=not (shown and console.is_terminal)) as bar:
        task = bar.add_task("", total=total)

        def report(done: int, note: str = "") -> None:
            nonlocal logged
            bar.update(task, completed=done, description=note)
            if shown and not console.is_terminal and time.monotonic() > logged + _LOG_INTERVAL:
                logged = time.monotonic()
                count = done if total is None else f"{done}/{total}"
                console.print(f"{title}: {count} after {logged - started:.0f} s  {note}".rstrip())

        yield report
