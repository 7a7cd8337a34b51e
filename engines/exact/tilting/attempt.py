"""The entry of a tilt in the race."""

from __future__ import annotations

from functools import partial

import numpy as np

from xcd.compiler.model import Theta
from xcd.compiler.structure.recognise import structure_of
from xcd.dsl.errors import OutOfBudget, Unsupported
from xcd.engines.base import Engine, Task
from xcd.engines.exact.common import batch_sizes
from xcd.engines.exact.proposals import PILOT_KEPT, Piloted, attempt_by, seconds_to_test
from xcd.engines.exact.tilting.gaps import Coordinates
from xcd.engines.exact.tilting.tilt import Tilt
from xcd.engines.shared.race import Attempt, Cost

_MOST_BITS = 256
# Starting is mostly importing the optimiser. A cell is one variable of one bound.
_SECONDS_TO_START, _SECONDS_A_CELL, _BYTES_A_CELL = 0.15, 2e-7, 48
_SECONDS_TO_DRAW_A_VALUE = 5e-8
_FIRST_DRAWS, _MOST_DRAWS = 1 << 10, 1 << 18
_RISK = 2.0


def attempt(task: Task) -> Attempt[Engine]:
    return attempt_by(task, partial(_tilted, task))


def _tilted(task: Task, theta: Theta, wanted: int) -> Attempt[Piloted]:
    model, budget = task.model, task.settings.budget
    rules, variables = len(structure_of(model).linear), len(model.variables)
    if not rules or any(variable.width >> _MOST_BITS for variable in model.variables):
        raise Unsupported("it has no linear rule to tilt the draws towards")
    cells = variables * (variables + 2 * rules)
    if cells * _BYTES_A_CELL > budget.memory:
        raise Unsupported("it has too many linear rules to tilt the draws towards")
    spent = _SECONDS_TO_START + cells * _SECONDS_A_CELL
    a_draw = variables * _SECONDS_TO_DRAW_A_VALUE * (10 if model.dtype is object else 1) + seconds_to_test(model)
    yield Cost(spent + max(wanted, _FIRST_DRAWS) * a_draw, risk=_RISK)
    tilt, random = Tilt(model, Coordinates(model), theta), np.random.default_rng(0)
    kept, drawn, planned = 0, 0, _FIRST_DRAWS
    while planned <= _MOST_DRAWS:
        for size in batch_sizes(planned - drawn, model):
            budget.check_time()
            kept += int(tilt.draw(size, random)[1].sum())
        drawn, planned = planned, 4 * planned
        a_sample = a_draw * drawn / (kept or 0.5)
        if kept >= PILOT_KEPT:
            yield Cost(spent + drawn * a_draw + wanted * a_sample, sure=True)
            return Piloted(tilt, "rejection from draws tilted towards its linear rules", drawn / kept, a_sample)
        yield Cost(spent + planned * a_draw + wanted * a_sample, risk=_RISK)
    raise OutOfBudget("too few tilted draws keep its rules")
