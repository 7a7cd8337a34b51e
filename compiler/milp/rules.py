"""Rules as rows. A condition is written only in the direction in which it is needed, and then takes no helper.

The few indicators that are made here pick among alternatives that exclude each other, so a solution is still one point.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from xcd.compiler import nodes as n
from xcd.compiler.domain import Domain
from xcd.compiler.globals.base import Global
from xcd.compiler.milp import gates, tables
from xcd.compiler.milp.encoder import Encoder
from xcd.compiler.milp.exclusion import Exclusion
from xcd.compiler.milp.linear import Linear, total
from xcd.compiler.milp.ranges import Escapes, Ranges
from xcd.compiler.milp.survey import as_logic, is_equation_of_two
from xcd.compiler.nodes import Node, domain_of
from xcd.compiler.rewrite import substitute
from xcd.compiler.structure.demands import Option, flattened
from xcd.compiler.structure.rows import Structure

# Deeper conditions get a helper, as does one that so many others read, unless it is a short row.
_DEEPEST, _MANY_READERS, _SHORT_ROW = 8, 3, 4
_MOST_ALTERNATIVES = 8
# A comparison is copied for each argument of its `max`es, up to this many times where there are two of those.
_MOST_COPIES = 400
# A relation between two choices is written value by value if that takes no more than so many entries for each value.
_ENTRIES_A_VALUE = 4


class Rules:
    def __init__(self, encoder: Encoder, structure: Structure) -> None:
        self._encoder, self._program = encoder, encoder.program
        self._survey, self._builder = encoder.survey, encoder.survey.builder
        self._ranges = Ranges(encoder.program)
        self._exclusion = Exclusion(structure, self._builder)

    def finish(self) -> None:
        self._ranges.write()

    def require(self, node: Node, holds: bool = True, unless: Escapes = (), depth: int = 0) -> None:
        """Gives a truth value this value wherever none of the escapes holds."""
        unless = self._ranges.simplified(unless)
        if any(escape.lo > 0 for escape in unless):
            return
        if isinstance(node, n.Not):
            node, holds = node.args[0], not holds
        if depth > _DEEPEST or self._encoder.is_free(node) or (unless and self._is_shared(node)):
            self._clause([*unless, self._truth(Option(node, holds))])
            return
        match node:
            case n.And() | n.Or() if isinstance(node, n.And) == holds:
                for arg in node.args:
                    self.require(arg, holds, unless, depth + 1)
            case n.And() | n.Or():
                self._either(flattened([Option(node, holds)]), unless, depth + 1)
            case n.Xor() if len(node.args) == 2:
                self._equivalent(node.args, not holds, unless, depth + 1)
            case n.Xor() if not unless:
                gates.require_xor(self._program, [self._encoder.value(arg) for arg in node.args], holds)
            case n.Within():
                self._compare(node, holds, unless, depth + 1)
            case n.Select():
                self._by_cases(Option(node, holds), node.args[0], [node], unless, depth + 1)
            case n.Lookup():
                axes = [self._encoder.choice(arg) for arg in node.args]
                allowed = node.table[np.ix_(*map(list, axes))] == int(holds)
                tables.require_allowed(self._program, axes, allowed, total(unless))
            case Global():
                self.require(self._survey.linearised(node), holds, unless, depth + 1)
            case _:
                self._clause([*unless, self._truth(Option(node, holds))])

    def _truth(self, option: Option) -> Linear:
        value = self._encoder.value(option.node)
        return value if option.holds else 1 - value

    def _clause(self, truths: Sequence[Linear]) -> None:
        self._program.at_least(total(truths), 1)

    def _is_shared(self, node: Node) -> bool:
        """Whether one helper is shorter than a copy of its rows for each reader."""
        if self._survey.uses[node] < _MANY_READERS:
            return False
        return not isinstance(node, n.Within) or len(node.args[0].args) >= _SHORT_ROW

    def _is_open(self, node: Node) -> bool:
        """Whether a helper for the node is still to be avoided."""
        if isinstance(node, n.Not):
            node = node.args[0]
        return not self._encoder.is_free(node) and not self._is_shared(node)

    def _reluctance(self, node: Node) -> tuple[int, int]:
        """How much it would cost to give a condition a helper. Its other readers would share that."""
        if isinstance(node, n.Within):
            subject = node.args[0]
            is_same = is_equation_of_two(node) and self._survey.one_hot.issuperset(subject.args)
            if _is_bound(subject, node.allowed) or is_same:
                return -self._survey.uses[node], int(is_same) + len(subject.args)
        return -self._survey.uses[node], 1 << 30

    def _either(self, options: Sequence[Option], unless: Escapes, depth: int) -> None:
        """Options that exclude each other get rows. Any others need helpers to tell when they hold."""
        unknown = [option for option in options if self._is_open(option.node)]
        unknown.sort(key=lambda option: self._reluctance(option.node), reverse=True)
        kept = unknown[:1]
        for option in unknown[1:] if len(unknown) <= _MOST_ALTERNATIVES else ():
            if all(self._exclusion.excludes(option, other) for other in kept):
                kept.append(option)
        unless = (*unless, *(self._truth(option) for option in options if option not in kept))
        for option, escapes in zip(kept, self._alternatives(len(kept), unless), strict=False):
            self.require(option.node, option.holds, escapes, depth)

    def _alternatives(self, count: int, unless: Escapes) -> list[Escapes]:
        """The escapes for each of some requirements, of which one must be met and no two can be."""
        program, unless = self._program, self._ranges.simplified(unless)
        if any(escape.lo > 0 for escape in unless):
            return []
        if not count:
            self._clause(unless)
            return []
        if count == 1:
            return [unless]
        if not unless:
            return [(1 - picked,) for picked in program.exactly_one(["_either"] * count)]
        picks = [program.column("_either") for _ in range(count - 1)]
        # Where the rule is lifted nothing is picked, or else the solution would be several points.
        for escape in unless:
            program.at_most(total([*picks, escape]), 1)
        return [*((1 - picked,) for picked in picks), (*picks, *unless)]

    def _equivalent(self, sides: Sequence[Node], same: bool, unless: Escapes, depth: int) -> None:
        options = flattened([Option(side, True) for side in sides]) if all(map(self._is_open, sides)) else []
        if not same and len(options) == 2 and self._exclusion.excludes(*options):
            self._either(options, unless, depth)
            return
        first, second = sorted(sides, key=lambda side: (self._is_open(side), self._reluctance(side)))
        truth = self._encoder.value(first)
        if unless or self._is_open(second):
            self.require(second, same, (*unless, 1 - truth), depth)
            self.require(second, not same, (*unless, truth), depth)
        else:
            self._program.equal(truth, self._truth(Option(second, same)))

    def _by_cases(self, option: Option, key: Node, selects: Sequence[Node], unless: Escapes, depth: int) -> None:
        """The condition under each value of a key. The `selects` in it are look-ups by that key."""
        for at, indicator in self._encoder.choice(key).items():
            settled = {key: self._builder.const(key.lo + at)} | {select: select.args[1 + at] for select in selects}
            case = substitute(self._builder, [option.node], settled)[option.node]
            self.require(case, option.holds, (*unless, 1 - indicator), depth)

    def _compare(self, node: n.Within, holds: bool, unless: Escapes, depth: int) -> None:
        subject = node.args[0]
        allowed = node.allowed if holds else domain_of(subject) - node.allowed
        is_bound = _is_bound(subject, allowed)
        addends = subject.args if isinstance(subject, n.Sum) else (subject,)
        unknown = [addend for addend in addends if self._is_open(addend)]
        if (len(allowed.intervals) > 1 or allowed.size == 1) and self._by_values(node, holds, unless):
            return
        if unknown and len(addends) <= _SHORT_ROW and (logic := as_logic(self._builder, node)):
            self.require(logic, holds, unless, depth)
            return
        if key := _key_to_split(addends, unknown, is_bound):
            selects = [addend for addend in unknown if isinstance(addend, n.Select)]
            self._by_cases(Option(node, holds), key, selects, unless, depth)
            return
        if is_bound and (maxima := _maxima_to_open(addends, unknown)):
            self.require(self._opened(subject, maxima, allowed.lo == subject.lo, allowed), True, unless, depth)
            return
        value = self._encoder.value(subject)
        intervals = gates.stretches(allowed, self._encoder.possible(subject))
        for (lo, hi), escapes in zip(intervals, self._alternatives(len(intervals), unless), strict=False):
            if not value.fixed:
                self._ranges.add(value, lo, hi, escapes)

    def _by_values(self, node: Node, holds: bool, unless: Escapes) -> bool:
        """Writes a sparse relation between two choices, such as `!=`, as a row for each value. False for any other."""
        relation = self._encoder.relation(node)
        if relation is None:
            return False
        axes, allowed = relation[0], relation[1] == holds
        entries = np.minimum(allowed.sum(axis=1), (~allowed).sum(axis=1)).sum()
        if entries > _ENTRIES_A_VALUE * sum(allowed.shape):
            return False
        tables.require_allowed(self._program, axes, allowed, total(unless))
        return True

    def _opened(self, subject: Node, maxima: Sequence[Node], is_ceiling: bool, allowed: Domain) -> Node:
        """A bound on a sum with a `max` in it, as that bound for all of its arguments or for any."""
        builder, scales = self._builder, {subject: 1}
        if isinstance(subject, n.Sum):
            scales = dict(zip(subject.args, subject.coefficients, strict=True))
        if not maxima or not (scale := scales.get(maxima[0])):
            return builder.at_most(subject, allowed.hi) if is_ceiling else builder.at_least(subject, allowed.lo)
        sums = [builder.linear([(1, subject), (-scale, maxima[0]), (scale, arg)]) for arg in maxima[0].args]
        parts = [self._opened(one, maxima[1:], is_ceiling, allowed) for one in sums]
        return builder.conjunction(parts) if (scale > 0) == is_ceiling else builder.disjunction(parts)


def _is_bound(subject: Node, allowed: Domain) -> bool:
    return len(allowed.intervals) == 1 and (allowed.lo == subject.lo or allowed.hi == subject.hi)


def _key_to_split(addends: Sequence[Node], unknown: Sequence[Node], is_bound: bool) -> Node | None:
    """A node under each of whose values the `unknown` addends of a comparison need no helper."""
    if unknown and all(isinstance(addend, n.Select) and addend.args[0] is unknown[0].args[0] for addend in unknown):
        key = unknown[0].args[0]
        return key if key.width == 2 or len(addends) <= _SHORT_ROW else None
    if len(unknown) != 1:
        return None
    if isinstance(unknown[0], n.Product) and is_bound and len(addends) <= _SHORT_ROW:
        return next((factor for factor in unknown[0].args if factor.boolean), None)
    return None


def _maxima_to_open(addends: Sequence[Node], unknown: Sequence[Node]) -> Sequence[Node]:
    """The `max`es among the addends of a bound, if a copy of it for each argument is shorter than their helpers."""
    maxima = [addend for addend in unknown if isinstance(addend, n.Max)]
    copies = math.prod(len(maximum.args) for maximum in maxima)
    if len(maxima) > 2 or (len(maxima) == 2 and copies > _MOST_COPIES):
        return []
    return maxima if len(addends) <= _SHORT_ROW or copies <= 3 else []
