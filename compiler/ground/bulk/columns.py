"""The values that an expression takes over many steps of a loop."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from xcd.compiler.domain import integer_dtype
from xcd.compiler.ground.values import Array, FiniteSet, Scope, Value, VariableCells
from xcd.compiler.shapes import Shape
from xcd.dsl import tree

Integers = NDArray[Any]
Mask = NDArray[np.bool_]
T = TypeVar("T")

SCALARS = frozenset({bool, int, Fraction, float, str})
_LARGEST = 1 << 62


@dataclass(frozen=True, slots=True)
class Column:
    """A value for each step: `codes` are the integers or truth values themselves, or else positions in `pool`.

    A step has `failed` if its value could not be worked out. Its code is then valid, but means nothing.
    """

    codes: Integers
    failed: Mask
    pool: Array | None = None

    @staticmethod
    def plain(codes: Integers) -> Column:
        return Column(codes, np.zeros(len(codes), dtype=bool))

    @staticmethod
    def of(values: Sequence[Value]) -> Column:
        if isinstance(values, range) and max(abs(values.start), abs(values.stop)) < _LARGEST:
            return Column.plain(np.arange(values.start, values.stop))
        types = set(map(type, values))
        if types == {bool}:
            return Column.plain(np.array(values, dtype=bool))
        if types <= {int} and integer_dtype(min(values, default=0), max(values, default=0)) is not object:
            return Column.plain(np.array(values, dtype=np.int64))
        if not types <= SCALARS:
            return _pooled(np.arange(len(values)), values)
        # `true`, 1 and 1.0 are equal in Python, but are different values here.
        places: dict[tuple[type, Value], int] = {}
        codes = [places.setdefault((type(value), value), len(places)) for value in values]
        return _pooled(np.array(codes), [value for _, value in places])

    def __len__(self) -> int:
        return len(self.codes)

    def take(self, rows: Integers) -> Column:
        return Column(self.codes[rows], self.failed[rows], self.pool)

    def failing(self, failed: Mask) -> Column:
        return Column(self.codes, self.failed | failed, self.pool)

    def at(self, row: int) -> Value:
        code = self.codes[row].item()
        return code if self.pool is None else self.pool.at(code)

    def values(self) -> list[Value]:
        codes: list[Value] = self.codes.tolist()
        if self.pool is None:
            return codes
        return list(map(self.pool.cells.__getitem__ if isinstance(self.pool.cells, list) else self.pool.at, codes))

    def parts(self) -> list[Column] | None:
        """A column for each place, if the values are tuples of one length."""
        pool = self.pool
        parts = remembered(pool, "parts", lambda: _parts(pool.cells)) if pool else None
        return parts and [part.take(self.codes).failing(self.failed) for part in parts]


def _pooled(codes: Integers, cells: Any) -> Column:
    return replace(Column.plain(codes), pool=Array("", Shape((range(len(cells)),)), cells))


def _parts(cells: Sequence[Value]) -> list[Column] | None:
    if type(cells[0]) is not tuple or set(map(type, cells)) != {tuple} or len(set(map(len, cells))) > 1:
        return None
    return [Column.of([cell[place] for cell in cells]) for place in range(len(cells[0]))]


def remembered(owner: Array | FiniteSet, key: Any, compute: Callable[[], T]) -> T:
    """Something about an array or a set that is worked out once."""
    if key not in owner.memo:
        owner.memo[key] = compute()
    found: T = owner.memo[key]
    return found


def members_of(collection: Array | FiniteSet) -> Column:
    """An array's cells or a set's members, in order."""
    if isinstance(collection, FiniteSet):
        return remembered(collection, "column", lambda: Column.of(collection.members))
    return remembered(collection, "column", lambda: _cells(collection))


def _cells(array: Array) -> Column:
    cells = array.cells
    if array.is_param or isinstance(cells, VariableCells):
        return replace(Column.plain(np.arange(len(cells))), pool=array)
    if not isinstance(cells, np.ndarray):
        return Column.of(cells)
    if cells.dtype == np.float64:
        distinct, codes = np.unique(cells, return_inverse=True)
        return _pooled(codes, distinct)
    return Column.plain(cells) if cells.dtype in (np.int64, np.bool_) else Column.of(array.values())


@dataclass(frozen=True)
class Batch:
    """Consecutive steps of a loop. Names that change from step to step are `columns`; the others are in `scope`."""

    count: int
    scope: Scope
    columns: dict[str, Column] = field(default_factory=dict)
    # How many calls deep the expression at hand stands.
    depth: int = 0

    @staticmethod
    def joined(parts: Sequence[Batch]) -> Batch | None:
        """Batches of one loop end to end, unless a name's pools differ."""
        columns = {}
        for name, first in parts[0].columns.items():
            pieces = [part.columns[name] for part in parts]
            if any(piece.pool is not first.pool or piece.codes.dtype != first.codes.dtype for piece in pieces):
                return None
            codes, failed = np.concatenate([p.codes for p in pieces]), np.concatenate([p.failed for p in pieces])
            columns[name] = Column(codes, failed, first.pool)
        return replace(parts[0], count=sum(part.count for part in parts), columns=columns)

    def varies(self, syntax: tree.Expr | tree.Loop) -> bool:
        return not syntax.names_read.isdisjoint(self.columns)

    def take(self, rows: Integers) -> Batch:
        columns = {name: column.take(rows) for name, column in self.columns.items()}
        return Batch(len(rows), self.scope, columns, self.depth)


def distinct_rows(columns: Sequence[Integers], count: int) -> tuple[Integers, Integers]:
    """Where each distinct row first stands, and for every row which of those it is."""
    key, span = np.zeros(count, dtype=np.int64), 1
    for column in columns:
        lo, hi = int(column.min()), int(column.max())
        if span * (hi - lo + 1) >= _LARGEST:
            key, column = (np.unique(wide, return_inverse=True)[1] for wide in (key, column))
            span, lo, hi = count, 0, count - 1
        key, span = key * (hi - lo + 1) + (column - lo), span * (hi - lo + 1)
    if span == 1:
        return key[:1], key
    _, first, which = np.unique(key, return_index=True, return_inverse=True)
    return first, which


def size_of(values: Integers | int) -> int:
    return abs(values) if isinstance(values, int) else int(np.abs(values).max(initial=0))


def checked_sum(a: Integers, b: Integers) -> Integers:
    """Raises `OverflowError` where NumPy might wrap."""
    if size_of(a) + size_of(b) >= _LARGEST:
        raise OverflowError
    return np.asarray(a + b)


def checked_product(a: Integers, b: Integers | int) -> Integers:
    """Raises `OverflowError` where NumPy might wrap."""
    if math.prod(max(1, size_of(factor)) for factor in (a, b)) >= _LARGEST:
        raise OverflowError
    return np.asarray(a * b)
