"""Answers from boxes."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
from numpy.random import SeedSequence

from xcd.compiler.evaluate import Assignments
from xcd.compiler.model import GroundModel, Theta
from xcd.compiler.nodes import Node, Var
from xcd.dsl.errors import NoSolution
from xcd.engines.base import Best, Count, Draws, Engine, Marginals, Moments, Report, Settings
from xcd.engines.exact.boxes.boxes import Boxes
from xcd.engines.exact.boxes.judge import Judge
from xcd.engines.exact.boxes.ranges import marginal
from xcd.engines.exact.boxes.search import Proposal, optimum, proposal
from xcd.engines.exact.common import NO_SOLUTION, batch_sizes, tally_parts
from xcd.engines.shared.acceptance import kept_for, rate_interval, until_kept
from xcd.engines.shared.race import Cost, within
from xcd.engines.shared.tally import normalised

MOST_LISTED = 1 << 21
COUNT_ERROR = 0.01
MARGINAL_SAMPLES = 100_000
_MOST_DRAWS_AT_ONCE = 1 << 16
# What a question may cost that the race did not prepare for, such as one under other params.
_UNPREPARED_SECONDS = 20.0


class BoxEngine(Engine):
    """Answers by rejection within a cover. What the race has found already is kept by the bytes of its params."""

    name = "exact"

    def __init__(self, model: GroundModel, settings: Settings) -> None:
        super().__init__(model, settings)
        self.proposals: dict[bytes, Proposal] = {}
        self.optima: dict[bytes, Assignments | None] = {}

    def sample(self, theta: Theta, count: int, seed: SeedSequence) -> Iterator[Draws]:
        cover, rate, _ = self._proposal(theta, count)
        if not cover.size:
            raise NoSolution(NO_SOLUTION)
        random, report = np.random.default_rng(seed), _report(f"rejection within {cover.size:,} boxes", cover.size)
        while count:
            rows, kept = cover.draw(min(math.ceil(1.1 * count / rate), _MOST_DRAWS_AT_ONCE), random)
            if kept.any():
                rows = rows[kept][:count]
                count -= len(rows)
                yield Draws(rows, report)

    def seconds_a_sample(self) -> float:
        by_rejection = [known.seconds_a_draw / known.rate for known in self.proposals.values() if known.rate]
        return max([super().seconds_a_sample(), *by_rejection])

    def count(self, theta: Theta, seed: SeedSequence) -> Count:
        wanted, random = kept_for(COUNT_ERROR, self.settings.delta), np.random.default_rng(seed)
        cover = self._proposal(theta, wanted).cover
        if not cover.size:
            return Count(-math.inf, 0, None, _report("interval arithmetic", 0))
        kept, drawn = until_kept(wanted, (cover.draw(_MOST_DRAWS_AT_ONCE, random)[1] for _ in itertools.count()))
        lo, hi = (cover.log_weight + math.log(rate) for rate in rate_interval(kept, drawn, self.settings.delta))
        method = f"rejection within {cover.size:,} boxes, which kept {kept:,} of {drawn:,} draws"
        details = {"method": "boxes", "boxes": cover.size, "kept": kept, "drawn": drawn, "delta": self.settings.delta}
        log_z = cover.log_weight + math.log(kept / drawn)
        return Count(log_z, None, (lo, hi), Report("exact", "bounded", method, details))

    def marginals(self, theta: Theta, nodes: Sequence[Node], seed: SeedSequence) -> Marginals:
        batches = list(self.sample(theta, MARGINAL_SAMPLES, seed))
        parts = ((batch.rows, np.full(len(batch.rows), 1 / MARGINAL_SAMPLES)) for batch in batches)
        method = f"{MARGINAL_SAMPLES:,} exact samples by {batches[0].report.method}"
        return Marginals(tally_parts(nodes, parts), replace(batches[0].report, guarantee="estimate", method=method))

    def best(self, theta: Theta, seed: SeedSequence) -> Best:
        if theta.tobytes() not in self.optima:
            self.optima = {theta.tobytes(): within(optimum(self._judge(), theta), _affordable)}
        row = self.optima[theta.tobytes()]
        if row is None:
            raise NoSolution(NO_SOLUTION)
        return Best(row, True, Report("exact", "exact", "branch and bound on boxes", {"method": "boxes"}))

    def _proposal(self, theta: Theta, wanted: int) -> Proposal:
        if theta.tobytes() not in self.proposals:
            self.proposals = {theta.tobytes(): within(proposal(self._judge(), theta, wanted), _affordable)}
        return self.proposals[theta.tobytes()]

    def _judge(self) -> Judge:
        return Judge(self.model, self.settings.budget)


class SettledEngine(BoxEngine):
    """Has boxes that hold just the solutions. It needs rejection only to weigh more of them than it can list."""

    def __init__(self, model: GroundModel, settings: Settings, boxes: Boxes) -> None:
        super().__init__(model, settings)
        self._boxes, self._count = boxes, boxes.volume()
        self.listed = self._count <= MOST_LISTED
        self.report = _report(f"{boxes.size:,} boxes that hold just the solutions", boxes.size)

    def sample(self, theta: Theta, count: int, seed: SeedSequence) -> Iterator[Draws]:
        if self._count and self.model.unweighted(theta):
            boxes, log_weights = self._boxes, self._boxes.log_volumes()
        elif self.listed:
            boxes, log_weights = Boxes(self._rows.T, self._rows.T), self._live_scores(theta)
        else:
            yield from super().sample(theta, count, seed)
            return
        random, weights = np.random.default_rng(seed), normalised(log_weights)
        for size in batch_sizes(count, self.model):
            self.settings.budget.check_time()
            yield Draws(boxes.at(random.choice(boxes.size, size, p=weights)).drawn(random), self.report)

    def count(self, theta: Theta, seed: SeedSequence) -> Count:
        if not self._count or self.model.unweighted(theta):
            return Count(math.log(self._count) if self._count else -math.inf, self._count, None, self.report)
        if not self.listed:
            return super().count(theta, seed)
        log_z = _log_total(self.model.score(self._rows, theta))
        return Count(log_z, 0 if log_z == -math.inf else None, None, self.report)

    def marginals(self, theta: Theta, nodes: Sequence[Node], seed: SeedSequence) -> Marginals:
        if self.listed:
            return Marginals(tally_parts(nodes, [(self._rows, normalised(self._live_scores(theta)))]), self.report)
        variables = [node for node in nodes if isinstance(node, Var) and self.model.unweighted(theta)]
        others = [node for node in nodes if node not in variables]
        estimated = super().marginals(theta, others, seed) if others else Marginals([], self.report)
        found = dict(zip(others, estimated.distributions, strict=True))
        found |= {variable: marginal(self._boxes, variable.index) for variable in variables}
        return Marginals([found[node] for node in nodes], estimated.report)

    def best(self, theta: Theta, seed: SeedSequence) -> Best:
        if not self.listed:
            return super().best(theta, seed)
        return Best(self._rows[self._live_scores(theta).argmax()], True, self.report)

    def moments(self, theta: Theta) -> Moments | None:
        if not self.listed:
            return None
        scores = self._live_scores(theta)
        weights = normalised(scores)
        features = self.model.features(self._rows[weights > 0]).T @ weights[weights > 0]
        return Moments(_log_total(scores), features, self.report)

    @cached_property
    def _rows(self) -> Assignments:
        return self._boxes.points()

    def _live_scores(self, theta: Theta) -> np.ndarray:
        scores = self.model.score(self._rows, theta)
        if not (scores > -np.inf).any():
            raise NoSolution(NO_SOLUTION)
        return scores


def _report(method: str, boxes: int) -> Report:
    return Report("exact", "exact", method, {"method": "boxes", "boxes": boxes})


def _affordable(cost: Cost) -> bool:
    return cost.seconds <= _UNPREPARED_SECONDS


def _log_total(scores: np.ndarray) -> float:
    top = float(scores.max())
    return top if top == -math.inf else top + math.log(np.exp(scores - top).sum())
