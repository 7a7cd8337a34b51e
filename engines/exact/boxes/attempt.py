"""The entry of boxes in the race: settling every box, against rejection within a cover."""

from __future__ import annotations

from xcd.compiler.nodes import LogDet
from xcd.dsl.errors import OutOfBudget, Unsupported
from xcd.engines.base import Engine, Task
from xcd.engines.exact.boxes.engine import COUNT_ERROR, MARGINAL_SAMPLES, BoxEngine, SettledEngine
from xcd.engines.exact.boxes.judge import Judge
from xcd.engines.exact.boxes.search import optimum, proposal
from xcd.engines.exact.boxes.settle import settle
from xcd.engines.shared.acceptance import kept_for
from xcd.engines.shared.race import Attempt, Cost, after, race

# Each further variable multiplies the boxes that an edge cuts through.
_MOST_VARIABLES = 24
_SECONDS_TO_START = 0.02
# An exact count or marginal is worth this much work before one by rejection is tried.
_HEAD_START = 0.4
_SAMPLES_A_STEP_OF_LEARNING = 10_000


def attempt(task: Task) -> Attempt[Engine]:
    if len(task.model.variables) > _MOST_VARIABLES:
        raise Unsupported(f"boxes take at most {_MOST_VARIABLES} variables")
    if task.model.projected:
        raise Unsupported("boxes cannot count a projection")
    if any(isinstance(term.value, LogDet) for term in task.model.terms):
        raise Unsupported("boxes cannot bound a determinant")
    yield Cost(_SECONDS_TO_START)
    attempts = {"boxes": _settled(task)}
    if not (task.only_exact and task.question == "count"):
        head_start = 0.0 if task.question in ("sample", "map") else _HEAD_START
        attempts["rejection within boxes"] = after(head_start, _covered(task))
    return (yield from after(_SECONDS_TO_START, race(attempts, task.settings.budget)))


def _settled(task: Task) -> Attempt[Engine]:
    boxes = yield from settle(Judge(task.model, task.settings.budget))
    engine = SettledEngine(task.model, task.settings, boxes)
    if not engine.listed and not task.model.unweighted(task.theta):
        raise OutOfBudget("its boxes hold too many solutions to weigh each")
    return engine


def _covered(task: Task) -> Attempt[Engine]:
    engine, judge = BoxEngine(task.model, task.settings), Judge(task.model, task.settings.budget)
    if task.question == "map":
        engine.optima[task.theta.tobytes()] = yield from optimum(judge, task.theta)
        return engine
    wanted = {
        "sample": task.samples,
        "count": kept_for(COUNT_ERROR, task.settings.delta),
        "marginals": MARGINAL_SAMPLES,
        "learn": _SAMPLES_A_STEP_OF_LEARNING,
    }
    engine.proposals[task.theta.tobytes()] = yield from proposal(judge, task.theta, wanted[task.question])
    return engine
