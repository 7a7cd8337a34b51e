"""Members and slices of lists and arrays whose members may be absent."""

from __future__ import annotations

from collections.abc import Sequence

from xcd.compiler.domain import Domain
from xcd.compiler.ground.arithmetic import selected
from xcd.compiler.ground.context import Context
from xcd.compiler.ground.faults import Fault
from xcd.compiler.ground.indexing import index
from xcd.compiler.ground.presence import as_list, has_no_gaps, length_of, truth_value
from xcd.compiler.ground.values import Array, Entry, OpenRange, OpenSet, Sym, Value, Varying, kind_of, known
from xcd.compiler.nodes import Node
from xcd.compiler.shapes import Key

_HINT = "show that it is there with the loop, `if`, `->`, `and` or `or`; other constraints do not count"


def index_varying(context: Context, subject: Varying, indices: Sequence[Value | None]) -> Value:
    """`subject[indices]`, where None leaves an axis open."""
    if subject.closes_up:
        first, *rest = indices
        member = subject if first is None else _member(context, subject, first)
        if not rest:
            return member
        if first is None:
            raise Fault(f"the list has 1 index, but {len(indices)} given")
        return (index_varying if isinstance(member, Varying) else index)(context, member, rest)
    found = index(context, subject.cells, indices)
    if any(key is None for key in indices):
        present = index(context, _presences(subject), indices).values()
        return Varying(found, [context.node(value) for value in present], closes_up=False)
    if not context.shows(_is_present(context, subject, indices)):
        raise Fault(f"this cell of {subject.cells.name} can be absent", _HINT)
    return found


def index_set(context: Context, subject: Varying, axis: int) -> Value:
    """The indices on one axis at which some member is present."""
    if subject.closes_up:
        return OpenRange(1, Sym(length_of(context, subject), "int"))
    shape = subject.cells.shape
    ways: dict[Key, list[Node]] = {key: [] for key in shape.axes[axis]}
    for cell, present in zip(shape.cells(), subject.present, strict=True):
        ways[cell[axis]].append(present)
    return OpenSet((as_list([Entry(key, context.builder.disjunction(nodes)) for key, nodes in ways.items()]),))


def closed_up(context: Context, subject: Varying) -> Varying:
    """A list as an array from 1, whose present members come first."""
    if has_no_gaps(subject):
        return Varying(subject.cells, subject.present, closes_up=False)
    length, places = length_of(context, subject), range(1, len(subject.present) + 1)
    cells = Array(subject.cells.name, subject.cells.shape, [_nth(context, subject, place) for place in places])
    return Varying(cells, [context.builder.at_least(length, place) for place in places], closes_up=False)


def _presences(subject: Varying) -> Array:
    if "presences" not in subject.memo:
        cells = subject.cells
        subject.memo["presences"] = Array(cells.name, cells.shape, [truth_value(node) for node in subject.present])
    presences: Array = subject.memo["presences"]
    return presences


def _is_present(context: Context, subject: Varying, indices: Sequence[Value]) -> Node:
    shape = subject.cells.shape
    axis, key = shape.axes[0], indices[0]
    is_one_range = len(shape.axes) == 1 and shape.sparse is None
    if is_one_range and isinstance(axis, range) and type(key) is Sym and has_no_gaps(subject):
        # One comparison is far easier to prove than a choice among all the cells.
        return _is_within_length(context, subject, context.builder.linear([(1, key.node)], 1 - axis.start))
    return context.node(index(context, _presences(subject), indices))


def _is_within_length(context: Context, subject: Varying, place: Node) -> Node:
    builder = context.builder
    beyond = builder.difference(place, length_of(context, subject))
    return builder.conjunction([builder.at_least(place, 1), builder.at_most(beyond, 0)])


def _member(context: Context, subject: Varying, place: Value) -> Value:
    """The present member that stands at this place among those."""
    if kind_of(place) not in ("int", "bool"):
        return index(context, subject.cells, [place])  # It words the fault.
    if not context.shows(_is_within_length(context, subject, context.node(place))):
        raise Fault("the list can be too short for this index", "`for i in 1..len(xs)` shows that `xs[i]` is there")
    if has_no_gaps(subject):
        return index(context, subject.cells, [place])
    if known(place) and place in Domain.between(1, len(subject.present)):
        return _nth(context, subject, int(place))
    return index(context, closed_up(context, subject).cells, [place])


def _nth(context: Context, subject: Varying, place: int) -> Value:
    if ("nth", place) not in subject.memo:
        builder, present = context.builder, subject.present
        if "so far" not in subject.memo:
            subject.memo["so far"] = [builder.total(present[: at + 1]) for at in range(len(present) - 1)]
        passed = builder.total(builder.at_most(so_far, place - 1) for so_far in subject.memo["so far"])
        options = [subject.cells.at(at) for at in range(passed.lo, passed.hi + 1)]
        subject.memo["nth", place] = selected(context, passed, options) if len(options) > 1 else options[0]
    return subject.memo["nth", place]
