"""Z, marginals, the best solution, samples and counts from an acyclic graph of sums and products.

One upward pass, which either adds or maximises, leaves each arc's share of its head. All else reads those shares.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from xcd.compiler.budget import Budget

Reals = NDArray[np.float64]
Indices = NDArray[np.int32]
Flags = NDArray[np.bool_]

# The interpreter takes about as long for these as Numba takes to load.
_INTERPRETED_STEPS = 100_000
_SECONDS_TO_LOAD_NUMBA = 0.5
_NODES_AT_ONCE = 1 << 16
_SECONDS_INTERPRETED, _SECONDS_COMPILED = 4e-6, 6e-8


def seconds_to_pass(arcs: float) -> float:
    """About how long a question about a graph of so many arcs takes."""
    return min(arcs, _INTERPRETED_STEPS) * _SECONDS_INTERPRETED + arcs * _SECONDS_COMPILED


class Lists(NamedTuple):
    """Lists of integers, end to end: list i is `members[first[i] : first[i + 1]]`."""

    first: Indices
    members: Indices

    @staticmethod
    def of(lengths: Any, members: Any) -> Lists:
        first = np.zeros(len(lengths) + 1, dtype=np.int32)
        np.cumsum(lengths, out=first[1:])
        return Lists(first, np.asarray(members, dtype=np.int32))

    def owners(self) -> NDArray[np.intp]:
        """For each member, the list that holds it."""
        return np.repeat(np.arange(len(self.first) - 1), np.diff(self.first))

    def gathered(self, chosen: NDArray[Any]) -> tuple[Indices, NDArray[np.intp]]:
        """The members of the `chosen` lists, and for each the place of its list in `chosen`."""
        starts = self.first[chosen]
        lengths = self.first[chosen + 1] - starts
        places = np.repeat(np.arange(len(chosen)), lengths)
        return self.members[np.arange(len(places)) + (starts + lengths - np.cumsum(lengths))[places]], places


class Weights(NamedTuple):
    """A number for each node and for each arc: scores going in, probabilities coming out."""

    nodes: Reals
    arcs: Reals


class Weighed(NamedTuple):
    """The root's log weight, and for each arc the chance that a solution which holds its head holds it too."""

    total: float
    shares: Reals


@dataclass(frozen=True, eq=False)
class SumProduct:
    """A graph whose nodes are in topological order, with the root last. `arcs` lists the tails of each node's arcs.

    A solution holds the root, one arc into each sum that it holds, and every arc into each product. So a product
    without arcs is where a path starts, and a sum without arcs is a dead end. A solution's score adds up its nodes and
    arcs. Its nodes each set the variables that `sets` lists, to their own `value`; all other variables are 0. Sums set
    variables only in a graph of paths, whose one product is node 0.
    """

    arcs: Lists
    is_product: Flags
    sets: Lists
    value: NDArray[Any]

    @property
    def node_count(self) -> int:
        return len(self.is_product)

    @property
    def arc_count(self) -> int:
        return len(self.arcs.members)

    def weigh(self, scores: Weights, maximise: bool = False) -> Weighed:
        """Log Z; or with `maximise` the best score, and shares under which every draw is one best solution."""
        totals, shares = np.empty(self.node_count), np.zeros(self.arc_count)
        _LOOPS.ready(_upward, self.arc_count)(*self.arcs, self.is_product, *scores, maximise, totals, shares)
        return Weighed(float(totals[-1]), shares)

    def probabilities(self, shares: Reals) -> Weights:
        """The probability that a solution holds each node, and each arc."""
        found = Weights(np.zeros(self.node_count), np.empty(self.arc_count))
        _LOOPS.ready(_downward, self.arc_count)(*self.arcs, shares, *found)
        return found

    def draw(self, shares: Reals, rows: NDArray[Any], random: np.random.Generator) -> None:
        """Writes an independent solution into each of `rows`, which hold zeros."""
        if self.is_product[1:].any():
            self._draw_trees(shares, rows, random)
            return
        graph = (*self.arcs, *self.sets, self.value, shares, random)
        steps = _LOOPS.ready(_walk, 0)(*graph, rows[:1])
        _LOOPS.ready(_walk, steps * len(rows))(*graph, rows[1:])

    def _draw_trees(self, shares: Reals, rows: NDArray[Any], random: np.random.Generator) -> None:
        """Products make solutions broad and shallow, so all go down together in a few steps, without Numba."""
        first, tails = self.arcs
        nodes, owners = np.full(len(rows), self.node_count - 1), np.arange(len(rows))
        while len(nodes):
            (sums,) = np.nonzero(~self.is_product[nodes])
            arcs, last = first[nodes[sums]], first[nodes[sums] + 1] - 1
            left = random.random(len(sums))
            while (going_on := (left >= shares[arcs]) & (arcs < last)).any():
                left -= shares[arcs] * going_on
                arcs += going_on
            nodes[sums] = tails[arcs]

            is_product = self.is_product[nodes]
            products, their_owners = nodes[is_product], owners[is_product]
            variables, at = self.sets.gathered(products)
            rows[their_owners[at], variables] = self.value[products][at]
            inputs, at = self.arcs.gathered(products)
            nodes, owners = np.append(nodes[~is_product], inputs), np.append(owners[~is_product], their_owners[at])

    def count(self, scores: Weights, budget: Budget) -> int:
        """The number of solutions whose score is not minus infinity."""
        first, tails = self.arcs
        # One more entry, which stays 0, stands for the tail of a closed arc.
        ways = [0] * (self.node_count + 1)
        read_from = np.minimum.accumulate(np.append(tails, self.node_count - 1)[::-1])[::-1]
        freed = 0
        for start in range(0, self.node_count, _NODES_AT_ONCE):
            budget.check_time()
            # Big integers are heavy, so those that no later node reads are let go.
            unread = int(min(read_from[first[start]], start))
            ways[freed:unread] = [0] * (unread - freed)
            freed = unread
            stop = min(start + _NODES_AT_ONCE, self.node_count)
            arcs = slice(first[start], first[stop])
            part = np.where(scores.arcs[arcs] > -np.inf, tails[arcs], -1).tolist()
            nodes = start + np.flatnonzero(scores.nodes[start:stop] > -np.inf)
            columns = nodes, first[nodes] - first[start], first[nodes + 1] - first[start], self.is_product[nodes]
            for node, lo, hi, is_product in zip(*(column.tolist() for column in columns), strict=True):
                below = [ways[tail] for tail in part[lo:hi]]
                ways[node] = math.prod(below) if is_product else sum(below)
        return ways[-2]


def seconds_to_walk(steps: int) -> float:
    """What loops of so many steps cost to start, in the race's nominal seconds."""
    return _SECONDS_TO_LOAD_NUMBA * min(steps / _INTERPRETED_STEPS, 1.0)


class _Loops:
    """Runs loops in the interpreter until they have done enough work to pay for loading Numba."""

    def __init__(self) -> None:
        self._steps = 0

    def ready(self, loop: Callable[..., Any], steps: int) -> Callable[..., Any]:
        self._steps += steps
        return loop if self._steps < _INTERPRETED_STEPS else _compiled(loop)


_LOOPS = _Loops()


@functools.cache
def _compiled(loop: Callable[..., Any]) -> Callable[..., Any]:
    from xcd.engines.shared.jit import kernel

    return kernel(loop)


def _upward(
    first: Indices,
    tails: Indices,
    is_product: Flags,
    node_scores: Reals,
    arc_scores: Reals,
    maximise: bool,
    totals: Reals,
    shares: Reals,
) -> None:
    for node in range(len(totals)):
        start, stop = first[node], first[node + 1]
        if is_product[node]:
            totals[node] = node_scores[node]
            for arc in range(start, stop):
                totals[node] += totals[tails[arc]] + arc_scores[arc]
                shares[arc] = 1.0
            continue
        top, best = -math.inf, -1
        for arc in range(start, stop):
            through = totals[tails[arc]] + arc_scores[arc]
            if through > top:
                top, best = through, arc
        totals[node] = top + node_scores[node]
        if best < 0:
            continue
        shares[best] = 1.0
        if maximise or stop - start == 1:
            continue
        total = 1.0
        for arc in range(start, stop):
            if arc != best:
                shares[arc] = math.exp(totals[tails[arc]] + arc_scores[arc] - top)
                total += shares[arc]
        for arc in range(start, stop):
            shares[arc] /= total
        totals[node] += math.log(total)


def _downward(first: Indices, tails: Indices, shares: Reals, nodes: Reals, arcs: Reals) -> None:
    nodes[-1] = 1.0
    for node in range(len(nodes) - 1, -1, -1):
        # Subnormal numbers are many times slower, and count for nothing.
        mass = nodes[node] if nodes[node] > 1e-280 else 0.0
        for arc in range(first[node], first[node + 1]):
            arcs[arc] = mass * shares[arc]
            nodes[tails[arc]] += arcs[arc]


def _walk(
    first: Indices,
    tails: Indices,
    first_set: Indices,
    variables: Indices,
    value: NDArray[Any],
    shares: Reals,
    random: np.random.Generator,
    rows: NDArray[Any],
) -> int:
    """Draws paths backwards from the root to node 0, and returns how many steps that took."""
    steps = 0
    for row in range(len(rows)):
        node = len(value) - 1
        while True:
            for at in range(first_set[node], first_set[node + 1]):
                rows[row, variables[at]] = value[node]
            if node == 0:
                break
            left, chosen = random.random(), -1
            for arc in range(first[node], first[node + 1]):
                if shares[arc] > 0:
                    left, chosen = left - shares[arc], arc
                    if left < 0:
                        break
            node = tails[chosen]
            steps += 1
    return steps
