"""An Excel workbook's sheet, as the CSV that it would be saved as."""

from __future__ import annotations

import csv
import datetime
import io
import warnings
from typing import Any

from xcd.dsl.errors import DataError
from xcd.dsl.text import PathLike

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")
_MOST_CELLS = 50_000_000


def sheet_as_csv(path: PathLike, name: str | None) -> str:
    """Of the sheet called `name`, or else of the only visible one that holds anything."""
    values, formulas = _sheets(path, calculated=True), _sheets(path, calculated=False)
    titles = [title for title in values if title.strip().casefold() == (name or "").casefold()]
    titles = titles or [title for title, rows in formulas.items() if any(rows)]
    if len(titles) > 1:
        mend = f"call the right one `{name}`" if name else "save the right one in a file of its own"
        raise DataError(f"{path}: the sheets {', '.join(f'`{title}`' for title in titles)} each hold a table; {mend}")
    text = io.StringIO()
    writer = csv.writer(text, quoting=csv.QUOTE_ALL, lineterminator="\n")
    for title in titles:
        for row, written in zip(values[title], formulas[title], strict=True):
            # A formula that gave an empty text has the type "str".
            if lost := next((c for c in written if c.data_type == "f" and _is_unset(row, c.column - 1)), None):
                cause = "this formula has no saved value; open the workbook in a spreadsheet, and save it"
                raise DataError(f"{path}: cell {lost.coordinate}: {cause}")
            writer.writerow(_text(cell.value) for cell in row)
    return text.getvalue()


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


def _text(value: Any) -> str:
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date().isoformat()
    if isinstance(value, float):
        # A spreadsheet shows 15 digits, and those beyond are rounding.
        return f"{value:.15g}"
    return "" if value is None else str(value).lower() if isinstance(value, bool) else str(value)
