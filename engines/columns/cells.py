"""Numbers for the pairs of a variable and one of its values."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from xcd.compiler.domain import Domain
from xcd.compiler.evaluate import Assignments, Column

Indices = NDArray[np.intp]
Reals = NDArray[np.float64]
Mask = NDArray[np.bool_]


class Cells:
    """A variable's cells follow one another, from `starts[index]`. The last, `blank`, stands for nothing."""

    def __init__(self, domains: Sequence[Domain]) -> None:
        sizes = [domain.size for domain in domains]
        self.starts: Indices = np.cumsum([0, *sizes])
        self.values: Column = np.concatenate([domain.values() for domain in domains])
        self.variable: Indices = np.repeat(np.arange(len(sizes)), sizes)
        self.blank = len(self.values)
        self.count = self.blank + 1

    def span(self, index: int) -> slice:
        return slice(self.starts[index], self.starts[index + 1])

    def of_values(self, index: int, values: Column) -> Indices:
        return np.asarray(self.starts[index] + self.values[self.span(index)].searchsorted(values))

    def of_row(self, row: Assignments) -> Indices:
        return np.flatnonzero(self.values == row[self.variable])

    def row(self, taken: Indices) -> Assignments:
        """The assignment that takes these cells, one of each variable."""
        return self.values.take(np.sort(taken[taken != self.blank]))
