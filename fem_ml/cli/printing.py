"""What commands print, once however many ranks run them."""

import os
from typing import TYPE_CHECKING

from fem_ml.parallel import world

if TYPE_CHECKING:
    from fem_ml.report import Report


def is_root() -> bool:
    comm = world()
    return comm.rank == 0 if comm else "TORCHELASTIC_RUN_ID" not in os.environ or os.environ["RANK"] == "0"


def say(text: str) -> None:
    if is_root():
        print(text)


def show(report: "Report") -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table

    first, *others = report.summary.header
    table = Table(first, *(Column(name, justify="right") for name in others), box=box.SIMPLE_HEAD, pad_edge=False)
    for row in report.summary.rows:
        table.add_row(*row)
    if is_root():
        Console(markup=False, highlight=False, width=100).print(table)
    say(f"Report: {report.path}")
