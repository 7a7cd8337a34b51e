"""Which cells a declared array has, and what they are called."""

from __future__ import annotations

import itertools
import math
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

Key = int | str
Kind = Literal["bool", "int", "real", "label"]


@dataclass(frozen=True)
class Shape:
    """The index sets of an array; none for a scalar. Cells are numbered in order, last index fastest.

    A sparse array lists the cells that exist in `sparse`, and they are numbered in that order.
    """

    axes: tuple[Sequence[Key], ...] = ()
    sparse: tuple[tuple[Key, ...], ...] | None = None

    @cached_property
    def lengths(self) -> tuple[int, ...]:
        return tuple(len(axis) for axis in self.axes)

    @cached_property
    def size(self) -> int:
        return math.prod(self.lengths) if self.sparse is None else len(self.sparse)

    def cells(self) -> Iterator[tuple[Key, ...]]:
        return itertools.product(*self.axes) if self.sparse is None else iter(self.sparse)

    def position(self, cell: tuple[Key, ...]) -> int | None:
        """The number of a cell, or None if it does not exist."""
        if self.sparse is not None:
            return self._sparse_positions.get(cell)
        if len(cell) == 1:
            return self.places[0].get(cell[0])
        position = 0
        for key, length, places in zip(cell, self.lengths, self.places, strict=True):
            place = places.get(key)
            if place is None:
                return None
            position = position * length + place
        return position

    @cached_property
    def places(self) -> tuple[dict[Key, int], ...]:
        """For each axis, where each of its keys stands."""
        return tuple({key: place for place, key in enumerate(axis)} for axis in self.axes)

    @cached_property
    def _sparse_positions(self) -> dict[tuple[Key, ...], int]:
        return {cell: position for position, cell in enumerate(self.cells())}


def cell_name(name: str, cell: Sequence[Key]) -> str:
    """`duty[Ana,1]`, as CSV headers and marginals spell it."""
    return f"{name}[{','.join(map(str, cell))}]" if cell else name


def respelt_cell(written: str, known: Container[str]) -> str:
    """A cell's name as `cell_name` spells it, if it was typed as in a model: `duty["Ana", 1]`."""
    return written if written in known else written.replace(", ", ",").replace('"', "")
