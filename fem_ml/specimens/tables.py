"""The one table reader: delimited text as spreadsheets and instruments save it."""

import csv
import io
import re
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

_SEPARATORS = (",", ";", "\t", "|", " ")
_HEADER_SEARCH_LINES = 200
_UNIT = re.compile(r"\s*[\[(]([^\[(]*)[\])]$")
# A spreadsheet's errors, such as #DIV/0! and #####, begin as comments do.
_COMMENT = re.compile(r"#(?!([¡¿]?[A-Z][A-Z/0.]+[!?]?|##+)[,;\t|])")
_MISSING = ["", "nan", "-nan", "-nan(ind)", "na", "n/a", "#n/a", "null", "-", "--"]
#: A column's name, names that it may go by, or its position counted from one.
Column = str | int | tuple[str, ...]


class Columns(dict[str, np.ndarray]):
    """Values by key, with each column's name in the file and the unit that the file gives it, if any."""

    names: dict[str, str]
    units: dict[str, str]


def read_table(
    path: str | Path,
    numbers: Sequence[str] | Mapping[str, Column],
    texts: Sequence[str] = (),
    optional: Sequence[str] = (),
    gaps: Sequence[str] = (),
) -> Columns:
    """The named columns, as finite floats or as strings. Those in `gaps` may have empty or NaN cells.

    The header is the first line that holds all the names but the `optional` ones, in any letter case
    and with or without a unit in brackets. It also shows the separator. A row of units may follow it.
    Lines above it and empty rows are passed over. Columns given by position need no header.
    """
    path = Path(path)
    wanted: dict[str, Column] = {name: name for name in (*numbers, *texts)}
    wanted |= numbers if isinstance(numbers, Mapping) else {}
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    if "\0" in text[:1000]:
        raise ValueError(f"{path} is not UTF-8 text; save it as CSV")
    lines = text.splitlines()
    first, separator, header, positions = _find_header(path, lines, wanted, optional)
    numeric, table = [key for key in positions if key not in texts], Columns()
    table.names = {key: header[at] for key, at in positions.items()}
    table.units = {key: found[1].strip() for key, name in table.names.items() if (found := _UNIT.search(name))}
    rows = enumerate(lines[first:], first + 1)
    body = {n: line for n, line in rows if line.strip(' ,;\t|"') and not _COMMENT.match(line)}
    below = _cells(next(iter(body.values()), ""), separator) + [""] * len(header)
    wordy = not re.search(r"\d", "".join(below)) and not set(map(str.casefold, below)) & {"nan", "null", "#n/a"}
    if wordy and len(body) > 1:
        table.units |= {key: unit for key in numeric if (unit := below[positions[key]].strip("[]()"))}
        del body[next(iter(body))]
    if not body:
        raise ValueError(f"{path} has a header and no rows")

    width = max(index for index, cell in enumerate(header) if cell) + 1
    parse, columns = partial(_parse, path, body, separator, width), {key: positions[key] for key in numeric}
    cells = parse(columns, None)
    plain = all(kind.kind in "fi" for kind in cells.dtypes)
    if not plain or not all(np.isfinite(cells[key]).all() for key in numeric if key not in gaps):
        cells = _as_numbers(path, parse(columns, str), gaps)
    table.update({key: cells[key].to_numpy(float) for key in numeric})
    if texts:
        words = parse({key: positions[key] for key in texts}, str)
        table.update({key: words[key].fillna("").str.strip().to_numpy(str) for key in texts})
    return table


def _parse(
    path: Path, body: dict[int, str], separator: str, width: int, positions: dict[str, int], dtype: type | None
) -> pd.DataFrame:
    """Indexed by line number."""
    lines = [line.strip() for line in body.values()] if separator == " " else list(body.values())
    most = max(width, *(len(line.split()) if separator == " " else line.count(separator) + 1 for line in lines))
    # A first row as wide as the widest, since pandas takes the number of columns from there.
    source = io.StringIO("\n".join([separator.join(map(str, range(most))), *lines]))
    used = sorted({*positions.values(), *range(width, most)})
    options = {"skipinitialspace": True, "float_precision": "round_trip", "low_memory": False, "na_values": [""]}
    try:
        table = pd.read_csv(source, sep=separator, usecols=used, dtype=dtype, keep_default_na=not dtype, **options)
        table = table.set_axis(list(body)).set_axis(used, axis=1)
    except ValueError as error:
        raise ValueError(f"{path} has a quotation mark that is not closed on its line") from error
    if len(crowded := table.index[table[list(range(width, most))].notna().any(axis=1)]):
        raise ValueError(f"{path}, line {crowded[0]}: more values than the header's {width} columns")
    return table[list(positions.values())].set_axis(list(positions), axis=1)


def _cells(line: str, separator: str) -> list[str]:
    reader = csv.reader([line.strip() if separator == " " else line], delimiter=separator, skipinitialspace=True)
    return [cell.strip() for cell in next(reader, [])]


def _plain(name: str) -> str:
    return _UNIT.sub("", name).casefold()


def _find_header(
    path: Path, lines: list[str], wanted: Mapping[str, Column], optional: Sequence[str]
) -> tuple[int, str, list[str], dict[str, int]]:
    """The lines before the body, the separator, the header's cells and each key's position."""
    numbered = all(isinstance(wanted[key], int) for key in wanted if key not in optional)
    nearest = dict[str, list[int]]()
    for index, line in enumerate(lines[:_HEADER_SEARCH_LINES]):
        # Without a header, a comma is a separator only where nothing else is.
        for separator in sorted(_SEPARATORS, key=lambda mark: numbered and mark == ","):
            cells = _cells(line[:100_000].removeprefix("#") if not numbered else line, separator)
            matches = {key: found for key, column in wanted.items() if (found := _matches(cells, column))}
            if set(wanted) - set(optional) <= set(matches):
                positions = {key: found[0] for key, found in matches.items()}
                if numbered:
                    if all(
                        re.fullmatch(r"(?i)[-+\u2212]?\d*[.,]?\d+(e[-+]?\d+)?", cells[at]) for at in positions.values()
                    ):
                        return index, separator, ["?"] * len(cells), positions
                    continue
                for key, found in matches.items():
                    if len(found) > 1:
                        raise ValueError(
                            f"{path}, line {index + 1}: {len(found)} columns are named {_label(wanted[key])!r}"
                        )
                return index + 1, separator, cells, positions
            nearest = max(nearest, matches, key=len)
    absent = [key for key in wanted if key not in optional and (numbered or key not in nearest)]
    raise ValueError(f"{path} has no column {', '.join(repr(_label(wanted[key])) for key in absent)}")


def _label(column: Column) -> str | int:
    return column[0] if isinstance(column, tuple) else column


def _matches(cells: list[str], column: Column) -> list[int]:
    if isinstance(column, int):
        return [column - 1] if column <= len(cells) else []
    for name in (column,) if isinstance(column, str) else column:
        exact = [i for i, cell in enumerate(cells) if cell == name]
        if found := exact or [i for i, cell in enumerate(cells) if _plain(cell) == _plain(name)]:
            return found
    return []


def _as_numbers(path: Path, table: pd.DataFrame, gaps: Sequence[str]) -> pd.DataFrame:
    cells = table.fillna("").stack().str.strip().str.replace("\N{MINUS SIGN}", "-")
    commas, points = (cells[cells.str.contains(mark, regex=False)] for mark in ",.")
    # 1,234 is a thousand to some and about one to others. The other values have to show which.
    grouped = cells[cells.str.fullmatch(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")]
    if len(commas) and len(grouped) and (len(points) or len(grouped) == len(commas)):
        raise ValueError(
            f"{path}, line {grouped.index[0][0]}: the mark in {grouped.iloc[0]!r} may separate thousands; "
            "save the numbers with a decimal point and no thousands separator"
        )
    missing = cells.str.casefold().isin(_MISSING) & cells.index.get_level_values(1).isin(gaps)
    plain = cells.str.replace(",", ".").mask(missing, "nan")
    if len(bad := cells[~np.isfinite(pd.to_numeric(plain, errors="coerce").astype(float)) & ~missing]):
        line, column = bad.index[0]
        raise ValueError(f"{path}, line {line}: {column} is {bad.iloc[0]!r}, and must be a finite number")
    return pd.DataFrame(plain.to_numpy(float).reshape(table.shape), columns=table.columns)
