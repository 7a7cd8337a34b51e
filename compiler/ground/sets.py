"""Ranges and sets in braces."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from operator import itemgetter

from xcd.compiler.build import TRUE
from xcd.compiler.ground.context import Context, common_kind
from xcd.compiler.ground.faults import Fault
from xcd.compiler.ground.presence import as_list, entries
from xcd.compiler.ground.values import Entry, FiniteSet, OpenRange, OpenSet, Value, kind_of, known, noun


def range_between(context: Context, lo: Value, hi: Value) -> Value:
    first, last = context.integer(lo), context.integer(hi)
    return FiniteSet((range(first.lo, last.lo + 1),)) if known(lo) and known(hi) else OpenRange(lo, hi)


def set_of(context: Context, items: Sequence[Value]) -> Value:
    """The set of these members; a set among them is spliced in, once however often it stands there."""
    if Entry in set(map(type, items)):
        return _of_entries(context, [item if type(item) is Entry else Entry(item, TRUE) for item in items])
    if items and _are_plain(items):
        return FiniteSet((tuple(items),))
    for item in items:
        if not (kind_of(item) or isinstance(item, tuple | FiniteSet | OpenRange | OpenSet)):
            raise Fault(f"a set cannot hold {noun(item)}", "`{v for v in a}` is the set of an array's values")
    if not all(isinstance(item, FiniteSet) or known(item) for item in items):
        parts = [part for item in items for part in _parts(item)]
        return OpenSet(tuple({id(part): part for part in parts}.values()))
    runs: list[Sequence[Value]] = []
    for item in items:
        if isinstance(item, FiniteSet):
            runs += item.runs
        elif runs and isinstance(runs[-1], list):
            runs[-1].append(item)
        else:
            runs.append([item])
    result = FiniteSet(tuple({id(run): tuple(run) if isinstance(run, list) else run for run in runs}.values()))
    _check_alike([member for run in result.runs for member in (run[:1] if isinstance(run, range) else run)])
    return result


def _of_entries(context: Context, items: Sequence[Entry]) -> OpenSet:
    set_of(context, [item.value for item in items])  # It finds what no set can hold.
    members = []
    for item in items:
        is_set = isinstance(item.value, FiniteSet | OpenRange | OpenSet)
        for inner in entries(context, item.value if is_set else [item.value]):
            members.append(Entry(inner.value, context.builder.conjunction([item.present, inner.present])))
    return OpenSet((as_list(members),))


def _are_plain(items: Sequence[Value]) -> bool:
    """A quick test for long sets: all are integers, or all labels, or tuples that are so in each place."""
    columns: Iterable[Iterable[Value]] = [items]
    if set(map(type, items)) == {tuple} and len(set(map(len, items))) == 1:
        columns = (map(itemgetter(place), items) for place in range(len(items[0])))
    return all(set(map(type, column)) in ({int}, {str}) for column in columns)


def _parts(item: Value) -> Sequence[Value]:
    return item.parts if isinstance(item, OpenSet) else [item if isinstance(item, FiniteSet | OpenRange) else [item]]


def _check_alike(members: Sequence[Value]) -> None:
    if any(type(member) is tuple for member in members):
        if len({len(member) if type(member) is tuple else None for member in members}) > 1:
            raise Fault("the members of a relation must be tuples of one length")
        for column in zip(*members, strict=True):
            common_kind(column, "the tuples of a relation")
    else:
        common_kind(members, "the members of a set")
