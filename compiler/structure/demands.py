"""A constraint opened into the simplest conditions that must each hold."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

from xcd.compiler import nodes as n
from xcd.compiler.build import FALSE, Builder
from xcd.compiler.domain import Domain
from xcd.compiler.nodes import Node, domain_of
from xcd.compiler.structure.literals import Literals

# `a -> b and c` becomes two rules unless more than this many conditions would be copied into each.
_MOST_COPIED = 8


class Option(NamedTuple):
    node: Node
    holds: bool


def demands(root: Node, builder: Builder, literals: Literals, whole_sums: bool = False) -> Iterator[list[Option]]:
    """Lists of options, of each of which at least one must be true. No option is a negation or a disjunction.

    With `whole_sums`, `a -> sum(x) == 0` stays one rule.
    """
    pending = [[Option(root, True)]]
    while pending:
        options = flattened(pending.pop())
        if all(type(node) is n.Var for node, _ in options):
            yield options
            continue
        opens_sums = not whole_sums or len(options) == 1
        parts = [_conjuncts(option, builder, literals, opens_sums) for option in options]
        compound = [at for at, part in enumerate(parts) if part]
        if len(compound) == 1 and len(options) <= _MOST_COPIED + 1:
            at = compound[0]
            pending += [[*options[:at], part, *options[at + 1 :]] for part in reversed(parts[at])]
        elif len(options) == len(compound) == 2 and (branches := _branches(*parts)):
            pending += reversed(branches)
        else:
            yield options


def with_comparisons_joined(options: Sequence[Option], builder: Builder) -> Sequence[Option]:
    """The options, with those that compare the same sum made one, so that `x < y or x > y` is `x != y`."""
    groups: dict[Hashable, list[Option]] = {}
    for option in options:
        key: Hashable = option
        if isinstance(option.node, n.Within) and isinstance(total := option.node.args[0], n.Sum):
            addends = list(zip(total.args, total.coefficients, strict=True))
            key = frozenset([frozenset(addends), frozenset((arg, -scale) for arg, scale in addends)])
        groups.setdefault(key, []).append(option)
    return [_joined(group, builder) if len(set(group)) > 1 else group[0] for group in groups.values()]


def _joined(comparisons: Sequence[Option], builder: Builder) -> Option:
    """A compared sum has no constant, so each of these is the first one or its negative."""
    total, either = comparisons[0].node.args[0], Domain(())
    for node, holds in comparisons:
        assert isinstance(node, n.Within)
        allowed = node.allowed if holds else domain_of(node.args[0]) - node.allowed
        either |= allowed if builder.difference(total, node.args[0]) is FALSE else allowed.preimage(-1, 0)
    return Option(builder.within(total, either), True)


def flattened(options: Sequence[Option]) -> list[Option]:
    flat: list[Option] = []
    stack: list[tuple[Node, bool]] = list(reversed(options))
    while stack:
        node, holds = stack.pop()
        if type(node) is n.Not:
            stack.append((node.args[0], not holds))
        elif type(node) is (n.Or if holds else n.And):
            stack += [(arg, holds) for arg in reversed(node.args)]
        else:
            flat.append(Option(node, holds))
    return flat


def _conjuncts(option: Option, builder: Builder, literals: Literals, opens_sums: bool) -> list[Option]:
    """The conditions that together are this one, if it falls into any."""
    node, holds = option
    if type(node) is (n.And if holds else n.Or):
        return [] if literals.read(node) else [Option(arg, holds) for arg in node.args]
    if not isinstance(node, n.Within) or not isinstance(subject := node.args[0], n.Max | n.Sum):
        return []
    allowed = node.allowed if holds else domain_of(subject) - node.allowed
    if len(allowed.intervals) != 1:
        return []
    if isinstance(subject, n.Max):
        capped = allowed.lo <= subject.lo and not literals.read(node)
        return [Option(builder.at_most(arg, allowed.hi), True) for arg in subject.args] if capped else []
    # A sum can be at one of its bounds only if each addend is.
    if not opens_sums or allowed.size > 1 or subject.lo < allowed.lo < subject.hi or literals.read(node):
        return []
    lowest = allowed.lo == subject.lo
    ends = [arg.lo if (c > 0) == lowest else arg.hi for c, arg in zip(subject.coefficients, subject.args, strict=True)]
    tests = [builder.within(arg, Domain.between(end, end)) for arg, end in zip(subject.args, ends, strict=True)]
    return [Option(test, True) for test in tests] if len(tests) > 1 else []


def _branches(first: Sequence[Option], second: Sequence[Option]) -> list[list[Option]]:
    """`(c and a) or (not c and b)`, which is how `if` is built, as `c -> a` and `not c -> b`."""
    first, second = ([_bare(option) for option in part] for part in (first, second))
    others = set(second)
    for condition in first:
        opposite = Option(condition.node, not condition.holds)
        if opposite in others:
            then = [[opposite, option] for option in first if option != condition]
            return then + [[condition, option] for option in second if option != opposite]
    return []


def _bare(option: Option) -> Option:
    return Option(option.node.args[0], not option.holds) if isinstance(option.node, n.Not) else option
