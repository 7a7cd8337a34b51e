"""Many draws at once on a layered diagram: each sample narrows the diagram to its own bins, and then walks it."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.random import Generator, SeedSequence
from numpy.typing import NDArray

from xcd.compiler.evaluate import Assignments, Column
from xcd.compiler.model import GroundModel, Theta
from xcd.compiler.nodes import LogDet, support, walk
from xcd.compiler.pipeline import presolve
from xcd.dsl.errors import NoSolution, Unsupported
from xcd.engines.base import Draws, Engine, Report, Settings
from xcd.engines.diagram.build import Diagram, build
from xcd.engines.diagram.prepared import PreparedModel
from xcd.engines.draws.tree import is_wide
from xcd.engines.exact.common import NO_SOLUTION
from xcd.engines.shared.race import Attempt, Cost

Indices = NDArray[np.intp]
Floats = NDArray[np.float64]
Decoder = Callable[[Assignments, Generator], Assignments]

_SECONDS_A_VARIABLE = 1e-4
_RISK = 2.0
_FIRST_BATCH, _EDGES_A_BATCH, _CELLS_A_BATCH = 16, 1 << 22, 1 << 22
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


def attempt(model: GroundModel, settings: Settings, theta: Theta) -> Attempt[Engine]:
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
    prepared.orders = _with_leaders_first(prepared)
    diagram = yield from build(prepared, spent, _RISK)
    if not diagram.layers:
        raise NoSolution(NO_SOLUTION)
    return TrellisEngine(model, settings, theta, prepared, diagram, presolved.decode)


def _with_leaders_first(prepared: PreparedModel) -> list[list[int]]:
    """The layers before a draw's are walked whole for each sample, so the first draws' variables go first."""
    leaders: dict[int, None] = {}
    for key in prepared.watched:
        more = leaders | dict.fromkeys(variable.index for variable in support([key]))
        if math.prod(len(prepared.rules.local.values[index]) for index in more) > 1 << 12:
            break
        leaders = more
    orders = [[*leaders, *(index for index in order if index not in leaders)] for order in prepared.orders]
    orders += prepared.orders[:1]
    return [order for at, order in enumerate(orders) if order not in orders[:at]]


class TrellisEngine(Engine):
    """Draws whose layers come in the order of the draws are made in one pass. Each step back starts another."""

    name = "exact"

    def __init__(
        self,
        model: GroundModel,
        settings: Settings,
        theta: Theta,
        prepared: PreparedModel,
        diagram: Diagram,
        decode: Decoder,
    ) -> None:
        super().__init__(model, settings)
        self._prepared, self._decode, self._order = prepared, decode, diagram.program.order
        self._labels = [layer.labels for layer in diagram.layers]
        self._scores = [labels.scores(theta) for labels in self._labels]
        if sum(abs(scores[scores > -np.inf]).max(initial=0) for scores in self._scores) > _LARGEST_SCORE:
            raise Unsupported("the factors are too large to be weighed on one diagram")
        depths = [diagram.program.when[key] for key in prepared.watched]
        self._passes: list[dict[int, list[int]]] = [{}]
        for number, at in enumerate(depths):
            if number and at < depths[number - 1]:
                self._passes.append({})
            self._passes[-1].setdefault(at, []).append(number)
        layers, sizes = [], [1, *(layer.size for layer in diagram.layers)]
        for layer, size in zip(diagram.layers, sizes, strict=False):
            order = np.argsort(layer.source, kind="stable")
            layers.append(_Edges(layer.source[order], layer.target[order], layer.label[order], size))
        self._levels = self._weighed(layers, np.zeros(1))
        if self._levels[0].fan.log_totals[0] == -np.inf:
            raise NoSolution(NO_SOLUTION)
        method = f"draws on a layered diagram of {diagram.edges:,} edges"
        self._report = Report(self.name, "exact", method, {"method": "diagram", "edges": diagram.edges})
        self._batch = _FIRST_BATCH

    def sample(self, theta: Theta, count: int, seed: SeedSequence) -> Iterator[Draws]:
        random = np.random.default_rng(seed)
        while count:
            size = min(count, self._batch)
            count -= size
            yield Draws(self._rows(size, random), self._report)

    def _rows(self, count: int, random: Generator) -> Assignments:
        levels, states, edges = self._levels, np.zeros(count, dtype=np.intp), 1
        for draws in self._passes:
            levels, states = self._narrowed(levels, states, draws, random), np.arange(count)
            edges = max(edges, sum(len(level.label) for level in levels[: max(draws) + 1]))
        most = _CELLS_A_BATCH // len(levels)
        self._batch = max(1, min(most, 8 * self._batch, _EDGES_A_BATCH * count // edges))
        places = []
        for level, labels in zip(levels, self._labels, strict=True):
            edge = level.fan.pick(states, random)
            places.append(labels.places[level.label[edge]])
            states = level.target[edge].astype(np.intp)
        return self._decode(self._prepared.rows(self._order, places), random)

    def _narrowed(
        self, levels: Sequence[_Level], states: Indices, draws: dict[int, list[int]], random: Generator
    ) -> list[_Level]:
        """The levels once some draws are made. Up to the last of those, each sample has states of its own."""
        count, last = len(states), max(draws)
        samples, layers = np.arange(count), []
        for at, level in enumerate(levels[: last + 1]):
            self.settings.budget.check_time()
            source, edge = level.fan.edges_of(states)
            for number in draws.get(at, ()):
                keys = self._labels[at].watched[self._prepared.watched[number]]
                kept = self._in_drawn_bins(number, keys, level.label[edge], samples[source], count, random)
                source, edge = source[kept], edge[kept]
            size, target, beyond = len(states), level.target[edge].astype(np.intp), len(self._totals(levels, at))
            if at < last:
                pairs, target = np.unique(samples[source] * beyond + target, return_inverse=True)
                samples, states = np.divmod(pairs, beyond)
            layers.append(_Edges(source, target, level.label[edge], size))
        return [*self._weighed(layers, self._totals(levels, last)), *levels[last + 1 :]]

    def _in_drawn_bins(
        self, number: int, keys: Column, labels: Indices, samples: Indices, count: int, random: Generator
    ) -> NDArray[np.bool_]:
        """Each sample picks among the bins of its edges. Says which edges are in the bin that was picked."""
        bins, bin_of_label = np.unique(keys, return_inverse=True)
        offered, which = np.unique(samples * len(bins) + bin_of_label[labels], return_inverse=True)
        sample, option = np.divmod(offered, len(bins))
        log_weights = self.model.draws[number].log_weights_of(bins[option])
        picked = _Fan(sample, log_weights, count).pick(np.arange(count), random)
        return np.asarray(which == picked[samples])

    @staticmethod
    def _totals(levels: Sequence[_Level], at: int) -> Floats:
        """The log weight of all that follows each state after a level."""
        return levels[at + 1].fan.log_totals if at + 1 < len(levels) else np.zeros(1)

    def _weighed(self, layers: Sequence[_Edges], beyond: Floats) -> list[_Level]:
        """The first levels, given the weight of what follows them."""
        levels = []
        for scores, edges in reversed(list(zip(self._scores, layers, strict=False))):
            self.settings.budget.check_time()
            weights = scores[edges.label] + beyond[edges.target]
            live = np.flatnonzero(weights > -np.inf)
            fan = _Fan(edges.source[live], weights[live], edges.size)
            levels.append(_Level(fan, edges.target[live], edges.label[live]))
            beyond = fan.log_totals
        return levels[::-1]
