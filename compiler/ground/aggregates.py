"""The functions of many values. Each skips the members that are absent."""

from __future__ import annotations

import functools
import math

from xcd.compiler.build import TRUE
from xcd.compiler.ground.arguments import gathered_entries, length
from xcd.compiler.ground.arithmetic import logic, multiply, signed_sum
from xcd.compiler.ground.context import Context, common_kind
from xcd.compiler.ground.faults import Fault
from xcd.compiler.ground.presence import can_vary, entries, length_of, number_present, zero_if_absent
from xcd.compiler.ground.values import Builtin, Entry, Sym, Value, Varying, Weighted, kind_of, known
from xcd.compiler.nodes import Node

_ALWAYS_THERE = "a member that is always there is needed, and all of these can be absent"
_GUARD_HINT = "guard it, as in `if len(xs) > 0 then ... else ...`"


def or_zero(context: Context, entry: Entry) -> Value:
    """A number, or 0 where it is absent."""
    value, present = entry.value, entry.present
    if present is TRUE:
        return value
    if type(value) is Weighted or kind_of(value) == "real":
        return multiply(context, value, Sym(present, "bool"))
    return context.value(zero_if_absent(context, present, context.number(value)), "int")


def _sum(context: Context, *arguments: Value) -> Value:
    found = gathered_entries(context, arguments)
    return signed_sum(context, [(1, or_zero(context, item) if type(item) is Entry else item) for item in found])


def _junction(op: str, context: Context, *arguments: Value) -> Value:
    builder = context.builder

    def neutral_if_absent(entry: Entry) -> Value:
        holds = context.truth(entry.value)
        if op == "and":
            return Sym(builder.implication(entry.present, holds), "bool")
        return Sym(builder.conjunction([entry.present, holds]), "bool")

    found = gathered_entries(context, arguments)
    return logic(context, op, [neutral_if_absent(item) if type(item) is Entry else item for item in found])


def _extreme(largest: bool, context: Context, *arguments: Value) -> Value:
    builder, found = context.builder, gathered_entries(context, arguments)
    if not found:
        raise Fault(f"`{'max' if largest else 'min'}` of nothing has no value")
    values = [item.value if type(item) is Entry else item for item in found]
    present = [item.present if type(item) is Entry else TRUE for item in found]
    nodes = [context.number(value) for value in values]
    if all(map(known, found)):
        return (max if largest else min)(values) + 0
    _require_some(context, present)
    # An absent member counts as a number that beats none.
    idle = min(node.lo for node in nodes) if largest else max(node.hi for node in nodes)
    if abs(idle) < math.inf and isinstance(idle, float):
        idle = math.floor(idle) - 1 if largest else math.ceil(idle) + 1
    pairs = zip(present, nodes, strict=True)
    nodes = [node if there is TRUE else builder.choice(there, node, builder.const(idle)) for there, node in pairs]
    node = (builder.maximum if largest else builder.minimum)(nodes)
    return Sym(node, "real" if common_kind(values, "the arguments") == "real" else "int")


def _require_some(context: Context, present: list[Node]) -> None:
    if TRUE not in present and not context.shows(context.builder.at_least(number_present(context, present), 1)):
        raise Fault(_ALWAYS_THERE, _GUARD_HINT)


def _length(context: Context, value: Value) -> Value:
    if isinstance(value, Varying):
        return Sym(length_of(context, value), "int")
    if can_vary(value):
        return Sym(number_present(context, [entry.present for entry in entries(context, value)]), "int")
    return length(value)


def _length_to_divide_by(context: Context, value: Value) -> Value:
    if can_vary(value):
        _require_some(context, [entry.present for entry in entries(context, value)])
    return _length(context, value)


FUNCTIONS = [
    Builtin("sum", _sum, 1, math.inf),
    Builtin("all", functools.partial(_junction, "and"), 1, math.inf),
    Builtin("any", functools.partial(_junction, "or"), 1, math.inf),
    Builtin("min", functools.partial(_extreme, False), 1, math.inf),
    Builtin("max", functools.partial(_extreme, True), 1, math.inf),
    Builtin("len", _length, 1, 1),
    Builtin("_len_of_some", _length_to_divide_by, 1, 1),
]
