"""The exact methods, as entrants in one race. A new method is a module with `attempt(task)`, and a line here."""

from __future__ import annotations

import importlib
from collections.abc import Collection
from functools import partial
from typing import NamedTuple

from xcd.compiler.pipeline import presolve
from xcd.engines.base import Engine, Task
from xcd.engines.exact.components import solve_in_parts
from xcd.engines.shared.decoded import Decoded, inner_task
from xcd.engines.shared.race import Attempt, Cost, race


class Method(NamedTuple):
    """Its module is imported only when its turn comes, which is once `start` seconds have been stated.

    A `compound` method reduces a model to others, and its `attempt` also takes the function that solves those.
    Unless it is named alone, a method enters only if some variable has at least `width` values, and under a
    projection only if it `projects`.
    """

    module: str
    start: float
    compound: bool = False
    width: int = 0
    projects: bool = False


LISTING, ELIMINATION, DIAGRAM = "listing its solutions", "variable elimination", "a layered diagram"
_CASES, _REJECTION = "solving a few cases apart", "rejection"
_WITHIN_BOXES, _TILTED = "rejection within boxes", "rejection from tilted draws"
METHODS = {
    LISTING: Method("listing", 0.0, projects=True),
    "the eigenvalues of its kernel": Method("spectral", 0.001),
    "passes over its network of paths": Method("paths.engine", 0.002),
    ELIMINATION: Method("elimination.attempt", 0.002),
    DIAGRAM: Method("layers.attempt", 0.004),
    "compiling its clauses": Method("clauses.attempt", 0.004, projects=True),
    "Ganak": Method("ganak.attempt", 0.03, projects=True),
    "a decision diagram on its bits": Method("bdd.attempt", 0.01, width=33, projects=True),
    "boxes": Method("boxes.attempt", 0.01, width=257),
    _CASES: Method("cases", 0.03, compound=True),
    _REJECTION: Method("rejection.attempt", 0.03, compound=True),
    _WITHIN_BOXES: Method("boxes.rejection", 0.01, width=257),
    _TILTED: Method("tilting.attempt", 0.1, width=257),
}
# What each compound method leaves out when it solves the models that it makes. Cases are mixed by their exact Z.
_REJECTING = {_REJECTION, _WITHIN_BOXES, _TILTED}
_NOT_WITHIN = {_CASES: {_CASES, *_REJECTING}, _REJECTION: _REJECTING}


def solve(task: Task, names: Collection[str] = METHODS) -> Attempt[Engine]:
    """A race among the methods named for each independent part of a model that is presolved."""
    return solve_in_parts(task, partial(solve_whole, names=names))


def solve_whole(task: Task, names: Collection[str]) -> Attempt[Engine]:
    widest = max((variable.domain.size for variable in task.model.variables), default=0)
    suited = [name for name in METHODS if name in names]
    if len(suited) > 1:
        suited = [name for name in suited if widest >= METHODS[name].width]
        suited = [name for name in suited if METHODS[name].projects or not task.model.projected]
    entrants = {name: _entrant(name, task, names) for name in suited}
    try:
        return (yield from race(entrants, task.settings.budget))
    finally:
        # One may have a process at work, which must not last for as long as somebody keeps a traceback.
        for entrant in entrants.values():
            entrant.close()


def _entrant(name: str, task: Task, names: Collection[str]) -> Attempt[Engine]:
    method = METHODS[name]
    yield Cost(method.start)
    attempt = importlib.import_module(f"xcd.engines.exact.{method.module}").attempt
    if method.compound:
        inner = [other for other in names if other not in _NOT_WITHIN[name]]
        attempt = partial(attempt, solve=partial(_presolve_and_solve, names=inner))
    engine: Engine = yield from attempt(task)
    return engine


def _presolve_and_solve(task: Task, names: Collection[str]) -> Attempt[Engine]:
    presolved = presolve(task.model, task.settings.budget, weighted=task.question != "map", asked=task.asked)
    engine = yield from solve(inner_task(task, presolved), names)
    return Decoded(task, presolved, engine)
