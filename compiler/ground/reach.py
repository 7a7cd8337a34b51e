"""Whether something can happen, judged from the declared domains and the enclosing conditions alone."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from xcd.compiler import nodes as n
from xcd.compiler.build import FALSE, Builder
from xcd.compiler.domain import Domain
from xcd.compiler.evaluate import tabulate
from xcd.compiler.nodes import Node, domain_of, support, variable
from xcd.compiler.rewrite import substitute

_MOST_TRIED = 1 << 20


def can_hold(event: Node, guards: Sequence[Node]) -> bool:
    """False only if it is certain that the truth value `event` never holds together with the `guards`."""
    if event is FALSE:
        return False
    builder = Builder()
    joint = builder.conjunction([event, *_bearing_on(event, guards)])
    parts = joint.args if isinstance(joint, n.And) else (joint,)
    narrowed = _narrowed(parts)
    if joint is FALSE or not all(narrowed.values()):
        return False
    # Each narrowed node stands in as a free variable: first all of them, then only the real variables.
    for chosen in (list(narrowed), [node for node in narrowed if isinstance(node, n.Var)]):
        stand_ins: dict[Node, Node] = {node: variable(-1, narrowed[node]) for node in chosen}
        if _never(substitute(builder, [joint], stand_ins)[joint]):
            return False
    return True


def _bearing_on(event: Node, guards: Sequence[Node]) -> list[Node]:
    parts = [part for guard in guards for part in (guard.args if isinstance(guard, n.And) else (guard,))]
    reads = {part: set(support([part])) for part in parts}
    reached, bearing = set(support([event])), []
    while linked := [part for part, variables in reads.items() if variables & reached]:
        bearing += linked
        reached.update(*(reads.pop(part) for part in linked))
    return bearing


def _narrowed(conditions: Sequence[Node]) -> dict[Node, Domain]:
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


def _never(event: Node) -> bool:
    variables = support([event])
    if not variables:
        return event is FALSE
    if math.prod(variable.domain.size for variable in variables) > _MOST_TRIED or len(variables) > 30:
        return False
    return not np.any(tabulate([event], variables, [variable.domain.values() for variable in variables])[0])
