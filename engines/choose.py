"""From a question to its engine: set huge penalties apart, presolve, and open the engine named or let `auto` race."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TypeVar

from numpy.random import SeedSequence

from xcd.compiler.determinants import AboveRank
from xcd.compiler.evaluate import evaluate
from xcd.compiler.model import GroundModel, Theta
from xcd.compiler.nodes import Node
from xcd.compiler.pipeline import presolve
from xcd.compiler.presolve.penalties import Penalties, huge_penalties
from xcd.compiler.structure.score import without_idle_terms
from xcd.dsl.errors import NoSolution, OutOfBudget, Unsupported
from xcd.engines import catalogue
from xcd.engines.audit import open_engine
from xcd.engines.auto import Auto
from xcd.engines.base import Best, Count, Draws, Engine, Marginals, Question, Report, Settings, Task
from xcd.engines.exact.engine import open_exact
from xcd.engines.shared.decoded import Decoded, inner_task
from xcd.engines.shared.incumbent import Incumbent
from xcd.engines.shared.starts import with_start

NAMES = ("auto", "exact", *catalogue.NAMED)

_PATIENCE_WHEN_NAMED = 1800.0
_SHARE_FOR_PENALTIES = 0.8
# To check and score a solution on its way out, for each variable and term. A short check fits after the time limit.
_SECONDS_TO_CHECK, _SHORT_CHECK, _MOST_SHARE_TO_CHECK = 4e-5, 0.5, 0.25

Answer = TypeVar("Answer")


def choose(
    name: str,
    model: GroundModel,
    settings: Settings,
    question: Question,
    theta: Theta,
    samples: int = 0,
    must_prove: bool = False,
) -> Engine:
    """Unless the question is "learn", the engine may be asked under this `theta` only."""
    assert not model.soft, "soft rules are settled before an engine is chosen"
    if name == "auto" and settings.backend != "auto":
        name = "oracle" if question == "map" else "xor"
    task = Task(model, settings, question, theta, samples, must_prove=must_prove)
    if name == "exact":
        task = replace(task, patience=_PATIENCE_WHEN_NAMED)
    if question == "learn":
        return _open(name, task)
    return _Chosen(name, replace(task, model=without_idle_terms(model, theta)))


def _open(name: str, task: Task, merge: bool = True, offset: float | None = None) -> Engine:
    # Hashing is far faster without weights, so it is spared those of classes of values.
    presolved = presolve(task.model, task.settings.budget, merge and name != "xor", task.question != "map", task.asked)
    inner = inner_task(task, presolved)
    if name == "auto":
        engine = Auto(inner).first() if task.question == "learn" else Auto(inner)
    else:
        engine = open_exact(inner) if name == "exact" else open_engine(name, inner)
    return Decoded(task, presolved, engine, offset)


class _Chosen(Engine):
    """Opens its engine once it is asked, since what presolve may do depends on the question."""

    def __init__(self, name: str, task: Task) -> None:
        super().__init__(task.model, task.settings)
        self.name, self._task = name, task
        self._sampling: Engine | None = None

    def sample(self, theta: Theta, count: int, seed: SeedSequence) -> Iterator[Draws]:
        def start(engine: Engine) -> tuple[Draws, Iterator[Draws]]:
            batches = engine.sample(theta, count, seed)
            first, self._sampling = next(batches), engine
            return first, batches

        if count:
            first, rest = start(self._sampling) if self._sampling else self._ask(self._task, start)
            yield first
            yield from rest

    def weighted_sample(self, theta: Theta, count: int, seed: SeedSequence) -> Draws:
        return self._ask(self._task, lambda engine: engine.weighted_sample(theta, count, seed))

    def marginals(self, theta: Theta, nodes: Sequence[Node], seed: SeedSequence) -> Marginals:
        return self._ask(replace(self._task, asked=nodes), lambda engine: engine.marginals(theta, nodes, seed))

    def count(self, theta: Theta, seed: SeedSequence) -> Count:
        def counted(engine: Engine) -> Count:
            found = engine.count(theta, seed)
            if found.log_z == -math.inf and engine.model is not self.model:
                raise NoSolution("no assignment satisfies the constraints")
            return found

        try:
            found = self._ask(self._task, counted)
        except NoSolution:
            report = Report("exact" if self.name == "auto" else self.name, "exact", "proven to have no solution")
            return Count(-math.inf, 0, None, report)
        if found.count is None and self.model.unweighted(theta) and found.report.guarantee == "exact":
            # The method could not keep the sizes of classes of values as whole numbers.
            with suppress(OutOfBudget, Unsupported):
                return _open("exact", self._task, merge=False).count(theta, seed)
        return found

    def best(self, theta: Theta, seed: SeedSequence) -> Best:
        """However the engine fares, the answer is no worse than the best of the starts."""
        task, incumbent, least = _with_time_to_check(self._task), Incumbent(self._task), None
        try:
            # To ask first for a solution that pays no huge penalty might take all the time, and leave no answer.
            if (penalties := huge_penalties(task.model, task.theta)) and (least := _least_penalised(penalties, task)):
                task = replace(task, settings=with_start(task.model, task.settings, least.row))
                report = replace(least.report, guarantee="estimate", method="the fewest huge penalties that were found")
                incumbent.offer(Best(least.row, False, report))
            found = self._ask(task, lambda engine: engine.best(theta, seed), least)
        except OutOfBudget as stop:
            if isinstance(stop.partial, Best):
                incumbent.offer(stop.partial)
            stop.partial = incumbent.best
            raise
        if found.optimal or incumbent.best is None:
            return found
        incumbent.offer(found)
        return incumbent.best

    def _ask(self, task: Task, ask: Callable[[Engine], Answer], least: Best | None = None) -> Answer:
        """Huge penalties are rules: that none is paid, or where that cannot be, that no more is paid than must be.

        `least` is the solution that pays the least, if that has been looked for.
        """

        def ask_at(penalties: Penalties, total: int) -> Answer:
            model, offset = penalties.at(total)
            return ask(_open(self.name, replace(task, model=model), offset=offset))

        if penalties := huge_penalties(task.model, task.theta):
            if least is None:
                try:
                    return ask_at(penalties, penalties.total.hi)
                except (NoSolution, AboveRank, OutOfBudget) as failure:
                    if getattr(failure, "partial", None) is not None or task.settings.budget.seconds_left <= 0:
                        raise
                least = None if task.question == "map" else _least_penalised(penalties, task)
            if least and least.optimal:
                # A determinant may be zero at every solution with that total.
                with suppress(NoSolution, AboveRank):
                    return ask_at(penalties, int(evaluate([penalties.total], least.row[None, :])[0][0]))
        return ask(_open(self.name, task))


def _with_time_to_check(task: Task) -> Task:
    """A search uses all its time, and a large model's solution would be lost to the time limit while it is checked."""
    budget = task.settings.budget
    seconds = _SECONDS_TO_CHECK * (len(task.model.variables) + len(task.model.terms))
    if seconds <= _SHORT_CHECK or budget.deadline == math.inf:
        return task
    left = max(budget.seconds_left - seconds, (1 - _MOST_SHARE_TO_CHECK) * budget.seconds_left)
    return replace(task, settings=replace(task.settings, budget=budget.at_most(left)))


def _least_penalised(penalties: Penalties, task: Task) -> Best | None:
    """A solution of the greatest total. None if that would not outweigh the next, or no engine finds one."""
    if not penalties.graded:
        return None
    budget, is_map = task.settings.budget, task.question == "map"
    # `map` can do without the proof, and must have time left for the small weights.
    settings = replace(
        task.settings, budget=budget.at_most(_SHARE_FOR_PENALTIES * budget.seconds_left) if is_map else budget
    )
    own = Task(penalties.alone(), settings, "map", task.theta, must_prove=task.must_prove or not is_map)
    try:
        return _open("auto", own).best(task.theta, SeedSequence(0))
    except (Unsupported, OutOfBudget):
        budget.check_time()
        return None
