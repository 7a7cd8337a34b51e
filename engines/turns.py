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
from xcd.engines.base import Best, Engine, Task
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
_ELIMINATION_SECONDS = 20.0
_LOCAL_SEARCH = "mcmc"


class Turns:
    """Rounds of growing length, in seconds under a time limit and otherwise in each engine's own work.

    The engines whose costs are `sure` are those that prove. `refusals` has the reason of each engine that gave nothing.
    """

    def __init__(self, task: Task, ranking: Mapping[str, Cost]) -> None:
        self.refusals: dict[str, Unsupported | OutOfBudget] = {}
        self._task, self._budget = task, task.settings.budget
        # A local search has an answer soon, so it goes ahead of whatever is slow to get going.
        soon = {
            name: Cost(_FIRST_SECONDS, risk=1.0) if name == _LOCAL_SEARCH else cost for name, cost in ranking.items()
        }
        self._ranking = dict(sorted(soon.items(), key=lambda pair: pair[1].expected))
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
        turns = itertools.count()
        for number in range(_MOST_ROUNDS):
            seconds = _FIRST_SECONDS * _GROWTH**number
            waiting = self._entrants(number)
            while waiting:
                turn = next(turns)
                if self._incumbent.proven or self._budget.seconds_left <= (_SPARE_SECONDS if turn else 0):
                    return
                budget = self._share(waiting, seconds)
                name = waiting.pop(0)
                if self._is_affordable(name, budget, number):
                    self._take(name, budget, SeedSequence(seed.entropy, spawn_key=(*seed.spawn_key, turn)))
                if self._incumbent.best:
                    waiting += [other for other in self._need_start if other not in waiting]
            if number == 0 and not self._incumbent.proven:
                self._eliminate(seed)
            unlimited = self._budget.deadline == math.inf and not self._task.must_prove
            if unlimited and number + 1 >= _ROUNDS and self._incumbent.best:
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

        def enters(name: str, cost: Cost) -> bool:
            if name in self._done or (name in self._need_start and not has_solution):
                return False
            if cost.sure:
                return not has_solution or name == first or 2 * cost.seconds < self._budget.seconds_left
            if name == _LOCAL_SEARCH:
                return not (self._task.must_prove and has_solution)
            # The others cannot improve on a solution, so they are for where the rest find none.
            return name == first or (number > 0 and not has_solution)

        return [name for name, cost in self._ranking.items() if enters(name, cost)]

    def _share(self, waiting: Sequence[str], seconds: float) -> Budget:
        """The budget of the first that waits. A round that would leave too little for another takes all the time."""
        weights, left = [self._weight(name) for name in waiting], self._budget.seconds_left
        if left == math.inf:
            return replace(self._budget, work=seconds * weights[0])
        rivals = len(self._entrants(0)) > 1
        is_last = not rivals or left < 2 * seconds * sum(weights)
        share = weights[0] * (left / sum(weights) if is_last else seconds)
        first, cost = next(iter(self._ranking.items()))
        if waiting[0] == first and cost.sure and self._incumbent.best is None:
            # Shares that are too short for any engine to get going would leave no answer at all.
            share = max(share, _GROWTH * cost.seconds)
        return self._budget.at_most(share)

    def _weight(self, name: str) -> int:
        """Longer turns go to the engine that found the best solution, and to the one that proved the best bound."""
        finder = self._incumbent.finder or next(iter(self._ranking))
        return 1 + (name == finder) + (name == self._incumbent.prover)

    def _is_affordable(self, name: str, budget: Budget, number: int) -> bool:
        """An engine waits for a turn in which it can get going, unless it is the cheapest that is left."""
        cheapest = next((other for other in self._ranking if other not in self._done | self._need_start), name)
        is_last = budget.deadline == math.inf and number + 1 >= _ROUNDS
        room = min(budget.seconds_left, budget.work * (_GROWTH if is_last else 1))
        return name in (cheapest, _LOCAL_SEARCH) or 2 * self._ranking[name].seconds <= room

    def _take(self, name: str, budget: Budget, seed: SeedSequence) -> None:
        task, incumbent, allowed = self._task, self._incumbent, budget.seconds_left
        had_start, proves = incumbent.best is not None, self._ranking[name].sure
        settings = replace(task.settings, budget=budget, starts=incumbent.best.row[None, :] if incumbent.best else None)
        self._need_start.discard(name)
        try:
            earlier = self._engines.get(name)
            engine = (
                earlier.resumed(settings) if earlier else catalogue.open_engine(name, replace(task, settings=settings))
            )
            self._engines[name] = engine
            incumbent.offer(engine.best(task.theta, seed))
            self.refusals.pop(name, None)
        except NoSolution:
            if not had_start:
                raise
            self._done.add(name)
        except (Unsupported, OutOfBudget, Interrupted) as stop:
            if isinstance(partial := getattr(stop, "partial", None), Best):
                incumbent.offer(partial)
            if isinstance(stop, Interrupted):
                raise
            # A copy, because the traceback holds on to all that the engine built.
            self.refusals[name] = (Unsupported if isinstance(stop, Unsupported) else OutOfBudget)(str(stop))
            if isinstance(stop, Unsupported) or not (
                proves or budget.seconds_left <= _SPARE_SECONDS or name == _LOCAL_SEARCH
            ):
                self._engines.pop(name, None)
                (self._need_start if name == _LOCAL_SEARCH and not had_start else self._done).add(name)
            return
        if not (proves or name == _LOCAL_SEARCH) or (1 - _IDLE_SHARE) * allowed < budget.seconds_left < math.inf:
            self._done.add(name)
