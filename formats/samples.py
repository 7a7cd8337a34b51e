"""Assignments as users see them: JSON Lines, CSV, printed grids, arrays, records and data frames."""

from __future__ import annotations

import json
import math
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TextIO

import numpy as np
from numpy.typing import NDArray

from xcd.compiler.evaluate import Assignments, Evaluator, dtype_of
from xcd.compiler.model import Block, GroundModel
from xcd.compiler.nodes import Var
from xcd.dsl.errors import Unsupported, UsageError
from xcd.formats.absence import absent_cells, cut_to_length
from xcd.formats.grids import GridWriter
from xcd.formats.json_text import as_json
from xcd.formats.layout import Layout, array_shape
from xcd.formats.values import guarded

FORMATS = ("table", "jsonl", "csv")

_CELLS_AT_ONCE = 1 << 17


class SampleWriter:
    """Writes each row's variables and then its outputs, batch by batch. It must be told to `finish`."""

    def __init__(self, stream: TextIO, model: GroundModel, format: str) -> None:
        blocks, self._grids = model.blocks, None
        if format == "jsonl":
            self.write = _line_writer(stream, model, _json_frame(blocks), _json_value)
        elif format == "csv":
            names = _column_names(blocks)
            stream.write(",".join(map(_csv_text, names)) + "\n")
            frame = ["", *[","] * (len(names) - 1), "\n"] if names else ["\n"]
            self.write = _line_writer(stream, model, frame, _csv_value)
        elif format == "table":
            self._grids = GridWriter(stream, blocks, [_speller(model, block, _shown_value) for block in blocks])
            self.write = self._grids.write
        else:
            raise UsageError(f"there is no format `{format}`; the formats are {', '.join(FORMATS)}")

    def finish(self) -> None:
        if self._grids:
            self._grids.flush()


def write_samples(stream: TextIO, model: GroundModel, rows: Assignments, format: str) -> None:
    writer = SampleWriter(stream, model, format)
    writer.write(rows)
    writer.finish()


def write_numbered_samples(stream: TextIO, parts: Sequence[tuple[GroundModel, Assignments]], format: str) -> None:
    """The samples of several examples' models, each marked with its example's number."""
    mark = "example"
    while any(block.name == mark for block in parts[0][0].blocks):
        mark += "_"
    if format == "csv":
        headers = {tuple(_column_names(model.blocks)) for model, _ in parts}
        if len(headers) > 1:
            raise Unsupported("the examples differ in size, so their samples do not fit one CSV table; use JSON Lines")
        stream.write(",".join(map(_csv_text, [mark, *headers.pop()])) + "\n")
    for number, (model, rows) in enumerate(parts, 1):
        if format == "jsonl":
            first, *rest = _json_frame(model.blocks)
            _line_writer(stream, model, [f'{{"{mark}":{number},{first[1:]}', *rest], _json_value)(rows)
        elif format == "csv":
            commas = [","] * (sum(block.shape.size for block in model.blocks) - 1)
            _line_writer(stream, model, [f"{number},", *commas, "\n"], _csv_value)(rows)
        else:
            stream.write(f"{mark} {number}\n")
            write_samples(stream, model, rows, format)


def as_arrays(model: GroundModel, rows: Assignments) -> dict[str, NDArray[Any]]:
    """For each variable and output, an array whose first axis is the rows; a sparse one has its cells flat.

    One whose cells can be absent is masked.
    """
    return {b.name: _masked(model, b, rows).reshape(len(rows), *array_shape(b.shape)) for b in model.blocks}


def as_records(model: GroundModel, rows: Assignments) -> list[dict[str, Any]]:
    """What the JSON Lines hold, as Python values."""
    parts = {block.name: _nested(model, block, rows) for block in model.blocks}
    records = zip(*parts.values(), strict=True) if parts else [()] * len(rows)
    return [dict(zip(parts, values, strict=True)) for values in records]


def pandas() -> Any:
    try:
        import pandas as pd
    except ImportError:
        raise Unsupported("data frames need pandas: pip install pandas") from None
    return pd


def as_frame(model: GroundModel, rows: Assignments) -> Any:
    """A pandas data frame with the columns of the CSV."""
    pd = pandas()
    frames = []
    for block in model.blocks:
        values = _typed(model, block, rows)
        frame = pd.DataFrame(values, columns=block.cell_names())
        if block.present:
            # Pandas would turn plain integers with gaps into doubles.
            nullable = {"i": "Int64", "b": "boolean", "f": "Float64"}.get(values.dtype.kind, object)
            frame = frame.astype(nullable).mask(absent_cells(block, rows), None)
        frames.append(frame)
    return pd.concat(frames, axis=1) if frames else pd.DataFrame(index=range(len(rows)))


def _reader(block: Block) -> Callable[[Assignments], NDArray[Any]]:
    """From assignments to a block's values, a column for each cell."""
    dtypes = {dtype_of(node) for node in block.nodes}
    dtype = np.float64 if block.kind == "real" or np.float64 in dtypes else object if object in dtypes else np.int64
    columns = [node.index for node in block.nodes if isinstance(node, Var)]
    if len(columns) == len(block.nodes):
        return lambda rows: rows.take(columns, axis=1).astype(dtype, copy=False)
    evaluator = Evaluator(block.nodes)
    return lambda rows: np.stack(evaluator(rows), axis=1).astype(dtype, copy=False)


def _typed(model: GroundModel, block: Block, rows: Assignments) -> NDArray[Any]:
    values = _reader(block)(rows)
    if block.kind == "label":
        return np.asarray(np.array(model.labels, dtype=object)[values.astype(np.intp)])
    return values.astype(bool) if block.kind == "bool" else values


def _masked(model: GroundModel, block: Block, rows: Assignments) -> NDArray[Any]:
    values = _typed(model, block, rows)
    return np.ma.MaskedArray(values, absent_cells(block, rows)) if block.present else values


def _nested(model: GroundModel, block: Block, rows: Assignments) -> list[Any]:
    """A block's value in each row, with None for an absent cell."""
    values = _masked(model, block, rows)
    if block.shape.sparse is None:
        nested: list[Any] = values.reshape(len(rows), *block.shape.lengths).tolist()
    else:
        nested = list(map(Layout(block.name, block.shape).nest, values.tolist()))
    return cut_to_length(block, nested, rows) if block.ends else nested


def _speller(model: GroundModel, block: Block, spell: Callable[[Any], str]) -> Callable[[Assignments], NDArray[Any]]:
    """From assignments to the texts that fill a block's holes in a line."""
    if block.ends and spell is _json_value:
        return lambda rows: np.array([[_json_text(value)] for value in _nested(model, block, rows)], dtype=object)
    read = _reader(block)

    def texts(rows: Assignments) -> NDArray[Any]:
        found = _spelled(model, block, read(rows), spell)
        if block.present:
            found[absent_cells(block, rows)] = spell(None)
        return found

    return texts


def _spelled(model: GroundModel, block: Block, values: NDArray[Any], spell: Callable[[Any], str]) -> NDArray[Any]:
    """The text of each value, made once for each distinct one."""
    if values.dtype == np.int64 and values.size and (span := int(np.ptp(values))) < values.size:
        distinct, which = np.arange(span + 1) + values.min(), values - values.min()
    else:
        distinct, which = np.unique(values, return_inverse=True)
    texts = np.array([spell(model.shown(block.kind, value)) for value in distinct.tolist()], dtype=object)
    return np.asarray(texts.take(which).reshape(values.shape))


def _line_writer(
    stream: TextIO, model: GroundModel, frame: Sequence[str], spell: Callable[[Any], str]
) -> Callable[[Assignments], None]:
    """`frame` is the text of a line before, between and after its values."""
    spellers = [_speller(model, block, spell) for block in model.blocks]
    step = max(1, _CELLS_AT_ONCE // (1 + sum(block.shape.size for block in model.blocks)))

    def write(rows: Assignments) -> None:
        pieces = np.empty((min(step, len(rows)), 2 * len(frame) - 1), dtype=object)
        pieces[:, ::2] = np.array(frame, dtype=object)
        for start in range(0, len(rows), step):
            part, at = rows[start : start + step], 1
            for speller in spellers:
                texts = speller(part)
                pieces[: len(part), at : at + 2 * texts.shape[1] : 2] = texts
                at += 2 * texts.shape[1]
            stream.write("".join(pieces[: len(part)].ravel().tolist()))

    return write


def _json_frame(blocks: Sequence[Block]) -> list[str]:
    """An array whose length varies is one hole."""
    frame = [""]
    holes = {b.name: None if b.ends else Layout(b.name, b.shape).nest([None] * b.shape.size) for b in blocks}
    for piece in _json_pieces(holes):
        if piece is None:
            frame.append("")
        else:
            frame[-1] += piece
    frame[-1] += "\n"
    return frame


def _json_pieces(value: Any) -> Iterator[str | None]:
    """The JSON text of nested lists and objects, with None for each hole."""
    if value is None:
        yield None
        return
    keyed = isinstance(value, dict)
    yield "{" if keyed else "["
    for at, item in enumerate(value):
        yield ("," if at else "") + (f"{_json_value(str(item))}:" if keyed else "")
        yield from _json_pieces(value[item] if keyed else item)
    yield "}" if keyed else "]"


def _column_names(blocks: Sequence[Block]) -> list[str]:
    names = [name for block in blocks for name in block.cell_names()]
    for name, count in Counter(names).most_common(1):
        if count > 1:
            raise Unsupported(f"two CSV columns would be headed `{name}`, as labels hold commas; use JSON Lines")
    return names


def _json_value(value: Any) -> str:
    return "null" if isinstance(value, float) and not math.isfinite(value) else json.dumps(value, ensure_ascii=False)


def _json_text(nested: Any) -> str:
    try:
        return json.dumps(nested, ensure_ascii=False, separators=(",", ":"), allow_nan=False)
    except ValueError:
        return _json_text(as_json(nested))


def _csv_text(text: str) -> str:
    """Quotes every separator that a reader might take for the file's own."""
    return '"' + text.replace('"', '""') + '"' if re.search(r'[,;|"\t\r\n]|\s$', text) else text


def _csv_value(value: Any) -> str:
    if value is None:
        return ""
    return _csv_text(guarded(value)) if isinstance(value, str) else str(value).lower()


def _shown_value(value: Any) -> str:
    if value is None:
        return ""
    return f"{value:.6g}" if isinstance(value, float) else value if isinstance(value, str) else str(value).lower()
