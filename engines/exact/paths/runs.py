"""The table of pairs of two variables, run-length encoded without visiting each pair.

A row is a value of the left variable, and a column a value of the right one. Interval arithmetic settles long stretches
of a row at once, and only those that it leaves open are cut finer.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from xcd.compiler import nodes as n
from xcd.compiler.bounds import to_float
from xcd.compiler.budget import Budget
from xcd.compiler.domain import integer_dtype
from xcd.compiler.evaluate import Column, Evaluator, as_floats, compute, dtype_of
from xcd.compiler.nodes import Node, Var, walk
from xcd.dsl.errors import OutOfBudget

Places = NDArray[np.intp]

# A function of one variable that has at most this many values sorts the variable's values into a few groups.
FEW_VALUES = 4
_BRANCHING = 4
_STRETCHES_AT_ONCE = 1 << 16
_BYTES_A_RUN = 200


class Runs(NamedTuple):
    """Columns `start..stop - 1` of a `row`. `values` has an array for each condition, which is constant along a run."""

    row: Places
    start: Places
    stop: Places
    values: list[Column]

    def chosen(self, which: NDArray[np.bool_] | Places) -> Runs:
        return Runs(self.row[which], self.start[which], self.stop[which], [column[which] for column in self.values])


class Bounds(NamedTuple):
    lo: Column
    hi: Column


class PairTable:
    """Some rules and conditions on two variables, ready to be bounded along stretches of rows."""

    def __init__(self, left: Var, right: Var, rules: Sequence[Node], conditions: Sequence[Node]) -> None:
        self._rules, self._conditions = rules, conditions
        reads: dict[Node, frozenset[Node]] = {}
        for node in walk([*rules, *conditions]):
            reads[node] = frozenset([node] if isinstance(node, Var) else ()).union(*[reads[arg] for arg in node.args])
        nodes = walk([*rules, *conditions], stop=lambda node: len(reads[node]) < 2)
        self._coupled = [node for node in nodes if len(reads[node]) == 2]
        self._by_row = _tabulated([node for node in nodes if right not in reads[node]], left)
        self._by_column = _tabulated([node for node in nodes if reads[node] == {right}], right)
        self._columns = right.domain.size

    def column_order(self) -> Places:
        """An order of the right variable's values under which runs are long: by group, then by what is compared."""
        groups = [column for node, column in self._by_column.items() if not node.real and node.width <= FEW_VALUES]
        compared = np.zeros(self._columns)
        if first_sum := next((node for node in self._coupled if isinstance(node, n.Sum)), None):
            for coefficient, arg in zip(first_sum.coefficients, first_sum.args, strict=True):
                if arg in self._by_column:
                    compared += to_float(coefficient) * np.nan_to_num(as_floats(self._by_column[arg]))
        return np.lexsort([np.unique(key, return_inverse=True)[1] for key in (compared, *groups)])

    def runs(self, rows: Places, order: Places, budget: Budget) -> Runs:
        """The longest runs of `rows` along which the rules hold and no condition changes. Columns are in `order`."""
        by_column = {node: column[order] for node, column in self._by_column.items()}
        # For each length of stretch, the bounds of each function of the right variable on each such stretch.
        lengths = [1]
        while lengths[-1] < self._columns:
            lengths.append(lengths[-1] * _BRANCHING)
        extremes = {length: _extremes(by_column, np.arange(0, self._columns, length)) for length in lengths}

        found: list[Runs] = []
        held = 0
        waiting = [(lengths[-1], rows, np.zeros_like(rows))]
        while waiting:
            budget.check_time()
            length, row, start = waiting.pop()
            bounds = self._bounds(row, start // length, extremes[length], length)
            possible, settled = np.ones(len(row), dtype=bool), np.ones(len(row), dtype=bool)
            for rule in self._rules:
                possible &= bounds[rule].hi != 0
                settled &= bounds[rule].lo != 0
            for condition in self._conditions if length > 1 else ():
                settled &= bounds[condition].lo == bounds[condition].hi
            values = [bounds[condition].lo for condition in self._conditions]
            found.append(_joined(Runs(row, start, np.minimum(start + length, self._columns), values).chosen(settled)))
            held += len(found[-1].row)
            if held * (_BYTES_A_RUN + 8 * len(values)) > budget.memory:
                raise OutOfBudget("the step between two neighbours has too little structure for the memory limit")

            unsettled, finer = possible & ~settled, length // _BRANCHING
            row = row[unsettled].repeat(_BRANCHING)
            start = (start[unsettled, None] + finer * np.arange(_BRANCHING)).ravel()
            row, start = row[start < self._columns], start[start < self._columns]
            for at in range(0, len(row), _STRETCHES_AT_ONCE):
                waiting.append((finer, row[at : at + _STRETCHES_AT_ONCE], start[at : at + _STRETCHES_AT_ONCE]))

        row_parts, starts, stops, columns = zip(*found, strict=True)
        values = [np.concatenate(parts) for parts in zip(*columns, strict=True)]
        runs = Runs(np.concatenate(row_parts), np.concatenate(starts), np.concatenate(stops), values)
        return _joined(runs.chosen(np.argsort(runs.row * self._columns + runs.start)))

    def _bounds(self, row: Places, stretch: Places, extremes: dict[Node, Bounds], length: int) -> dict[Node, Bounds]:
        bounds = {node: Bounds(lo[stretch], hi[stretch]) for node, (lo, hi) in extremes.items()}
        for node, column in self._by_row.items():
            bounds[node] = Bounds(column[row], column[row])
        for node in self._coupled:
            if length > 1:
                bounds[node] = _bounded(node, [bounds[arg] for arg in node.args], len(row))
            else:
                value = compute(node, [bounds[arg].lo for arg in node.args], len(row))
                bounds[node] = Bounds(value, value)
        return bounds


def _tabulated(nodes: Sequence[Node], variable: Var) -> dict[Node, Column]:
    values = variable.domain.values()
    return dict(zip(nodes, Evaluator(nodes).given({variable: values}, len(values)), strict=True))


def _extremes(columns: dict[Node, Column], starts: Places) -> dict[Node, Bounds]:
    return {
        node: Bounds(np.minimum.reduceat(column, starts), np.maximum.reduceat(column, starts))
        for node, column in columns.items()
    }


def _bounded(node: Node, args: Sequence[Bounds], count: int) -> Bounds:
    """Bounds on a node from those on its arguments."""
    lows, highs = [arg.lo for arg in args], [arg.hi for arg in args]
    if isinstance(node, n.Max | n.And | n.Or):
        return Bounds(compute(node, lows, count), compute(node, highs, count))
    if isinstance(node, n.Not):
        return Bounds(1 - highs[0], 1 - lows[0])
    if isinstance(node, n.Sum) and not node.real:
        ends = [arg if coefficient > 0 else arg[::-1] for coefficient, arg in zip(node.coefficients, args, strict=True)]
        lo, hi = (compute(node, side, count) for side in zip(*ends, strict=True))
        return Bounds(np.maximum(lo, node.lo), np.minimum(hi, node.hi))
    if isinstance(node, n.Product | n.FloorDiv) and not node.real:
        corners = [compute(node, corner, count) for corner in itertools.product(*args)]
        return Bounds(np.maximum(np.min(corners, axis=0), node.lo), np.minimum(np.max(corners, axis=0), node.hi))
    if isinstance(node, n.Within):
        allowed = node.allowed
        edges: Column = np.array(
            [(lo, hi + 1) for lo, hi in allowed.intervals], integer_dtype(allowed.lo, allowed.hi)
        ).ravel()
        constant = edges.searchsorted(lows[0], "right") == edges.searchsorted(highs[0], "right")
    else:
        constant = np.logical_and.reduce([arg.lo == arg.hi for arg in args])
    value = compute(node, lows, count)
    least, most = np.array([node.lo, node.hi], dtype=dtype_of(node))[:, None]
    return Bounds(np.where(constant, value, least), np.where(constant, value, most))


def _joined(runs: Runs) -> Runs:
    """Makes one run of each that are listed in a row, touch, and agree."""
    begins = np.ones(len(runs.row), dtype=bool)
    begins[1:] = (runs.row[1:] != runs.row[:-1]) | (runs.start[1:] != runs.stop[:-1])
    for column in runs.values:
        begins[1:] |= column[1:] != column[:-1]
    return runs.chosen(begins)._replace(stop=runs.stop[np.roll(begins, -1)])
