"""The language's arithmetic, on known values, on variables and on params."""

from __future__ import annotations

import math
from collections.abc import Sequence
from fractions import Fraction
from typing import Literal

from xcd.compiler import bounds
from xcd.compiler.build import FALSE, TRUE
from xcd.compiler.ground import limits
from xcd.compiler.ground.comparisons import compare, negated
from xcd.compiler.ground.context import Context, common_kind, labels_of
from xcd.compiler.ground.faults import Fault
from xcd.compiler.ground.feasibility.decide import guarded_bounds
from xcd.compiler.ground.rationals import as_ratio
from xcd.compiler.ground.values import Sym, Value, Weight, Weighted, kind_of, known
from xcd.compiler.nodes import Node, Number, domain_of
from xcd.compiler.shapes import Kind

_NUMBERS = (bool, int, Fraction, float)
_FEW_EXPONENTS = 64
# An irrational argument of `log` or `sqrt` that is below 0 by less than this is 0, rounded.
_ROUNDING = 1e-12


def _kind(*values: Value) -> Kind:
    return "real" if any(kind_of(value) == "real" for value in values) else "int"


def _checked(value: Number) -> Number:
    if isinstance(value, float):
        if math.isnan(value):
            raise Fault("this is undefined: two infinities meet")
    else:
        bits = max(value.numerator.bit_length(), value.denominator.bit_length())
        limits.check(bits, limits.INTEGER_BITS, "bits in one integer")
    return value


def _floated(a: Number, b: Number) -> tuple[Number, Number]:
    """Python overflows when a float meets a huge integer."""
    return (bounds.to_float(a), bounds.to_float(b)) if float in (type(a), type(b)) else (a, b)


def signed_sum(context: Context, terms: Sequence[tuple[int, Value]]) -> Value:
    if all(type(value) in _NUMBERS for _, value in terms):
        total: Number = 0
        for sign, value in terms:
            total, value = _floated(total, value)
            total += sign * value
        return _checked(total)
    builder = context.builder
    fixed = builder.linear((sign, v.fixed if type(v) is Weighted else context.number(v)) for sign, v in terms)
    limits.check(
        sum(len(v.weights) for _, v in terms if type(v) is Weighted), limits.PARAM_USES, "uses of params in one sum"
    )
    weights = [
        weight if sign > 0 else Weight(weight.keys, weight.slot, builder.scaled(-1, weight.scale))
        for sign, value in terms
        if type(value) is Weighted
        for weight in value.weights
    ]
    return Weighted(tuple(weights), fixed) if weights else context.value(fixed, _kind(*(value for _, value in terms)))


def multiply(context: Context, a: Value, b: Value) -> Value:
    if type(a) in _NUMBERS and type(b) in _NUMBERS:
        x, y = _floated(a, b)
        return _checked(x * y) if x and y else Fraction(0) if _kind(a, b) == "real" else 0
    if type(b) is Weighted:
        a, b = b, a
    scale, product = context.number(b), context.builder.product
    if type(a) is Weighted:
        weights = tuple(Weight(weight.keys, weight.slot, product(weight.scale, scale)) for weight in a.weights)
        return Weighted(weights, product(a.fixed, scale))
    return context.value(product(context.number(a), scale), _kind(a, b))


def _check_divisor(context: Context, divisor: Value) -> None:
    context.number(divisor)
    if known(divisor) and divisor == 0:
        raise Fault("division by zero")
    if not known(divisor) and context.can(context.node(compare(context, "==", divisor, 0))):
        raise Fault("the divisor can be 0", "narrow its domain, or guard it: `if d != 0 then a / d else ...`")


def divide(context: Context, a: Value, b: Value) -> Value:
    _check_divisor(context, b)
    if known(b):
        return multiply(context, a, 1 / b if isinstance(b, float) else Fraction(1, b))
    if type(a) is Weighted:
        return multiply(context, a, Sym(context.builder.quotient(TRUE, b.node), "real"))
    return Sym(context.builder.quotient(context.number(a), b.node), "real")


def floor_divide(context: Context, a: Value, b: Value) -> Value:
    builder = context.builder
    _check_divisor(context, b)
    top = context.number(a)
    if known(a) and known(b):
        x, y = _floated(a, b)
        return int(_checked(x // y))
    if _kind(a, b) == "int":
        return context.value(builder.floor_division(top, context.node(b)), "int")
    quotient = builder.quotient(top, context.node(b))
    ratio = as_ratio(builder, quotient)
    return (
        context.value(builder.floor_division(*ratio), "int") if ratio else Sym(builder.apply("floor", quotient), "real")
    )


def remainder(context: Context, a: Value, b: Value) -> Value:
    if _kind(a, b) == "real":
        return signed_sum(context, [(1, a), (-1, multiply(context, b, floor_divide(context, a, b)))])
    _check_divisor(context, b)
    top = context.number(a)
    return a % b if known(a) and known(b) else context.value(context.builder.remainder(top, context.node(b)), "int")


def power(context: Context, base: Value, exponent: Value) -> Value:
    context.number(base)
    steps = context.number(exponent)
    if steps.real:
        logarithm = real_function(context, "log", base, "the base of a real power")
        return real_function(context, "exp", multiply(context, exponent, logarithm))
    if not known(exponent):
        return _by_exponent(context, base, steps)
    if steps.lo < 0:
        return divide(context, 1, power(context, base, -steps.lo))
    result: Value = Fraction(1) if _kind(base, exponent) == "real" else 1
    for digit in f"{steps.lo:b}":
        result = multiply(context, result, result)
        result = multiply(context, result, base) if digit == "1" else result
    return result


def _by_exponent(context: Context, base: Value, exponent: Node) -> Value:
    builder = context.builder
    values = domain_of(exponent)
    if context.guards or exponent.width > _FEW_EXPONENTS:
        exponent = builder.clamped(exponent, *guarded_bounds(exponent, context.guards))
    limits.check(exponent.width, limits.EXPONENTS, "values of an exponent")
    options: dict[int, Value] = {}
    for step in values & domain_of(exponent):
        taken = builder.equals(exponent, step)
        if step >= 0 or context.can(taken):
            with context.guarded(taken):
                options[step] = power(context, base, step)
    return selected(context, exponent, [options.get(step, 1) for step in range(exponent.lo, exponent.hi + 1)])


def real_function(context: Context, name: Literal["log", "exp", "sqrt"], arg: Value, role: str | None = None) -> Value:
    node = context.number(arg)
    if name != "exp" and (known(arg) or node.lo < 0):
        is_exact = known(arg) or as_ratio(context.builder, node) is not None
        negative = compare(context, "<", arg, 0 if is_exact else -_ROUNDING)
        if negative is True or context.can(context.node(negative)):
            verb = "is" if known(arg) else "can be"
            hint = None if known(arg) else "narrow its domain, or guard it with `if`"
            raise Fault(f"{role or f'the argument of `{name}`'} {verb} negative", hint)
    return bounds.apply(name, arg) if known(arg) else Sym(context.builder.apply(name, node), "real")


def selected(context: Context, key: Node, options: Sequence[Value]) -> Value:
    """`options[key - key.lo]`."""
    builder = context.builder
    if any(type(option) is Weighted for option in options):
        taken = (Sym(builder.equals(key, key.lo + at), "bool") for at in range(len(options)))
        return signed_sum(context, [(1, multiply(context, *pair)) for pair in zip(options, taken, strict=True)])
    first = options[0]
    if type(first) in (tuple, list) and all(type(o) is type(first) and len(o) == len(first) for o in options):
        return type(first)(selected(context, key, column) for column in zip(*options, strict=True))
    kind = common_kind(options, "the values that a variable chooses between")
    return context.value(builder.select(key, [context.node(o) for o in options], key.lo), kind, labels_of(options))


def logic(context: Context, op: str, operands: Sequence[Value]) -> Value:
    """`and`, `or` or `xor` of any number of truth values."""
    builder = context.builder
    join = {"and": builder.conjunction, "or": builder.disjunction, "xor": builder.parity}[op]
    node = join([context.truth(operand) for operand in operands])
    return node is not FALSE if all(map(known, operands)) else Sym(node, "bool")


def equivalent(context: Context, a: Value, b: Value) -> Value:
    return negated(context, logic(context, "xor", [a, b]))
