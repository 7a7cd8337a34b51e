"""Proofs that two conditions cannot both hold: an inequality of each, and perhaps some rules, add up to a falsehood."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from functools import cached_property

from xcd.compiler import nodes as n
from xcd.compiler.build import Builder
from xcd.compiler.nodes import Node, domain_of
from xcd.compiler.structure.demands import Option
from xcd.compiler.structure.rows import Structure

# A search takes so many inequalities of a condition, rules on a variable, addends of a rule, and rules in a proof.
_MOST = 6


class Exclusion:
    def __init__(self, structure: Structure, builder: Builder) -> None:
        self._structure, self._builder = structure, builder

    def excludes(self, first: Option, second: Option) -> bool:
        """False if no proof is found."""
        slacks = [list(itertools.islice(self._slacks(option, 2), _MOST)) for option in (first, second)]
        return any(self._is_negative(self._builder.total(pair)) for pair in itertools.product(*slacks))

    def _slacks(self, option: Option, depth: int) -> Iterator[Node]:
        """Expressions that are at least 0 wherever the condition holds."""
        node, holds = option
        if isinstance(node, n.Not):
            node, holds = node.args[0], not holds
        if isinstance(node, n.And if holds else n.Or):
            for arg in node.args if depth else ():
                yield from self._slacks(Option(arg, holds), depth - 1)
        elif isinstance(node, n.Within):
            subject = node.args[0]
            allowed = node.allowed if holds else domain_of(subject) - node.allowed
            if allowed.lo > subject.lo:
                yield self._builder.linear([(1, subject)], -allowed.lo)
            if allowed.hi < subject.hi:
                yield self._builder.linear([(-1, subject)], allowed.hi)
        else:
            yield self._builder.linear([(1, node)], -1) if holds else self._builder.scaled(-1, node)

    def _is_negative(self, slack: Node) -> bool:
        """In every solution. A rule such as `end == start + 3` is added for as long as that lowers the bound."""
        for _ in range(_MOST):
            if slack.hi < 0:
                return True
            rules = (rule for addend in _addends(slack)[:_MOST] for rule in self._rules.get(addend, ())[:_MOST])
            least = min((self._builder.total([slack, rule]) for rule in rules), key=lambda one: one.hi, default=slack)
            if least.hi >= slack.hi:
                return False
            slack = least
        return False

    @cached_property
    def _rules(self) -> dict[Node, list[Node]]:
        """For each addend, the slacks of the short linear rules that have it."""
        found: dict[Node, list[Node]] = {}
        for rule in (*self._structure.linear.constraints, *self._structure.others):
            if isinstance(rule.node, n.Within) and len(rule.node.args[0].args) <= _MOST:
                for slack in self._slacks(Option(rule.node, True), 0):
                    for addend in _addends(slack):
                        found.setdefault(addend, []).append(slack)
        return found


def _addends(node: Node) -> Sequence[Node]:
    return node.args if isinstance(node, n.Sum) else (node,)
