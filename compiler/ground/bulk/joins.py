"""The steps that a `where` can let through, found by an index and not by trying every one."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from xcd.compiler.ground.bulk import operations
from xcd.compiler.ground.bulk.columns import Batch, Column, Integers, T, remembered
from xcd.compiler.ground.bulk.keys import Key, Runs, SortedIndex, alike
from xcd.compiler.ground.bulk.vectorise import Vectoriser
from xcd.compiler.ground.values import FiniteSet, Value
from xcd.dsl import tree

# More pairs than this are scanned, which holds only a few of them at a time.
_MOST_PAIRS = 1 << 24


@dataclass
class Members:
    """What one binder walks, and the column of each name that it binds."""

    items: Column
    columns: dict[str, Column]
    # An inner loop runs again and again over the same members, so their indexes are kept, with what they read.
    memo: dict[Any, tuple[list[Value], Any]] = field(default_factory=dict)


class Candidates(NamedTuple):
    """Outside `pairs` a condition is false, and no fault; None stands for all pairs. If `safe`, it is never a fault.

    A pair is `row * len(members) + member`, and they ascend.
    """

    pairs: Integers | None
    safe: bool


_UNKNOWN = Candidates(None, safe=False)
_ALL = Candidates(None, safe=True)


class _NoJoin(Exception):
    pass


def same_value(a: Value, b: Value) -> bool:
    """A quick test, which may miss that two values are equal."""
    if a is b or type(a) is not type(b):
        return a is b
    if isinstance(a, FiniteSet):
        return all(isinstance(run, range) for run in a.runs) and a.runs == b.runs
    return type(a) in (int, str) and a == b


@dataclass
class Join:
    """Pairs the steps of the binders so far, `left`, with the `members` of the next. `later` names are still unbound.

    A step is skipped only if walking it could not have raised a fault, so faults are those of a plain scan.
    """

    vectoriser: Vectoriser
    left: Batch
    members: Members
    later: frozenset[str]

    def candidates(self, condition: tree.Expr) -> Candidates:
        if isinstance(condition, tree.Logic) and condition.op == "and":
            return self._all_of(condition.operands)
        if isinstance(condition, tree.Logic) and condition.op == "or":
            options = [self.candidates(operand) for operand in condition.operands]
            pairs = [option.pairs for option in options if option.pairs is not None]
            union = np.unique(np.concatenate(pairs)) if len(pairs) == len(options) else None
            return Candidates(union, all(option.safe for option in options))
        if not condition.names_read.isdisjoint(self.later):
            return _UNKNOWN
        try:
            return self._test(condition)
        except _NoJoin:
            return _UNKNOWN

    def _all_of(self, conditions: Sequence[tree.Expr]) -> Candidates:
        fewest = None
        for condition in conditions:
            pairs, safe = self.candidates(condition)
            if pairs is not None and (fewest is None or len(pairs) < len(fewest)):
                fewest = pairs
            if not safe:
                return Candidates(fewest, safe=False)
        return Candidates(fewest, safe=True)

    def _test(self, condition: tree.Expr) -> Candidates:
        is_one_sided = not self._reads_members(condition) or self._reads_members_only(condition)
        if is_one_sided and not (isinstance(condition, tree.Comparison) and self._has_both_sides(condition)):
            return _ALL if self._column(condition).codes.dtype == bool else _UNKNOWN
        if not isinstance(condition, tree.Comparison):
            return _UNKNOWN
        if condition.ops in (("in",), ("not in",)):
            pairs = self._in_relation(*condition.operands)
            return Candidates(pairs, safe=True) if condition.ops == ("in",) else _ALL
        if condition.ops == ("==",):
            return Candidates(self._equal(*condition.operands), safe=True)
        samples = [self._column(operand).take(np.arange(1)) for operand in condition.operands]
        labels = self.vectoriser.labels
        return _UNKNOWN if operations.comparable(labels, condition.ops, samples) is None else _ALL

    def _has_both_sides(self, test: tree.Comparison) -> bool:
        """Whether it holds the members against a name from outside, such as that of an enclosing loop."""
        sides = tree.tuple_items(test.operands[0]) if test.ops[0] in ("in", "not in") else test.operands
        outside = [side for side in sides if side.names_read and not self._reads_members(side)]
        return bool(outside) and self._reads_members(test)

    def _equal(self, a: tree.Expr, b: tree.Expr) -> Integers | None:
        outer, inner = (b, a) if self._reads_members(a) else (a, b)
        if self._reads_members(outer) or isinstance(a, tree.TupleOf) != isinstance(b, tree.TupleOf):
            raise _NoJoin
        index, keys = self._member_index(tree.tuple_items(inner)), self._keys(tree.tuple_items(outer))
        if not alike(keys, index.keys):
            raise _NoJoin
        return self._pairs(np.arange(self.left.count), index, keys)

    def _in_relation(self, subject: tree.Expr, collection: tree.Expr) -> Integers | None:
        """Two joins: from the left to the relation's tuples, and from those to the members."""
        if self.left.varies(collection) or self._reads_members(collection) or not isinstance(subject, tree.TupleOf):
            raise _NoJoin
        relation = self.vectoriser.constant(collection, self.left.scope)
        if not isinstance(relation, FiniteSet):
            raise _NoJoin
        whole = operations.set_index(self.vectoriser.labels, relation)
        if whole is None or len(whole.keys) != len(subject.items) or len(whole.keys) < 2:
            raise _NoJoin
        inner = tuple(at for at, part in enumerate(subject.items) if self._reads_members(part))
        outer = tuple(at for at in range(len(subject.items)) if at not in inner)
        if not outer:
            raise _NoJoin
        member_index = self._member_index(tuple(subject.items[at] for at in inner))
        tuple_index = remembered(relation, ("index", outer), lambda: SortedIndex([whole.keys[at] for at in outer]))
        keys = self._keys([subject.items[at] for at in outer])
        if not alike(keys, tuple_index.keys) or not alike([whole.keys[at] for at in inner], member_index.keys):
            raise _NoJoin
        found = _matching(tuple_index, keys)
        if found is None:
            return None
        rows, tuples = found
        return self._pairs(rows, member_index, [whole.keys[at].take(tuples) for at in inner])

    def _pairs(self, rows: Integers, index: SortedIndex, keys: Sequence[Key]) -> Integers | None:
        found = _matching(index, keys)
        return None if found is None else np.sort(rows[found[0]] * len(self.members.items) + found[1])

    def _reads_members(self, expr: tree.Expr) -> bool:
        return not expr.names_read.isdisjoint(self.members.columns)

    def _reads_members_only(self, expr: tree.Expr) -> bool:
        return (expr.names_read - self.members.columns.keys()).isdisjoint(self.left.columns)

    def _column(self, expr: tree.Expr) -> Column:
        """An expression of one side alone, over that side."""
        column: Column | None
        if not self._reads_members(expr):
            column = self._sound_column(expr, self.left)
        elif self._reads_members_only(expr):
            side = Batch(len(self.members.items), self.left.scope, self.members.columns)
            column = self._kept(expr, [expr], lambda: self._sound_column(expr, side))
        else:
            column = None
        if column is None:
            raise _NoJoin
        return column

    def _sound_column(self, expr: tree.Expr, side: Batch) -> Column | None:
        column = self.vectoriser.evaluate(expr, side)
        return None if column.failed.any() else column

    def _keys(self, exprs: Sequence[tree.Expr]) -> list[Key]:
        keys = self.vectoriser.labels.keys([self._column(expr) for expr in exprs])
        if keys is None or len(keys) != len(exprs):
            raise _NoJoin
        return keys

    def _member_index(self, exprs: tuple[tree.Expr, ...]) -> SortedIndex:
        if not all(map(self._reads_members, exprs)):
            raise _NoJoin
        return self._kept(exprs, exprs, lambda: SortedIndex(self._keys(exprs)))

    def _kept(self, key: Any, exprs: Sequence[tree.Expr], compute: Callable[[], T]) -> T:
        """`compute()`, which is done again only once a name that `exprs` read has another value."""
        names = sorted(name for expr in exprs for name in expr.names_read if name not in self.members.columns)
        read = [self.left.scope.get(name) for name in names]
        if key not in self.members.memo or not all(map(same_value, read, self.members.memo[key][0])):
            self.members.memo[key] = read, compute()
        found: T = self.members.memo[key][1]
        return found


def _matching(index: SortedIndex, keys: Sequence[Key]) -> tuple[Integers, Integers] | None:
    """Each row of `keys` with each row of the index that equals it, unless there are too many."""
    runs: Runs = index.matches(keys)
    if runs.total > _MOST_PAIRS:
        return None
    rows, places = runs.spread(0, runs.total)
    return rows, index.order[places]
