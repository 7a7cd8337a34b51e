"""Rules on one wide variable: `base % 4096 == 0` is a variable a 4,096th as wide, and a few values are a domain."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from xcd.compiler import nodes as n
from xcd.compiler.build import Builder
from xcd.compiler.domain import Domain, integer_dtype
from xcd.compiler.evaluate import Column, Evaluator
from xcd.compiler.model import Constraint, GroundModel
from xcd.compiler.nodes import Node, Var, variable, walk
from xcd.compiler.presolve.recoding import Recoding, recoded
from xcd.compiler.presolve.usage import usage_of
from xcd.compiler.structure.recognise import structure_of
from xcd.dsl.errors import NoSolution

_MOST_TRIED = 1 << 17
_MOST_TRIED_IN_ALL = 1 << 23
_MOST_INTERVALS = 512


class Stride(NamedTuple):
    """The values `first + step * k`."""

    first: int
    step: int


_EVERY_VALUE = Stride(0, 1)


def apply_strides(model: GroundModel) -> Recoding | None:
    structure = structure_of(model)
    rules: dict[Var, list[Constraint]] = {}
    for rule in structure.others:
        if subject := structure.literals.sole_variable(rule.node):
            rules.setdefault(subject, []).append(rule)
    whole = usage_of(model).whole if rules else set()
    builder, variables = Builder(), list(model.variables)
    meanings: dict[Node, Node] = {}
    spent: set[Constraint] = set()
    room = _MOST_TRIED_IN_ALL
    for old, own in rules.items():
        strides = {rule: found for rule in own if (found := _stride(rule.node, old))}
        stride = _common([*strides.values(), *_low_bits(own, old)])
        if stride.step > 1 and old not in whole:
            domain = structure.domains[old.index].preimage(stride.step, stride.first)
            spent.update(strides)
        elif old.domain.size <= min(_MOST_TRIED, room):
            room -= old.domain.size
            stride, domain = _EVERY_VALUE, _allowed([rule.node for rule in own], old, old.domain)
            if len(domain.intervals) > _MOST_INTERVALS:
                continue
            spent.update(own)
        else:
            continue
        if not domain:
            raise NoSolution("no value of one variable satisfies its constraints")
        variables[old.index] = new = variable(old.index, domain)
        meanings[old] = builder.linear([(stride.step, new if domain.size > 1 else builder.const(new.lo))], stride.first)
    if not meanings:
        return None
    left = tuple(rule for rule in model.constraints if rule not in spent)
    return recoded(builder, replace(model, constraints=left), variables, meanings)


def _stride(rule: Node, subject: Var) -> Stride | None:
    """The values for which a rule holds, if they are evenly spaced."""
    if isinstance(rule, n.Within) and rule.allowed.size == 1:
        test = rule.args[0]
        if isinstance(test, n.Mod) and test.args[0] is subject and isinstance(test.args[1], n.Const):
            return Stride(rule.allowed.lo, test.args[1].lo)
    period = _period(rule)
    if period is None or period > min(_MOST_TRIED, subject.width):
        return None
    values = _allowed([rule], subject, Domain.between(subject.lo, subject.lo + period - 1))
    if not values or period % values.size or values.size == period:
        return None
    step = period // values.size
    evenly_spaced = values == Domain.of(range(values.lo, values.lo + period, step))
    return Stride(values.lo % step, step) if evenly_spaced else None


def _period(rule: Node) -> int | None:
    """A number that can be added to the rule's variable without changing its truth."""
    period = 1
    # For each node, what adding 1 to the variable adds to it in the long run; 0 for a periodic node.
    slopes: dict[Node, int | Fraction] = {}
    for node in walk([rule]):
        args = [slopes[arg] for arg in node.args]
        if isinstance(node, Var):
            slopes[node] = 1
        elif not any(args):
            slopes[node] = 0
        elif isinstance(node, n.Sum) and not node.real:
            slopes[node] = sum(scale * slope for scale, slope in zip(node.coefficients, args, strict=True))
        elif isinstance(node, n.Bit | n.Mod | n.FloorDiv) and all(type(arg) is n.Const for arg in node.args[1:]):
            divisor = 2 << node.position if isinstance(node, n.Bit) else node.args[1].lo
            period = math.lcm(period, divisor * Fraction(args[0]).denominator)
            slopes[node] = Fraction(args[0], divisor) if isinstance(node, n.FloorDiv) else 0
        else:
            return None
    # A quotient that is 0 or 1 is a truth value too, but it never comes round again.
    return None if slopes[rule] else period


def _low_bits(rules: Sequence[Constraint], subject: Var) -> Iterator[Stride]:
    """The strides that rules on single bits of `subject + shift` give, from bit 0 up to the first that is left open."""
    by_shift: dict[int, dict[int, int]] = {}
    for rule in rules:
        test = rule.node.args[0] if isinstance(rule.node, n.Not) else rule.node
        if not isinstance(test, n.Bit):
            continue
        word = test.args[0]
        if word is subject:
            by_shift.setdefault(0, {})[test.position] = int(test is rule.node)
        elif isinstance(word, n.Sum) and word.args == (subject,) and word.coefficients[0] == 1:
            by_shift.setdefault(int(word.constant), {})[test.position] = int(test is rule.node)
    for shift, fixed in by_shift.items():
        length = next(position for position in range(len(fixed) + 1) if position not in fixed)
        pattern = sum(fixed[position] << position for position in range(length))
        yield Stride((pattern - shift) % (1 << length), 1 << length)


def _common(strides: Sequence[Stride]) -> Stride:
    """The values in all the strides, by the Chinese remainder theorem."""
    first, step = _EVERY_VALUE
    for other in strides:
        shared = math.gcd(step, other.step)
        if (other.first - first) % shared:
            raise NoSolution("no value of one variable satisfies its constraints")
        rest = other.step // shared
        first += step * ((other.first - first) // shared * pow(step // shared, -1, rest) % rest)
        step *= rest
    return Stride(first, step)


def _allowed(rules: Sequence[Node], subject: Var, among: Domain) -> Domain:
    dtype = integer_dtype(among.lo, among.hi)
    values: Column = np.concatenate([np.arange(hi - lo + 1).astype(dtype) + lo for lo, hi in among.intervals])
    holds = np.logical_and.reduce([column != 0 for column in Evaluator(rules).given({subject: values}, len(values))])
    kept = values[holds]
    if not len(kept):
        return Domain(())
    breaks = np.flatnonzero(np.diff(kept) > 1)
    return Domain(
        tuple(zip(kept[np.append(0, breaks + 1)].tolist(), kept[np.append(breaks, -1)].tolist(), strict=True))
    )
