"""A finished diagram as arrays, and the passes over it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from xcd.compiler.budget import Budget
from xcd.engines.exact.bdd.circuit import Circuit, Function
from xcd.engines.shared.race import TooMuchWork

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]

_MOST_PAIRS = 1 << 24


@dataclass(frozen=True)
class Graph:
    """Node i tests `level[i]`, and goes on to `children[i, bit]`. A level that a path skips is a free bit.

    The leaves come first, at level `depth`, and then the others from the bottom up. The leaves of a set of solutions
    are false and true.
    """

    level: Indices
    children: Indices
    root: int
    leaves: int
    depth: int

    @staticmethod
    def of(circuit: Circuit, root: Function, leaves: Sequence[Function]) -> Graph:
        number = {leaf: at for at, leaf in enumerate(leaves)}
        levels, children = [circuit.depth] * len(leaves), [at for at in range(len(leaves)) for _ in range(2)]
        queue = [] if root in number else [root]
        number.setdefault(root, len(number))
        for function in queue:
            levels.append(circuit.top(function))
            for child in reversed(function.cofactors() or ()):
                at = number.get(child)
                if at is None:
                    at = number[child] = len(number)
                    queue.append(child)
                children.append(at)
        order = np.argsort(-np.array(levels), kind="stable")
        place = np.argsort(order)
        renumbered = place[np.array(children).reshape(-1, 2)[order]]
        return Graph(np.array(levels)[order], renumbered, int(place[number[root]]), len(leaves), circuit.depth)

    def function(self, circuit: Circuit) -> Function:
        """This set of solutions in another circuit."""
        made = [circuit.false, circuit.true]
        for level, (low, high) in zip(self.level[2:].tolist(), self.children[2:].tolist(), strict=True):
            made.append(circuit.levels[level].ite(made[high], made[low]))
        return made[self.root]

    @cached_property
    def layers(self) -> dict[int, slice]:
        """The nodes of each level that has any, from the bottom up."""
        levels, starts, counts = np.unique(self.level[self.leaves :], return_index=True, return_counts=True)
        spans = zip(levels.tolist(), (starts + self.leaves).tolist(), counts.tolist(), strict=True)
        return {level: slice(start, start + count) for level, start, count in reversed(list(spans))}


class Walk(NamedTuple):
    """A random walk from the root that ends at each solution in proportion to its weight."""

    graph: Graph
    log_z: float
    # For each node, the chance of each of its two edges.
    chances: Floats

    def visits(self) -> Floats:
        """The chance that each node is visited."""
        visits = np.zeros(len(self.chances))
        visits[self.graph.root] = 1.0
        for layer in reversed(self.graph.layers.values()):
            np.add.at(visits, self.graph.children[layer], visits[layer, None] * self.chances[layer])
        return visits

    def draw(self, count: int, random: np.random.Generator) -> NDArray[np.bool_]:
        """A row for each level, and a column for each walk."""
        graph = self.graph
        bits = np.empty((graph.depth, count), dtype=bool)
        at = np.full(count, graph.root)
        high, children = self.chances[:, 1].copy(), graph.children.ravel()
        for level in range(graph.depth):
            if level in graph.layers:
                here = at >= graph.layers[level].start
                bits[level] = random.random(count) < np.where(here, high[at], 0.5)
                at = np.where(here, children[2 * at + bits[level]], at)
            else:
                bits[level] = random.integers(2, size=count, dtype=bool)
        return bits

    def shares(self, visits: Floats, classes: Graph, budget: Budget) -> Floats:
        """The chance of each leaf of another diagram on the same levels, by walking the two together."""
        graph, top = self.graph, classes.level[classes.root]
        above = slice(int(np.count_nonzero(graph.level >= top)), None)
        mine = np.append(graph.children[above], graph.root)
        mass = np.append(visits[above, None] * self.chances[above], 1.0) * (graph.level[mine] >= top)
        theirs = np.full(len(mine), classes.root)
        shares, work = np.zeros(classes.leaves), 0
        while True:
            ended = theirs < classes.leaves
            shares += np.bincount(theirs[ended], mass[ended], classes.leaves)
            going = ~ended & (mass > 0)
            if not going.any():
                return shares
            pairs, which = np.unique(mine[going] * len(classes.level) + theirs[going], return_inverse=True)
            mass = np.bincount(which, mass[going])
            mine, theirs = np.divmod(pairs, len(classes.level))
            budget.check_time()
            if (work := work + len(pairs)) > _MOST_PAIRS:
                raise TooMuchWork("the diagram is too large for this marginal")
            level = min(graph.level[mine].min(), classes.level[theirs].min())
            mass = (mass[:, None] * np.where(graph.level[mine, None] == level, self.chances[mine], 0.5)).ravel()
            mine, theirs = _stepped(graph, mine, level), _stepped(classes, theirs, level)


def _stepped(graph: Graph, nodes: Indices, level: int) -> Indices:
    return np.where(graph.level[nodes, None] == level, graph.children[nodes], nodes[:, None]).ravel()


def weighed(graph: Graph, gains: Floats) -> Walk:
    """The walk when each node's high edge adds its gain to the score.

    A node's value is the log of the mean weight over the bits below it, so skipped levels need no correction and
    nothing overflows.
    """
    values = np.zeros(len(graph.level))
    values[0] = -np.inf
    chances = np.zeros((len(values), 2))
    for layer in graph.layers.values():
        edges = values[graph.children[layer]]
        edges[:, 1] += gains[layer]
        top = edges.max(axis=1, keepdims=True)
        weights = np.exp(edges - top)
        total = weights.sum(axis=1, keepdims=True)
        chances[layer] = weights / total
        values[layer] = (top + np.log(total / 2))[:, 0]
    return Walk(graph, float(values[graph.root]) + graph.depth * math.log(2), chances)


def heaviest(graph: Graph, gains: Floats) -> NDArray[np.bool_]:
    """The bit at each level on a path of the highest score."""
    values = np.zeros(len(graph.level))
    values[0] = -np.inf
    goes_high = np.zeros(len(values), dtype=bool)
    for layer in graph.layers.values():
        low, high = values[graph.children[layer, 0]], values[graph.children[layer, 1]] + gains[layer]
        goes_high[layer], values[layer] = high > low, np.maximum(low, high)
    bits, at = np.zeros(graph.depth, dtype=bool), graph.root
    while at >= graph.leaves:
        bits[graph.level[at]] = goes_high[at]
        at = graph.children[at, int(goes_high[at])]
    return bits
