"""What elimination would cost, which is known once its tables are laid out and ordered."""

from __future__ import annotations

import math

import numpy as np

from xcd.compiler.nodes import LogDet, Var
from xcd.compiler.passes.narrow import Narrowing
from xcd.compiler.structure.recognise import structure_of
from xcd.compiler.tables.factors import MANY_CONSTRAINTS
from xcd.dsl.errors import OutOfBudget, Unsupported
from xcd.engines.base import Engine, Task
from xcd.engines.exact.elimination.conditioning import eliminate
from xcd.engines.exact.elimination.engine import Layout
from xcd.engines.shared.race import USUAL_RISK, Attempt, Cost

CELLS_A_SECOND = 2.5e8
# An entry of a short row costs less, because such rows are read in groups.
_SECONDS_AN_ENTRY, _SECONDS_A_SHORT_ENTRY, _SHORT = 3e-5, 1e-5, 3
_SECONDS_A_TERM_CELL = 4e-8
# A search for a better order takes at most this long, and seldom gains more than the factor.
_SEARCH_SECONDS, _USUAL_GAIN = 2.0, 300
# Most models of short rules are narrow, so tables go before other methods that take as long to read one.
_LAYOUT_RISK = 2.0
# A whole count takes a pass for each modulus, or one in big integers. Solutions have fewer bits than assignments.
_BITS_A_PASS, _MOST_PASSES = 50, 35


def attempt(task: Task) -> Attempt[Engine]:
    model = task.model
    if any(isinstance(term.value, LogDet) for term in model.terms):
        raise Unsupported("a `logdet` has no form as small tables")
    structure = structure_of(model)
    lengths = np.concatenate([np.diff(rows.starts) for rows in structure.batches])
    short = int(lengths[lengths <= _SHORT].sum()) if len(model.constraints) > MANY_CONSTRAINTS else 0
    entries = structure.size + 2 * structure.added_entries + len(model.variables) + 3 * len(model.terms)
    grouped = short + min(short, len(model.variables))
    spent = _SECONDS_A_SHORT_ENTRY * grouped + _SECONDS_AN_ENTRY * (entries - grouped)
    # The variables of an `alldifferent` all meet in one table.
    cliques = [[arg.domain.size for arg in rule.node.args if isinstance(arg, Var)] for rule in structure.all_different]
    bits = max((sum(map(math.log2, sizes)) for sizes in cliques), default=0.0)
    yield Cost(spent + 2 ** min(bits, 99) / CELLS_A_SECOND, risk=_LAYOUT_RISK)
    # A global that is too long for tables is refused here, and not after all the other rules have been laid out.
    Narrowing(structure, task.settings.budget, sorted(structure.globals, key=lambda rule: len(rule.node.args))[-1:])
    layout = Layout(model, task.settings, task.patience * CELLS_A_SECOND)
    return (yield from from_layout(task, layout, spent))


def from_layout(task: Task, layout: Layout, spent: float, risk: float = USUAL_RISK) -> Attempt[Engine]:
    if layout.cells == math.inf:
        raise OutOfBudget("the tables of elimination would have too many cells")
    spent += layout.graph.term_cells * _SECONDS_A_TERM_CELL
    seconds = layout.cells / CELLS_A_SECOND
    if seconds > _SEARCH_SECONDS:
        spent += _SEARCH_SECONDS
        hoped = spent + seconds / _USUAL_GAIN
        # If the search gains nothing, the order in hand is the worst that can come of it.
        yield Cost(hoped, risk=min(risk, (spent + seconds) / hoped))
        seconds = layout.search.improve().cells / CELLS_A_SECOND
    if task.question == "count" and task.model.countable(task.theta):
        bits = sum(math.log2(size) for size in layout.graph.sizes[: len(task.model.variables)] if size)
        seconds *= min(1 + bits / _BITS_A_PASS, _MOST_PASSES)
    yield Cost(spent + seconds, sure=True)
    return eliminate(task.model, task.settings, layout, task.question == "count")
