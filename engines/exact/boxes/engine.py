"""Exact answers from boxes."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
from numpy.random import SeedSequence

from xcd.compiler.evaluate import Assignments, Column
from xcd.compiler.model import GroundModel, Theta
from xcd.compiler.nodes import Node
from xcd.dsl.errors import NoSolution, Unsupported
from xcd.engines.base import Best, Count, Draws, Engine, Marginals, Moments, Report, Settings
from xcd.engines.exact.boxes.boxes import Boxes
from xcd.engines.exact.boxes.ranges import marginal
from xcd.engines.exact.common import NO_SOLUTION, batch_sizes, tally_parts
from xcd.engines.shared.tally import log_total, normalised

MOST_LISTED = 1 << 21
_SECONDS_TO_PICK_A_BOX = 2e-7


class OptimumEngine(Engine):
    """Holds the best solution under the params of its task, or None if there is no solution."""

    name = "exact"

    def __init__(self, model: GroundModel, settings: Settings, row: Assignments | None) -> None:
        super().__init__(model, settings)
        self._row = row

    def best(self, theta: Theta, seed: SeedSequence) -> Best:
        if self._row is None:
            raise NoSolution(NO_SOLUTION)
        return Best(self._row, True, Report(self.name, "exact", "branch and bound on boxes", {"method": "boxes"}))


class SettledEngine(Engine):
    """Has boxes that hold just the solutions. It can weigh those only if they are few enough to be `listed`."""

    name = "exact"

    def __init__(self, model: GroundModel, settings: Settings, boxes: Boxes) -> None:
        super().__init__(model, settings)
        self._boxes, self._count = boxes, boxes.volume()
        self.listed = self._count <= MOST_LISTED
        method = f"{boxes.size:,} boxes that hold just the solutions"
        self.report = Report(self.name, "exact", method, {"method": "boxes", "boxes": boxes.size})

    def sample(self, theta: Theta, count: int, seed: SeedSequence) -> Iterator[Draws]:
        if self._is_uniform(theta):
            boxes, log_weights = self._boxes, self._boxes.log_volumes()
        else:
            boxes, log_weights = Boxes(self._rows.T, self._rows.T), self._live_scores(theta)
        random, weights = np.random.default_rng(seed), normalised(log_weights)
        for size in batch_sizes(count, self.model):
            self.settings.budget.check_time()
            yield Draws(boxes.at(random.choice(boxes.size, size, p=weights)).drawn(random), self.report)

    def seconds_a_sample(self) -> float:
        return _SECONDS_TO_PICK_A_BOX + super().seconds_a_sample()

    def count(self, theta: Theta, seed: SeedSequence) -> Count:
        if self._is_uniform(theta):
            return Count(math.log(self._count), self._count, None, self.report)
        log_z = log_total(self.model.score(self._rows, theta))
        return Count(log_z, 0 if log_z == -math.inf else None, None, self.report)

    def marginals(self, theta: Theta, nodes: Sequence[Node], seed: SeedSequence) -> Marginals:
        if self._is_uniform(theta) and not self.listed:
            return Marginals([marginal(self._boxes, node) for node in nodes], self.report)
        return Marginals(tally_parts(nodes, [(self._rows, normalised(self._live_scores(theta)))]), self.report)

    def moments(self, theta: Theta) -> Moments | None:
        if not self.listed:
            return None
        scores = self._live_scores(theta)
        weights = normalised(scores)
        features = self.model.features(self._rows[weights > 0]).T @ weights[weights > 0]
        return Moments(log_total(scores), features, self.report)

    def _is_uniform(self, theta: Theta) -> bool:
        return self._count > 0 and self.model.unweighted(theta)

    @cached_property
    def _rows(self) -> Assignments:
        if not self.listed:
            raise Unsupported("its boxes hold too many solutions to weigh each")
        return self._boxes.points()

    def _live_scores(self, theta: Theta) -> Column:
        scores = self.model.score(self._rows, theta)
        if not (scores > -np.inf).any():
            raise NoSolution(NO_SOLUTION)
        return scores
