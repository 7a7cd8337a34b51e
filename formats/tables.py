"""CSV as people save it, workbooks and data frames, as rows of untyped cells."""

from __future__ import annotations

import csv
import io
import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from xcd.dsl.errors import DataError
from xcd.dsl.text import PathLike, format_suffix, read_text
from xcd.formats.values import AnyLocaleText, Numeral, SemicolonText, Text, describe, is_number_text
from xcd.formats.workbooks import WORKBOOK_SUFFIXES, read_sheet

_BLANK = Text("")
_MOST_CELLS = 200_000_000


@dataclass(frozen=True, slots=True)
class Row:
    """`written` is how many cells the line had, before rows were made equally long."""

    line: int
    cells: Sequence[Text]
    written: int

    @property
    def filled(self) -> int:
        return sum(1 for cell in self.cells if cell.strip())


@dataclass(frozen=True)
class Table:
    """`grid` is every row as written; `rows` leaves out blank rows, blank columns and the titles above the table."""

    place: str
    grid: Sequence[Row]
    rows: Sequence[Row]
    separator: str = ""

    def at(self, row: Row) -> str:
        return f"{self.place}:{row.line}"

    def check_under(self, header: Row, body: Sequence[Row]) -> None:
        """Refuses cells beyond the header's last: a decimal comma or a label's comma has split a cell."""
        width = max((at + 1 for at, cell in enumerate(header.cells) if cell.strip()), default=0)
        for row in body if width < len(header.cells) else ():
            if extra := next((cell for cell in row.cells[width:] if cell.strip()), None):
                raise DataError(
                    f"{self.at(row)}: {describe(extra)} stands beyond the last heading of line {header.line}; "
                    "head its column, put quotes around a value that holds the separator, or remove a title or a "
                    "first row of headings"
                )


def read_table(path: PathLike, name: str | None = None) -> Table:
    """From a CSV file, or from a workbook, where `name` may choose the sheet."""
    if is_workbook(path):
        rows = enumerate(read_sheet(path, name), 1)
        return _tidied(str(path), [Row(line, cells, len(cells)) for line, cells in rows if cells])
    return parse_table(read_table_text(path), str(path))


def is_workbook(path: PathLike) -> bool:
    return format_suffix(path) in WORKBOOK_SUFFIXES


def read_table_text(path: PathLike) -> str:
    """The text of a file that may hold a table. Carriage returns end lines, unless all of them stand within quotes."""
    if format_suffix(path) in (".xls", ".xlsb", ".ods", ".numbers"):
        raise DataError(f"{path}: this kind of workbook is not read; save it as .xlsx or as CSV UTF-8")
    text = read_text(path, newline="")
    if "\r" in text and "\r" in re.sub(r'"[^"]*"', "", text):
        return re.sub(r"\r\n?", "\n", text)
    return text


def parse_table(text: str, place: str) -> Table:
    if text.startswith("```") and text.rstrip().endswith("```"):
        raise DataError(f"{place}:1: the table stands in a code fence; remove the two lines of ```")
    declared = re.match(r'"?sep=(.)"?\n', text)
    if declared:
        text = text[declared.end() - 1 :]
    separator = declared[1] if declared and declared[1] in ",;\t|" else _separator(text)
    cell = SemicolonText if separator == ";" else Text if separator == "," and "," in text else AnyLocaleText
    # A strict reader notices a quote that is never closed, but would also refuse a space after a closing one.
    text = re.sub(rf'("[^"]*")(?: +(?=[{separator}\n]|\Z))?', r"\1", text) if '" ' in text else text
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=True)
    grid: list[Row] = []
    line = 1
    try:
        for cells in reader:
            if cells:
                grid.append(Row(line, list(map(cell, cells)), len(cells)))
            line = reader.line_num + 1
    except csv.Error as error:
        raise DataError(f"{place}:{line}: not valid CSV ({error}); check the quotes from this line on") from None
    return replace(_tidied(place, grid), separator=separator)


def frame_table(frame: Any, place: str) -> Table:
    """A data frame's columns, after its index unless that is only the row numbers."""
    if has_own_index(frame):
        frame = frame.rename_axis([name or "" for name in frame.index.names]).reset_index(allow_duplicates=True)
    lines = [list(frame.columns), *frame.astype(object).where(frame.notna(), "").to_numpy().tolist()]
    texts = ([Numeral(cell) if isinstance(cell, float) else Text(cell) for cell in cells] for cells in lines)
    return _tidied(place, [Row(at, cells, len(cells)) for at, cells in enumerate(texts, 1)])


def is_frame(value: Any) -> bool:
    return hasattr(value, "columns") and hasattr(value, "iloc")


def has_own_index(frame: Any) -> bool:
    return any(frame.index.names) or list(frame.index) != list(range(len(frame)))


def same_word(heading: str, name: str) -> bool:
    """Whether a heading spells a name, but for case, spaces and a plural."""
    heading, name = (re.sub(r"[\W_]", "", word).casefold().removesuffix("s") for word in (heading, name))
    return heading == name and bool(name)


def _separator(text: str) -> str:
    """The first of tab, semicolon and bar that splits most lines, else the comma, which may be a decimal mark too."""
    lines = [line.strip(" ") for line in re.sub(r'"[^"]*"', "q", text[:4_000_000]).split("\n", 200)[:200]]
    lines = [line for line in lines if line.strip()]
    split = [line for line in lines if re.search(r"[\t;|,]", line)]
    for separator in "\t;|":
        holding = [line for line in split if separator in line]
        inner = any(separator in line.strip() for line in holding)
        if inner and 2 * len(holding) > len(split) and len(holding) >= min(2, len(lines)):
            return separator
    return ","


def _tidied(place: str, grid: list[Row]) -> Table:
    rows = [row for row in grid if any(map(str.strip, row.cells))]
    if not rows:
        raise DataError(f"{place}: the table is empty")
    rows = rows[_titles(rows) :]
    width = max(row.written for row in rows)
    if width * len(rows) > _MOST_CELLS:
        raise DataError(f"{place}: the table has more than the limit of {_MOST_CELLS:,} cells")
    rows = [
        row if row.written == width else Row(row.line, [*row.cells, *[_BLANK] * (width - row.written)], row.written)
        for row in rows
    ]
    used = [at for at in range(width) if any(row.cells[at].strip() for row in rows)]
    if len(used) < width:
        rows = [Row(row.line, [row.cells[at] for at in used], sum(at < row.written for at in used)) for row in rows]
    return Table(place, grid, rows)


def _titles(rows: Sequence[Row]) -> int:
    """How many rows stand above the table: lone texts, or short rows that a blank line sets apart."""
    widest = max(row.filled for row in rows[:50])
    titles = 0
    for at, (row, after) in enumerate(itertools.pairwise(rows[:11])):
        first = next(cell for cell in row.cells if cell.strip())
        if row.filled == widest or is_number_text(first):
            break
        lone = row.filled == 1 and titles == at and (row.cells[0].strip() or not after.cells[0].strip())
        if lone or first.lstrip().startswith("#") or (after.line > row.line + 1 and row.filled + 1 < after.filled):
            titles = at + 1
    return titles
