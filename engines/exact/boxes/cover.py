"""Boxes that cover every solution, each with a ceiling on the score: a proposal for exact rejection."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from xcd.compiler.evaluate import Assignments, Column
from xcd.compiler.model import Theta
from xcd.dsl.errors import OutOfBudget, Unsupported
from xcd.engines.exact.boxes.boxes import BYTES_A_RANGE, Boxes, Indices
from xcd.engines.exact.boxes.intervals import logarithm
from xcd.engines.exact.boxes.judge import Judge

_LEAST_SPLIT, _MOST_SPLIT = 64, 1 << 12
# A cut that leaves more than this share of a box's doubt has shown nothing.
_LOG_USEFUL = math.log(0.97)
_SECONDS_TO_SORT_A_BOX = 2e-7
# Stands in for a ceiling that is not yet finite.
_HUGE = 1e300


class Judged(NamedTuple):
    """Boxes with bounds on their scores. `loose` marks the variables whose cutting may tell more."""

    boxes: Boxes
    inside: NDArray[np.bool_]
    floor: Column
    ceiling: Column
    log_volume: Column
    loose: NDArray[np.bool_]

    def at(self, which: Indices | NDArray[np.bool_]) -> Judged:
        columns = self.inside, self.floor, self.ceiling, self.log_volume, self.loose
        return Judged(self.boxes.at(which), *(column[..., which] for column in columns))

    def joined(self, other: Judged) -> Judged:
        columns = (np.concatenate(pair, axis=-1) for pair in zip(self[1:], other[1:], strict=True))
        return Judged(Boxes.joined([self.boxes, other.boxes]), *columns)

    @property
    def log_doubt(self) -> Column:
        """The weight that a box is given and may not have."""
        with np.errstate(divide="ignore"):
            unsure = np.where(self.inside, np.log(-np.expm1(np.minimum(self.floor - self.ceiling, 0))), 0.0)
        return np.where(self.loose.any(axis=0), self.log_volume + self.ceiling + unsure, -np.inf)


class Cover:
    def __init__(self, judge: Judge, theta: Theta) -> None:
        self.judge, self.theta = judge, theta
        self._weighted = not judge.model.unweighted(theta)
        whole = Boxes.whole(judge.model)
        self._log_widths = logarithm(whole.widths)
        self.held = self._judged(whole)[0]

    @property
    def size(self) -> int:
        return self.held.boxes.size

    @property
    def log_weight(self) -> float:
        return float(np.logaddexp.reduce(self.held.log_volume + self.held.ceiling, initial=-np.inf))

    def tighten(self) -> bool:
        """Halves the boxes of the most doubt. False if there is none."""
        return self.size > self.halve(self.held.log_doubt)

    def halve(self, urgency: Column) -> int:
        """Halves the most urgent boxes, each along the variable that leaves the least doubt.

        Returns how many are left alone. Those come first.
        """
        count = min(max(self.size // 4, _LEAST_SPLIT), _MOST_SPLIT)
        chosen = np.argsort(-urgency, kind="stable")[:count]
        chosen = chosen[urgency[chosen] > -np.inf]
        if not len(chosen):
            return self.size
        if self.held.loose.size * BYTES_A_RANGE > self.judge.budget.memory:
            raise OutOfBudget("the boxes that cover its solutions outgrow the memory limit")
        parents = self.held.at(chosen)
        variable, parent = np.nonzero(parents.loose)
        halves, trial = parents.boxes.at(parent).split(variable, 2)
        judged, source = self._judged(halves)
        trial = trial[source]
        left = np.full(len(parent), -np.inf)
        np.logaddexp.at(left, trial, judged.log_doubt)
        doubt = np.full(parents.loose.shape, np.inf)
        doubt[variable, parent] = left
        # Where no one cut helps, the variable that has been cut least is next.
        uncut = np.where(parents.loose, logarithm(parents.boxes.widths) - self._log_widths, -np.inf)
        helps = doubt.min(axis=0) < parents.log_doubt + _LOG_USEFUL
        cuts = np.where(helps, doubt.argmin(axis=0), uncut.argmax(axis=0))
        others = np.ones(self.size, dtype=bool)
        others[chosen] = False
        self.held = self.held.at(others).joined(judged.at((cuts[parent] == variable)[trial]))
        self.judge.spent += self.size * _SECONDS_TO_SORT_A_BOX
        return int(others.sum())

    def draw(self, count: int, random: np.random.Generator) -> tuple[Assignments, NDArray[np.bool_]]:
        """Each draw is from a box picked afresh, by its volume and its ceiling."""
        held, model = self.held, self.judge.model
        log_weights = held.log_volume + held.ceiling
        cumulative = np.cumsum(np.exp(log_weights - log_weights.max()))
        picks = np.searchsorted(cumulative[:-1], random.random(count) * cumulative[-1], side="right")
        rows = held.boxes.at(picks).drawn(random)
        kept = held.inside[picks]
        kept[~kept] = model.valid(rows[~kept])
        if self._weighted:
            shortfall = held.ceiling[picks[kept]] - model.score(rows[kept], self.theta)
            kept[kept.copy()] = random.exponential(size=len(shortfall)) >= shortfall
        return rows, kept

    def _judged(self, boxes: Boxes) -> tuple[Judged, Indices]:
        boxes, source, undecided = self.judge.verdict(boxes)
        floor, ceiling = self.judge.scores(boxes, self.theta) if self._weighted else np.zeros((2, boxes.size))
        loose = (self.judge.reads.T @ undecided) | (self.judge.scored[:, None] & (floor < ceiling))
        loose &= boxes.lo < boxes.hi
        if (ceiling[~loose.any(axis=0)] >= _HUGE).any():
            raise Unsupported("a factor has no finite bound")
        inside = np.asarray(~undecided.any(axis=0))
        judged = Judged(boxes, inside, floor, np.minimum(ceiling, _HUGE), boxes.log_volumes(), loose)
        return judged.at(ceiling > -np.inf), source[ceiling > -np.inf]
