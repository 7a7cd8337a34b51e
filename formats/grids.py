"""Samples for reading on a terminal: a line for each, or labelled grids where arrays have two or more indices."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TextIO

from numpy.typing import NDArray

from xcd.compiler.evaluate import Assignments
from xcd.compiler.model import Block
from xcd.compiler.shapes import Key, cell_name
from xcd.dsl.errors import printable

_WIDTH = 120
_ROWS_A_PAGE, _CELLS_A_PAGE = 1000, 1 << 15


class GridWriter:
    """Each of the `spellers` gives the texts of one block's cells. Rows wait until a page is full, to be aligned."""

    def __init__(
        self, stream: TextIO, blocks: Sequence[Block], spellers: Sequence[Callable[[Assignments], NDArray[Any]]]
    ) -> None:
        self._stream, self._blocks, self._spellers = stream, blocks, spellers
        cells = sum(block.shape.size for block in blocks)
        self._in_lines = all(len(block.shape.axes) < 2 for block in blocks) and cells <= _WIDTH
        self._page_size = max(1, min(_ROWS_A_PAGE, _CELLS_A_PAGE // (cells + 1)))
        self._page: list[list[list[str]]] = []
        self._widths: list[int] = []
        self._written = 0

    def write(self, rows: Assignments) -> None:
        for start in range(0, len(rows), self._page_size):
            part = rows[start : start + self._page_size]
            texts = [speller(part).tolist() for speller in self._spellers]
            self._page += ([cells[at] for cells in texts] for at in range(len(part)))
            if len(self._page) >= self._page_size or not self._in_lines:
                self.flush()

    def flush(self) -> None:
        page, self._page, first = self._page, [], self._written + 1
        lines = self._as_lines(page, first) if self._in_lines else []
        if first == 1 and any(block.shape.axes for block in self._blocks) and max(map(len, lines), default=0) > _WIDTH:
            self._in_lines = False
        if not self._in_lines:
            lines = list(self._as_grids(page, first))
        self._written += len(page)
        self._stream.write("".join(f"{line}\n" for line in lines))

    def _as_lines(self, page: Sequence[Sequence[Sequence[str]]], first: int) -> list[str]:
        lines = [[str(number), *itertools.chain(*sample)] for number, sample in enumerate(page, first)]
        if first == 1:
            lines.insert(0, ["", *(name for block in self._blocks for name in block.cell_names())])
        needed = map(_widest, zip(*lines, strict=True))
        self._widths = [max(pair) for pair in itertools.zip_longest(self._widths, needed, fillvalue=0)]
        return _aligned(lines, self._widths)

    def _as_grids(self, page: Sequence[Sequence[Sequence[str]]], first: int) -> Iterator[str]:
        for number, sample in enumerate(page, first):
            if number > 1:
                yield ""
            yield f"sample {number}"
            for block, cells in zip(self._blocks, sample, strict=True):
                yield from (f"  {line}" for line in _block_lines(block, cells))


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
            yield from _aligned(list(zip(side, *band, strict=True)), [*map(_widest, [side, *band])])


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


def _aligned(lines: Sequence[Sequence[str]], widths: Sequence[int]) -> list[str]:
    """The first column to the left, and the others to the right."""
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
