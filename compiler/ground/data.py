"""What grounding asks of the data. Values are read only once their declaration says how."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from xcd.compiler.shapes import Key, Kind, Shape


@dataclass(frozen=True)
class Cells:
    """A value for each cell of a shape, flat and in its order; where `given` is false the value means nothing.

    `values` is bool, int64 or float64 by kind, or `object` for labels and for integers beyond 62 bits.
    """

    values: NDArray[Any]
    given: NDArray[np.bool_]


class Data(Protocol):
    """Each reader raises `DataError`, naming the place, for what does not fit."""

    def names(self) -> Collection[str]:
        """The names for which there is a value."""

    def place(self, name: str) -> str:
        """Where a name's value came from, for messages: a file, or `-D n`."""

    def members(self, name: str) -> Sequence[Key]:
        """A set's distinct members in order: all integers or all labels."""

    def tuples(self, name: str, columns: Sequence[Sequence[Key]], titles: Sequence[str]) -> Sequence[tuple[Key, ...]]:
        """A relation's distinct tuples in order, each key a member of its column. `titles` name the columns."""

    def cells(self, name: str, shape: Shape, kind: Kind, titles: Sequence[str]) -> Cells:
        """An array's values, or a scalar's as one cell. `titles` name the indices."""
