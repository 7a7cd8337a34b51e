"""The proofs that an event never happens, tried from the cheapest on."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from importlib.util import find_spec

import numpy as np

from xcd.compiler.build import FALSE, TRUE, Builder
from xcd.compiler.domain import BOOLEAN, Domain
from xcd.compiler.evaluate import Column, Evaluator, tabulate
from xcd.compiler.ground.feasibility.intervals import narrowed_domains, refuted_by_bounds
from xcd.compiler.model import Constraint, GroundModel
from xcd.compiler.nodes import Node, Product, Var, as_test, conjuncts, support, variable, walk
from xcd.compiler.rewrite import substitute
from xcd.dsl.errors import Unsupported

# Effort is counted, and not timed, so that a model is accepted or refused alike on every machine.
_MOST_ASSIGNMENTS = 1 << 20
_MOST_ASSIGNMENTS_IN_A_BOX = 1 << 12
_MOST_CONFLICTS = 20_000
_MOST_NODES_BOUNDED = 10_000


def can_hold(event: Node, guards: Sequence[Node]) -> bool:
    """False only if it is certain that the truth value `event` never holds together with the `guards`."""
    if event is FALSE:
        return False
    builder = Builder()
    joint = builder.conjunction([event, *_bearing_on(event, guards)])
    narrowed = narrowed_domains(conjuncts([joint]))
    if joint is FALSE or not all(narrowed.values()):
        return False
    box = {var: narrowed.get(var, var.domain) for var in support([joint])}
    if refuted_by_bounds(joint, box):
        return False
    # With each narrowed node as a free variable, few assignments may be left.
    relaxed = substitute(builder, [joint], {node: variable(-1, domain) for node, domain in narrowed.items()})[joint]
    if _by_enumeration(relaxed, {var: var.domain for var in support([relaxed])}, _MOST_ASSIGNMENTS) is False:
        return False
    verdict = _by_enumeration(joint, box, _MOST_ASSIGNMENTS)
    if verdict is None:
        verdict = _at_corners(joint, box)
    # A SAT solver is slow to see through a multiplier.
    nonlinear = any(node.real or isinstance(node, Product) for node in walk([joint]))
    for method in (_by_bisection, _by_sat) if nonlinear else (_by_sat, _by_bisection):
        if verdict is None:
            verdict = method(joint, box)
    return verdict is not False


def evidently(truth: Node, guards: Sequence[Node]) -> bool:
    """Whether each part of a truth value tests a node that the `guards` themselves confine to what it allows."""
    confined = narrowed_domains(conjuncts(guards))
    tests = (as_test(part) for part in conjuncts([truth]) if part is not TRUE)
    return all(subject in confined and not confined[subject] - allowed for subject, allowed in tests)


def guarded_bounds(node: Node, guards: Sequence[Node]) -> tuple[int, int]:
    """Bounds on the values that an integer node takes where the `guards` hold."""
    builder = Builder()
    lo = _first(node.lo, node.hi, lambda end: can_hold(builder.at_most(node, end), guards))
    return lo, _first(lo, node.hi, lambda end: not can_hold(builder.at_least(node, end + 1), guards))


def _first(lo: int, hi: int, holds: Callable[[int], bool]) -> int:
    """The first integer from `lo` at which a rising test holds, or `hi`. `bisect` stops at 63 bits."""
    if holds(lo):
        return lo
    while hi - lo > 1:
        middle = (lo + hi) // 2
        lo, hi = (lo, middle) if holds(middle) else (middle, hi)
    return hi


def _bearing_on(event: Node, guards: Sequence[Node]) -> list[Node]:
    """The guards that share variables with the event, directly or through each other."""
    reads = {part: set(support([part])) for part in conjuncts(guards)}
    reached, bearing = set(support([event])), []
    while linked := [part for part, variables in reads.items() if variables & reached]:
        bearing += linked
        reached.update(*(reads.pop(part) for part in linked))
    return bearing


# Each method below says whether the event can hold with the variables in `box`, or None if it cannot tell.


def _by_enumeration(event: Node, box: Mapping[Var, Domain], most: int) -> bool | None:
    if not box:
        return event is not FALSE
    if len(box) > 30 or math.prod(domain.size for domain in box.values()) > most:
        return None
    return bool(np.any(tabulate([event], list(box), [domain.values() for domain in box.values()])[0]))


def _at_corners(event: Node, box: Mapping[Var, Domain]) -> bool | None:
    """Most faults show with every variable at one end, or near 0."""
    columns: dict[Node, Column] = {}
    for var, domain in box.items():
        small = [value if value in domain else domain.lo for value in range(-2, 4)]
        columns[var] = np.array([domain.lo, domain.hi, *small], dtype=object)
    count = len(next(iter(columns.values())))
    return True if Evaluator([event], columns.__contains__).given(columns, count)[0].any() else None


def _by_sat(event: Node, box: Mapping[Var, Domain]) -> bool | None:
    if not find_spec("pycryptosat"):
        return None
    from pycryptosat import Solver

    from xcd.compiler.cnf.lower import lower

    # A comparison of irrational values has no clauses, so it is left free to go either way.
    inexact = {node: BOOLEAN for node in walk([event]) if not node.real and any(arg.real for arg in node.args)}
    domains: dict[Node, Domain] = dict([*box.items(), *inexact.items()])
    renamed = {node: variable(index, domain) for index, (node, domain) in enumerate(domains.items())}
    required = substitute(Builder(), [event], renamed)[event]
    if required is FALSE:
        return False
    try:
        formula = lower(GroundModel(tuple(renamed.values()), (Constraint(required),))).formula
    except Unsupported:
        return None
    solver = Solver(confl_limit=_MOST_CONFLICTS)
    solver.add_clauses(formula.literals)
    for variables, odd in formula.xors:
        solver.add_xor_clause(variables, odd)
    verdict: bool | None = solver.solve()[0]
    return None if verdict and inexact else verdict


def _by_bisection(event: Node, box: Mapping[Var, Domain]) -> bool | None:
    """Branch and prune: bounds that are too loose on the whole box get tighter on its halves."""
    pending = [dict(box)]
    for _ in range(_MOST_NODES_BOUNDED // len(walk([event]))):
        if not pending:
            return False
        part = pending.pop()
        if refuted_by_bounds(event, part):
            continue
        verdict = _by_enumeration(event, part, _MOST_ASSIGNMENTS_IN_A_BOX)
        if verdict:
            return True
        if verdict is None:
            var, domain = max(part.items(), key=lambda item: item[1].size)
            if domain.size == 1:
                return None
            lower_half = domain & Domain.between(domain.lo, (domain.lo + domain.hi) // 2)
            pending += [part | {var: domain - lower_half}, part | {var: lower_half}]
    return None
