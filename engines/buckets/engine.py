"""Counts by importance weights with a known maximum, and samples by rejection, both from weighted mini-buckets."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
from numpy.random import SeedSequence

from xcd.compiler.model import GroundModel, Theta
from xcd.compiler.nodes import Node
from xcd.compiler.tables.buckets import rounding_error
from xcd.dsl.errors import Interrupted, NoSolution, OutOfBudget
from xcd.engines.base import Best, Count, Draws, Engine, Marginals, Report, Settings
from xcd.engines.buckets.cost import require_tables
from xcd.engines.buckets.proposal import STAGES, Proposal, Refinement, Tables
from xcd.engines.shared.acceptance import confidence
from xcd.engines.shared.optimum import Optimiser
from xcd.engines.shared.tally import from_draws, tally

# Nominal seconds, where there is no time limit.
_PATIENCE = 30.0
_MARGINAL_SAMPLES = 4000
# Ending light draws early adds noise, which is slight while about this many are kept.
_FEWEST_KEPT = 256
_SPARE = 1.2
# The draws that would give this many samples give an interval some three nats wide.
_LEAST_FOR_A_COUNT = 0.5


class BucketsEngine(Engine):
    """A budget with a cap on its work says that another engine waits, so a hopeless question is refused early."""

    name = "buckets"

    def __init__(self, model: GroundModel, settings: Settings) -> None:
        super().__init__(model, settings)
        require_tables(model)

    @cached_property
    def _tables(self) -> Tables:
        return Tables(self.model, self.settings.budget)

    def best(self, theta: Theta, seed: SeedSequence) -> Best:
        backend = "bnb" if self.settings.backend == "auto" else self.settings.backend
        return Optimiser(self.model, backend).best(theta, self.settings)

    def count(self, theta: Theta, seed: SeedSequence) -> Count:
        if not self._tables.graph.feasible:
            return self._nothing()
        settings, epsilon = self.settings, min(self.settings.epsilon, 1.0)
        interval = _Interval(settings, rounding_error(self.model, theta))
        # The upper end lies above the mean by about the bound times this logarithm, over the number of draws.
        work = self._work(math.log(4 * len(STAGES) / settings.delta) / max(epsilon, 1e-9), _LEAST_FOR_A_COUNT)
        try:
            for proposal in work.proposals(theta, np.random.default_rng(seed)):
                if proposal.log_bound == -math.inf:
                    return self._nothing()
                interval.narrow(proposal)
                if interval.is_narrow:
                    break
            while not interval.is_narrow:
                settings.budget.check_time()
                if work.seconds_left <= 0:
                    raise work.too_loose()
                drawn = proposal.evidence.drawn
                enough_kept = work.log_z - proposal.log_bound + math.log(2 * drawn / _FEWEST_KEPT)
                proposal.draw(drawn, min(enough_kept, math.log(epsilon) - 3))
                interval.narrow(proposal)
        except OutOfBudget as stop:
            raise type(stop)(str(stop), interval.count(work)) from None
        except KeyboardInterrupt:
            raise Interrupted(interval.count(work)) from None
        found = interval.count(work)
        assert found
        return found

    def sample(self, theta: Theta, count: int, seed: SeedSequence) -> Iterator[Draws]:
        if not self._tables.graph.feasible:
            raise NoSolution("no assignment satisfies the constraints")
        rounding_error(self.model, theta)
        work = self._work(count, count)
        proposal = deque(work.proposals(theta, np.random.default_rng(seed)), maxlen=1)[0]
        if proposal.log_bound == -math.inf:
            raise NoSolution("no assignment satisfies the constraints")
        if proposal.seconds_to_keep(min(count, _MARGINAL_SAMPLES), work.log_z) > 10 * max(work.seconds_left, _PATIENCE):
            raise work.too_loose()
        largest = proposal.buckets.largest
        method = f"rejection from mini-buckets, largest table {largest:,}"
        report = Report(self.name, "exact", method, {"method": "rejection", "largest_table": largest})
        while count:
            self.settings.budget.check_time()
            draws = _SPARE * count * math.exp(min(proposal.log_bound - work.log_z, 99))
            if len(values := proposal.draw(draws, 0.0)[:count]):
                count -= len(values)
                yield Draws(self._tables.rows(proposal, values), report)

    def marginals(self, theta: Theta, nodes: Sequence[Node], seed: SeedSequence) -> Marginals:
        draws = self.weighted_sample(theta, _MARGINAL_SAMPLES, seed)
        method = f"frequencies in {_MARGINAL_SAMPLES:,} exact samples, by {draws.report.method}"
        report = replace(draws.report, guarantee="estimate", method=method)
        shares = np.full(_MARGINAL_SAMPLES, 1 / _MARGINAL_SAMPLES)
        return from_draws(tally(nodes, draws.rows, shares), _MARGINAL_SAMPLES, report)

    def _work(self, wanted: float, least: float) -> Refinement:
        budget = self.settings.budget
        if budget.work < math.inf:
            return Refinement(self._tables, wanted, least, budget.work, budget)
        return Refinement(self._tables, wanted, 0, _PATIENCE if budget.deadline == math.inf else math.inf, budget)

    def _nothing(self) -> Count:
        return Count(-math.inf, 0, None, Report(self.name, "exact", "proven to have no solution"))


class _Interval:
    """What all proposals so far prove of log Z. Each has an even share of delta."""

    def __init__(self, settings: Settings, rounding: float) -> None:
        self._settings, self._rounding = settings, rounding
        self._low, self._high = -math.inf, math.inf

    @property
    def is_narrow(self) -> bool:
        return self._high - self._low <= 2 * math.log1p(self._settings.epsilon)

    def narrow(self, proposal: Proposal) -> None:
        low, high = proposal.evidence.log_interval(self._settings.delta / len(STAGES))
        self._high = min(self._high, proposal.log_bound + high + self._rounding)
        self._low = min(max(self._low, proposal.log_bound + low - self._rounding), self._high)

    def count(self, work: Refinement) -> Count | None:
        """None until a solution has been drawn."""
        low, high, settings = self._low, self._high, self._settings
        if low == -math.inf or work.best is None:
            return None
        reach = math.log1p(settings.epsilon) if self.is_narrow else math.inf
        log_z = min(max(work.log_z, low, high - reach), high, low + reach)
        nats, largest = max(high - log_z, log_z - low), work.best.buckets.largest
        details = {"largest_table": largest, "drawn": work.best.evidence.drawn, "delta": settings.delta}
        method = f"importance weights from mini-buckets, largest table {largest:,};"
        if self.is_narrow:
            details["factor"] = math.exp(nats)
            method += f" within a factor of {math.ceil(1000 * math.exp(min(nats, 99)) - 1e-6) / 1000}"
        else:
            method += f" the bounds reached, {high - low:.3g} nats apart,"
        report = Report("buckets", "bounded", f"{method} with {confidence(settings.delta)}", details)
        return Count(log_z, None, (low, high), report)
