"""Interval arithmetic on a conjunction, in which each condition narrows the nodes that the others read."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import Any, NamedTuple

from xcd.compiler import nodes as n
from xcd.compiler.bounds import Bounds, to_float
from xcd.compiler.build import FALSE, TRUE, Builder
from xcd.compiler.domain import Domain
from xcd.compiler.ground.feasibility.quadratics import quadratic_bounds
from xcd.compiler.nodes import Node, Var, conjuncts, domain_of, variable, walk
from xcd.compiler.rewrite import rebuild

# A sum up to scale and shift, so that `x - y` and `2 * y - 2 * x + 1` narrow each other.
Direction = frozenset[tuple[Node, Fraction]]

# What makes `<` strict.
_TINY = Fraction(1, 10**300)


class _Affine(NamedTuple):
    """A node as `scale * direction + shift`."""

    direction: Direction
    scale: Fraction
    shift: Fraction


class _Contradiction(Exception):
    pass


def narrowed_domains(conditions: Sequence[Node]) -> dict[Node, Domain]:
    """The values left to each integer node that one of the conditions tests."""
    domains: dict[Node, Domain] = {}
    sums: dict[frozenset[tuple[Node, int]], tuple[Node, int]] = {}
    for condition in conditions:
        test = condition.args[0] if isinstance(condition, n.Not) else condition
        subject, allowed = (test.args[0], test.allowed) if isinstance(test, n.Within) else (test, Domain.between(1, 1))
        if isinstance(subject, n.Sum) and not subject.constant:  # `x - y` and `y - x` narrow each other.
            for sign in (1, -1):
                addends = frozenset(zip(subject.args, (sign * c for c in subject.coefficients), strict=True))
                first, first_sign = sums.setdefault(addends, (subject, sign))
            subject, allowed = first, allowed.preimage(-first_sign, 0)
        before = domains.get(subject, domain_of(subject))
        domains[subject] = before & allowed if test is condition else before - allowed
    return domains


def refuted_by_bounds(event: Node, box: Mapping[Var, Domain]) -> bool:
    """Whether bounds show that a truth value never holds with its variables in `box`."""
    builder = _BoundingBuilder()
    image: dict[Node, Node] = {var: variable(var.index, domain) for var, domain in box.items()}
    try:
        ranges = _ranges(conjuncts([event]))
        for node in walk([event]):
            if node not in image:
                rebuilt = rebuild(builder, node, [image[arg] for arg in node.args])
                image[node] = _narrowed(rebuilt, *_limits(node, ranges))
    except _Contradiction:
        return True
    return image[event] is FALSE


class _BoundingBuilder(Builder):
    """Also folds on real bounds, which are rounded: its nodes serve proofs, and never enter a model."""

    def less(self, a: Node, b: Node) -> Node:
        if a.lo >= b.hi:
            return FALSE
        return TRUE if a.hi < b.lo else super().less(a, b)

    def quotient(self, a: Node, b: Node) -> Node:
        is_share = a.lo >= 0 and self.difference(b, a).lo >= 0
        return _narrowed(super().quotient(a, b), 0, 1) if is_share else super().quotient(a, b)


def _affine(node: Node) -> _Affine | None:
    if not isinstance(node, n.Sum):
        return _Affine(frozenset([(node, Fraction(1))]), Fraction(1), Fraction(0))
    if not all(abs(number) < math.inf for number in (*node.coefficients, node.constant)):
        return None
    addends = dict(zip(node.args, map(Fraction, node.coefficients), strict=True))
    scale = addends[min(addends, key=id)]
    return _Affine(frozenset((arg, c / scale) for arg, c in addends.items()), scale, Fraction(node.constant))


def _ranges(conditions: Sequence[Node]) -> dict[Direction, Bounds]:
    """The bounds that the conditions put on each direction."""
    tests: list[tuple[Node, Any, Any]] = [
        (node, domain.lo, domain.hi) for node, domain in narrowed_domains(conditions).items()
    ]
    for condition in conditions:
        test = condition.args[0] if isinstance(condition, n.Not) else condition
        if isinstance(test, n.Less):
            gap = Builder().difference(*test.args)
            tests.append((gap, -math.inf, -_TINY) if test is condition else (gap, 0, math.inf))
    ranges: dict[Direction, Bounds] = {}
    for node, lo, hi in tests:
        if form := _affine(node):
            first, last = sorted(_moved(end, 1 / form.scale, -form.shift / form.scale) for end in (lo, hi))
            before = ranges.get(form.direction, (first, last))
            ranges[form.direction] = max(first, before[0]), min(last, before[1])
    return ranges


def _moved(end: Any, scale: Fraction, shift: Fraction) -> Any:
    """`scale * end + shift`, exactly; `end` may be infinite."""
    if abs(end) == math.inf:
        return end if scale > 0 else -end
    return scale * end + shift


def _limits(node: Node, ranges: Mapping[Direction, Bounds]) -> Bounds:
    """What is known of a node beyond the bounds of its arguments."""
    lo, hi = quadratic_bounds(node)
    form = _affine(node)
    if form and form.direction in ranges and not node.boolean:
        first, last = (_moved(end, form.scale, form.shift) for end in ranges[form.direction])
        if form.scale < 0:
            first, last = last, first
        lo, hi = max(lo, first), min(hi, last)
    return lo, hi


def _narrowed(node: Node, lo: Any, hi: Any) -> Node:
    """The node, or a free value in its place if these bounds are tighter than its own."""
    if lo <= node.lo and node.hi <= hi:
        return node
    if node.real:
        lo, hi = max(node.lo, to_float(lo)), min(node.hi, to_float(hi))
    else:
        lo, hi = math.ceil(max(node.lo, lo)), math.floor(min(node.hi, hi))
    if lo > hi:
        raise _Contradiction
    return Node((), lo, hi, True) if node.real else variable(-1, Domain.between(lo, hi))
