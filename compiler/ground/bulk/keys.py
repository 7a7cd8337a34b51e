"""Finding many integers, labels or tuples of them at once, by sorting."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from xcd.compiler.domain import integer_dtype
from xcd.compiler.ground.bulk.columns import Column, Integers, Mask, remembered
from xcd.compiler.ground.values import Array


class Key(NamedTuple):
    """A column of integers, or of labels by their numbers."""

    numbers: Integers
    is_label: bool

    def take(self, rows: Integers) -> Key:
        return Key(self.numbers[rows], self.is_label)


class Labels:
    """Numbers for labels. They are not the model's codes, whose order must not depend on how a loop was grounded."""

    def __init__(self) -> None:
        self._numbers: dict[str, int] = {}

    def keys(self, columns: Sequence[Column]) -> list[Key] | None:
        """The columns as keys, with tuples spread out; None unless each is all integers or all labels."""
        keys = []
        for column in columns:
            for part in column.parts() or [column]:
                if part.pool is None and part.codes.dtype != bool:
                    keys.append(Key(part.codes, is_label=False))
                elif part.pool is not None and (numbers := self._of_pool(part.pool)) is not None:
                    keys.append(Key(numbers[part.codes], is_label=True))
                else:
                    return None
        return keys

    def _of_pool(self, pool: Array) -> Integers | None:
        def number() -> Integers | None:
            if not all(type(cell) is str for cell in pool.cells):
                return None
            return np.array([self._numbers.setdefault(cell, len(self._numbers)) for cell in pool.cells])

        return remembered(pool, "label numbers", number)


def alike(these: Sequence[Key], those: Sequence[Key]) -> bool:
    """Whether two rows of keys can be compared."""
    return [key.is_label for key in these] == [key.is_label for key in those]


class Runs(NamedTuple):
    """For each of some rows, the `count` consecutive integers from `start`."""

    starts: Integers
    counts: Integers

    def spread(self, first: int, last: int) -> tuple[Integers, Integers]:
        """With all runs end to end, the row and the integer at each place from `first` up to `last`."""
        ends = np.cumsum(self.counts)
        places = np.arange(first, last)
        rows = np.searchsorted(ends, places, side="right")
        return rows, places + (self.starts - ends + self.counts)[rows]

    @property
    def total(self) -> int:
        return int(self.counts.sum())


class SortedIndex:
    """An index on one or more rows of keys. `order` lists the rows with equal ones together."""

    def __init__(self, keys: Sequence[Key]) -> None:
        self.keys = keys
        self._bounds = [(int(key.numbers.min()), int(key.numbers.max())) for key in keys]
        self._dtype = integer_dtype(0, math.prod(hi - lo + 1 for lo, hi in self._bounds))
        packed = self._packed(keys)
        self.order = np.argsort(packed, kind="stable")
        self._sorted = packed[self.order]

    def matches(self, keys: Sequence[Key]) -> Runs:
        """For each row of `keys`, the run of `order` that equals it."""
        packed = self._packed(keys)
        starts = self._sorted.searchsorted(packed, side="left")
        return Runs(starts, self._sorted.searchsorted(packed, side="right") - starts)

    def find(self, keys: Sequence[Key]) -> tuple[Integers, Mask]:
        """For each row of `keys`, a row that equals it, and whether there is one."""
        packed = self._packed(keys)
        places = np.minimum(self._sorted.searchsorted(packed), len(self._sorted) - 1)
        return self.order[places], self._sorted[places] == packed

    def _packed(self, keys: Sequence[Key]) -> Integers:
        """Each row as one integer, or -1 if it is out of bounds."""
        packed: Integers = np.zeros(len(keys[0].numbers), dtype=self._dtype)
        inside = np.ones(len(packed), dtype=bool)
        for (numbers, _), (lo, hi) in zip(keys, self._bounds, strict=True):
            inside &= (numbers >= lo) & (numbers <= hi)
            packed = packed * (hi - lo + 1) + (numbers - lo).astype(self._dtype, copy=False)
        return np.where(inside, packed, -1)
