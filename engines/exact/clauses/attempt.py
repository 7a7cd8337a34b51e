"""The race on reduced clauses. Tables cost what was foreseen, and a search may cost far less, so they race."""

from __future__ import annotations

import math
from dataclasses import replace

from xcd.compiler import nodes as n
from xcd.compiler.nodes import walk
from xcd.compiler.structure.recognise import structure_of
from xcd.compiler.structure.rows import Structure
from xcd.compiler.tables.orders import Order, OrderSearch
from xcd.dsl.errors import Unsupported
from xcd.engines.base import Engine, Settings, Task
from xcd.engines.exact.clauses.engine import CircuitEngine, ClauseEngine, events_of, search_of
from xcd.engines.exact.clauses.reduction import Reduction
from xcd.engines.exact.elimination.attempt import CELLS_A_SECOND, from_layout
from xcd.engines.exact.elimination.engine import Layout
from xcd.engines.shared.race import Attempt, Cost, race

_SECONDS_AN_ENTRY = 2e-5
_SECONDS_AN_ADDER = 3e-4
_WIDE = 512
_STEPS_A_SECOND = 1e6
_FIRST_SECONDS, _GROWTH = 0.15, 1.5
# A wider variable is better as one axis of a table than as many Booleans.
_MOST_VALUES = 16
# Below this cost a tree decomposition is a better guide to the search than counts of occurrences.
_NARROW_CELLS = 3e7
_HOPELESS_CELLS = 1e12


def attempt(task: Task) -> Attempt[Engine]:
    model = task.model
    structure = structure_of(model)
    # Arithmetic becomes clauses that a search without learning gets lost in.
    logic = len(structure.clauses.literals) + len(structure.xors.literals) + 2 * len(structure.tables)
    has_sums = structure.counts or len(structure.linear)
    narrow = all(domain.size <= _MOST_VALUES for domain in structure.domains)
    if model.projected:
        risk = 3.0
    elif narrow and 2 * logic > structure.size:
        # Each cell of a table of weights becomes a variable, which no reduction may remove.
        risk = 100.0 if any(len(term.keys) > 1 for term in model.terms) else 3.0
    else:
        risk = 100.0 if has_sums or structure.globals else 12.0
    values = sum(min(domain.size, 40 * domain.size.bit_length()) for domain in structure.domains)
    spent = _SECONDS_AN_ENTRY * (structure.size + values + sum(term.coefficient.size for term in model.terms))
    # Each value of an `alldifferent` has its own at-most-one, of about three clauses an argument.
    spent += _SECONDS_AN_ENTRY * sum(6 * len(rule.node.args) ** 2 for rule in structure.all_different)
    spent += _seconds_on_wide_arithmetic(structure) + 4 * _SECONDS_AN_ENTRY * structure.added_entries
    yield Cost(spent, risk=risk)
    events = events_of(model, task.asked)
    reduction = Reduction(model, task.settings.budget, [event for own in events.values() for event in own.values()])
    spent += _SECONDS_AN_ENTRY * sum(map(len, reduction.clauses))
    entrants = {"tables": _by_tables(task, reduction, spent, risk), "search": _by_search(task, reduction, spent, risk)}
    return ClauseEngine(task, events, reduction, (yield from race(entrants, task.settings.budget)))


def _seconds_on_wide_arithmetic(structure: Structure) -> float:
    """Lowering takes about an adder for each bit that is added or chosen, and for each pair of bits in a product."""
    adders = entries = 0
    for node in walk(rule.node for rule in (*structure.linear.constraints, *structure.others)):
        parts = (node,) if isinstance(node, n.Lookup) else (node, *node.args)
        if node.real or node.boolean or all(part.width <= _WIDE for part in parts):
            continue
        bits = [(arg.width - 1).bit_length() for arg in node.args]
        if isinstance(node, n.Sum):
            adders += sum(own * scale.bit_count() for own, scale in zip(bits, node.coefficients, strict=True))
        elif isinstance(node, n.Product):
            adders += bits[0] * (bits[1] + node.args[1].lo.bit_count()) + bits[1] * node.args[0].lo.bit_count()
        elif isinstance(node, n.FloorDiv | n.Mod):
            adders += bits[0] * (bits[1] + node.args[1].lo.bit_count() - 1)
        elif isinstance(node, n.Lookup):
            entries += math.prod(arg.width for arg in node.args) * node.width.bit_length()
        else:
            adders += sum(bits)
    return _SECONDS_AN_ADDER * adders + _SECONDS_AN_ENTRY * entries


def _by_tables(task: Task, reduction: Reduction, spent: float, risk: float) -> Attempt[Engine]:
    if len(reduction.counted) < reduction.size:
        raise Unsupported("elimination cannot count a projection")
    yield Cost(spent, risk=risk)
    inner = replace(task, model=reduction.boolean_model)
    layout = Layout(inner.model, task.settings, task.patience * CELLS_A_SECOND)
    return (yield from from_layout(inner, layout, spent, risk))


def _by_search(task: Task, reduction: Reduction, spent: float, risk: float) -> Attempt[Engine]:
    """Along a tree decomposition, and by counts of occurrences. The likelier gets most of the work."""
    yield Cost(spent + _FIRST_SECONDS / 10, risk=risk)
    order = _decomposition(reduction, task.settings)
    narrow = order.cells < _NARROW_CELLS

    def circuit(by_decomposition: bool, own_risk: float) -> Attempt[Engine]:
        seconds = _FIRST_SECONDS
        yield Cost(spent + seconds, risk=own_risk)
        search = search_of(reduction, order.variables, by_decomposition, task.settings.budget)
        while not search.run(seconds * _STEPS_A_SECOND):
            seconds *= _GROWTH
            yield Cost(spent + seconds, risk=own_risk)
        return CircuitEngine(reduction, task.settings, order.variables, search)

    outsider = risk * (3 if _NARROW_CELLS <= order.cells < _HOPELESS_CELLS else 30)
    entrants = {"favourite": circuit(narrow, risk), "outsider": circuit(not narrow, outsider)}
    return (yield from race(entrants, task.settings.budget))


def _decomposition(reduction: Reduction, settings: Settings) -> Order:
    scopes = [[abs(literal) - 1 for literal in clause][:32] for clause in reduction.clauses]
    order = OrderSearch(scopes, [2] * reduction.size, 2.0**50, settings.budget).best
    return order if order.cells < math.inf else Order(list(range(reduction.size)), math.inf)
