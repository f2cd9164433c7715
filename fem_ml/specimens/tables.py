"""The one table reader: delimited text as spreadsheets and instruments save it."""

import csv
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

_SEPARATORS = (",", ";", "\t", "|", " ")
_HEADER_SEARCH_LINES = 200


def read_table(path: str | Path, numbers: Sequence[str], texts: Sequence[str] = ()) -> dict[str, np.ndarray]:
    """The named columns, as finite floats or as strings.

    The header is the first line that holds all the names, in any letter case and with or without a
    unit in brackets. It also shows the separator. Lines above it and empty rows are passed over.
    """
    path, wanted = Path(path), [*numbers, *texts]
    lines = path.read_text(encoding="utf-8-sig", errors="replace").splitlines()
    first, separator, positions = _find_header(path, lines, wanted)
    lines[first] = lines[first].removeprefix("#")
    rows = [_cells(line, separator) for line in lines[first:]]
    width = max(index for index, cell in enumerate(rows[0]) if cell) + 1
    body = {first + n: row for n, row in enumerate(rows, 1) if n > 1 and any(row) and not row[0].startswith("#")}
    for line, row in body.items():
        if any(row[width:]):
            raise ValueError(f"{path}, line {line}: more values than the header's {width} columns")
    if not body:
        raise ValueError(f"{path} has a header and no rows")

    table = pd.DataFrame(list(body.values()), list(body), dtype=str).reindex(columns=positions).fillna("")
    table.columns = pd.Index(wanted)
    return _as_numbers(path, table[list(numbers)]) | {name: table[name].to_numpy(str) for name in texts}


def _cells(line: str, separator: str) -> list[str]:
    cells = next(
        csv.reader([line.strip() if separator == " " else line], delimiter=separator, skipinitialspace=True), []
    )
    return [cell.strip() for cell in cells]


def _plain(name: str) -> str:
    return re.sub(r"\s*[\[(].*[\])]$", "", name).casefold()


def _find_header(path: Path, lines: list[str], wanted: list[str]) -> tuple[int, str, list[int]]:
    nearest: list[str] = []
    for index, line in enumerate(lines[:_HEADER_SEARCH_LINES]):
        if "\0" in line:
            raise ValueError(f"{path} is not UTF-8 text; save it as CSV")
        for separator in _SEPARATORS:
            cells = _cells(line.removeprefix("#"), separator)
            matches = [
                [i for i, cell in enumerate(cells) if cell == name]
                or [i for i, cell in enumerate(cells) if _plain(cell) == _plain(name)]
                for name in wanted
            ]
            if all(matches):
                for name, found in zip(wanted, matches, strict=True):
                    if len(found) > 1:
                        raise ValueError(f"{path}, line {index + 1}: {len(found)} columns are named {name!r}")
                return index, separator, [found[0] for found in matches]
            nearest = max(nearest, [name for name, found in zip(wanted, matches, strict=True) if found], key=len)
    raise ValueError(f"{path} has no column {', '.join(repr(name) for name in wanted if name not in nearest)}")


def _as_numbers(path: Path, table: pd.DataFrame) -> dict[str, np.ndarray]:
    cells = table.stack().str.replace("\N{MINUS SIGN}", "-")
    commas, points = (cells[cells.str.contains(mark, regex=False)] for mark in ",.")
    # 1,234 is a thousand to some and about one to others. The other values have to show which.
    grouped = cells[cells.str.fullmatch(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")]
    if len(commas) and len(grouped) and (len(points) or len(grouped) == len(commas)):
        raise ValueError(
            f"{path}, line {grouped.index[0][0]}: the mark in {grouped.iloc[0]!r} may separate thousands; "
            "save the numbers with a decimal point and no thousands separator"
        )
    plain = cells.str.replace(",", ".")
    if len(bad := cells[~np.isfinite(pd.to_numeric(plain, errors="coerce").astype(float))]):
        line, column = bad.index[0]
        raise ValueError(f"{path}, line {line}: {column} is {bad.iloc[0]!r}, and must be a finite number")
    return dict(zip(table.columns, plain.to_numpy(float).reshape(table.shape).T, strict=True))
