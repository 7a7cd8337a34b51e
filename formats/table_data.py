"""A table read as a set, a relation or an array, once the declaration says which."""

from __future__ import annotations

import itertools
import warnings
from collections.abc import Sequence

from xcd.compiler.ground.data import Cells
from xcd.compiler.shapes import Key, Kind, Shape, cell_name
from xcd.dsl.errors import DataError, DataWarning
from xcd.formats.index_columns import MEMBER_HEADINGS, IndexColumns, Places, column_headed, names_indices, share_of_keys
from xcd.formats.layout import Layout
from xcd.formats.tables import Row, Table, same_word
from xcd.formats.values import SemicolonText, Text, as_cells, describe, find_key, is_number_text, label_of, not_among

# A cell of the array, the row that gives it, and its value.
Entry = tuple[tuple[Key, ...], Row, Text]

_TICKS, _CROSSES = {"true", "t", "yes", "y", "1", "x"}, {"false", "f", "no", "n", "0"}


def table_members(table: Table, name: str) -> list[tuple[Row, Text]]:
    """The cells of a set's column, under its heading."""
    rows, words = table.rows, (name, *(name + word for word in MEMBER_HEADINGS), *MEMBER_HEADINGS)
    for word in words:
        for at, row in enumerate(rows[:4] if len(rows[0].cells) == 1 else rows[:1]):
            named = [column for column, cell in enumerate(row.cells) if same_word(cell, word)]
            if named and (at == 0 or _are_titles(rows[:at]) or (word == name and _is_set_apart(rows, at))):
                table.check_under(row, rows[at + 1 :])
                return [(below, below.cells[named[0]]) for below in rows[at + 1 :] if below.cells[named[0]].strip()]
    if len(rows[0].cells) > 1:
        raise DataError(f"{table.at(rows[0])}: several columns could hold the set; head the right one `{name}`")
    first, *rest = (row.cells[0] for row in rows)
    start = 0 if is_number_text(first) else 1
    if start and not (rest and all(map(is_number_text, rest))):
        # Only its letter case can set an unknown heading apart from the labels under it.
        if not (rest and first.islower()) or any(cell.islower() or same_word(cell, name) for cell in rest):
            raise DataError(
                f"{table.at(rows[0])}: {describe(first)} could be a title, a heading or a member of the set; "
                f"make the first line `{name}`, with the members under it"
            )
        taken = f"{describe(first)} is taken for a heading, and not for a member of `{name}`"
        warnings.warn(f"{table.at(rows[0])}: {taken}; head the column `{name}` to be sure", DataWarning, stacklevel=1)
    return [(row, row.cells[0]) for row in rows[start:]]


def _are_titles(rows: Sequence[Row]) -> bool:
    """Whether lone cells read as prose, and so are no members that stand above one spelled like a heading."""
    return all(" " in row.cells[0].strip() for row in rows)


def _is_set_apart(rows: Sequence[Row], at: int) -> bool:
    """Whether a blank line stands above this row, and none under it."""
    return at + 1 < len(rows) and rows[at - 1].line + 1 < rows[at].line == rows[at + 1].line - 1


def table_tuples(table: Table, name: str, axes: Sequence[Places], titles: Sequence[str]) -> list[tuple[Key, ...]]:
    header, body = _split(table, axes)
    if len(table.rows[0].cells) < len(axes):
        raise DataError(f"{table.at(table.rows[0])}: `{name}` needs {len(axes)} columns, one for each of its sets")
    for row in table.grid if header is None else ():
        if row.line < body[0].line and any(find_key(cell, keys) is not None for cell in row.cells for keys in axes):
            raise DataError(f"{table.at(row)}: this could be a title or an unfinished row of `{name}`; add a header")
    columns = IndexColumns(table, header, body, axes, titles).find()
    if header is not None:
        _doubt_header(table, header, columns, titles, f"a misspelt member of `{name}`")
    for column in set(range(len(table.rows[0].cells))) - set(columns):
        marks = {row.cells[column].strip().casefold() for row in body}
        if marks <= _TICKS | _CROSSES | {""} and (marks & _CROSSES or ("" in marks and marks & _TICKS)):
            raise DataError(
                f"{table.at(table.rows[0])}: column {column + 1} marks rows as true or false, but every row of a "
                f"relation is a member; remove the column and the false rows, or declare `{name}` as `data`"
            )
    return [_keys(table, row, columns, axes) for row in body]


def table_cells(table: Table, name: str, shape: Shape, kind: Kind, titles: Sequence[str]) -> Cells:
    if rows := _bare_matrix(table, shape, kind):
        width, layout = shape.lengths[1], Layout(name, shape)
        flat = [value for row in rows for value in row.cells[:width]]
        if shape.sparse is None:
            return as_cells(flat, kind, lambda at: f"{table.at(rows[at // width])}: `{layout.cell_name(at)}`")
        cells = itertools.product(*shape.axes)
        entries: list[Entry] | None = [(next(cells), rows[at // width], value) for at, value in enumerate(flat)]
    else:
        entries = _positional(table, name, shape, kind)
    if entries is None:
        entries = _beside_notes(table, name, shape, titles) if len(shape.axes) == 1 else None
    if entries is None:
        entries = _labelled_matrix(table, shape, titles) if len(shape.axes) == 2 else None
    if entries is None:
        entries = _long(table, name, shape, kind, titles)
    values: list[Text | None] = [None] * shape.size
    given: dict[int, Entry] = {}
    for cell, row, value in entries:
        position = shape.position(cell)
        if position is None and value.strip():
            raise DataError(f"{table.at(row)}: `{name}` has no cell `{cell_name(name, cell)}`")
        if position in given:
            raise DataError(f"{table.at(row)}: `{cell_name(name, cell)}` was given on line {given[position][1].line}")
        if position is not None:
            values[position], given[position] = value, (cell, row, value)
    return as_cells(values, kind, lambda at: f"{table.at(given[at][1])}: `{cell_name(name, given[at][0])}`")


def _positional(table: Table, name: str, shape: Shape, kind: Kind) -> list[Entry] | None:
    """Values without index columns: a scalar, one row or one column."""
    rows = _decimal_column(table, name, shape, kind) or table.rows
    width = len(rows[0].cells)
    if len(shape.axes) < 2 and width == 1:
        body = rows[_heading_rows([row.cells[0] for row in rows], name, kind, len(rows) - shape.size) :]
        if len(body) != shape.size:
            raise DataError(f"{table.place}: `{name}` needs {shape.size} values, and the table has {len(body)}")
        return [(cell, row, row.cells[0]) for cell, row in zip(shape.cells(), body, strict=True)]
    if len(shape.axes) == 1 and width == shape.size and len(rows) <= 2:
        keys = [find_key(cell, shape.places[0]) for cell in rows[0].cells] if len(rows) == 2 else shape.axes[0]
        if None not in keys and (len(rows) == 1 or width != 2 or find_key(rows[1].cells[0], shape.places[0]) is None):
            return [((key,), rows[-1], v) for key, v in zip(keys, rows[-1].cells, strict=True) if key is not None]
    return None


def _beside_notes(table: Table, name: str, shape: Shape, titles: Sequence[str]) -> list[Entry] | None:
    """A headed column of values in the order of their set, among columns that cannot be meant as the keys."""
    header, *body = table.rows
    value = _value_column(header, name)
    if value is None or len(body) != shape.size:
        return None
    for column, heading in enumerate(header.cells):
        if column != value:
            all_differ = len({row.cells[column].strip() for row in body}) == len(body)
            if all_differ or names_indices([heading], titles) or share_of_keys(body, column, shape.places[0]):
                return None
    table.check_under(header, body)
    taken = f"no column holds the keys of `{name}`, so its values are taken in the order of its set"
    warnings.warn(f"{table.at(header)}: {taken}; add such a column to be sure", DataWarning, stacklevel=1)
    return [(cell, row, row.cells[value]) for cell, row in zip(shape.cells(), body, strict=True)]


def _value_column(header: Row | None, name: str) -> int | None:
    column = column_headed(header, name)
    return column_headed(header, "value") if column is None else column


def _bare_matrix(table: Table, shape: Shape, kind: Kind) -> Sequence[Row] | None:
    """The rows of a matrix without labels."""
    for grid in (table.grid, table.rows) if len(shape.axes) == 2 else ():
        if [row.written for row in grid] == [shape.lengths[1]] * shape.lengths[0] and not _is_header(grid[0], kind):
            return grid
    return None


def _decimal_column(table: Table, name: str, shape: Shape, kind: Kind) -> Sequence[Row] | None:
    """One headed column of numbers that were split at their decimal commas, since the file has no separator."""
    above = [row for row in table.grid if row.line < table.rows[0].line and row.filled]
    if kind != "real" or len(shape.axes) > 1 or len(table.rows) != shape.size or table.separator != ",":
        return None
    if not above or above[-1].written > 1 or not _names_values(above[-1].cells[0], name):
        return None
    if shape.axes and share_of_keys(table.rows, 0, shape.places[0]) == 1:
        return None  # These could as well be keys with their values.
    # Its decimal comma shows that the file comes from where a point may group thousands.
    rows = [Row(row.line, [SemicolonText(",".join(row.cells[: row.written]))], 1) for row in table.rows]
    return rows if all(row.written <= 2 for row in table.rows) and _fit([r.cells[0] for r in rows], kind) else None


def _names_values(heading: Text, name: str) -> bool:
    return same_word(heading, name) or same_word(heading, "value")


def _heading_rows(column: Sequence[Text], name: str, kind: Kind, spare: int) -> int:
    """How many cells of a lone column are its titles and heading, given how many it has too many."""
    first, *rest = column
    if spare > 1 and _names_values(column[spare - 1], name) and not any(map(is_number_text, column[:spare])):
        return spare
    if kind == "label":
        return int(_names_values(first, name) or (spare > 0 and label_of(first) not in map(label_of, rest)))
    return int(_names_values(first, name) or not _fit([first], kind))


def _is_header(row: Row, kind: Kind) -> bool:
    """Whether the first row of what has a matrix's size holds headings."""
    if kind == "label":
        return any(same_word(cell, "value") for cell in row.cells)
    return row.filled > 0 and not any(cell.strip() and _fit([cell], kind) for cell in row.cells)


def _fit(cells: Sequence[Text], kind: Kind) -> bool:
    if kind in ("int", "real"):
        return all(is_number_text(cell) for cell in set(cells) if cell.strip())
    try:
        as_cells(cells, kind, str)
    except DataError:
        return False
    return True


def _labelled_matrix(table: Table, shape: Shape, titles: Sequence[str]) -> list[Entry] | None:
    """A matrix with the keys of one index across the top, and perhaps those of the other down the side."""
    header, *body = table.rows
    across = [_heading_keys(header.cells, places) for places in shape.places]
    hits = [len(keys) - keys.count(None) for keys in across]
    if not body and min(hits) == 0 and max(hits) == len(header.cells) - 1 > 1:
        raise DataError(f"{table.at(header)}: there are no rows under this header")
    if max(hits) == 0 or not body:
        return None
    flipped = len(titles) == 2 and same_word(header.cells[0], titles[1]) and not same_word(header.cells[0], titles[0])
    top = 0 if hits[0] > hits[1] or (flipped and hits[0] == hits[1]) else 1
    keys, side = across[top], shape.places[1 - top]
    others = [column for column, key in enumerate(keys) if key is None]
    if others and others[0] > 0 and across[0][0] is not None and header.filled == len(keys) == 3:
        return None  # The first row of a list of cells that has no header.
    if not others and len(body) != len(side):
        return None
    if others != [len(keys) - 1] or share_of_keys(body, others[0], side) < 1:  # Else the blank corner stands last.
        table.check_under(header, body)
    if others:
        labels = max(others, key=lambda column: share_of_keys(body, column, side))
        unknown = [column for column in others if column != labels]
        if unknown and hits[top] < shape.lengths[top]:
            raise DataError(f"{table.at(header)}: the heading {not_among(header.cells[unknown[0]], shape.axes[top])}")
        down = [_keys(table, row, [labels], [side])[0] for row in body]
    else:
        down = list(side)
    return [
        ((first, key) if top else (key, first), row, value)
        for first, row in zip(down, body, strict=True)
        for key, value in zip(keys, row.cells, strict=True)
        if key is not None
    ]


def _heading_keys(headings: Sequence[Text], places: Places) -> list[Key | None]:
    """The key that each heading names; in any letter case, if the headings then name every key once."""
    keys = [find_key(heading, places) for heading in headings]
    folded = {key.casefold(): key for key in places if isinstance(key, str)}
    loose: list[Key | None] = [folded.get(label_of(heading).casefold()) for heading in headings]
    named = [key for key in loose if key is not None]
    return loose if len(named) == len(set(named)) == len(places) > 1 else keys


def _long(table: Table, name: str, shape: Shape, kind: Kind, titles: Sequence[str]) -> list[Entry]:
    """A column for each index, and one for the value."""
    width, axes = len(table.rows[0].cells), shape.places
    header, body = _split(table, axes, kind)
    if width <= len(axes) or (header is None and (width > len(axes) + 1 or table.rows[0].line > table.grid[0].line)):
        matrix = f", or a matrix of {shape.lengths[0]} by {shape.lengths[1]}" if len(axes) == 2 else ""
        spaced = width == 1 and " " in table.rows[-1].cells[0].strip()
        mend = "; set the columns apart with commas or tabs, not spaces" if spaced else ""
        raise DataError(
            f"{table.at(table.rows[0])}: `{name}` needs a header, a column for each of its {len(axes)} indices "
            f"and one for the value{matrix}; this table has {len(table.rows)} rows of {width}{mend}"
        )
    value = _value_column(header, name)
    columns = IndexColumns(table, header, body, axes, titles, value, needs_value_column=value is None).find()
    if value is None:
        rest = [column for column in range(width) if column not in columns]
        fitting = [column for column in rest if _fit([row.cells[column] for row in body], kind)]
        if len(rest) > 1 and (len(fitting) != 1 or any(_has_numbers(body, c) for c in rest if c not in fitting)):
            raise DataError(f"{table.at(table.rows[0])}: cannot tell which column holds the values; head it `{name}`")
        value = (fitting or rest)[0]
        if header is not None and _could_be_value(header.cells[value], [row.cells[value] for row in body], kind):
            _doubt_header(table, header, columns, titles, f"a misspelt cell of `{name}`")
    return [(_keys(table, row, columns, axes), row, row.cells[value]) for row in body]


def _could_be_value(heading: Text, below: Sequence[Text], kind: Kind) -> bool:
    if kind == "label":
        return label_of(heading) in map(label_of, below)
    return bool(heading.strip()) and _fit([heading], kind)


def _doubt_header(table: Table, header: Row, columns: Sequence[int], titles: Sequence[str], instead: str) -> None:
    """Warns that the first row is passed over, unless it names the indices."""
    if not names_indices([header.cells[column] for column in columns], titles):
        taken = f"this row is taken for a header, though it could be {instead}"
        warnings.warn(f"{table.at(header)}: {taken}; head the columns with their sets", DataWarning, stacklevel=1)


def _has_numbers(body: Sequence[Row], column: int) -> bool:
    return any(is_number_text(row.cells[column]) for row in body)


def _split(table: Table, axes: Sequence[Places], kind: Kind = "label") -> tuple[Row | None, Sequence[Row]]:
    """The header, unless the first row holds keys or a number as the others do, and the rows under it."""
    first, *rest = table.rows
    keyed = any(find_key(cell, places) is not None for cell in first.cells for places in axes)
    # Keys in the wrong case are a fault to report, and no header.
    spelt = {label_of(cell).casefold() for cell in first.cells}
    keyed = keyed or (len(axes) > 1 and all(any(str(key).casefold() in spelt for key in places) for places in axes))
    if keyed or (kind != "label" and is_number_text(first.cells[-1])) or all(map(is_number_text, first.cells)):
        return None, table.rows
    table.check_under(first, rest)
    return first, rest


def _keys(table: Table, row: Row, columns: Sequence[int], axes: Sequence[Places]) -> tuple[Key, ...]:
    keys = []
    for column, places in zip(columns, axes, strict=True):
        key = find_key(row.cells[column], places)
        if key is None:
            cause = not_among(row.cells[column], places) if row.cells[column].strip() else "an index is blank"
            is_second = row in table.rows[1:2] and not any(map(is_number_text, row.cells))
            if is_second and all(find_key(row.cells[at], known) is None for at in columns for known in axes):
                cause += "; if this is a row of units or more headings, make the header one row"
            raise DataError(f"{table.at(row)}: {cause}")
        keys.append(key)
    return tuple(keys)
