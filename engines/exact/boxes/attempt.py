"""The entry of boxes in the race: settling every box, or for the best solution, branch and bound."""

from __future__ import annotations

from xcd.dsl.errors import OutOfBudget
from xcd.engines.base import Engine, Task
from xcd.engines.exact.boxes.engine import OptimumEngine, SettledEngine
from xcd.engines.exact.boxes.judge import Judge
from xcd.engines.exact.boxes.optimum import optimum
from xcd.engines.exact.boxes.settle import settle
from xcd.engines.shared.race import Attempt


def attempt(task: Task) -> Attempt[Engine]:
    model, judge = task.model, Judge(task.model, task.settings.budget)
    if task.question == "map":
        return OptimumEngine(model, task.settings, (yield from optimum(judge, task.theta)))
    engine = SettledEngine(model, task.settings, (yield from settle(judge)))
    weighted = bool(model.terms) if task.question == "learn" else not model.unweighted(task.theta)
    if weighted and not engine.listed:
        raise OutOfBudget("its boxes hold too many solutions to weigh each")
    return engine
