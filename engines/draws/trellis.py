"""Draws on a layered diagram, for many samples at once: each narrows the diagram to its own bins, and walks it."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from xcd.compiler.draws import Draw
from xcd.compiler.evaluate import Assignments, Column
from xcd.compiler.model import GroundModel, Theta
from xcd.compiler.nodes import LogDet, support, walk
from xcd.compiler.pipeline import Presolved, presolve
from xcd.dsl.errors import NoSolution, Unsupported
from xcd.engines.base import Settings
from xcd.engines.diagram.build import Diagram, build
from xcd.engines.diagram.prepared import PreparedModel
from xcd.engines.draws.tree import is_wide
from xcd.engines.exact.common import NO_SOLUTION
from xcd.engines.shared.race import Attempt, Cost

Indices = NDArray[np.intp]
Floats = NDArray[np.float64]

_SECONDS_A_VARIABLE = 1e-4
_RISK = 2.0
_FIRST_BATCH, _EDGES_A_BATCH = 16, 1 << 22
# The variables that go first have at most so many assignments. Of many draws, only the first one's do.
_MOST_LEADING, _FEW_DRAWS = 1 << 12, 8
# Beyond this, a bin that forces a huge score would hide the small ones beside it.
_LARGEST_SCORE = 1e9


class _Fan:
    """Weighted edges in the order of their sources, of which there are `size`."""

    def __init__(self, source: Indices, log_weights: Floats, size: int) -> None:
        self._starts = np.searchsorted(source, np.arange(size + 1))
        used = np.flatnonzero(np.diff(self._starts))
        peaks = np.full(size, -np.inf)
        peaks[used] = np.maximum.reduceat(log_weights, self._starts[used]) if len(used) else 0.0
        weights = np.exp(log_weights - peaks[source])
        totals = np.maximum(np.bincount(source, weights, size), 1.0)
        self.log_totals: Floats = peaks + np.log(totals)
        self._before = np.concatenate([[0.0], np.cumsum(weights / totals[source])])

    def edges_of(self, sources: Indices) -> tuple[Indices, Indices]:
        """Each edge out of each of `sources`: its place among those, and the edge."""
        counts = self._starts[sources + 1] - self._starts[sources]
        owner = np.repeat(np.arange(len(sources)), counts)
        return owner, np.arange(len(owner)) + (self._starts[sources] - (np.cumsum(counts) - counts))[owner]

    def pick(self, sources: Indices, random: Generator) -> Indices:
        """One edge out of each, by weight."""
        first, end = self._starts[sources], self._starts[sources + 1]
        low, high = self._before[first], self._before[end]
        picked = np.searchsorted(self._before, low + random.random(len(sources)) * (high - low), side="right") - 1
        return np.asarray(np.clip(picked, first, end - 1))


class _Edges(NamedTuple):
    source: Indices
    target: Indices
    label: Indices
    size: int


class _Level(NamedTuple):
    """The edges of a layer that lead on to a solution. The `fan` weighs each by all the solutions beyond it."""

    fan: _Fan
    target: Indices
    label: Indices


def attempt(model: GroundModel, settings: Settings, theta: Theta, to_pick: bool) -> Attempt[Trellis]:
    """A diagram `to_pick` bins on keeps to the order of the draws where it can. Any order serves to complete them."""
    if any(map(is_wide, model.draws)):
        raise Unsupported("a draw has too many values for a diagram")
    if any(isinstance(node, LogDet) for node in walk(term.value for term in model.terms)):
        raise Unsupported("a layered diagram cannot merge states under a logdet factor")
    spent = _SECONDS_A_VARIABLE * len(model.variables)
    yield Cost(spent, risk=_RISK)
    keys = [draw.key for draw in model.draws]
    presolved = presolve(model, settings.budget, asked=keys, told_apart=True)
    prepared = PreparedModel(presolved.model, settings.budget, watched=presolved.image(keys))
    if prepared.rules.impossible:
        raise NoSolution(NO_SOLUTION)
    prepared.orders = _orders(prepared, to_pick)
    diagram = yield from build(prepared, spent, _RISK)
    if not diagram.layers:
        raise NoSolution(NO_SOLUTION)
    return Trellis(model.draws, presolved, prepared, diagram, theta)


def _orders(prepared: PreparedModel, to_pick: bool) -> list[list[int]]:
    """The layers before a draw's are walked whole for each sample, so the first draws' variables go first.

    After a length, an array is best taken from its end: all the lengths that reach a cell are then alike.
    """
    leaders: dict[int, None] = {}
    for key in prepared.watched:
        more = leaders | dict.fromkeys(variable.index for variable in support([key]))
        if math.prod(len(prepared.rules.local.values[index]) for index in more) > _MOST_LEADING:
            break
        leaders = more
        if len(prepared.watched) > _FEW_DRAWS:
            break
    declared = list(range(len(prepared.rules.local.values)))
    orders = [declared, *prepared.orders[:1]] if to_pick else [declared[::-1], *prepared.orders[:2]]
    orders = [[*leaders, *(index for index in order if index not in leaders)] for order in orders]
    return [order for at, order in enumerate(orders) if order not in orders[:at]]


class Trellis:
    """Paths come as a table, with a row for each sample and a column for each draw."""

    def __init__(
        self, draws: Sequence[Draw], presolved: Presolved, prepared: PreparedModel, diagram: Diagram, theta: Theta
    ) -> None:
        self._draws, self._presolved, self._prepared, self._order = draws, presolved, prepared, diagram.program.order
        self._labels = [layer.labels for layer in diagram.layers]
        self._scores = [labels.scores(theta) for labels in self._labels]
        if sum(abs(scores[scores > -np.inf]).max(initial=0) for scores in self._scores) > _LARGEST_SCORE:
            raise Unsupported("the factors are too large to be weighed on one diagram")
        self._depths = [diagram.program.when[key] for key in prepared.watched]
        self._keys = [self._labels[at].watched[key] for at, key in zip(self._depths, prepared.watched, strict=True)]
        layers, sizes = [], [1, *(layer.size for layer in diagram.layers)]
        for layer, size in zip(diagram.layers, sizes, strict=False):
            order = np.argsort(layer.source, kind="stable")
            layers.append(_Edges(layer.source[order], layer.target[order], layer.label[order], size))
        self._levels = self._weighed(layers, np.zeros(1))
        if self._levels[0].fan.log_totals[0] == -np.inf:
            raise NoSolution(NO_SOLUTION)
        self.edges, self._at_once, self._most_edges = diagram.edges, _FIRST_BATCH, 1

    def pick(self, count: int, random: Generator) -> Column:
        """Draws whose layers come in their own order are made in one pass. Each step back starts another."""
        paths = np.empty((count, len(self._draws)), dtype=np.result_type(*(keys.dtype for keys in self._keys)))
        turns = [number for number, at in enumerate(self._depths) if number and at < self._depths[number - 1]]
        for batch in self._batches(paths):
            levels, states = self._levels, np.zeros(len(batch), dtype=np.intp)
            for numbers in np.split(np.arange(len(self._draws)), turns):
                levels, states = self._narrowed(levels, states, numbers.tolist(), batch, random), np.arange(len(batch))
        return paths

    def complete(self, paths: Column, random: Generator) -> tuple[Assignments, NDArray[np.bool_]]:
        """A solution on each path that holds one, and which those are."""
        places: list[list[Column]] = [[] for _ in self._levels]
        holding = []
        for batch in self._batches(paths):
            every = range(len(self._draws))
            levels = self._narrowed(self._levels, np.zeros(len(batch), dtype=np.intp), every, batch, None)
            holding.append(levels[0].fan.log_totals > -np.inf)
            states = np.flatnonzero(holding[-1])
            for level, labels, taken in zip(levels, self._labels, places, strict=True):
                edge = level.fan.pick(states, random)
                taken.append(labels.places[level.label[edge]])
                states = level.target[edge].astype(np.intp)
        rows = self._prepared.rows(self._order, [np.concatenate(taken) for taken in places])
        return self._presolved.decode(rows, random), np.concatenate(holding)

    def _batches(self, paths: Column) -> Iterator[Column]:
        """As many paths at a time as the last batch showed room for."""
        start = 0
        while start < len(paths):
            batch, self._most_edges = paths[start : start + self._at_once], 1
            yield batch
            start += len(batch)
            self._at_once = max(1, min(64 * len(batch), _EDGES_A_BATCH * len(batch) // self._most_edges))

    def _narrowed(
        self, levels: Sequence[_Level], states: Indices, numbers: Sequence[int], paths: Column, random: Generator | None
    ) -> list[_Level]:
        """The levels once some draws are made: at `random`, into `paths`, or else as `paths` has them.

        Up to the layer of the last of those, each sample has states of its own.
        """
        draws: dict[int, list[int]] = {}
        for number in numbers:
            draws.setdefault(self._depths[number], []).append(number)
        samples, layers, last = np.arange(len(states)), [], max(draws)
        for at, level in enumerate(levels[: last + 1]):
            self._prepared.budget.check_time()
            source, edge = level.fan.edges_of(states)
            self._most_edges = max(self._most_edges, len(edge))
            for number in draws.get(at, ()):
                if random:
                    paths[:, number] = self._picked(number, level.label[edge], samples[source], len(paths), random)
                kept = self._keys[number][level.label[edge]] == paths[:, number][samples[source]]
                source, edge = source[kept], edge[kept]
            size, target, beyond = len(states), level.target[edge].astype(np.intp), len(self._totals(levels, at))
            if at < last:
                pairs, target = np.unique(samples[source] * beyond + target, return_inverse=True)
                samples, states = np.divmod(pairs, beyond)
            layers.append(_Edges(source, target, level.label[edge], size))
        self._most_edges = max(self._most_edges, sum(len(layer.label) for layer in layers))
        return [*self._weighed(layers, self._totals(levels, last)), *levels[last + 1 :]]

    def _picked(self, number: int, labels: Indices, samples: Indices, count: int, random: Generator) -> Column:
        """For each sample, one of the bins of its edges."""
        bins, bin_of_label = np.unique(self._keys[number], return_inverse=True)
        sample, option = np.divmod(np.unique(samples * len(bins) + bin_of_label[labels]), len(bins))
        fan = _Fan(sample, self._draws[number].log_weights_of(bins[option]), count)
        return np.asarray(bins[option[fan.pick(np.arange(count), random)]])

    @staticmethod
    def _totals(levels: Sequence[_Level], at: int) -> Floats:
        """The log weight of all that follows each state after a level."""
        return levels[at + 1].fan.log_totals if at + 1 < len(levels) else np.zeros(1)

    def _weighed(self, layers: Sequence[_Edges], beyond: Floats) -> list[_Level]:
        """The first levels, given the weight of what follows them."""
        levels = []
        for scores, edges in reversed(list(zip(self._scores, layers, strict=False))):
            self._prepared.budget.check_time()
            weights = scores[edges.label] + beyond[edges.target]
            live = np.flatnonzero(weights > -np.inf)
            fan = _Fan(edges.source[live], weights[live], edges.size)
            levels.append(_Level(fan, edges.target[live], edges.label[live]))
            beyond = fan.log_totals
        return levels[::-1]
