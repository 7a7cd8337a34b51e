"""Collections whose members may be absent, as variables decide."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from xcd.compiler.build import FALSE, TRUE
from xcd.compiler.domain import Domain
from xcd.compiler.ground import limits
from xcd.compiler.ground.context import Context
from xcd.compiler.ground.faults import Fault
from xcd.compiler.ground.feasibility.decide import evidently, guarded_bounds
from xcd.compiler.ground.values import (
    Array,
    Entry,
    OpenRange,
    OpenSet,
    Sym,
    Value,
    Varying,
    items_of,
    known,
)
from xcd.compiler.nodes import Node, Var, as_test, filler_of
from xcd.compiler.shapes import Shape

# A range with more steps than this is first narrowed by the enclosing conditions.
_LONG_RANGE = 4096
_MOST_TABULATED = 1 << 20


def can_vary(value: Value) -> bool:
    return isinstance(value, Varying | OpenRange | OpenSet)


def as_list(items: Sequence[Value]) -> Value:
    """The list of these items, some of which may be entries."""
    if Entry not in set(map(type, items)):
        return items
    found = [item if type(item) is Entry else Entry(item, TRUE) for item in items]
    cells = Array("the list", Shape((range(1, len(found) + 1),)), [entry.value for entry in found])
    return Varying(cells, [entry.present for entry in found], closes_up=True)


def entries(context: Context, value: Value) -> list[Entry]:
    """Whatever may be a member of a collection, in order."""
    if isinstance(value, Varying):
        return list(map(Entry, value.cells.values(), value.present))
    if isinstance(value, OpenRange):
        return _of_range(context, value)
    if isinstance(value, OpenSet):
        return _of_set(context, value)
    return [Entry(item, TRUE) for item in items_of(value)]


def flattened_entries(context: Context, found: Sequence[Entry]) -> Iterator[Entry]:
    for entry in found:
        if isinstance(entry.value, list | Array | Varying):
            for inner in flattened_entries(context, entries(context, entry.value)):
                yield Entry(inner.value, context.builder.conjunction([entry.present, inner.present]))
        else:
            yield entry


def _of_range(context: Context, ends: OpenRange) -> list[Entry]:
    builder, lo, hi = context.builder, context.node(ends.lo), context.node(ends.hi)
    first, last = lo.lo, hi.hi
    if context.guards and last - first > _LONG_RANGE:
        first, last = guarded_bounds(lo, context.guards)[0], guarded_bounds(hi, context.guards)[1]
    try:
        limits.check(last - first + 1, limits.VARIABLES, "steps for the widest that this range can be")
    except Fault as fault:
        raise Fault(fault.cause, "narrow the domains of its ends; other constraints do not count") from None
    steps = range(first, last + 1)
    return [Entry(at, builder.conjunction([builder.at_most(lo, at), builder.at_least(hi, at)])) for at in steps]


def _of_set(context: Context, members: OpenSet) -> list[Entry]:
    ways: dict[Value, list[Node]] = {}
    for part in members.parts:
        for entry in entries(context, part):
            if not known(entry.value):
                cause = "this set holds the values of variables, so it is good for `in` only"
                raise Fault(cause, "write a list, or choose from a known set: `{v for v in S where v in {x, y}}`")
            ways.setdefault(entry.value, []).append(entry.present)
    return [Entry(member, context.builder.disjunction(present)) for member, present in ways.items()]


def number_present(context: Context, present: Sequence[Node]) -> Node:
    """How many of some truth values hold. Of the cells of `x[1..n]`, that is plain `n`."""
    tests = [as_test(node) for node in present if node is not TRUE and node is not FALSE]
    if len({subject for subject, _ in tests}) != 1 or tests[0][0].width > _MOST_TABULATED:
        return context.builder.total(present)
    subject = tests[0][0]
    changes = np.zeros(subject.width + 1, dtype=np.int64)
    changes[0] = sum(node is TRUE for node in present)
    for _, allowed in tests:
        for lo, hi in allowed.intervals:
            changes[lo - subject.lo] += 1
            changes[hi + 1 - subject.lo] -= 1
    return context.builder.lookup(changes.cumsum()[:-1], [subject], [subject.lo])


def length_of(context: Context, value: Varying) -> Node:
    if "length" not in value.memo:
        value.memo["length"] = number_present(context, value.present)
    length: Node = value.memo["length"]
    return length


def has_no_gaps(value: Varying) -> bool:
    """Whether the members that are present are always the first ones."""
    if "no gaps" not in value.memo:
        pairs = itertools.pairwise(value.present)
        value.memo["no gaps"] = all(evidently(earlier, [later]) for earlier, later in pairs)
    return bool(value.memo["no gaps"])


def zero_if_absent(context: Context, present: Node, node: Node) -> Node:
    """`present * node`. An absent cell holds its filler, so for a cell or a test of one that needs no product."""
    builder = context.builder
    subject, allowed = as_test(node) if node.boolean else (node, Domain(()))
    if not isinstance(subject, Var) or context.presence_of.get(subject) is not present:
        return builder.product(present, node)
    when_absent = int(filler_of(subject) in allowed) if node.boolean else filler_of(subject)
    return builder.linear([(1, node), (when_absent, present)], -when_absent)


def truth_value(node: Node) -> Value:
    return node is TRUE if node.lo == node.hi else Sym(node, "bool")
