"""A loop's steps in order, as batches."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from xcd.compiler.ground import limits
from xcd.compiler.ground.bulk.columns import Batch, Column, Integers, members_of
from xcd.compiler.ground.bulk.joins import Join, Members, same_value
from xcd.compiler.ground.bulk.keys import Runs
from xcd.compiler.ground.bulk.vectorise import Vectoriser
from xcd.compiler.ground.faults import Fault
from xcd.compiler.ground.values import Array, FiniteSet, Scope, Value, items_of
from xcd.dsl import tree

BATCH_SIZE = 1 << 16
# Array operations do not pay for fewer steps than this.
FEW_STEPS = 24
_WIDEST_JOINED_RANGE = 1 << 22


@dataclass(frozen=True)
class Steps:
    """A batch, with the item that each binder so far has at each step.

    If it is `settled`, every binder is bound and `where` holds. If not, the interpreter must go on from each step,
    and so words any fault. `repeats` is the interpreter's estimate of how often the body runs in all.
    """

    batch: Batch
    items: tuple[Column, ...]
    repeats: int
    settled: bool = False

    def take(self, rows: Integers) -> Steps:
        return replace(self, batch=self.batch.take(rows), items=tuple(item.take(rows) for item in self.items))


@dataclass(frozen=True)
class _Expansion:
    """A run of `members` for each step so far, or of `order` that points into them. Without members, of integers."""

    runs: Runs
    members: Members | None = None
    order: Integers | None = None


class Loops:
    """Expands a loop binder by binder, by a join where `where` allows one and else by the product."""

    def __init__(self, vectoriser: Vectoriser) -> None:
        self.vectoriser, self._interpreter = vectoriser, vectoriser.interpreter
        self._last_walked: dict[tree.Binder, tuple[Value, Members | None]] = {}

    def steps(self, loop: tree.Loop, scope: Scope, first: Value) -> Iterator[Steps]:
        """`first` is what the first binder walks."""
        start = Steps(Batch(1, scope), (), self._interpreter.repeats)
        return self._expanded(loop, start, self._product(loop, start, first))

    def steps_within(self, loop: tree.Loop, outer: Batch) -> Iterator[Steps]:
        """The steps of an inner loop, for one step of `outer` after another."""
        start = Steps(outer, (), repeats=1)
        return self._expanded(loop, start, self._expansion(loop, start))

    def _expanded(self, loop: tree.Loop, steps: Steps, expansion: _Expansion | None) -> Iterator[Steps]:
        binder, is_last = loop.binders[len(steps.items)], len(steps.items) + 1 == len(loop.binders)
        total = expansion.runs.total if expansion else 0
        repeats = steps.repeats * total // steps.batch.count
        if expansion is None or repeats > limits.LOOP_STEPS:
            yield steps
            return
        repeats = steps.repeats if is_last and loop.where else max(repeats, 1)
        for start in range(0, total, BATCH_SIZE):
            rows, places = expansion.runs.spread(start, min(start + BATCH_SIZE, total))
            self._interpreter.count_steps(binder.span, len(rows))
            longer = _bound(replace(steps.take(rows), repeats=repeats), binder, expansion, places)
            if not is_last:
                yield from self._expanded(loop, longer, self._expansion(loop, longer))
            elif (kept := self._filtered(loop, longer)).batch.count:
                yield kept

    def _filtered(self, loop: tree.Loop, steps: Steps) -> Steps:
        if loop.where is None:
            return replace(steps, settled=True)
        if steps.batch.count < FEW_STEPS:
            return steps
        passes = self.vectoriser.truths(loop.where, steps.batch)
        kept = steps.take(np.flatnonzero(passes.codes | passes.failed))
        return replace(kept, settled=not passes.failed.any())

    def _expansion(self, loop: tree.Loop, steps: Steps) -> _Expansion | None:
        binder, batch = loop.binders[len(steps.items)], steps.batch
        over = binder.over
        if not batch.varies(over):
            return self._product(loop, steps, self.vectoriser.constant(over, batch.scope))
        if isinstance(over, tree.Binary) and over.op == ".." and len(binder.names) < 2:
            return self._ranges(loop, steps, over)
        collections = self.vectoriser.evaluate(over, batch)
        if collections.failed.any():
            return None
        used, which = np.unique(collections.codes, return_index=True, return_inverse=True)[1:]
        try:
            walked = [items_of(collection) for collection in collections.take(used).values()]
            limits.check(sum(map(len, walked)), _WIDEST_JOINED_RANGE, "members")
        except Fault:
            return None
        lengths = np.array([len(items) for items in walked])
        members = _members(binder, Column.of([item for items in walked for item in items]))
        if members is None:
            return None
        return _Expansion(Runs((np.cumsum(lengths) - lengths)[which], lengths[which]), members)

    def _product(self, loop: tree.Loop, steps: Steps, collection: Value) -> _Expansion | None:
        members = self._members_of(loop.binders[len(steps.items)], collection)
        if members is None:
            return None
        count, pairs = steps.batch.count, self._joined(loop, steps, members)
        if pairs is not None:
            return _of_pairs(pairs, count, members)
        return _Expansion(Runs(np.zeros(count, dtype=np.intp), np.full(count, len(members.items))), members)

    def _ranges(self, loop: tree.Loop, steps: Steps, over: tree.Binary) -> _Expansion | None:
        """A range whose ends change from step to step."""
        ends = [self.vectoriser.evaluate(end, steps.batch) for end in (over.left, over.right)]
        if any(end.pool is not None or end.failed.any() for end in ends):
            return None
        lows, highs = (end.codes.astype(np.int64) for end in ends)
        counts = np.maximum(highs - lows + 1, 0)
        if counts.max() > limits.CELLS:
            return None
        hull = range(int(lows.min()), int(highs.max()) + 1)
        if loop.where and hull.stop - hull.start <= min(_WIDEST_JOINED_RANGE, counts.sum()):
            members = self._members_of(loop.binders[len(steps.items)], FiniteSet((hull,)))
            if members and (pairs := self._joined(loop, steps, members)) is not None:
                rows, values = pairs // len(hull), pairs % len(hull) + hull.start
                return _of_pairs(pairs[(lows[rows] <= values) & (values <= highs[rows])], len(counts), members)
        return _Expansion(Runs(lows, counts))

    def _joined(self, loop: tree.Loop, steps: Steps, members: Members) -> Integers | None:
        if loop.where is None or not len(members.items):
            return None
        later = loop.binders[len(steps.items) + 1 :]
        unbound = frozenset(name.name for binder in later for name in binder.names)
        pairs = Join(self.vectoriser, steps.batch, members, unbound).candidates(loop.where).pairs
        if pairs is None:
            return None
        # A step that is skipped must not hide a fault in a later binder.
        for binder in later:
            if steps.batch.varies(binder.over) or not binder.over.names_read.isdisjoint(loop.names_bound):
                return None
            if self._members_of(binder, self.vectoriser.constant(binder.over, steps.batch.scope)) is None:
                return None
        return pairs

    def _members_of(self, binder: tree.Binder, collection: Value) -> Members | None:
        if binder not in self._last_walked or not same_value(collection, self._last_walked[binder][0]):
            members = None
            if isinstance(collection, list | tuple):
                members = _members(binder, Column.of(collection))
            elif isinstance(collection, Array) or (
                isinstance(collection, FiniteSet) and collection.size <= limits.CELLS
            ):
                members = _members(binder, members_of(collection))
            self._last_walked[binder] = collection, members
        return self._last_walked[binder][1]


def _members(binder: tree.Binder, items: Column) -> Members | None:
    """None if the binder's names do not match the items."""
    names = [name.name for name in binder.names]
    parts = items.parts() if len(names) > 1 and len(items) else [items] * len(names)
    if parts is None or len(parts) != len(names):
        return None
    return Members(items, dict(zip(names, parts, strict=True)))


def _of_pairs(pairs: Integers, count: int, members: Members) -> _Expansion:
    rows, order = np.divmod(pairs, len(members.items))
    counts = np.bincount(rows, minlength=count)
    return _Expansion(Runs(np.cumsum(counts) - counts, counts), members, order)


def _bound(steps: Steps, binder: tree.Binder, expansion: _Expansion, places: Integers) -> Steps:
    """The steps with one more binder bound."""
    if expansion.members is None:
        items = Column.plain(places)
        columns = {name.name: items for name in binder.names}
    else:
        places = places if expansion.order is None else expansion.order[places]
        items = expansion.members.items.take(places)
        columns = {name: column.take(places) for name, column in expansion.members.columns.items()}
    batch = Batch(len(places), steps.batch.scope, steps.batch.columns | columns, steps.batch.depth)
    return Steps(batch, (*steps.items, items), steps.repeats)
