"""What column generation would cost."""

from __future__ import annotations

from xcd.compiler.structure.recognise import structure_of
from xcd.dsl.errors import Unsupported
from xcd.engines.base import Task
from xcd.engines.columns.split import split
from xcd.engines.shared.race import Cost

PROMISE = "the best solution, with a proven bound"

_START_SECONDS = 0.35
_SECONDS_AN_ENTRY = 4e-5


def cost(task: Task) -> Cost:
    model = task.model
    if task.question != "map" or model.unweighted(task.theta):
        raise Unsupported("column generation gives only the best solution under factors")
    split(model)
    return Cost(_START_SECONDS + _SECONDS_AN_ENTRY * (structure_of(model).size + len(model.terms)), sure=True)
