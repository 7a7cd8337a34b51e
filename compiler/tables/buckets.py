"""Mini-buckets: elimination with tables of a capped size, which bounds the best score or log Z from above.

A bucket that would pass the cap is split, and the variable is eliminated from each part by itself (Dechter and Rish,
2003). For log Z each of k parts takes a power sum of weight 1/k, which by Hölder's inequality is again a bound (Liu
and Ihler, 2011). The messages that result bound what every partial assignment can still come to.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from xcd.compiler.bounds import to_float
from xcd.compiler.budget import Budget
from xcd.compiler.model import GroundModel, Theta
from xcd.compiler.tables.axes import Shape, Table, collapse, combine
from xcd.compiler.tables.factors import FactorGraph
from xcd.compiler.tables.forms import Scope
from xcd.compiler.tables.orders import OrderSearch
from xcd.dsl.errors import Unsupported

_SECONDS_A_CELL, _SECONDS_A_TABLE = 1.5e-8, 4e-5
# Any order will do whose exact tables can still be compared as doubles.
_MOST_CELLS = 1e200
# The exponential of less than this is slow to compute, and rounding it up keeps a bound.
_LEAST_EXPONENT = -80.0
_MOST_ROUNDING = 1e-4


class Placed(NamedTuple):
    """A table in the pool. Its axes are the variables at these `depths`."""

    depths: Scope
    address: int


class MiniBucket(NamedTuple):
    """The `message` is over the clique less its first variable. Both run from the deepest variable up."""

    clique: Scope
    tables: list[Placed]
    message: Placed


class Index(NamedTuple):
    """Tables by depth, for compiled code: those of a depth are at `records[starts[depth] : starts[depth + 1]]`.

    A record is the table's address, the stride of this depth's variable, a number of others, and the depth and the
    stride of each.
    """

    starts: NDArray[np.int64]
    records: NDArray[np.int64]


def assignment_order(graph: FactorGraph, budget: Budget, thorough: bool = False) -> list[int]:
    """The variables in the reverse of a good order of elimination."""
    search = OrderSearch(graph.offsets, graph.sizes, _MOST_CELLS, budget)
    order = search.improve() if thorough else search.best
    if order.cells == math.inf:
        return [variable for variable, size in enumerate(graph.sizes) if size > 1]
    return order.variables[::-1]


def rounding_error(model: GroundModel, theta: Theta) -> float:
    """How far the order of its additions may move a score or a bound. Raises `Unsupported` where that would matter."""
    size = 1.0
    for term in model.terms:
        if weight := float(abs(term.weights(theta)).max()):
            if term.value.real and not math.isfinite(term.value.hi - term.value.lo):
                raise Unsupported(f"the factor {term.origin} has no finite bounds, which mini-buckets need")
            size += weight * to_float(max(-term.value.lo, term.value.hi))
    error = float(np.finfo(float).eps) * (len(model.terms) + len(model.variables) + 1) * size
    if not error <= _MOST_ROUNDING:
        raise Unsupported("the factors can be so large that rounding would spoil the bounds of mini-buckets")
    return error


class MiniBuckets:
    """The plan for tables of up to `cap` cells. Variables are assigned in `order`, and eliminated in its reverse.

    `order[i]` is at depth `i + 1`. Depth 0 is a variable of one value, whose bucket has the constants.
    """

    def __init__(self, graph: FactorGraph, order: Sequence[int], cap: float, budget: Budget) -> None:
        self.graph, self.order = graph, order
        self.sizes = [1, *(graph.sizes[variable] for variable in order)]
        self.depths = {variable: depth for depth, variable in enumerate(order, 1)}
        self._tables = self.by_depth(graph.offsets)
        self._buckets: list[list[MiniBucket]] = [[] for _ in self.sizes]
        self.pooled, self.cells = graph.cells, 0
        for depth in reversed(range(len(self.sizes))):
            budget.check_time()
            for members, tables in self._split(depth, cap):
                clique = tuple(sorted(members, reverse=True))
                message = Placed(clique[1:], self.pooled)
                self._buckets[depth].append(MiniBucket(clique, tables, message))
                self.pooled += self._cells(message.depths)
                self.cells += self._cells(clique)
                if depth:
                    self._tables[max(message.depths, default=0)].append(message)
        self.splits = sum(len(bucket) - 1 for bucket in self._buckets)
        self.largest = max(self._cells(part.clique) for bucket in self._buckets for part in bucket)

    @property
    def seconds(self) -> float:
        """What `fill` costs, in nominal seconds."""
        return _SECONDS_A_CELL * self.cells + _SECONDS_A_TABLE * sum(map(len, self._tables))

    @property
    def memory(self) -> int:
        """The bytes that `fill` needs."""
        widest = max(sum(self._cells(part.clique) for part in bucket) for bucket in self._buckets)
        return 8 * (self.pooled + widest + 4 * self.largest)

    def by_depth(self, offsets: Mapping[Scope, int]) -> list[list[Placed]]:
        """Each table at the depth where the last of its variables gets a value."""
        placed: list[list[Placed]] = [[] for _ in self.sizes]
        for scope, address in offsets.items():
            depths = tuple([self.depths[variable] for variable in scope])
            placed[max(depths, default=0)].append(Placed(depths, address))
        return placed

    def index(self, tables: Sequence[Sequence[Placed]]) -> Index:
        starts, records = [0], list[int]()
        for depth, own in enumerate(tables):
            for depths, address in own:
                strides, stride = {}, 1
                for other in reversed(depths):
                    strides[other], stride = stride, stride * self.sizes[other]
                records += [address, strides.pop(depth, 0), len(strides)]
                records += [number for pair in strides.items() for number in pair]
            starts.append(len(records))
        return Index(np.array(starts, dtype=np.int64), np.array(records, dtype=np.int64))

    @cached_property
    def incoming(self) -> Index:
        """What a value adds to the bound of a partial assignment: the tables and messages in its bucket."""
        return self.index(self._tables)

    @cached_property
    def outgoing(self) -> Index:
        """What those take the place of: the messages that its bucket sent."""
        return self.index([[part.message for part in bucket] for bucket in self._buckets])

    def picks(self, values: Table) -> Table:
        """From rows of places by depth, a row of places for each variable of the graph."""
        picks = np.zeros((len(self.graph.sizes), len(values)), dtype=values.dtype)
        picks[list(self.order)] = values.T[1:]
        return picks

    def fill(self, log_tables: Table, maximise: bool, budget: Budget) -> NDArray[np.float64]:
        """The pool of tables and messages. Its last cell is the bound: on the best score, or else on log Z."""
        pool = np.empty(self.pooled)
        pool[: len(log_tables)] = log_tables
        for bucket in reversed(self._buckets):
            budget.check_time()
            sums = [self._sum(part, pool) for part in bucket]
            if len(bucket) > 1:
                sums = self._matched(bucket, sums, maximise)
            for part, table in zip(bucket, sums, strict=True):
                budget.check_time()
                rows = table.reshape(len(table), -1)
                message = rows.max(axis=0) if maximise else _power_sum(rows, len(bucket))
                pool[part.message.address : part.message.address + message.size] = message
        return pool

    def _cells(self, depths: Sequence[int] | set[int]) -> int:
        return math.prod(map(self.sizes.__getitem__, depths))

    def _split(self, depth: int, cap: float) -> list[tuple[set[int], list[Placed]]]:
        """Large tables go first, each to the part that it makes grow the least."""
        parts: list[tuple[set[int], list[Placed]]] = []
        for table in sorted(self._tables[depth], key=lambda table: -self._cells(table.depths)):
            growths = [self._cells(set(table.depths) - members) for members, _ in parts]
            roomy = [
                at for at, growth in enumerate(growths) if growth == 1 or growth * self._cells(parts[at][0]) <= cap
            ]
            if roomy:
                members, tables = parts[min(roomy, key=growths.__getitem__)]
                members.update(table.depths)
                tables.append(table)
            else:
                parts.append(({depth, *table.depths}, [table]))
        return parts or [({depth}, [])]

    def _shape(self, clique: Scope, depths: Scope | set[int]) -> Shape:
        return tuple([self.sizes[depth] if depth in depths else 1 for depth in clique])

    def _sum(self, part: MiniBucket, pool: Table) -> Table:
        """Small tables first, so that the running sum stays small for as long as it can."""
        aligned = []
        for depths, address in reversed(part.tables):
            table = pool[address : address + self._cells(depths)].reshape([self.sizes[depth] for depth in depths])
            axes = sorted(range(len(depths)), key=depths.__getitem__, reverse=True)
            aligned.append(table.transpose(axes).reshape(self._shape(part.clique, depths)))
        return functools.reduce(functools.partial(combine, np.add), aligned or [np.zeros(1)])

    def _matched(self, bucket: Sequence[MiniBucket], sums: Sequence[Table], maximise: bool) -> list[Table]:
        """The same total, moved between the parts so that they agree on the variables that all of them have."""
        shared = set(bucket[0].clique).intersection(*(part.clique for part in bucket))
        shapes = [self._shape(part.clique, shared) for part in bucket]
        margins = [
            _margin(table, shape, 0 if maximise else len(bucket)).ravel()
            for table, shape in zip(sums, shapes, strict=True)
        ]
        mean = np.mean(margins, axis=0)
        possible = mean > -np.inf
        shifts = [np.subtract(mean, own, out=np.full(len(mean), -np.inf), where=possible) for own in margins]
        return [
            combine(np.add, table, shift.reshape(shape))
            for table, shift, shape in zip(sums, shifts, shapes, strict=True)
        ]


def _power_sum(rows: Table, power: int) -> Table:
    """The log of (the sum down each column of exp(entry) ** power) ** (1 / power)."""
    top = rows.max(axis=0)
    scaled = rows - np.maximum(top, np.finfo(float).min)
    scaled *= power
    np.exp(np.maximum(scaled, _LEAST_EXPONENT, out=scaled), out=scaled)
    return np.asarray(top + np.log(scaled.sum(axis=0)) / power)


def _margin(table: Table, shape: Shape, power: int) -> Table:
    """About the power sum onto `shape`, or with a `power` of 0 the maximum. Minus infinity only where all are."""
    if not power:
        return np.asarray(table.max(axis=tuple([at for at, length in enumerate(shape) if length == 1])))
    top = max(float(table.max()), float(np.finfo(float).min))
    scaled = table - top
    scaled *= power
    np.exp(np.maximum(scaled, _LEAST_EXPONENT, out=scaled), out=scaled)
    scaled *= table > -np.inf
    with np.errstate(divide="ignore"):
        return np.asarray(top + np.log(collapse(scaled, shape)) / power)
