"""Sums, maxima and random walks over the paths through an acyclic network."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from xcd.compiler.budget import Budget

Reals = NDArray[np.float64]
Indices = NDArray[np.int32]

# Below this many steps the interpreter finishes before Numba has loaded.
_INTERPRETED_STEPS = 60_000
_NODES_BETWEEN_CHECKS = 1 << 16


@dataclass(frozen=True, eq=False)
class Network:
    """Nodes in topological order; a path runs from the first to the last.

    The arcs into node v are `first[v]:first[v + 1]`, and come from those `tails`. A path stands for the assignment
    that gives `variable[v]` the value `value[v]` at each of its nodes where that is not -1, and 0 to all others.
    """

    first: Indices
    tails: Indices
    variable: Indices
    value: Indices

    def shares(self, scores: Reals, repeated: bool = False) -> tuple[float, Reals]:
        """The log of all paths' weight, and each arc's share of the weight that reaches its head."""
        shares = np.zeros(len(scores))
        return float(self._kernel(_forward, repeated)(self.first, self.tails, scores, shares)), shares

    def masses(self, shares: Reals, repeated: bool = False) -> tuple[Reals, Reals]:
        """The probability that the path takes each node, and each arc."""
        nodes, arcs = np.zeros(len(self.variable)), np.empty(len(shares))
        self._kernel(_backward, repeated)(self.first, self.tails, shares, nodes, arcs)
        return nodes, arcs

    def best_shares(self, scores: Reals) -> tuple[float, Reals]:
        """The best score of a path, and shares under which every walk takes such a path."""
        shares = np.zeros(len(scores))
        return float(self._kernel(_best)(self.first, self.tails, scores, shares)), shares

    def walk(self, shares: Reals, rows: NDArray[np.int64], random: np.random.Generator) -> None:
        """Fills each of `rows`, which hold zeros, from a path drawn backwards."""
        kernel = _walk if rows.size < _INTERPRETED_STEPS else _compiled(_walk)
        kernel(self.first, self.tails, self.variable, self.value, shares, rows, random)

    def count(self, open_arcs: NDArray[np.bool_], budget: Budget) -> int:
        first, tails = self.first.tolist(), np.where(open_arcs, self.tails, -1).tolist()
        ways = [1] + [0] * len(self.variable)
        for node in range(1, len(self.variable)):
            if node % _NODES_BETWEEN_CHECKS == 0:
                budget.check_time()
            ways[node] = sum([ways[tail] for tail in tails[first[node] : first[node + 1]]])
        return ways[-2]

    def _kernel(self, kernel: Callable[..., Any], repeated: bool = False) -> Callable[..., Any]:
        return _compiled(kernel) if repeated or len(self.tails) >= _INTERPRETED_STEPS else kernel


@functools.cache
def _compiled(kernel: Callable[..., Any]) -> Callable[..., Any]:
    import numba

    compiled: Callable[..., Any] = numba.njit(cache=True)(kernel)
    return compiled


def _forward(first: Indices, tails: Indices, scores: Reals, shares: Reals) -> Any:
    reach = np.zeros(len(first) - 1)
    for node in range(1, len(reach)):
        top = -math.inf
        for arc in range(first[node], first[node + 1]):
            top = max(top, reach[tails[arc]] + scores[arc])
        reach[node] = top
        if top == -math.inf:
            continue
        total = 0.0
        for arc in range(first[node], first[node + 1]):
            below = reach[tails[arc]] + scores[arc] - top
            shares[arc] = math.exp(below) if below else 1.0
            total += shares[arc]
        for arc in range(first[node], first[node + 1]):
            shares[arc] /= total
        reach[node] += math.log(total)
    return reach[-1]


def _backward(first: Indices, tails: Indices, shares: Reals, nodes: Reals, arcs: Reals) -> None:
    nodes[-1] = 1.0
    for node in range(len(nodes) - 1, 0, -1):
        # Subnormal numbers are many times slower, and count for nothing.
        mass = nodes[node] if nodes[node] > 1e-280 else 0.0
        for arc in range(first[node], first[node + 1]):
            arcs[arc] = mass * shares[arc]
            nodes[tails[arc]] += arcs[arc]


def _best(first: Indices, tails: Indices, scores: Reals, shares: Reals) -> Any:
    reach = np.zeros(len(first) - 1)
    for node in range(1, len(reach)):
        top, chosen = -math.inf, -1
        for arc in range(first[node], first[node + 1]):
            if reach[tails[arc]] + scores[arc] > top:
                top, chosen = reach[tails[arc]] + scores[arc], arc
        reach[node] = top
        if chosen >= 0:
            shares[chosen] = 1.0
    return reach[-1]


def _walk(
    first: Indices,
    tails: Indices,
    variable: Indices,
    value: Indices,
    shares: Reals,
    rows: NDArray[np.int64],
    random: np.random.Generator,
) -> None:
    for row in range(len(rows)):
        node = len(variable) - 1
        while node:
            if variable[node] >= 0:
                rows[row, variable[node]] = value[node]
            left, chosen = random.random(), -1
            for arc in range(first[node], first[node + 1]):
                if shares[arc] > 0:
                    left, chosen = left - shares[arc], arc
                    if left < 0:
                        break
            node = tails[chosen]
