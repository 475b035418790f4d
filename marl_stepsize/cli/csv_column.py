"""One column of numbers from a CSV file, as spreadsheets save it."""

import csv
import itertools
import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from marl_agents.parts.settings import MAX_MAGNITUDE
from marl_stepsize import checks

# In a file of one column no separator shows, and the first of these leaves decimal commas whole.
_SEPARATORS = "\t;,|"
_LINES_SEARCHED = 100
_CELLS_A_CHUNK = 500_000
_TOTAL = re.compile(r"\s*(grand |sub)?(totals?|sum|average|mean)\b", re.IGNORECASE)
_GROUPED = r"[+-]?[1-9]\d{{0,2}}(?:[{0}]\d{{3}})+"


@dataclass(frozen=True)
class Column:
    """The values, with NaN for an empty cell, and the row that a spreadsheet shows each in."""

    name: str
    values: NDArray[np.float64]
    rows: NDArray[np.uint32]


@dataclass(frozen=True)
class _Header:
    row: int
    separator: str
    cells: list[str]
    position: int


def read_column(path: Path, name: str, encoding: str, decimal: str | None) -> Column:
    """Read the column with this heading, whatever its case. Empty rows are left out."""
    checks.one_of("--decimal", decimal, (None, ".", ","))
    with checks.place(str(path)):
        header = _find_header(path, name, encoding)
        if decimal is None and header.separator == ",":
            decimal = "."
        return _read(path, header, encoding, decimal or _decimal_mark(path, header, encoding))


def _find_header(path: Path, name: str, encoding: str) -> _Header:
    with path.open(encoding=encoding, errors="replace", newline="") as file:
        lines = list(itertools.islice(iter(lambda: file.readline(2**20), ""), _LINES_SEARCHED))
    if any("\0" in line for line in lines):
        raise ValueError(f"this is not {encoding} text; save it as CSV, or try --encoding utf-16")
    tables = {mark: _rows(lines, mark) for mark in _SEPARATORS}
    found = [header for mark, rows in tables.items() if (header := _header_in(rows, mark, name))]
    if not found:
        words = [
            c.strip() for rows in tables.values() for row in rows[:10] for c in row if len(row) > 1
        ]
        advice = (
            checks.hint(name, words or map(str.strip, lines[:10])) or "; the columns need headings"
        )
        raise ValueError(f"there is no column {name!r}{advice}")
    return max(found, key=lambda header: len(header.cells))


def _rows(lines: list[str], separator: str) -> list[list[str]]:
    try:
        return list(csv.reader(lines, delimiter=separator, skipinitialspace=True))
    except csv.Error:
        return []


def _header_in(rows: list[list[str]], separator: str, name: str) -> _Header | None:
    """Return the last row that has the name before any data does, since a title may have it too."""
    header = None
    for number, cells in enumerate(rows, start=1):
        exact = [i for i, cell in enumerate(cells) if cell.strip() == name.strip()]
        near = exact or [i for i, cell in enumerate(cells) if _folded(cell) == _folded(name)]
        if len(near) > 1:
            raise ValueError(f"row {number} has {len(near)} columns named {name!r}")
        if near:
            header = _Header(number, separator, cells, near[0])
        elif header and re.match(r"\s*[+-]?[\d.]", "".join(cells[header.position :][:1])):
            break
    return header


def _folded(heading: str) -> str:
    return " ".join(heading.replace("_", " ").casefold().split())


def _chunks(path: Path, header: _Header, encoding: str, as_text: bool) -> Iterator[pd.DataFrame]:
    """Yield the rows that are not empty, indexed by their row number."""
    width = len(header.cells)
    try:
        with (
            warnings.catch_warnings(action="error", category=pd.errors.ParserWarning),
            pd.read_csv(
                path,
                sep=header.separator,
                skiprows=header.row,
                header=None,
                # One spare column catches a stray separator, which would shift the cells.
                names=range(width + 1),
                index_col=False,
                dtype={header.position: object} if as_text else None,
                skip_blank_lines=False,
                skipinitialspace=True,
                float_precision="round_trip",
                encoding=encoding,
                encoding_errors="replace",
                low_memory=False,
                chunksize=_CELLS_A_CHUNK // width + 1,
            ) as reader,
        ):
            for chunk in reader:
                chunk.index += header.row + 1
                if (row := chunk[width].first_valid_index()) is not None:
                    raise ValueError(f"row {row!s} has more cells than the {width} headings")
                yield chunk.dropna(how="all")
    except (pd.errors.ParserError, pd.errors.ParserWarning) as error:
        raise ValueError(f"the rows don't fit the {width} headings: {str(error).strip()}") from None


def _tidied(cells: "pd.Series[Any]") -> "pd.Series[Any]":
    text = cells.dropna().astype(str).str.strip().str.replace("−", "-")
    return text[text != ""].str.replace("(\\d)[ \u00a0\u202f'](\\d{3})", r"\1\2", regex=True)


def _decimal_mark(path: Path, header: _Header, encoding: str) -> str:
    """Find the first cell that shows which mark is the decimal one. 1,234 and 1.234 don't."""
    unclear = None
    for chunk in _chunks(path, header, encoding, as_text=True):
        text = _tidied(chunk[header.position])
        marked = text[text.str.fullmatch(r"[+-]?[\d.,]*[.,]\d+(?:[eE][+-]?\d+)?")]
        is_unclear = marked.str.fullmatch(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
        for cell in marked[~is_unclear].head(1):
            last = max(".,", key=cell.rfind)
            return last if cell.count(last) == 1 else ".,".replace(last, "")
        # A point is in doubt only beside semicolons, which suggest a decimal comma.
        doubtful = marked if header.separator == ";" else marked[marked.str.contains(",")]
        unclear = unclear or next(iter(doubtful.items()), None)
    if unclear:
        raise ValueError(
            f"row {unclear[0]} has {unclear[1]!r}, which may be a decimal or a thousand; "
            "say which mark is the decimal one, with --decimal . or --decimal ,"
        )
    return "."


def _read(path: Path, header: _Header, encoding: str, decimal: str) -> Column:
    name = header.cells[header.position].strip()
    values, rows, last = [], [], None
    for chunk in _chunks(path, header, encoding, as_text=decimal == ","):
        cells = chunk[header.position]
        numbers = (
            cells.astype(float) if cells.dtype.kind in "iuf" else _parsed(cells, decimal, name)
        )
        for row in numbers.index[numbers.abs() > MAX_MAGNITUDE][:1]:
            raise ValueError(
                f"row {row} of {name!r} is {cells[row]}, which is infinite or too large"
            )
        values.append(numbers.to_numpy(np.float64))
        rows.append(chunk.index.to_numpy(np.uint32))
        last = chunk.loc[numbers.last_valid_index()] if numbers.notna().any() else last
    if last is None:
        raise ValueError(f"column {name!r} has no numbers")
    for cell in last:
        if isinstance(cell, str) and _TOTAL.match(cell):
            raise ValueError(
                f"row {last.name} is a summary ({cell!r}), and not a sample; delete it"
            )
    return Column(name, np.concatenate(values), np.concatenate(rows))


def _parsed(cells: "pd.Series[Any]", decimal: str, name: str) -> "pd.Series[float]":
    text, thousands = _tidied(cells), ".,".replace(decimal, "")
    is_grouped = text.str.fullmatch(_GROUPED.format(thousands) + rf"(?:[{decimal}]\d*)?")
    plain = text.mask(is_grouped, text.str.replace(thousands, ""))
    is_number = plain.str.fullmatch(
        rf"(?i)[+-]?(?:(?:\d+[{decimal}]?\d*|[{decimal}]\d+)(?:e[+-]?\d+)?|inf)"
    )
    for row in text.index[~is_number][:1]:
        raise ValueError(f"row {row} of {name!r} is {str(cells[row])!r}, which is not a number")
    return plain.str.replace(decimal, ".").astype(float).reindex(cells.index)
