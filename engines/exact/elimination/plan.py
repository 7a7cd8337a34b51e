"""An order of elimination as batches of steps that have one shape and do not wait for each other."""

from __future__ import annotations

import math
from array import array
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from numpy.typing import NDArray

from xcd.compiler.budget import Budget
from xcd.compiler.tables.axes import Shape, Table
from xcd.compiler.tables.forms import Scope

# Larger messages are arrays of their own, and can be freed; they have negative addresses.
_LARGEST_POOLED = 2048
_CELLS_A_BATCH = 1 << 16


@dataclass(frozen=True)
class Operand:
    """The `columns` of a batch's inputs that all lie over the same `axes` of its clique, in that order."""

    clique: Shape
    axes: tuple[int, ...]
    columns: range

    @cached_property
    def own(self) -> Shape:
        return tuple([self.clique[axis] for axis in self.axes])

    @cached_property
    def size(self) -> int:
        return math.prod(self.own)

    @cached_property
    def spread(self) -> Shape:
        return tuple([length if axis in self.axes else 1 for axis, length in enumerate(self.clique)])

    @cached_property
    def _sorting(self) -> list[int]:
        return sorted(range(len(self.axes)), key=self.axes.__getitem__)

    def aligned(self, rows: Table) -> Table:
        """Flat tables, one a row, ready to broadcast against the clique."""
        return rows.reshape(-1, *self.own).transpose(0, *[1 + at for at in self._sorting]).reshape(-1, *self.spread)

    def flattened(self, aligned: Table) -> Table:
        ordered = aligned.reshape(-1, *[self.own[at] for at in self._sorting])
        return ordered.transpose(0, *[1 + self._sorting.index(at) for at in range(len(self.axes))]).reshape(
            -1, self.size
        )


@dataclass(frozen=True, slots=True)
class Batch:
    """Each row multiplies the tables at `inputs`, eliminates the first of its `variables`, and writes at `outputs`."""

    clique: Shape
    operands: tuple[Operand, ...]
    variables: NDArray[np.intp]
    inputs: NDArray[np.intp]
    outputs: NDArray[np.intp]


class Schedule:
    """Every table's axes follow the order of elimination, so no message is ever transposed.

    `roots` are the addresses of the one-cell tables whose product is the answer.
    """

    def __init__(
        self, offsets: Mapping[Scope, int], cells: int, sizes: Sequence[int], order: Sequence[int], budget: Budget
    ) -> None:
        rank = [0] * len(sizes)
        for at, variable in enumerate(order):
            rank[variable] = at
        rank_of, size_of = rank.__getitem__, sizes.__getitem__
        buckets: dict[int, list[tuple[Scope, int]]] = defaultdict(list)
        for scope, offset in offsets.items():
            if scope:
                buckets[min(scope, key=rank_of)].append((scope, offset))
        depth, roots = [0] * len(sizes), [offsets[()]]
        # The steps of each form, end to end: the output, the clique and the inputs.
        alike: dict[tuple[int, Shape, tuple[Scope, ...]], array[int]] = defaultdict(partial(array, "q"))
        self.pooled, self.unpooled, self.largest, self.most_alive = cells, 0, 1, 0
        alive, large = 0, dict[int, int]()
        for variable in order:
            budget.check_time()
            bucket = buckets.pop(variable)
            clique = sorted({other for scope, _ in bucket for other in scope}, key=rank_of)
            shape = tuple(map(size_of, clique))
            layouts, inputs = zip(*sorted([(tuple(map(clique.index, scope)), at) for scope, at in bucket]), strict=True)
            size = math.prod(shape[1:])
            self.largest = max(self.largest, size * shape[0])
            if size <= _LARGEST_POOLED:
                output, self.pooled = self.pooled, self.pooled + size
            else:
                output, self.unpooled = -1 - len(large), self.unpooled + size
                large[output] = size
            if len(clique) > 1:
                buckets[clique[1]].append((tuple(clique[1:]), output))
                depth[clique[1]] = max(depth[clique[1]], depth[variable] + 1)
            else:
                roots.append(output)
            alike[depth[variable], shape, layouts].extend((output, *clique, *inputs))
        self.roots = np.array(roots)
        self.batches: list[Batch] = []
        recipes: dict[tuple[Shape, tuple[Scope, ...]], tuple[Operand, ...]] = {}
        for (_, shape, layouts), steps in sorted(alike.items(), key=lambda item: item[0][0]):
            if (shape, layouts) not in recipes:
                recipes[shape, layouts] = _operands(shape, layouts)
            size, rows = math.prod(shape), np.array(steps, dtype=np.intp).reshape(-1, 1 + len(shape) + len(layouts))
            most = _CELLS_A_BATCH // size if size <= _LARGEST_POOLED else 1
            for start in range(0, len(rows), most):
                part, cut = rows[start : start + most], 1 + len(shape)
                self.batches.append(Batch(shape, recipes[shape, layouts], part[:, 1:cut], part[:, cut:], part[:, 0]))
                if size > _LARGEST_POOLED:
                    alive += large.get(rows[start, 0], 0)
                    self.most_alive = max(self.most_alive, alive)
                    alive -= sum([large.get(at, 0) for at in rows[start, cut:].tolist()])

    def memory(self, keep: bool) -> int:
        """The bytes of one pass that frees its messages, or of passes there and back."""
        if keep:
            return 8 * (3 * self.pooled + self.unpooled + self.most_alive + 5 * self.largest)
        return 8 * (2 * self.pooled + self.most_alive + 4 * self.largest)


def _operands(clique: Shape, layouts: Sequence[Scope]) -> tuple[Operand, ...]:
    """In an order of multiplication that keeps the running product small for as long as it can."""
    columns: dict[Scope, range] = {}
    for column, axes in enumerate(layouts):
        columns[axes] = range(columns[axes].start if axes in columns else column, column + 1)
    operands, covered = [], set[int]()
    while columns:
        axes = min(columns, key=lambda axes: math.prod([clique[axis] for axis in axes if axis not in covered]))
        covered.update(axes)
        operands.append(Operand(clique, axes, columns.pop(axes)))
    return tuple(operands)


class Store:
    """The tables of a pass, by address."""

    def __init__(self, plan: Schedule, tables: Table) -> None:
        self.pool = np.zeros(plan.pooled, dtype=tables.dtype)
        self.pool[: len(tables)] = tables
        self._large: dict[int, Table] = {}

    def read(self, addresses: NDArray[np.intp], size: int) -> Table:
        if len(addresses) > 1:
            return np.asarray(self.pool[addresses[:, None] + np.arange(size)])
        address = int(addresses[0])
        return self._large[address] if address < 0 else self.pool[None, address : address + size]

    def write(self, addresses: NDArray[np.intp], rows: Table) -> None:
        if len(addresses) > 1:
            self.pool[addresses[:, None] + np.arange(rows.shape[1])] = rows
        elif (address := int(addresses[0])) < 0:
            self._large[address] = rows
        else:
            self.pool[address : address + rows.size] = rows[0]

    def free(self, addresses: NDArray[np.intp]) -> None:
        if len(addresses) == 1:
            for address in addresses.ravel().tolist():
                self._large.pop(address, None)
