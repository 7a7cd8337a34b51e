"""A diagram's entry in the race: a few orders of the bits, each tried under growing allowances."""

from __future__ import annotations

import itertools

from xcd.compiler.model import GroundModel
from xcd.compiler.nodes import walk
from xcd.compiler.structure.recognise import structure_of
from xcd.dsl.errors import OutOfBudget, Unsupported
from xcd.engines.base import Engine, Task
from xcd.engines.exact.bdd import costs
from xcd.engines.exact.bdd.bits import Survey, codings
from xcd.engines.exact.bdd.layout import Layout, key_widths, laid_out, tapped_bits
from xcd.engines.exact.bdd.order import orders
from xcd.engines.shared.race import Attempt, Cost, TooMuchWork, growing

# The library recurses through the levels on the caller's stack.
_MOST_LEVELS = 1 << 14
_FIRST_SECONDS = 0.02
# Most diagrams are either tiny or hopeless, so each round that fails makes the next less likely to pay.
_FIRST_RISK, _ADDED_RISK = 1.5, 1.0
# Variables that can be listed seldom need their bits, so the methods that list them go first.
_LISTABLE, _RISK_IF_LISTABLE = 4096, 12.0
# Each order but the first gets this share of a round's allowance.
_RUNNER_UP = 1 / 3


def attempt(task: Task) -> Attempt[Engine]:
    model, budget = task.model, task.settings.budget
    depth = _depth(model)
    listable = all(variable.domain.size <= _LISTABLE for variable in model.variables)
    risk = _RISK_IF_LISTABLE if listable else _FIRST_RISK
    bits_read = depth + sum(
        arg.width.bit_length() for node in walk(model.required) for arg in node.args if not arg.real
    )
    ordering, first = bits_read * costs.SECONDS_TO_ORDER_A_BIT, bits_read * costs.SECONDS_TO_BUILD_ON_A_BIT
    spent = costs.SECONDS_TO_START + task.samples * depth * costs.SECONDS_TO_DRAW_A_BIT
    # Under an `alldifferent`, a level must tell apart at least the subsets of its arguments.
    longest = max((len(rule.node.args) for rule in structure_of(model).all_different), default=0)
    yield Cost(spent + ordering + first + 2 ** min(longest, 99) * costs.SECONDS_A_NODE, risk=risk)

    from xcd.engines.exact.bdd.build import solutions
    from xcd.engines.exact.bdd.circuit import Circuit
    from xcd.engines.exact.bdd.engine import BddEngine

    survey = Survey(model)
    untried = (laid_out(survey, order) for order in orders(survey))
    layouts: list[Layout] = []
    most = budget.memory / costs.BYTES_A_NODE * costs.SECONDS_A_NODE
    for failed, seconds in enumerate(growing(_FIRST_SECONDS + first)):
        # An order is worked out only when those before it have failed.
        for layout in itertools.chain(list(layouts), (layout for layout in untried if layout not in layouts)):
            if layout not in layouts:
                layouts.append(layout)
                spent += ordering
            allowance = min(most, seconds if layout is layouts[0] else seconds * _RUNNER_UP)
            yield Cost(spent + allowance, risk=risk + failed * _ADDED_RISK)
            circuit = Circuit(depth, allowance, budget)
            try:
                with circuit.job():
                    root = solutions(model, layout, circuit)
            except TooMuchWork:
                spent += allowance
                del circuit
                continue
            yield Cost(spent + circuit.spent + root.node_count() * costs.SECONDS_TO_EXPORT_A_NODE, sure=True)
            return BddEngine(model, task.settings, layout, circuit, root)
        if seconds * _RUNNER_UP >= most or (seconds >= most and len(layouts) == 1):
            break
    raise OutOfBudget("a decision diagram on its bits outgrows the memory limit")


def _depth(model: GroundModel) -> int:
    """How many levels the diagram has. Refuses a model that can have none."""
    if any(term.value.real for term in model.terms):
        raise Unsupported("a diagram on bits cannot weigh a real function of wide integers")
    depth = sum(len(coding.bits) for coding in codings(model.variables))
    depth += sum(len(list(tapped_bits(term))) * (1 + sum(key_widths(term))) for term in model.terms)
    if depth > _MOST_LEVELS:
        raise Unsupported(f"a diagram on its bits would have over {_MOST_LEVELS:,} levels")
    return depth
