"""The best path of each part's network, when cells have prices."""

from __future__ import annotations

import copy
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from xcd.engines.columns.cells import Indices, Mask, Reals
from xcd.engines.columns.networks import Network, Numbers
from xcd.engines.shared.jit import helper, kernel

_SECONDS_AN_EDGE, _SECONDS_A_PASS = 3e-9, 3e-4


class Paths(NamedTuple):
    """For each of some parts: the cells that a solution takes, filled up with blanks, and what it scores by itself."""

    parts: Indices
    cells: Indices
    scores: Reals

    def only(self, chosen: Indices | Mask) -> Paths:
        return Paths(self.parts[chosen], self.cells[chosen], self.scores[chosen])

    def followed_by(self, more: Paths) -> Paths:
        return Paths._make(map(np.concatenate, zip(self, more, strict=True)))


class _Edges(NamedTuple):
    """All the networks end to end. A part has the edges from `starts[part]` to the next, and ends at `last[part]`."""

    starts: Indices
    last: Indices
    source: Numbers
    target: Numbers
    cell: Numbers
    score: Reals


class Pricing:
    """`reach` is the most by which the parts' own scores can differ from 0, and `scores` are their addends."""

    def __init__(self, networks: Sequence[Network], longest: int, blank: int) -> None:
        self.count, self.reach, self.work = len(networks), sum(one.reach for one in networks), 0.0
        starts = np.cumsum([0, *(len(one.source) for one in networks)])
        source, target, cell, self.scores = (np.concatenate([one[at] for one in networks]) for at in range(4))
        last = np.array([one.target[-1] for one in networks], dtype=np.intp)
        self._all = _Edges(starts, last, source, target, cell, self.scores)
        self._open, self._allowed = copy.deepcopy(self._all), np.ones(blank + 1, dtype=bool)
        self._ahead, self._behind = np.empty((2, last.max() + 1))
        self._shape, self._blank = (self.count, longest + 1), blank

    def restrict(self, allowed: Mask) -> None:
        """Leaves open only the paths that keep to these cells."""
        edges = self._all if (allowed & ~self._allowed).any() else self._open
        self._passed_over(edges)
        _keep_reachable(edges, allowed, self._behind, self._open)
        self._allowed = allowed

    def best(self, prices: Reals) -> tuple[Paths, Reals]:
        """Each part's best path when a cell earns its price too, and its worth: minus infinity if it has none."""
        cells, scores, worth = np.full(self._shape, self._blank), np.zeros(self.count), np.zeros(self.count)
        self._passed_over(self._open)
        _best_paths(self._open, prices, self._ahead, cells, scores, worth)
        return Paths(np.arange(self.count), cells, scores), worth

    def losses(self, prices: Reals) -> Reals:
        """For each cell, how much less than its part's best path the best one through it is worth."""
        losses = np.full(len(prices), math.inf)
        self._passed_over(self._open)
        _losses(self._open, prices, self._ahead, self._behind, losses)
        return losses

    def _passed_over(self, edges: _Edges) -> None:
        self.work += _SECONDS_A_PASS + _SECONDS_AN_EDGE * edges.starts[-1]


@kernel
def _keep_reachable(edges: _Edges, allowed: Mask, reached: Reals, kept: _Edges) -> None:
    """The two sets of edges may be the same."""
    first = count = 0
    for part in range(len(edges.last)):
        reached[: edges.last[part] + 1] = 0
        reached[0], end = 1, edges.starts[part + 1]
        for edge in range(first, end):
            if reached[edges.source[edge]] and allowed[edges.cell[edge]]:
                reached[edges.target[edge]] = 1
                kept.source[count], kept.target[count] = edges.source[edge], edges.target[edge]
                kept.cell[count], kept.score[count] = edges.cell[edge], edges.score[edge]
                count += 1
        first, kept.starts[part + 1] = end, count


@helper
def _fill_ahead(edges: _Edges, part: int, prices: Reals, ahead: Reals) -> None:
    """The worth of the best path from each node to the last."""
    ahead[: edges.last[part]] = -math.inf
    ahead[edges.last[part]] = 0.0
    for edge in range(edges.starts[part + 1] - 1, edges.starts[part] - 1, -1):
        through = edges.score[edge] + prices[edges.cell[edge]] + ahead[edges.target[edge]]
        ahead[edges.source[edge]] = max(ahead[edges.source[edge]], through)


@kernel
def _best_paths(edges: _Edges, prices: Reals, ahead: Reals, cells: Indices, scores: Reals, worth: Reals) -> None:
    for part in range(len(edges.last)):
        _fill_ahead(edges, part, prices, ahead)
        worth[part] = ahead[0]
        node = step = 0
        for edge in range(edges.starts[part], edges.starts[part + 1]):
            if edges.source[edge] != node:
                continue
            if edges.score[edge] + prices[edges.cell[edge]] + ahead[edges.target[edge]] == ahead[node]:
                cells[part, step] = edges.cell[edge]
                scores[part] += edges.score[edge]
                node, step = edges.target[edge], step + 1


@kernel
def _losses(edges: _Edges, prices: Reals, ahead: Reals, behind: Reals, losses: Reals) -> None:
    for part in range(len(edges.last)):
        _fill_ahead(edges, part, prices, ahead)
        behind[: edges.last[part] + 1] = -math.inf
        behind[0] = 0.0
        for edge in range(edges.starts[part], edges.starts[part + 1]):
            cell, target = edges.cell[edge], edges.target[edge]
            so_far = behind[edges.source[edge]] + edges.score[edge] + prices[cell]
            behind[target] = max(behind[target], so_far)
            losses[cell] = min(losses[cell], ahead[0] - so_far - ahead[target])
