"""Samples for reading on a terminal: a line for each, or labelled grids where arrays have two or more indices."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from typing import Any, TextIO

from numpy.typing import NDArray

from xcd.compiler.model import Block
from xcd.compiler.shapes import Key, cell_name
from xcd.dsl.errors import printable

_WIDTH = 120


def write_grids(stream: TextIO, blocks: Sequence[Block], texts: Sequence[NDArray[Any]], count: int) -> None:
    """`texts` hold, for each block, a row of its cells' texts for each sample."""
    if all(len(block.shape.axes) < 2 for block in blocks) and sum(block.shape.size for block in blocks) <= _WIDTH:
        header = ["", *(name for block in blocks for name in block.cell_names())]
        lines = _aligned([header, *([str(at + 1), *(c for cells in texts for c in cells[at])] for at in range(count))])
        if max(map(len, lines)) <= _WIDTH or not any(block.shape.axes for block in blocks):
            stream.writelines(f"{line}\n" for line in lines)
            return
    for at in range(count):
        stream.write(f"{'' if at == 0 else chr(10)}sample {at + 1}\n")
        for block, cells in zip(blocks, texts, strict=True):
            stream.writelines(f"  {line}\n" for line in _block_lines(block, cells[at].tolist()))


def _block_lines(block: Block, cells: Sequence[str]) -> Iterator[str]:
    axes = block.shape.axes
    if not axes:
        yield f"{block.name} = {_printable(cells[0])[0]}"
        return
    # One grid for each choice of all but the last two indices.
    grids: dict[tuple[Key, ...], dict[Key, dict[Key, str]]] = {}
    for cell, text in zip(block.shape.cells(), cells, strict=True):
        if text or not block.present:
            grids.setdefault(cell[:-2], {}).setdefault(cell[-2] if len(axes) > 1 else "", {})[cell[-1]] = text
    if block.present and not grids:
        yield f"{block.name} is empty"
    for outer, grid in grids.items():
        corner = cell_name(block.name, (*outer, ":", ":")) if outer else block.name
        keys = sorted({key for row in grid.values() for key in row}, key=block.shape.places[-1].__getitem__)
        columns = [[str(key), *(row.get(key, "") for row in grid.values())] for key in keys]
        side = [corner, *map(str, grid)]
        for band in _bands(columns, _WIDTH - 2 - _widest(side)):
            yield from _aligned(list(zip(side, *band, strict=True)))


def _bands(columns: Sequence[Sequence[str]], room: int) -> Iterator[list[Sequence[str]]]:
    """The columns in runs that each fit a line."""
    band: list[Sequence[str]] = []
    used = 0
    for column in columns:
        width = _widest(column) + 2
        if band and used + width > room:
            yield band
            band, used = [], 0
        band.append(column)
        used += width
    yield band


def _widest(column: Sequence[str]) -> int:
    return max(_printable(text)[1] for text in column)


def _aligned(lines: Sequence[Sequence[str]]) -> list[str]:
    """The first column to the left, and the others to the right."""
    widths = [_widest(column) for column in zip(*lines, strict=True)]
    aligned = []
    for line in lines:
        (first, length), *rest = map(_printable, line)
        padded = (" " * (width - used) + text for (text, used), width in zip(rest, widths[1:], strict=True))
        aligned.append("  ".join([first + " " * (widths[0] - length), *padded]).rstrip())
    return aligned


@functools.lru_cache(maxsize=1 << 16)
def _printable(text: str) -> tuple[str, int]:
    """A text without the codes that would steer a terminal, and how many columns it takes there."""
    if text.isascii() and text.isprintable():
        return text, len(text)
    from rich.cells import cell_len

    shown = printable(text)
    return shown, cell_len(shown)
