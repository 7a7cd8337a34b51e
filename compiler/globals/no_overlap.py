"""`no_overlap`: intervals are disjoint.

It needs no node of its own: the engines read the pairs, however a model spells them.
"""

from __future__ import annotations

import itertools

from xcd.compiler.ground import limits
from xcd.compiler.ground.arithmetic import signed_sum
from xcd.compiler.ground.comparisons import compare
from xcd.compiler.ground.context import Context
from xcd.compiler.ground.faults import Fault
from xcd.compiler.ground.presence import entries
from xcd.compiler.ground.values import Array, Builtin, Entry, Sym, Value, Varying, kind_of, known
from xcd.compiler.nodes import Node


def _called(context: Context, start: Value, size: Value) -> Value:
    builder, starts = context.builder, entries(context, start)
    sizes = [Entry(size, one.present) for one in starts] if kind_of(size) else _in_order_of(context, start, size)
    if len(sizes) != len(starts):
        raise Fault(f"there are {len(starts)} starts, but {len(sizes)} sizes")
    limits.check(len(starts) * (len(starts) - 1) // 2, limits.RULES, "pairs of intervals")

    def at_most(a: Value, b: Value) -> Node:
        return context.node(compare(context, "<=", a, b))

    intervals = []
    for first, length in zip(starts, sizes, strict=True):
        there = builder.conjunction([first.present, length.present])
        is_empty = builder.disjunction([builder.negation(there), at_most(length.value, 0)])
        intervals.append((first.value, signed_sum(context, [(1, first.value), (1, length.value)]), is_empty))
    node = builder.conjunction(
        builder.disjunction([one_empty, other_empty, at_most(one_end, other), at_most(other_end, one)])
        for (one, one_end, one_empty), (other, other_end, other_empty) in itertools.combinations(intervals, 2)
    )
    is_known = node.lo == node.hi and all(known(entry.value) for entry in (*starts, *sizes))
    return bool(node.lo) if is_known else Sym(node, "bool")


def _in_order_of(context: Context, start: Value, size: Value) -> list[Entry]:
    """The sizes: by key from an array that has the keys of the starts, else in order."""
    sizes, lists = entries(context, size), [one for one in (start, size) if isinstance(one, Varying) and one.closes_up]
    if lists and [one.present for one in entries(context, start)] != [one.present for one in sizes]:
        raise Fault("the starts and the sizes can have different members absent", "give both lists the same loop")
    first, second = (value.cells if isinstance(value, Varying) else value for value in (start, size))
    if not lists and isinstance(first, Array) and isinstance(second, Array):
        places = [second.shape.position(cell) for cell in first.shape.cells() if len(cell) == len(second.shape.axes)]
        if len(places) == len(sizes) and None not in places:
            return [sizes[place] for place in places if place is not None]
    return sizes


FUNCTIONS = [Builtin("no_overlap", _called, 2, 2)]
