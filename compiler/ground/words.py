"""Integers as machine words: their bits, shifts and widths. Nothing wraps by itself."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable

from xcd.compiler.ground import limits
from xcd.compiler.ground.arguments import gathered, known_integer
from xcd.compiler.ground.arithmetic import floor_divide, logic, multiply, power, remainder, signed_sum
from xcd.compiler.ground.context import Context
from xcd.compiler.ground.faults import Fault
from xcd.compiler.ground.values import Builtin, FiniteSet, Sym, Value, kind_of, known
from xcd.compiler.nodes import Node

_ON_INTEGERS = {"and": operator.and_, "or": operator.or_, "xor": operator.xor}


def complement(context: Context, value: Value) -> Value:
    if kind_of(value) == "bool":
        raise Fault("`~` flips the bits of an integer, but this is a truth value", "write `not`")
    context.integer(value)
    return signed_sum(context, [(-1, value), (-1, 1)])


def _bitwise(gate: str, context: Context, *arguments: Value) -> Value:
    values = gathered(arguments)
    nodes, builder = [context.integer(value) for value in values], context.builder
    if all(map(known, values)):
        return int(functools.reduce(_ON_INTEGERS[gate], values, -1 if gate == "and" else 0))
    width = max(max(node.hi.bit_length(), node.lo.bit_length()) for node in nodes)

    def digit(at: int) -> Node:
        return context.node(logic(context, gate, [Sym(builder.bit(node, at), "bool") for node in nodes]))

    # In two's complement the last bit stands for every higher one, and weighs negatively.
    return Sym(builder.linear([*((1 << at, digit(at)) for at in range(width)), (-1 << width, digit(width))]), "int")


def _joined(gate: str, context: Context, a: Value, b: Value) -> Value:
    """As in Python, two truth values give a truth value."""
    context.integer(a), context.integer(b)
    return logic(context, gate, [a, b]) if kind_of(a) == kind_of(b) == "bool" else _bitwise(gate, context, a, b)


def _require_not_negative(context: Context, value: Value, role: str) -> None:
    if context.can(context.builder.at_most(context.integer(value), -1)):
        if known(value):
            raise Fault(f"{role} is negative")
        raise Fault(f"{role} can be negative", "narrow its domain, or guard it with `if`, `->` or `and`")


def _by_power_of_two(
    operation: Callable[[Context, Value, Value], Value], role: str, context: Context, value: Value, bits: Value
) -> Value:
    context.integer(value)
    _require_not_negative(context, bits, role)
    # A guard that never holds lets a negative constant through, and nothing then depends on the result.
    return operation(context, value, power(context, 2, max(int(bits), 0) if known(bits) else bits))


def _bits(context: Context, value: Value, high: Value, low: Value) -> Value:
    high, low = known_integer(high, "`high`"), known_integer(low, "`low`")
    if not 0 <= low <= high:
        raise Fault(f"`bits(x, high, low)` needs 0 <= low <= high, but they are {high} and {low}")
    limits.check(high + 1, limits.INTEGER_BITS, "bits in one integer")
    node, builder = context.integer(value), context.builder
    field = builder.linear((1 << at - low, builder.bit(node, at)) for at in range(low, high + 1))
    return field.lo if known(value) else Sym(field, "int")


def _popcount(context: Context, value: Value) -> Value:
    _require_not_negative(context, value, "the argument of `popcount`")
    node, builder = context.integer(value), context.builder
    ones = builder.total(builder.bit(node, at) for at in range(node.hi.bit_length()))
    return ones.lo if known(value) else Sym(ones, "int")


def _words_of(signed: bool, _: Context, width: Value) -> FiniteSet:
    if known_integer(width, "the number of bits") < signed:
        raise Fault(f"the number of bits must be at least {int(signed)}, but it is {width}")
    limits.check(width, limits.INTEGER_BITS, "bits in one integer")
    return FiniteSet((range(-(1 << width - 1), 1 << width - 1) if signed else range(1 << width),))


OPERATORS: dict[str, Callable[[Context, Value, Value], Value]] = {
    "&": functools.partial(_joined, "and"),
    "|": functools.partial(_joined, "or"),
    "<<": functools.partial(_by_power_of_two, multiply, "the shift"),
    ">>": functools.partial(_by_power_of_two, floor_divide, "the shift"),
}
FUNCTIONS = [
    Builtin("bits", _bits, 3, 3),
    *(Builtin(f"bit{gate}", functools.partial(_bitwise, gate), 1, math.inf) for gate in _ON_INTEGERS),
    Builtin("popcount", _popcount, 1, 1),
    Builtin("wrap", functools.partial(_by_power_of_two, remainder, "the number of bits"), 2, 2),
    Builtin("unsigned", functools.partial(_words_of, False), 1, 1),
    Builtin("signed", functools.partial(_words_of, True), 1, 1),
]
