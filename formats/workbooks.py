"""An Excel workbook's sheet, as rows of untyped cells."""

from __future__ import annotations

import datetime
import warnings
from typing import Any

from xcd.dsl.errors import DataError, DataWarning
from xcd.dsl.text import PathLike
from xcd.formats.values import AnyLocaleText, Numeral, Text

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")
_MOST_CELLS = 50_000_000


def read_sheet(path: PathLike, name: str | None) -> list[list[Text]]:
    """The sheet called `name`, or else the only visible one that holds a table."""
    values, formulas = _sheets(path, calculated=True), _sheets(path, calculated=False)
    rows = []
    if title := _chosen_title(formulas, path, name):
        for row, written in zip(values[title], formulas[title], strict=True):
            # A formula that gave an empty text has the type "str".
            if lost := next((c for c in written if c.data_type == "f" and _is_unset(row, c.column - 1)), None):
                cause = "this formula has no saved value; open the workbook in a spreadsheet, and save it"
                raise DataError(f"{path}: cell {lost.coordinate}: {cause}")
            rows.append([_text(cell.value) for cell in row])
    return rows


def _chosen_title(sheets: dict[str, list[list[Any]]], path: PathLike, name: str | None) -> str | None:
    titles = [title for title in sheets if title.strip().casefold() == (name or "").casefold()]
    titles = titles or [title for title, rows in sheets.items() if any(rows)]
    if len(titles) <= 1:
        return next(iter(titles), None)
    tables = [title for title in titles if not _holds_only_notes(sheets[title])]
    mend = f"call the right one `{name}`" if name else "save the right one in a file of its own"
    if len(tables) != 1:
        listed = ", ".join(f"`{title}`" for title in tables or titles)
        raise DataError(f"{path}: the sheets {listed} each hold a table; {mend}")
    taken = f"the sheet `{tables[0]}` is read, and the others are taken for notes"
    warnings.warn(f"{path}: {taken}; to be sure, {mend}", DataWarning, stacklevel=1)
    return tables[0]


def _holds_only_notes(rows: list[list[Any]]) -> bool:
    """Whether each row is at most one cell, of several words."""
    filled = ([cell.value for cell in row if cell.value is not None] for row in rows)
    return all(len(row) == 1 and isinstance(row[0], str) and " " in row[0].strip() for row in filled if row)


def _is_unset(row: list[Any], at: int) -> bool:
    return at >= len(row) or (row[at].value is None and row[at].data_type == "n")


def _sheets(path: PathLike, calculated: bool) -> dict[str, list[list[Any]]]:
    from openpyxl import load_workbook

    try:
        # Its warnings are of styles and charts.
        with open(path, "rb") as file, warnings.catch_warnings(action="ignore"):
            sheets = load_workbook(file, read_only=True, data_only=calculated).worksheets
            return {sheet.title: _rows(sheet) for sheet in sheets if sheet.sheet_state == "visible"}
    except OSError as error:
        raise DataError(f"{path}: cannot be read: {error.strerror or error}") from None
    except Exception as error:  # A damaged workbook lets many kinds out of the zip and XML readers.
        raise DataError(f"{path}: cannot be read as an .xlsx workbook: {error}") from None


def _rows(sheet: Any) -> list[list[Any]]:
    # Some programs write a wrong size, by which the reader would cut the sheet short.
    sheet.reset_dimensions()
    rows, cells = [], 0
    for row in sheet.rows:
        if (cells := cells + len(row) + 1) > _MOST_CELLS:
            raise ValueError(f"a sheet has more than the limit of {_MOST_CELLS:,} cells")
        rows.append(list(row))
        while rows[-1] and _is_unset(rows[-1], -1):
            rows[-1].pop()
    return rows


def _text(value: Any) -> Text:
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return Text(value.date().isoformat())
    if isinstance(value, float):
        # A spreadsheet shows 15 digits, and those beyond are rounding.
        return Numeral(f"{value:.15g}")
    return AnyLocaleText("" if value is None else str(value).lower() if isinstance(value, bool) else value)
