"""Sums, maxima and walks over the layers of a diagram. Weights are kept as logarithms between layers."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from xcd.compiler.budget import Budget
from xcd.compiler.evaluate import Column
from xcd.compiler.model import Theta
from xcd.engines.diagram.labels import Reals
from xcd.engines.diagram.states import Indices
from xcd.engines.diagram.step import Layer

# Weights whose logarithms are no further apart than this can be multiplied and added as they are.
_SAFE_SPREAD = 600.0


def flow(layer: Layer, before: Reals, scores: Reals) -> tuple[Reals, Reals]:
    """The log weight of each target state, and each edge's share of its target's weight."""
    top, best = before.max(), scores.max()
    if min(top, best) > -np.inf and (top - before.min()) + (best - scores.min()) < _SAFE_SPREAD:
        weights = np.exp(before - top).take(layer.source)
        if scores.min() < best:
            weights *= np.exp(scores - best).take(layer.label)
        totals = np.bincount(layer.target, weights, layer.size)
        weights /= totals.take(layer.target)
        return np.log(totals) + (top + best), weights
    weights, peaks = _peaks(layer, before, scores)
    weights = np.exp(weights - np.where(peaks > -np.inf, peaks, 0.0).take(layer.target))
    totals = np.maximum(np.bincount(layer.target, weights, layer.size), 1.0)
    return np.log(totals) + peaks, weights / totals.take(layer.target)


def _peaks(layer: Layer, before: Reals, scores: Reals) -> tuple[Reals, Reals]:
    """The score through each edge, and the best into each target."""
    through = before.take(layer.source) + scores.take(layer.label)
    peaks = np.full(layer.size, -np.inf)
    np.maximum.at(peaks, layer.target, through)
    return through, peaks


class Weighted:
    """A diagram under one set of params. Read from its end, `shares` are the transitions of a Markov chain."""

    def __init__(self, layers: Sequence[Layer], shares: Sequence[Reals], log_z: float, budget: Budget) -> None:
        self.layers, self.shares, self.log_z = layers, shares, log_z
        self._budget = budget

    @staticmethod
    def of(layers: Sequence[Layer], theta: Theta, budget: Budget) -> Weighted:
        weights, shares = np.zeros(1), []
        for layer in layers:
            budget.check_time()
            weights, share = flow(layer, weights, layer.labels.scores(theta))
            shares.append(share)
        return Weighted(layers, shares, float(weights[0]), budget)

    def masses(self) -> list[Reals]:
        """The probability of each label of each layer."""
        mass, found = np.ones(1), []
        for at in reversed(range(len(self.layers))):
            self._budget.check_time()
            layer = self.layers[at]
            through = mass.take(layer.target) * self.shares[at]
            found.append(np.asarray(np.bincount(layer.label, through, len(layer.labels.places)), dtype=np.float64))
            mass = np.asarray(np.bincount(layer.source, through, self.layers[at - 1].size if at else 1), np.float64)
        return found[::-1]

    def walks(self, count: int, rng: np.random.Generator, spread: bool = False) -> list[Column]:
        """For each layer, the places of the values on `count` paths, each of which follows the diagram.

        They are independent, or with `spread` a systematic sample, which repeats no path rarer than `1 / count`.
        """
        left = (rng.permutation(count) + rng.random()) / count
        # The chance of each path so far, over the gap between two of them.
        room = np.full(count, float(count))
        state: Indices = np.zeros(count, dtype=np.int32)
        found = []
        for layer, shares in zip(reversed(self.layers), reversed(self.shares), strict=True):
            self._budget.check_time()
            edge, ends = _incoming(layer, state)
            left = np.where(room > 1, left, rng.random(count)) if spread else rng.random(count)
            edge = _choose(shares, edge, ends, left)
            if spread:
                taken = np.maximum(shares.take(edge), 1e-300)
                left, room = left / taken, room * taken
            found.append(layer.labels.places.take(layer.label.take(edge)))
            state = layer.source.take(edge)
        return found[::-1]

    def paths(self, at_once: int) -> Iterator[tuple[list[Column], Reals]]:
        """Every path, as `walks` gives them, with its probability, in batches."""
        counts = [np.ones(1)]
        for layer in self.layers:
            counts.append(np.asarray(np.bincount(layer.target, counts[-1].take(layer.source), layer.size), np.float64))
        # Paths are numbered by the edge that they end with, then by their number among the paths to its source.
        with np.errstate(over="ignore"):
            through = [before.take(layer.source) for layer, before in zip(self.layers, counts, strict=False)]
        for start in range(0, int(counts[-1][0]), at_once):
            number = np.arange(start, min(start + at_once, counts[-1][0]), dtype=np.float64)
            state: Indices = np.zeros(len(number), dtype=np.int32)
            found, chance = [], np.ones(len(number))
            for at in reversed(range(len(self.layers))):
                self._budget.check_time()
                layer = self.layers[at]
                edge = _choose(through[at], *_incoming(layer, state), number)
                chance *= self.shares[at].take(edge)
                found.append(layer.labels.places.take(layer.label.take(edge)))
                state = layer.source.take(edge)
            yield found[::-1], chance


def _incoming(layer: Layer, states: Indices) -> tuple[Indices, Indices]:
    """The first and the last edge into each of `states`."""
    if 64 * len(states) < len(layer.target):
        return layer.target.searchsorted(states), layer.target.searchsorted(states, "right") - 1
    ends = np.bincount(layer.target).cumsum()
    return np.concatenate([[0], ends]).take(states), ends.take(states) - 1


def _choose(sizes: Reals, edge: Indices, last: Indices, left: Reals) -> Indices:
    """Move each edge on, not past `last`, until the sizes passed would exceed `left`, which keeps the remainder."""
    moving = ((left >= sizes.take(edge)) & (edge < last)).nonzero()[0]
    while len(moving):
        here = edge.take(moving)
        left[moving] = rest = left.take(moving) - sizes.take(here)
        here += 1
        edge[moving] = here
        moving = moving.compress((rest >= sizes.take(here)) & (here < last.take(moving)))
    return edge


def count_paths(layers: Sequence[Layer], budget: Budget, merged: bool = False) -> int:
    """With `merged`, a path counts for all the solutions that its labels stand for."""
    counts: Column = np.ones(1)
    for layer in layers:
        budget.check_time()
        factors = layer.labels.counts if merged else None
        if counts.dtype != object:
            totals = np.bincount(layer.target, counts.take(layer.source), layer.size)
            if factors is None and totals.max() < 2**53:
                counts = totals
                continue
            counts = counts.astype(np.int64).astype(object)
        through = counts.take(layer.source)
        if factors is not None:
            through *= factors.take(layer.label)
        counts = np.add.reduceat(through, layer.target.searchsorted(np.arange(layer.size)))
    return int(counts[0])


def best_path(layers: Sequence[Layer], theta: Theta, budget: Budget) -> tuple[list[Column], float]:
    """A path of the highest score, as `walks` gives them, and that score."""
    peaks, scores = [np.zeros(1)], []
    for layer in layers:
        budget.check_time()
        scores.append(layer.labels.scores(theta))
        peaks.append(_peaks(layer, peaks[-1], scores[-1])[1])
    state, found = 0, []
    for at in reversed(range(len(layers))):
        layer = layers[at]
        edges = slice(*layer.target.searchsorted(np.array([state, state + 1], dtype=np.int32)))
        edge = edges.start + int((peaks[at][layer.source[edges]] + scores[at][layer.label[edges]]).argmax())
        found.append(layer.labels.places[layer.label[edge : edge + 1]])
        state = layer.source[edge]
    return found[::-1], float(peaks[-1][0])
