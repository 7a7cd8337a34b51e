"""`auto`: the exact methods race while that is worth it, and then the other engines go by their stated costs."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
from numpy.random import SeedSequence

from xcd.compiler.evaluate import Assignments
from xcd.compiler.model import Theta
from xcd.compiler.nodes import Node
from xcd.compiler.structure.recognise import structure_of
from xcd.dsl.errors import OutOfBudget, Unsupported
from xcd.engines import catalogue
from xcd.engines.audit import Answer, Audited, compared, open_engine
from xcd.engines.base import Best, Count, Draws, Engine, Marginals, Report, Task
from xcd.engines.buckets.cost import seconds_to_try
from xcd.engines.exact.engine import attempt as exact_attempt
from xcd.engines.shared.feasibility import FeasibilityChecks
from xcd.engines.shared.race import USUAL_RISK, Cost, TooMuchWork, within
from xcd.engines.turns import Turns

# An exact answer is worth this many seconds, or a few times the next engine's cost, up to the second number.
_PATIENCE, _MOST_PATIENCE = 15.0, 40.0
_SECONDS_AN_ENTRY = 1e-4
# Those few times: for work that is sure to end, for work that is not, and for `map`, where an oracle proves as much.
_TIMES_IF_SURE, _TIMES_IF_UNSURE, _TIMES_FOR_MAP = 3, 2, 1.5
# Work this short is done whatever the question and the time limit.
_TRIFLING_SECONDS = 0.3
# A second opinion may cost this many times the first.
_TIMES_FOR_SECOND_OPINION = 3
# Beside an engine that seldom fails, work that may come to nothing is worth only that engine's cost, or this much.
_LEAST_PATIENCE = 3.0
# Under a time limit, enough is left for the next engine.
_SHARE_OF_LIMIT = 0.5
# A search for the best solution gains from every second, so work that may come to nothing gets less.
_SHARE_OF_SEARCH = 0.15
# Mini-buckets prove what the engines after them estimate, and for that may cost a few times as much, up to this.
_MOST_FOR_BUCKETS = {"count": 30.0, "sample": 10.0}
_TIMES_FOR_BUCKETS = 3
# Their turn must have room for this many first tries.
_TRIES_OF_BUCKETS = 3


class Auto(Engine):
    """Asks one engine after another until one answers. An estimate with warnings gets a second opinion."""

    name = "auto"

    def __init__(self, task: Task) -> None:
        super().__init__(task.model, task.settings)
        self.task = task
        self._opened: dict[str, Engine] = {}
        self._passed_over: dict[str, Unsupported | OutOfBudget] = {}
        self._checks = FeasibilityChecks(task)
        # Solutions that a doubtful estimate drew or missed, which the next engine must account for.
        self._seen: list[Assignments] = []
        # An interval that mini-buckets proved, but that was wider than was asked for.
        self._proven: Count | None = None

    @cached_property
    def statements(self) -> dict[str, Cost | Unsupported]:
        """What each engine but the exact one says that it would cost, or why it refuses."""
        found: dict[str, Cost | Unsupported] = {}
        for name in catalogue.CLASSES:
            try:
                found[name] = catalogue.cost_of(name, self.task)
            except Unsupported as refusal:
                found[name] = refusal
        return found

    @cached_property
    def ranking(self) -> dict[str, Cost]:
        """The engines to ask after the exact one, the cheapest first."""
        costs = [(name, cost) for name, cost in self.statements.items() if isinstance(cost, Cost)]
        return dict(sorted((pair for pair in costs if pair[1].seconds < math.inf), key=lambda pair: pair[1].expected))

    @cached_property
    def buckets_patience(self) -> float:
        """The nominal seconds of the turn that mini-buckets get before an engine that only estimates; 0 for none."""
        most, rival = _MOST_FOR_BUCKETS.get(self.task.question), next(iter(self.ranking.values()), Cost(math.inf))
        if most is None or rival.sure:
            return 0.0
        limited = _SHARE_OF_LIMIT * self.settings.budget.seconds_left
        patience = max(min(_TIMES_FOR_BUCKETS * rival.seconds, most), limited if limited < math.inf else 0.0)
        return patience if _TRIES_OF_BUCKETS * seconds_to_try(self.model) <= patience else 0.0

    def is_worth(self, cost: Cost) -> bool:
        """Whether an exact method should go on at this cost. Small costs are settled without asking any rival."""
        question, seconds_left = self.task.question, self.settings.budget.seconds_left
        limited = (_SHARE_OF_SEARCH if question == "map" and not cost.sure else _SHARE_OF_LIMIT) * seconds_left
        least = _TRIFLING_SECONDS if question == "map" else _LEAST_PATIENCE
        if cost.expected <= min(least, max(limited, _TRIFLING_SECONDS)):
            return True
        if question != "map" and limited < math.inf:
            return cost.expected <= limited
        rival = next(iter(self.ranking.values()), Cost(math.inf))
        if rival.risk < USUAL_RISK and not cost.sure:
            return cost.expected <= min(rival.expected, _PATIENCE)
        if question != "map" and cost.expected <= _PATIENCE:
            return True
        most = _MOST_PATIENCE + _SECONDS_AN_ENTRY * (structure_of(self.model).size + len(self.model.terms))
        times = _TIMES_FOR_MAP if question == "map" else _TIMES_IF_SURE if cost.sure else _TIMES_IF_UNSURE
        return cost.expected <= min(times * rival.seconds, most, limited)

    def first(self) -> Engine:
        """The first engine that takes the model."""
        for _, engine in self._engines():
            return engine
        raise self._refusal()

    def sample(self, theta: Theta, count: int, seed: SeedSequence) -> Iterator[Draws]:
        streams: dict[str, Iterator[Draws]] = {}

        def start(engine: Engine) -> Draws:
            streams[engine.name] = engine.sample(theta, count, seed)
            return next(streams[engine.name])

        if count:
            first = self._ask(start)
            yield first
            yield from map(self._explained, streams[first.report.engine])

    def weighted_sample(self, theta: Theta, count: int, seed: SeedSequence) -> Draws:
        return self._ask(lambda engine: engine.weighted_sample(theta, count, seed))

    def count(self, theta: Theta, seed: SeedSequence) -> Count:
        try:
            found = self._ask(lambda engine: engine.count(theta, seed))
        except (Unsupported, OutOfBudget) as refusal:
            partial = getattr(refusal, "partial", None)
            if self._proven is None or (isinstance(partial, Count) and not _outdoes(self._proven, partial)):
                raise
            raise OutOfBudget(str(refusal), self._explained(self._proven)) from None
        return self._explained(self._proven) if self._proven and _outdoes(self._proven, found) else found

    def marginals(self, theta: Theta, nodes: Sequence[Node], seed: SeedSequence) -> Marginals:
        return self._ask(lambda engine: engine.marginals(theta, nodes, seed))

    def best(self, theta: Theta, seed: SeedSequence) -> Best:
        try:
            return self._open("exact").best(theta, seed)
        except (Unsupported, OutOfBudget) as refusal:
            self._pass_over("exact", refusal)
        self._checks.before(Cost(_PATIENCE))
        turns = Turns(self.task, self.ranking)
        found = turns.best(seed)
        self._passed_over |= turns.refusals
        if found is None:
            self.settings.budget.check_time()
            raise self._refusal()
        return self._explained(found)

    def _ask(self, ask: Callable[[Engine], Answer]) -> Answer:
        doubtful: Answer | None = None
        for name, engine in self._engines():
            estimates = name not in ("exact", "buckets") and not self.ranking[name].sure
            if doubtful and not (estimates and self._is_worth_asking(name, doubtful.report)):
                continue
            try:
                answer = ask(engine)
            except (Unsupported, OutOfBudget) as refusal:
                if doubtful and self.settings.budget.seconds_left <= 0:
                    break
                self._pass_over(name, refusal)
                continue
            if not estimates or not compared(answer, doubtful).report.warnings:
                return self._explained(answer)
            if isinstance(answer, Draws):
                self._seen.append(answer.rows[:1])
            if isinstance(engine, Audited):
                self._seen.insert(0, engine.missed)
            if doubtful and _worth(doubtful) >= _worth(answer):
                answer, doubtful = doubtful, answer
            doubtful = compared(answer, doubtful)
        if doubtful is None:
            raise self._refusal()
        return self._explained(doubtful)

    def _is_worth_asking(self, name: str, doubtful: Report) -> bool:
        """Whether a second opinion is in proportion to the first, or the user has said how long they will wait."""
        first = self.ranking.get(doubtful.engine, Cost(0.0)).seconds
        limited = _SHARE_OF_LIMIT * self.settings.budget.seconds_left
        most = max(_MOST_PATIENCE, _TIMES_FOR_SECOND_OPINION * first, limited if limited < math.inf else 0)
        return self.ranking[name].seconds <= most

    def _engines(self) -> Iterator[tuple[str, Engine]]:
        for name in self._names():
            if name not in self._opened and name not in self._passed_over:
                try:
                    self._opened[name] = self._open(name)
                except (Unsupported, OutOfBudget) as refusal:
                    self._pass_over(name, refusal)
            if name in self._opened:
                yield name, self._opened[name]

    def _names(self) -> Iterator[str]:
        yield "exact"
        if self.buckets_patience:
            yield "buckets"
        yield from self.ranking

    def _open(self, name: str) -> Engine:
        if name == "exact":
            return within(exact_attempt(self.task), self._goes_on)
        # An engine that only estimates can spend far longer than it states on a model that has no solution.
        self._checks.before(Cost(max(self.ranking.get(name, Cost(0.0)).seconds, _PATIENCE)))
        task = self._started()
        if name == "buckets":
            budget = replace(self.settings.budget, work=self.buckets_patience)
            task = replace(task, settings=replace(task.settings, budget=budget))
        return open_engine(name, task)

    def _goes_on(self, cost: Cost) -> bool:
        if worth := self.is_worth(cost):
            self._checks.before(cost)
        return worth

    def _started(self) -> Task:
        """The task, with any solutions that the checks and the other engines came upon."""
        found = [rows for rows in (*self._seen, self._checks.found, self.settings.starts) if rows is not None]
        return replace(self.task, settings=replace(self.settings, starts=np.concatenate(found))) if found else self.task

    def _pass_over(self, name: str, refusal: Unsupported | OutOfBudget) -> None:
        partial = getattr(refusal, "partial", None)
        if isinstance(refusal, TooMuchWork) and isinstance(partial, Count):
            self._proven = partial
        elif self.settings.budget.seconds_left <= 0 or partial is not None:
            raise refusal
        self._opened.pop(name, None)
        # A copy, because the traceback holds on to all that the engine built.
        self._passed_over[name] = (Unsupported if isinstance(refusal, Unsupported) else OutOfBudget)(str(refusal))

    def _explained(self, answer: Answer) -> Answer:
        if not self._passed_over:
            return answer
        reasons = {name: str(refusal) for name, refusal in self._passed_over.items()}
        return replace(answer, report=replace(answer.report, details={**answer.report.details, "passed_over": reasons}))

    def _refusal(self) -> Unsupported | OutOfBudget:
        unasked = {name: said for name, said in self.statements.items() if isinstance(said, Unsupported)}
        refusals = self._passed_over | unasked
        kind = OutOfBudget if any(isinstance(refusal, OutOfBudget) for refusal in refusals.values()) else Unsupported
        return kind("\n".join(["no engine could answer", *(f"  {name}: {why}" for name, why in refusals.items())]))


def _outdoes(proven: Count, found: Count) -> bool:
    """Whether a wide interval that is proven says more than an estimate: it rules that out, or is narrower."""
    if found.report.guarantee != "estimate" or not proven.interval or not found.interval:
        return False
    (low, high), (own_low, own_high) = proven.interval, found.interval
    return own_high < low or high < own_low or high - low < own_high - own_low


def _worth(answer: Answer) -> float:
    """Of doubtful answers. A count errs by what it misses, so the higher is the better."""
    if isinstance(answer, Count):
        return answer.log_z
    return float(answer.report.details.get("effective_size") or 0)
