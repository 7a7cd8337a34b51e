"""Ever tighter proposals, for as long as larger tables cost less than the draws that they would save."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import cached_property

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from xcd.compiler.budget import Budget
from xcd.compiler.evaluate import Assignments
from xcd.compiler.model import GroundModel, Theta
from xcd.compiler.tables.buckets import MiniBuckets, assignment_order
from xcd.compiler.tables.factors import FactorGraph
from xcd.dsl.errors import OutOfBudget
from xcd.engines.buckets.draws import draw
from xcd.engines.buckets.interval import Evidence
from xcd.engines.shared.race import TooMuchWork

# The most cells of a table at each stage, and whether a better order is first searched for.
STAGES = ((1 << 11, False), (1 << 14, False), (1 << 17, False), (1 << 20, False), (1 << 20, True), (1 << 23, True))
_SECONDS_TO_ORDER = 2.0
_SECONDS_A_STEP = 5e-8
_PILOT, _PILOT_STEPS = 1000, 4_000_000
_CELLS_A_BATCH, _STEPS_A_BATCH = 1 << 21, 2_000_000
# Eight times the cells cost about so many times the work, and at best leave this share of the gap in nats.
_GROWTH, _GAP_LEFT = 6.0, 0.55
# With no draw to tell the gap by, larger tables are worth this many seconds.
_BLIND_SECONDS = 3.0
# A machine may be this many times slower than nominal.
_SLOWNESS = 3.0
# Unless the user has named the engine and said how long they will wait.
_MOST_MEMORY = 1 << 30


class Proposal:
    """Filled mini-buckets, with the `evidence` of all their draws so far and the nominal `seconds` of those."""

    def __init__(self, buckets: MiniBuckets, pool: NDArray[np.float64], random: Generator) -> None:
        self.buckets, self.log_bound = buckets, float(pool[-1])
        self.evidence, self.seconds = Evidence(), 0.0
        self._tables = buckets.incoming, buckets.outgoing, pool, np.array(buckets.sizes)
        self._state = np.array([random.integers(1 << 63)], dtype=[("random", np.uint64)])
        self._scratch = np.empty(max(buckets.sizes))
        self._values = np.empty((max(_CELLS_A_BATCH // len(buckets.sizes), 1), len(buckets.sizes)), dtype=np.int32)
        self._log_shares = np.empty(len(self._values))
        # What the latest draws took, each.
        self.steps_a_draw = float(sum(buckets.sizes))

    def draw(self, most: float, log_floor: float) -> NDArray[np.int32]:
        """Up to `most` draws, in well under a second. Gives the places of the values of those kept, by depth."""
        count = max(int(min(most, _STEPS_A_BATCH / self.steps_a_draw)), 1)
        drawn, kept, steps = draw(
            *self._tables, log_floor, count, self._state, self._scratch, self._values, self._log_shares
        )
        self.evidence.add(drawn, self._log_shares[:kept])
        self.seconds, self.steps_a_draw = self.seconds + _SECONDS_A_STEP * steps, steps / drawn
        return self._values[:kept]

    def pilot(self) -> None:
        self.draw(min(_PILOT, _PILOT_STEPS / self.steps_a_draw), -math.inf)

    def seconds_to_keep(self, count: float, log_z: float) -> float:
        """What rejection would take for so many samples. Most of its draws end within the first tenth."""
        draws = count * math.exp(min(self.log_bound - log_z, 99))
        return _SECONDS_A_STEP * sum(self.buckets.sizes) * (count + draws / 10)


class Tables:
    """What does not depend on the params."""

    def __init__(self, model: GroundModel, budget: Budget) -> None:
        self.model, self._budget = model, budget
        self.graph = FactorGraph(model, budget)
        self._planned: dict[tuple[int, bool], MiniBuckets] = {}

    def planned(self, cap: int, thorough: bool) -> MiniBuckets:
        if (cap, thorough) not in self._planned:
            order = self._better_order if thorough else self._first_order
            self._planned[cap, thorough] = MiniBuckets(self.graph, order, cap, self._budget)
        return self._planned[cap, thorough]

    def rows(self, proposal: Proposal, values: NDArray[np.int32]) -> Assignments:
        return self.graph.rows(proposal.buckets.picks(values))

    @cached_property
    def _first_order(self) -> list[int]:
        return assignment_order(self.graph, self._budget)

    @cached_property
    def _better_order(self) -> list[int]:
        return assignment_order(self.graph, self._budget, thorough=True)


class Refinement:
    """The work on one question, which is worth as much as `wanted` samples by rejection, within `patience` seconds.

    It ends as soon as no table that it can afford is likely to give the `least` number that is of any use.
    """

    def __init__(self, tables: Tables, wanted: float, least: float, patience: float, budget: Budget) -> None:
        self._tables, self._wanted, self._patience, self._budget = tables, wanted, patience, budget
        self._least = least
        self._spent, self._estimate = 0.0, -math.inf
        self.best: Proposal | None = None

    @property
    def log_z(self) -> float:
        """Unproven: by the latest proposal that drew a solution."""
        if self.best and self.best.evidence.log_mean > -math.inf:
            return self.best.log_bound + self.best.evidence.log_mean
        return self._estimate

    @property
    def seconds_left(self) -> float:
        return self._patience - self._spent - (self.best.seconds if self.best else 0.0)

    def proposals(self, theta: Theta, random: Generator) -> Iterator[Proposal]:
        """Each has a lower bound than the last, and has made a pilot's draws."""
        log_tables, seconds, searched = self._tables.graph.log_tables(theta), 0.0, False
        room = min(self._budget.memory / 2, _MOST_MEMORY if self._patience < math.inf else math.inf)
        for stage, (cap, thorough) in enumerate(STAGES):
            ordering = _SECONDS_TO_ORDER if thorough and not searched else 0.0
            if self.best and not self._goes_on(self.best, seconds, ordering, len(STAGES) - stage):
                break
            buckets, searched = self._tables.planned(cap, thorough), thorough
            seconds, self._spent = buckets.seconds, self._spent + ordering
            if buckets.memory > room or (self.best and not self._affords(seconds)):
                break
            pool = buckets.fill(log_tables, False, self._budget)
            self._spent += seconds
            if not self.best or pool[-1] < self.best.log_bound:
                self._spent, self._estimate = self._spent + (self.best.seconds if self.best else 0.0), self.log_z
                self.best = Proposal(buckets, pool, random)
                if self.best.log_bound > -math.inf:
                    self.best.pilot()
                yield self.best
            del pool
        if not self.best:
            raise OutOfBudget("even the smallest mini-buckets would need more than the memory limit")
        if self._least and self.best.seconds_to_keep(self._least, self.log_z) > self.seconds_left:
            raise self.too_loose()

    def too_loose(self) -> TooMuchWork:
        assert self.best
        gap = self.best.log_bound - self.log_z
        how = f"about {gap:.0f} nats too high" if gap < math.inf else "too loose to draw a solution"
        return TooMuchWork(f"the bound of mini-buckets is {how}")

    def _affords(self, seconds: float) -> bool:
        """Half is left for the draws."""
        return 2 * seconds <= min(self.seconds_left, self._budget.seconds_left / _SLOWNESS)

    def _goes_on(self, best: Proposal, last_seconds: float, ordering: float, stages_left: int) -> bool:
        seconds = ordering + last_seconds * (1 if ordering else _GROWTH)
        if best.log_bound == -math.inf or not best.buckets.splits or not self._affords(ordering + last_seconds):
            return False
        if best.seconds_to_keep(self._wanted, self.log_z) <= seconds:
            return False
        if not self._least:
            return True
        if self.log_z == -math.inf:
            return self._spent + seconds <= _BLIND_SECONDS
        affordable = min(math.log(self.seconds_left / last_seconds, _GROWTH), stages_left)
        hoped_gap = (best.log_bound - self.log_z) * _GAP_LEFT**affordable
        return best.seconds_to_keep(self._least, best.log_bound - hoped_gap) <= self.seconds_left
