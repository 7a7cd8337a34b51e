"""The data of a model, from JSON, tables, `-D` and Python values."""

from __future__ import annotations

import numbers
import unicodedata
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from collections.abc import Set as AbstractSet
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import Any

import numpy as np

from xcd.compiler.ground.data import Cells
from xcd.compiler.shapes import Key, Kind, Shape
from xcd.dsl.errors import DataError, UsageError
from xcd.dsl.text import PathLike, format_suffix, read_text
from xcd.formats.json_text import parse_json
from xcd.formats.layout import Layout, array_shape
from xcd.formats.table_data import table_cells, table_members, table_tuples
from xcd.formats.tables import Table, frame_table, has_own_index, is_frame, read_table
from xcd.formats.values import Misfit, Text, array_cells, as_cells, describe, find_key, is_integer_text, not_among
from xcd.formats.workbooks import WORKBOOK_SUFFIXES

_MOST_MEMBERS = 10_000_000


@dataclass(frozen=True)
class Given:
    """A value that is not yet read as any type, and where it came from."""

    value: Any
    place: str


DataSource = Mapping[str, Given]


class _Series(dict[Any, Any]):
    """A series by its index. As a set it is its values, whichever rows of a frame they were picked from."""


def from_values(values: Mapping[str, Any], place: str) -> DataSource:
    """Python values, NumPy arrays and data frames; a `pathlib.Path` stands for a table file."""
    source: dict[str, Given] = {}
    for name, value in values.items():
        if not isinstance(name, str):
            raise DataError(f"{place}: {describe(name)} is not a name")
        if isinstance(value, PurePath):
            source |= from_table(name, value)
        else:
            source[_name(name)] = Given(plain(value, f"{place}: `{name}`"), place)
    return source


def from_json(path: PathLike) -> DataSource:
    """One JSON object, from names to values."""
    if format_suffix(path) in (".csv", ".tsv", *WORKBOOK_SUFFIXES):
        raise DataError(f"{path}: a table holds one name's values; say which, as in `--data name={path}`")
    document = parse_json(read_text(path), str(path))
    if not isinstance(document, dict):
        raise DataError(f"{path}: expected a JSON object from names to values, found {describe(document)}")
    return from_values(document, str(path))


def from_table(name: str, path: PathLike) -> DataSource:
    """One name's value, from a CSV file, a workbook, or a `.npy` or `.json` file."""
    if Path(path).suffix.lower() == ".npy":
        value = _read_npy(path)
    elif format_suffix(path) == ".json":
        value = parse_json(read_text(path), str(path))
    else:
        value = read_table(path, _name(name))
    return {_name(name): Given(value, str(path))}


def from_definition(definition: str) -> DataSource:
    """`name=value`, where the value is JSON or bare text."""
    name, _, text = (part.strip() for part in definition.partition("="))
    if not name.isidentifier() or not text:
        raise UsageError(f"-D takes name=value, not {describe(Text(definition))}")
    place = f"-D {name}"
    return {_name(name): Given(parse_json(text, place) if text[0] in '[{"' else Text(text), place)}


def plain(value: Any, place: str) -> Any:
    """A data frame as a table, or as an array if it has no labels; a series as an object or an array."""
    if is_frame(value):
        labelled = has_own_index(value) or list(value.columns) != list(range(len(value.columns)))
        return frame_table(value, place) if labelled else value.to_numpy()
    if hasattr(value, "iloc"):
        if value.index.nlevels > 1 or not value.index.is_unique:
            return frame_table(value.to_frame("value"), place)
        return _Series(value.to_dict()) if has_own_index(value) else value.to_numpy()
    return value


def _name(name: str) -> str:
    return unicodedata.normalize("NFC", name.strip())


def _read_npy(path: PathLike) -> Any:
    try:
        # Mapping the file checks the size that its header claims before any memory is spent.
        array = np.lib.format.open_memmap(path, mode="r")  # type: ignore[no-untyped-call, unused-ignore]
    except OSError as error:
        raise DataError(f"{path}: cannot be read: {error.strerror or error}") from None
    except Exception as error:  # NumPy lets several kinds out of a damaged header.
        raise DataError(f"{path}: not a .npy file of numbers or text: {error}") from None
    return np.array(array)


class Inputs:
    """The `Data` that grounding reads. Of two sources with one name, the later wins.

    `titles` are the names of a declaration's index sets, if known: a table's columns are then matched by heading.
    """

    def __init__(self, sources: Iterable[DataSource] = ()) -> None:
        self._given = {name: given for source in sources for name, given in source.items()}

    def names(self) -> Collection[str]:
        return self._given.keys()

    def place(self, name: str) -> str:
        return self._given[name].place

    def members(self, name: str) -> Sequence[Key]:
        value = self._given[name].value
        if isinstance(value, Table):
            found = table_members(value, name)
            return _members([cell for _, cell in found], lambda at: f"{value.at(found[at][0])}: `{name}`")
        return _members(self._items(name), lambda at: f"{self.place(name)}: member {at + 1} of `{name}`")

    def tuples(
        self, name: str, columns: Sequence[Sequence[Key]], titles: Sequence[str] = ()
    ) -> Sequence[tuple[Key, ...]]:
        value, axes = self._given[name].value, Shape(tuple(columns)).places
        if isinstance(value, Table):
            return list(dict.fromkeys(table_tuples(value, name, axes, titles)))
        found: dict[tuple[Key, ...], None] = {}
        for at, item in enumerate(self._items(name), 1):
            try:
                found[_tuple(item, axes)] = None
            except Misfit as error:
                raise DataError(f"{self.place(name)}: member {at} of `{name}`: {error}") from None
        return list(found)

    def cells(self, name: str, shape: Shape, kind: Kind, titles: Sequence[str] = ()) -> Cells:
        value, place = self._given[name].value, self.place(name)
        if isinstance(value, Table):
            return table_cells(value, name, shape, kind, titles)
        if kind != "label" and isinstance(value, numbers.Number | np.bool_ | Text):
            one = as_cells([value], kind, lambda _: f"{place}: `{name}`")
            return Cells(one.values.repeat(shape.size), one.given.repeat(shape.size))
        if isinstance(value, np.ndarray) and value.shape == array_shape(shape) and (quick := array_cells(value, kind)):
            return quick
        layout = Layout(name, shape)
        try:
            return as_cells(layout.flatten(value), kind, lambda at: f"{place}: `{layout.cell_name(at)}`")
        except Misfit as error:
            raise DataError(f"{place}: {error}") from None

    def _items(self, name: str) -> Sequence[Any]:
        value = self._given[name].value
        if isinstance(value, Text) and value.lstrip().startswith("["):
            value = parse_json(value, self.place(name))
        if isinstance(value, range) and value[_MOST_MEMBERS:]:
            raise DataError(f"{self.place(name)}: `{name}` has more than the limit of {_MOST_MEMBERS:,} members")
        if isinstance(value, set | frozenset):  # Their order changes from run to run.
            return sorted(
                value, key=lambda item: (0, item, "") if isinstance(item, numbers.Real) else (1, 0, str(item))
            )
        value = list(value.values()) if isinstance(value, _Series) else value
        value = value.tolist() if hasattr(value, "tolist") else value
        if not isinstance(value, list | tuple | range | AbstractSet):
            raise DataError(
                f'{self.place(name)}: the set `{name}` must be a list of members, such as ["a", "b"] or [1, 2], '
                f"not {describe(value)}"
            )
        return list(value)


def _members(items: Sequence[Any], place: Callable[[int], str]) -> list[Key]:
    if items and isinstance(items[0], Text):
        kind: Kind = "int" if all(map(is_integer_text, items)) else "label"
    else:
        kind = "label" if items and isinstance(items[0], str) else "int"
    cells = as_cells(items, kind, place)
    members: dict[Key, None] = {}
    for at, member in enumerate(cells.values.tolist()):
        if not cells.given[at] or isinstance(items[at], bool):
            raise DataError(f"{place(at)}: expected an integer or a label, found {describe(items[at])}")
        if member in members:
            raise DataError(f"{place(at)}: {describe(items[at])} is listed twice")
        members[member] = None
    return list(members)


def _tuple(item: Any, axes: Sequence[Mapping[Key, int]]) -> tuple[Key, ...]:
    item = item.tolist() if isinstance(item, np.ndarray) else item
    if not isinstance(item, list | tuple):
        raise Misfit(f"expected a list of {len(axes)} keys, found {describe(item)}")
    if len(item) != len(axes):
        raise Misfit(f"expected {len(axes)} keys, found {len(item)}")
    keys = []
    for part, places in zip(item, axes, strict=True):
        key = find_key(part, places)
        if key is None:
            raise Misfit(not_among(part, places))
        keys.append(key)
    return tuple(keys)
