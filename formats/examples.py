"""Examples: what was observed of a model's variables, with the data that it was observed under."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from xcd.compiler.evaluate import Assignments
from xcd.compiler.model import Block, GroundModel
from xcd.compiler.nodes import Var
from xcd.dsl.errors import DataError, did_you_mean
from xcd.dsl.text import format_suffix
from xcd.formats.absence import settle_absence
from xcd.formats.data import DataSource, from_values
from xcd.formats.json_text import parse_json
from xcd.formats.layout import LEFT_OFF, Columns, Layout
from xcd.formats.tables import Table, is_frame, is_workbook, parse_table, read_table, read_table_text
from xcd.formats.values import Misfit, Text, as_cells, describe, is_blank, is_number_text, not_among, with_decimal_mark


@dataclass(frozen=True, slots=True)
class Example:
    """`values` are by name, and not yet read as any type."""

    place: str
    values: Mapping[str, Any]

    @property
    def names(self) -> Collection[str]:
        return self.values.keys()

    def source(self, names: Collection[str]) -> DataSource:
        """The values that this example has for these names, as data."""
        return from_values({k: v for k, v in self.values.items() if k in names and not is_blank(v)}, self.place)


def read_examples(examples: Any) -> list[Example]:
    """From the path of a JSON Lines, JSON or CSV file or a workbook, a data frame, or some dicts."""
    if isinstance(examples, str | PathLike) and is_workbook(examples):
        found = _from_table(read_table(examples))
    elif isinstance(examples, str | PathLike):
        found = examples_in(read_table_text(str(examples)), str(examples))
    elif is_frame(examples):
        headings = _Headings([str(column) for column in examples.columns], "examples")
        lines = examples.astype(object).where(examples.notna(), None).to_numpy().tolist()
        found = [Example(f"example {at}", headings.group(cells)) for at, cells in enumerate(lines, 1)]
    elif isinstance(examples, Iterable) and not isinstance(examples, Mapping):
        found = [record_as_example(record, f"example {at}") for at, record in enumerate(examples, 1)]
    else:
        raise DataError(f"examples must be a path, a data frame or a list of dicts, not {describe(examples)}")
    if not found:
        raise DataError(f"{examples if isinstance(examples, str | PathLike) else 'examples'}: there are no examples")
    return found


def with_fields(examples: Sequence[Example], fields: Collection[str], shown: Collection[str]) -> list[Example]:
    """The examples, ready to give these data or weights one by one. `shown` are the variables' and outputs' names."""
    found = list(_recased(examples, fields, shown))
    for name in fields:
        _settle_decimal_mark(found, name)
    return found


def _settle_decimal_mark(examples: list[Example], name: str) -> None:
    """A name's numbers have one decimal mark in all of the examples."""
    cells: list[Any] = []
    owners: list[Example] = []
    for example in examples:
        value = example.values.get(name)
        own = value.values if isinstance(value, Columns) else [value]
        cells += own
        owners += [example] * len(own)
    settled = with_decimal_mark(cells, lambda at: f"{owners[at].place}: `{name}`")
    if settled is cells:
        return
    rest = iter(settled)
    for at, example in enumerate(examples):
        value = example.values.get(name)
        value = (
            Columns(value.headings, [next(rest) for _ in value.values]) if isinstance(value, Columns) else next(rest)
        )
        if name in example.names:
            examples[at] = Example(example.place, {**example.values, name: value})


def observe(
    examples: Sequence[Example], model: GroundModel, ignore: Collection[str] = ()
) -> tuple[Assignments, NDArray[np.bool_]]:
    """A row for each example, and which of its cells were observed; the others hold their lowest value.

    A cell that is known to be absent counts as observed.
    """
    examples = _recased(examples, model.declared, [*model.outputs, *ignore])
    for example in {tuple(example.names): example for example in reversed(examples)}.values():
        _check_names(example, model, ignore)
    rows: Assignments = np.empty((len(examples), len(model.variables)), dtype=model.dtype)
    rows[:] = np.array([variable.lo for variable in model.variables], dtype=model.dtype)
    observed = np.zeros(rows.shape, dtype=bool)
    for block in model.declared.values():
        _observe_block(examples, block, model, rows, observed)
    return rows, observed


def examples_in(text: str, path: str) -> list[Example]:
    if format_suffix(path) not in (".jsonl", ".ndjson", ".json") and not re.match(r"\s*(\Z|\{|\[\s*[{\]])", text):
        return _from_table(parse_table(text, path))
    if re.match(r"\s*\[\s*[{\]]", text):
        records = enumerate(parse_json(text, path), 1)
        return [record_as_example(record, f"{path}: example {at}") for at, record in records]
    lines = ((at, line) for at, line in enumerate(text.split("\n"), 1) if line.strip())
    return [record_as_example(parse_json(line, path, at), f"{path}:{at}") for at, line in lines]


def record_as_example(record: Any, place: str) -> Example:
    if not isinstance(record, Mapping):
        raise DataError(f"{place}: an example must be an object from names to values, not {describe(record)}")
    if all(isinstance(name, str) and name.isascii() and name.isidentifier() for name in record):
        return Example(place, record)
    return Example(place, _Headings([str(name) for name in record], place).group(list(record.values())))


def _from_table(table: Table) -> list[Example]:
    header, *body = table.rows
    if _is_laid_out_for_reading(table):
        cause = "this is laid out for reading, as `--format table` does, and cannot be read back"
        raise DataError(f"{table.at(header)}: {cause}; write CSV or JSON Lines")
    while len(header.cells) == 1 and body and not header.cells[0].strip().partition("[")[0].isidentifier():
        if is_number_text(header.cells[0]):
            break
        header, *body = body  # A title above a single column.
    if all(is_number_text(cell) for cell in header.cells if cell.strip()):
        raise DataError(f"{table.at(header)}: the first row must name the variables, as in `s` or `duty[Ana,1]`")
    titles = _rejoined(header.cells)
    width = max(at + 1 for at, title in enumerate(titles) if title.strip())
    table.check_under(type(header)(header.line, [*titles, *[Text("")] * (len(header.cells) - len(titles))], 0), body)
    headings = _Headings(titles, table.at(header))
    for row in body:
        if row.written < width:
            raise DataError(f"{table.at(row)}: this row has {row.written} cells, and the header has {width}")
    return [Example(table.at(row), headings.group(row.cells)) for row in body]


def _is_laid_out_for_reading(table: Table) -> bool:
    """Whether the first sample is a numbered line of cells that spaces set apart, or grids under a heading."""
    first, *rest = (",".join(row.cells) for row in table.rows[:2])
    if not rest or table.separator != ",":
        return False
    if first.rstrip(",") == "sample 1":
        return "  " in rest[0].strip()
    return re.fullmatch(r"1  +\S[^,]*,*", rest[0]) is not None and table.rows[1].written == 1 and "  " in first.strip()


def _rejoined(cells: Sequence[Text]) -> list[Text]:
    """Headings, with those put together again that were typed without quotes around their comma."""
    joined: list[Text] = []
    for cell in cells:
        if joined and re.fullmatch(r"\s*\w+\[[^\]]*", joined[-1]):
            joined[-1] = Text(f"{joined[-1]},{cell}")
        else:
            joined.append(cell)
    return joined


class _Headings:
    """Sorts a row's cells by the name that heads them: `s`, or `duty` for `duty[Ana,1]`."""

    def __init__(self, titles: Sequence[str], place: str) -> None:
        titles = [unicodedata.normalize("NFC", title.strip()) for title in titles]
        columns: dict[str, list[int]] = {}
        for at, title in enumerate(titles):
            if title:
                columns.setdefault(title.partition("[")[0].strip(), []).append(at)
        self._groups = [(name, tuple(titles[at] for at in ats), ats) for name, ats in columns.items()]
        for name, headings, _ in self._groups:
            if name in headings and len(headings) > 1:
                raise DataError(f"{place}: `{name}` is given twice")

    def group(self, cells: Sequence[Any]) -> dict[str, Any]:
        return {
            name: cells[ats[0]] if headings[0] == name else Columns(headings, [cells[at] for at in ats])
            for name, headings, ats in self._groups
        }


def _recased(examples: Sequence[Example], wanted: Collection[str], others: Collection[str]) -> Sequence[Example]:
    """The examples with `Duty` as the wanted `duty`, where that can mean nothing else."""
    names = {*wanted, *others}
    written = {name for example in examples for name in example.names}
    renamed: dict[str, str] = {}
    for stranger in written - names:
        alike = [name for name in names | written if name.casefold() == stranger.casefold() and name != stranger]
        if len(alike) == 1 and alike[0] in wanted and alike[0] not in written:
            renamed[stranger] = alike[0]
    if not renamed:
        return examples
    return [Example(e.place, {renamed.get(name, name): value for name, value in e.values.items()}) for e in examples]


def _check_names(example: Example, model: GroundModel, ignore: Collection[str]) -> None:
    """An unknown name is an extra, such as an id, only where it cannot be a misspelling of something absent."""
    absent = [name for name in (*model.declared, *ignore) if name not in example.names]
    for name in example.names:
        if name in model.declared or name in model.outputs or name in ignore:
            continue
        hint = did_you_mean(name[:100], absent)
        if hint or any(other in model.declared for other in absent):
            lacking = ", ".join(f"`{other}`" for other in absent if other in model.declared)
            hint = hint or f"it could stand for a variable that is left out ({lacking}); rename it, or remove it"
            raise DataError(f"{example.place}: the model has nothing called {describe(Text(name))}; {hint}")


def _observe_block(
    examples: Sequence[Example], block: Block, model: GroundModel, rows: Assignments, observed: NDArray[np.bool_]
) -> None:
    left_out = False if block.kind == "bool" and not block.present else None
    layout = Layout(block.name, block.shape, left_out, may_be_short=block.ends)
    flat: list[Any] = []
    for example in examples:
        try:
            flat += layout.flatten(example.values.get(block.name))
        except Misfit as error:
            raise DataError(f"{example.place}: {error}") from None
    size = block.shape.size

    def place(at: int) -> str:
        return f"{examples[at // size].place}: `{layout.cell_name(at % size)}`"

    left_off = np.zeros(len(flat), dtype=bool)
    if block.ends:
        left_off[:] = [value is LEFT_OFF for value in flat]
        flat = [None if value is LEFT_OFF else value for value in flat]
    cells = as_cells(flat, block.kind, place)
    values = cells.values.astype(np.int64) if block.kind == "bool" else cells.values
    if block.kind == "label":
        codes = {label: code for code, label in enumerate(model.labels)}
        values = np.array([codes.get(label, -1) for label in values.tolist()], dtype=np.int64)
    values, given = values.reshape(len(examples), size), cells.given.reshape(len(examples), size)
    domains = [cast(Var, node).domain for node in block.nodes]
    outside = np.zeros_like(given)
    for at, domain in enumerate(domains):
        outside[:, at] = given[:, at] & ~domain.mask(values[:, at])
    if outside.any():
        at = int(outside.argmax())
        domain = domains[at % size]
        if block.kind == "label":
            raise DataError(f"{place(at)}: {not_among(flat[at], [model.labels[code] for code in domain])}")
        parts = [f"{lo}..{hi}" if lo < hi else str(lo) for lo, hi in domain.intervals]
        listed = ", ".join(parts if len(parts) <= 8 else [*parts[:5], "...", parts[-1]])
        raise DataError(f"{place(at)}: {describe(flat[at])} is not in {{{listed}}}")
    columns = [cast(Var, node).index for node in block.nodes]
    rows[:, columns], observed[:, columns] = np.where(given, values, rows[:, columns]), given
    if block.present:
        settle_absence(block, rows, observed, left_off.reshape(given.shape), lambda row, at: place(row * size + at))
