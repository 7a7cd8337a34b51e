"""Operations with many arguments, taken in a few at a time so that a state holds one running value for each."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from xcd.compiler import nodes as n
from xcd.compiler.domain import Domain, integer_dtype
from xcd.compiler.evaluate import Column, dtype_of
from xcd.compiler.globals.base import Fold
from xcd.compiler.nodes import Node
from xcd.engines.diagram.rules import Addends, Local, sum_dtype

Columns = Mapping[Any, Column]


@dataclass(slots=True)
class _Part:
    """What one step adds to a sum, which is within `lo..hi`."""

    table: Column | None = None
    addends: list[tuple[int, Node]] = field(default_factory=list)
    lo: int = 0
    hi: int = 0


class _Linear(Fold):
    def __init__(self, node: Node | None, addends: Addends, local: Local, when: Mapping[Any, int]) -> None:
        """`when` gives the step of each node, and of each variable's index."""
        self.node = node
        self._dtype = sum_dtype(addends)
        tables, rest = local.split(addends)
        parts = {}
        for index, table in tables.items():
            entries = table.tolist()
            parts[when[index]] = _Part(table, [], min(entries), max(entries))
        for scale, arg in rest:
            part = parts.setdefault(when[arg], _Part())
            part.addends.append((scale, arg))
            part.lo += min(scale * arg.lo, scale * arg.hi)
            part.hi += max(scale * arg.lo, scale * arg.hi)
        self._parts = dict(sorted(parts.items()))
        self._last = max(parts)
        self.reads = {step: [arg for _, arg in part.addends] for step, part in self._parts.items()}

    def _added(self, step: int, columns: Columns, places: Column) -> Column:
        part = self._parts[step]
        total = np.zeros(len(places), self._dtype) if part.table is None else part.table[places]
        for scale, arg in part.addends:
            total += columns[arg].astype(self._dtype, copy=False) * scale
        return total


class Total(_Linear):
    """A sum's value. The running value counts from the least that it could be."""

    def __init__(self, node: n.Sum, local: Local, when: Mapping[Any, int]) -> None:
        super().__init__(node, list(zip(node.coefficients, node.args, strict=True)), local, when)
        self.size = sum(part.hi - part.lo for step, part in self._parts.items() if step != self._last) + 1
        self._least = node.constant + sum(part.lo for part in self._parts.values())
        self._result = dtype_of(node)

    def advance(self, step: int, before: Column | None, columns: Columns, places: Column) -> Column:
        total = self._added(step, columns, places) - self._parts[step].lo
        if before is not None:
            total += before
        if step != self._last:
            return total
        return np.asarray(total.astype(object if self._result is object else total.dtype) + self._least, self._result)


class Residue(_Linear):
    """`((constant + sum) % modulus) >> shift`."""

    def __init__(self, node: Node, form: tuple[Addends, int, int, int], local: Local, when: Mapping[Any, int]) -> None:
        addends, constant, self._modulus, self._shift = form
        super().__init__(node, [(scale % self._modulus, arg) for scale, arg in addends], local, when)
        self.size = self._modulus
        self._constant = constant % self._modulus
        self._result = dtype_of(node)

    def advance(self, step: int, before: Column | None, columns: Columns, places: Column) -> Column:
        total = self._added(step, columns, places)
        if self._modulus >= 2**60:
            total = total.astype(object)
        total = (total + (self._constant if before is None else before)) % self._modulus
        return np.right_shift(total, self._shift).astype(self._result) if step == self._last else total


class Test(_Linear):
    """Whether a sum is in `allowed`. The running value is 0 or 1 once that is settled, else 2 or more."""

    def __init__(
        self, node: Node | None, addends: Addends, allowed: Domain, local: Local, when: Mapping[Any, int]
    ) -> None:
        super().__init__(node, addends, local, when)
        least, most = sum(part.lo for part in self._parts.values()), sum(part.hi for part in self._parts.values())
        allowed &= Domain.between(least, most)
        edges = [edge for lo, hi in allowed.intervals for edge in (lo, hi + 1)]
        turns = [edge for edge in edges if least < edge <= most] or [least]
        self._edges: Column = np.array(edges, dtype=self._dtype)
        # For each step: the offsets of the running value before and after, and the bounds of what is still to come.
        self._frames: dict[int, tuple[int, int, int, int]] = {}
        self.size = 2
        lo = hi = before = 0
        for step, part in self._parts.items():
            lo, hi = lo + part.lo, hi + part.hi
            first, last = max(lo, turns[0] - (most - hi)), min(hi, turns[-1] - 1 - (least - lo))
            self._frames[step] = before, first - 2, least - lo, most - hi
            self.size = max(self.size, last - first + 3)
            before = first - 2
        self.bounds = (allowed.lo, allowed.hi) if allowed else (least, most)

    @property
    def offsets(self) -> list[int]:
        """After each step, what to add to an unsettled running value to get the sum so far."""
        return [frame[1] for frame in self._frames.values()]

    def local_parts(self) -> dict[int, Column] | None:
        """What each step adds for each of its values, if that is all there is and it fits a machine word."""
        if self._dtype is object or any(self.reads.values()):
            return None
        return {step: part.table for step, part in self._parts.items() if part.table is not None}

    def advance(self, step: int, before: Column | None, columns: Columns, places: Column) -> Column:
        old_offset, offset, least, most = self._frames[step]
        total = self._added(step, columns, places)
        if before is not None:
            total += before.astype(self._dtype, copy=False) + old_offset
        low = self._edges.searchsorted(total + least, "right")
        after = low & 1
        if least != most:
            after = np.where(low == self._edges.searchsorted(total + most, "right"), after, total - offset)
        if before is not None:
            after = np.where(before < 2, before, after)
        return after.astype(np.int64, copy=False) if step == self._last else after


class Largest(Fold):
    def __init__(self, node: n.Max, when: Mapping[Any, int]) -> None:
        self.node = self._max = node
        self.size = node.width
        self.reads = {}
        for arg in sorted((arg for arg in node.args if arg.lo != arg.hi), key=when.__getitem__):
            self.reads.setdefault(when[arg], []).append(arg)
        self._last = max(self.reads)
        self._dtype = integer_dtype(min(arg.lo for arg in node.args), node.hi)

    def advance(self, step: int, before: Column | None, columns: Columns, places: Column) -> Column:
        floor = self._max.lo
        best: Column = np.full(len(places), floor, self._dtype)
        if before is not None:
            best += before
        for arg in self.reads[step]:
            best = np.maximum(best, columns[arg])
        return best.astype(dtype_of(self._max)) if step == self._last else best - floor
