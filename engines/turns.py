"""`map` beyond the exact methods: engines take turns, and each starts from the best solution so far."""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from numpy.random import SeedSequence

from xcd.compiler.budget import Budget
from xcd.compiler.structure.recognise import structure_of
from xcd.dsl.errors import Interrupted, NoSolution, OutOfBudget, Unsupported
from xcd.engines import catalogue
from xcd.engines.base import Best, Engine, Settings, Task
from xcd.engines.exact import methods
from xcd.engines.exact.engine import ExactEngine
from xcd.engines.shared.incumbent import Incumbent
from xcd.engines.shared.race import Cost, within

_FIRST_SECONDS, _GROWTH = 2.0, 6.0
# With no time limit and a solution in hand, the search ends after this many rounds. With none, after the second number.
_ROUNDS, _MOST_ROUNDS = 2, 12
# The last moments are too few for a turn.
_SPARE_SECONDS = 0.5
# An engine that used less than this share of its turn has no use for another.
_IDLE_SHARE = 0.1
# A share of a shorter time limit would not let an engine get going.
_LEAST_LIMIT_IN_COSTS = 4
_ELIMINATION_SECONDS = 20.0
_LOCAL_SEARCH, _COLUMNS = "mcmc", "columns"


class Turns:
    """Rounds of growing length, in seconds under a time limit and otherwise in each engine's own work.

    The engines whose costs are `sure` are those that prove. `refusals` has the reason of each engine that gave nothing.
    """

    def __init__(self, task: Task, ranking: Mapping[str, Cost]) -> None:
        self.refusals: dict[str, Unsupported | OutOfBudget] = {}
        self._task, self._budget = task, task.settings.budget
        self._ranking = dict(sorted(ranking.items(), key=_precedence))
        self._incumbent = Incumbent(task)
        self._engines: dict[str, Engine] = {}
        self._done: set[str] = set()
        # Those that found no first solution, but could improve on one.
        self._need_start: set[str] = set()

    def best(self, seed: SeedSequence) -> Best | None:
        """None if no engine found a solution."""
        try:
            self._play(seed)
        except OutOfBudget:
            pass  # The hard time limit may ring anywhere.
        except KeyboardInterrupt:
            raise Interrupted(self._incumbent.best) from None
        return self._incumbent.best

    def _play(self, seed: SeedSequence) -> None:
        turns, incumbent = itertools.count(), self._incumbent
        for number in range(_MOST_ROUNDS):
            is_last = self._budget.deadline == math.inf and number + 1 >= _ROUNDS
            seconds, entrants = _FIRST_SECONDS * _GROWTH**number, self._entrants(number)
            waiting = [name for name in entrants if self._gets_going(name, entrants, seconds, is_last)]
            while waiting:
                turn = next(turns)
                if incumbent.proven or self._budget.seconds_left <= (_SPARE_SECONDS if turn else 0):
                    return
                budget, name = self._share(waiting[0], waiting, seconds), waiting.pop(0)
                # With no time to share out, a local search waits while a proof that is under way may make it needless.
                if name != _LOCAL_SEARCH or is_last or budget.deadline < math.inf or incumbent.prover is None:
                    self._take(name, budget, SeedSequence(seed.entropy, spawn_key=(*seed.spawn_key, turn)))
                if incumbent.best:
                    waiting += [other for other in self._need_start if other not in waiting]
            if number == 0 and not incumbent.proven:
                self._eliminate(seed)
            if is_last and incumbent.best and not self._task.must_prove:
                return

    def _eliminate(self, seed: SeedSequence) -> None:
        """Tables lost the race to an oracle's hopeful cost. Now that it has had a try, they are worth more seconds."""
        if structure_of(self._task.model).counts:
            return
        most = min(_ELIMINATION_SECONDS, self._budget.seconds_left / 3)
        with suppress(Unsupported, OutOfBudget):
            tables = within(methods.solve(self._task, [methods.ELIMINATION]), lambda cost: cost.expected <= most)
            self._incumbent.offer(ExactEngine(self._task, tables).best(self._task.theta, seed))

    def _entrants(self, number: int) -> list[str]:
        has_solution, first = self._incumbent.best is not None, next(iter(self._ranking), None)

        searches_locally = _LOCAL_SEARCH in self._ranking.keys() - self._done - self._need_start

        def enters(name: str, cost: Cost) -> bool:
            if name in self._done or (name in self._need_start and not has_solution):
                return False
            if cost.sure:
                is_needed = name == first or not (has_solution or searches_locally)
                return is_needed or _LEAST_LIMIT_IN_COSTS * cost.seconds < self._budget.seconds_left
            if name == _LOCAL_SEARCH:
                return not (self._task.must_prove and has_solution)
            # The others cannot improve on a solution, so they are for where the rest find none.
            return name == first or (number > 0 and not has_solution)

        return [name for name, cost in self._ranking.items() if enters(name, cost)]

    def _gets_going(self, name: str, entrants: Sequence[str], seconds: float, is_last: bool) -> bool:
        """An engine waits for a turn that is long beside its stated cost, unless it is the cheapest."""
        budget = self._share(name, entrants, seconds)
        room = min(budget.seconds_left, budget.work * (_GROWTH if is_last else 1))
        return name in (entrants[0], _LOCAL_SEARCH) or 2 * self._ranking[name].seconds <= room

    def _share(self, name: str, waiting: Sequence[str], seconds: float) -> Budget:
        """A round that would leave too little for another takes all the time, and so does an engine with no rival."""
        weight, total, left = self._weight(name), sum(map(self._weight, waiting)), self._budget.seconds_left
        if left == math.inf:
            return replace(self._budget, work=weight * seconds)
        takes_all = left < 2 * seconds * total or len(self._entrants(0)) < 2
        share = weight * (left / total if takes_all else seconds)
        if name == _COLUMNS and self._incumbent.best is None:
            # Once its parts are compiled it soon has a solution, where shorter shares might leave none at all.
            share = max(share, _GROWTH * self._ranking[name].seconds)
        return self._budget.at_most(share)

    def _weight(self, name: str) -> int:
        """Longer turns go to the engine that found the best solution, and to the one that proved the best bound."""
        finder = self._incumbent.finder or next(iter(self._ranking))
        return 1 + (name == finder) + (name == self._incumbent.prover)

    def _take(self, name: str, budget: Budget, seed: SeedSequence) -> None:
        start, allowed = self._incumbent.best, budget.seconds_left
        settings = replace(self._task.settings, budget=budget, starts=start.row[None, :] if start else None)
        self._need_start.discard(name)
        if not (self._ranking[name].sure or name == _LOCAL_SEARCH):
            self._done.add(name)
        try:
            self._incumbent.offer(self._engine(name, settings).best(self._task.theta, seed))
        except NoSolution:
            if not start:
                raise
            self._done.add(name)
        except (Unsupported, OutOfBudget, Interrupted) as stop:
            if isinstance(partial := getattr(stop, "partial", None), Best):
                self._incumbent.offer(partial)
            if isinstance(stop, Interrupted):
                raise
            # A copy, because the traceback holds on to all that the engine built.
            self.refusals[name] = (Unsupported if isinstance(stop, Unsupported) else OutOfBudget)(str(stop))
            if isinstance(stop, Unsupported):
                (self._need_start if name == _LOCAL_SEARCH and not start else self._done).add(name)
        else:
            self.refusals.pop(name, None)
            if (1 - _IDLE_SHARE) * allowed < budget.seconds_left < math.inf:
                self._done.add(name)
        if name in self._done:
            self._engines.pop(name, None)

    def _engine(self, name: str, settings: Settings) -> Engine:
        if name in self._engines:
            self._engines[name] = self._engines[name].resumed(settings)
        else:
            self._engines[name] = catalogue.open_engine(name, replace(self._task, settings=settings))
        return self._engines[name]


def _precedence(entry: tuple[str, Cost]) -> tuple[float, bool]:
    """The cheapest goes first, but the two that make the most of a short turn go ahead of any that is slow to start."""
    name, cost = entry
    if name == _LOCAL_SEARCH:
        return _FIRST_SECONDS, True
    return min(cost.expected, _FIRST_SECONDS) if name == _COLUMNS else cost.expected, False
