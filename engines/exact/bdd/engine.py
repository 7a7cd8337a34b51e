"""Answers from a decision diagram on bits."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.random import SeedSequence
from numpy.typing import NDArray

from xcd.compiler.bounds import to_float
from xcd.compiler.evaluate import Assignments, Column
from xcd.compiler.model import GroundModel, Theta
from xcd.compiler.nodes import Node
from xcd.dsl.errors import NoSolution, Unsupported
from xcd.engines.base import Best, Count, Distribution, Draws, Engine, Marginals, Moments, Report, Settings
from xcd.engines.exact.bdd.bits import Coding
from xcd.engines.exact.bdd.blast import Blaster
from xcd.engines.exact.bdd.circuit import Circuit, Function
from xcd.engines.exact.bdd.classes import classes
from xcd.engines.exact.bdd.costs import BYTES_A_NODE, SECONDS_A_NODE, SECONDS_TO_DRAW_A_BIT
from xcd.engines.exact.bdd.graph import Floats, Graph, Indices, Walk, heaviest, weighed
from xcd.engines.exact.bdd.layout import Layout, key_widths
from xcd.engines.exact.common import NO_SOLUTION, batch_sizes, require_projected
from xcd.engines.shared.race import TooMuchWork
from xcd.engines.shared.tally import distribution

Result = TypeVar("Result")

# What one marginal may cost beyond a few copies of the diagram.
_FIRST_SECONDS, _GROWTH, _MOST_SECONDS = 0.04, 4, 1.5
_COPIES = 3
_LIMB = 62


class _Features(NamedTuple):
    """For each node, its high edge adds `amount` times the param at `slot`. Slot -1 stands for the number 1."""

    amount: Floats
    slot: Indices


class BddEngine(Engine):
    """Keeps its diagram as arrays, and goes back to the library only for marginals."""

    name = "exact"

    def __init__(
        self, model: GroundModel, settings: Settings, layout: Layout, circuit: Circuit, root: Function
    ) -> None:
        super().__init__(model, settings)
        self._layout = layout
        self._graph = Graph.of(circuit, root, [circuit.false, circuit.true])
        self._count = root.sat_count(len(circuit.levels)) >> len(circuit.levels) - circuit.depth
        self._last_walk: tuple[bytes, Walk] | None = None
        self._workspace: tuple[Circuit, Function] | None = None
        self._allowance = _FIRST_SECONDS
        nodes, bits = len(self._graph.level), len(layout.levels)
        details = {"method": "bits", "nodes": nodes, "bits": bits}
        self.report = Report("exact", "exact", f"a decision diagram of {nodes:,} nodes on {bits:,} bits", details)

    def sample(self, theta: Theta, count: int, seed: SeedSequence) -> Iterator[Draws]:
        walk, random = self._walk(theta), np.random.default_rng(seed)
        for size in batch_sizes(count, self.model, self._layout.depth // 8):
            self.settings.budget.check_time()
            yield Draws(self._rows(walk.draw(size, random)), self.report)

    def seconds_a_sample(self) -> float:
        return super().seconds_a_sample() + self._layout.depth * SECONDS_TO_DRAW_A_BIT

    def count(self, theta: Theta, seed: SeedSequence) -> Count:
        if self._count and not self.model.unweighted(theta):
            return Count(self._walk(theta).log_z, None, None, self.report)
        return Count(math.log(self._count) if self._count else -math.inf, self._count, None, self.report)

    def marginals(self, theta: Theta, nodes: Sequence[Node], seed: SeedSequence) -> Marginals:
        require_projected(self.model, nodes)
        walk = self._walk(theta)
        visits = walk.visits()
        return Marginals([self._marginal(node, walk, visits) for node in nodes], self.report)

    def best(self, theta: Theta, seed: SeedSequence) -> Best:
        return Best(self._rows(heaviest(self._graph, self._gains(theta))[:, None])[0], True, self.report)

    def moments(self, theta: Theta) -> Moments:
        walk, (amount, slot) = self._walk(theta), self._features
        expected = np.bincount(slot + 1, walk.visits() * walk.chances[:, 1] * amount, len(theta) + 1)
        return Moments(walk.log_z, expected[1:].astype(np.float64), self.report)

    def _marginal(self, node: Node, walk: Walk, visits: Floats) -> Distribution:
        labels, graph = self._run(lambda circuit, root: classes(node, root, Blaster(circuit, self._layout), circuit))
        shares = walk.shares(visits, graph, self.settings.budget)
        if node.real:
            return distribution(np.array(labels, dtype=np.float64), shares)
        return {label: share for label, share in zip(labels, shares.tolist(), strict=True) if share > 0}

    def _run(self, job: Callable[[Circuit, Function], Result]) -> Result:
        """A job on the diagram, in a circuit that is kept for the next one and replaced when it is too small."""
        budget, copies = self.settings.budget, _COPIES * len(self._graph.level) * SECONDS_A_NODE
        while True:
            if self._workspace is None:
                circuit = Circuit(self._layout.depth, self._allowance + copies, budget)
                with circuit.job():
                    self._workspace = circuit, self._graph.function(circuit)
            try:
                with self._workspace[0].job():
                    return job(*self._workspace)
            except TooMuchWork:
                if self._allowance >= min(_MOST_SECONDS, budget.memory / BYTES_A_NODE * SECONDS_A_NODE / _GROWTH):
                    raise
                self._workspace, self._allowance = None, self._allowance * _GROWTH

    def _walk(self, theta: Theta) -> Walk:
        if self._last_walk is None or self._last_walk[0] != theta.tobytes():
            self._last_walk = theta.tobytes(), weighed(self._graph, self._gains(theta))
        return self._last_walk[1]

    def _gains(self, theta: Theta) -> Floats:
        if not self._count:
            raise NoSolution(NO_SOLUTION)
        gains: Floats = self._features.amount * np.append(theta, 1.0)[self._features.slot]
        if not np.isfinite(gains).all():
            raise Unsupported("a factor is too large for floating point")
        return gains

    @cached_property
    def _features(self) -> _Features:
        graph = self._graph
        features = _Features(np.zeros(len(graph.level)), np.full(len(graph.level), -1))
        for term, sign, position, level in self._layout.taps:
            layer = graph.layers[level]
            nodes = layer.start + np.flatnonzero(graph.children[layer, 1])
            # The keys are known by this level, so one path spells them.
            at, cell = graph.children[nodes, 1], []
            for width in key_widths(term):
                key = np.zeros(len(nodes), dtype=np.intp)
                for place in range(width):
                    bit = (graph.children[at, 0] == 0).astype(np.intp)
                    key |= bit << place
                    at = graph.children[at, bit]
                cell.append(key)
            features.amount[nodes] = term.coefficient[tuple(cell)] * to_float(sign << position)
            if term.slot is not None:
                features.slot[nodes] = term.slot[tuple(cell)]
        return features

    def _rows(self, bits: NDArray[np.bool_]) -> Assignments:
        rows: Assignments = np.empty((bits.shape[1], len(self.model.variables)), dtype=self.model.dtype)
        for index, coding in enumerate(self._layout.codings):
            rows[:, index] = _decoded(bits[self._layout.levels_of(index)], coding)
        return rows


def _decoded(bits: NDArray[np.bool_], coding: Coding) -> Column:
    """A variable's values from a row for each of its bits."""
    wide = len(bits) > _LIMB or coding.base.bit_length() > _LIMB
    dtype = object if wide else np.int64
    values: Column = np.full(bits.shape[1], coding.base, dtype=dtype)
    for start in range(0, len(bits), _LIMB):
        limb = np.zeros(bits.shape[1], dtype=np.int64)
        for place, row in enumerate(bits[start : start + _LIMB]):
            limb |= row.astype(np.int64) << place
        values += limb.astype(dtype) << start
    return values - (bits[-1].astype(np.int64).astype(dtype) << len(bits)) if coding.signed else values
