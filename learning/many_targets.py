"""Fitting many wanted marginals, as of a lottery, from one stream of samples.

The likelihood is that of `targets.py`. There each wanted value has an engine of its own; here its probability is the
share of the reweighted samples that have it.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from xcd.compiler.evaluate import Assignments, Evaluator
from xcd.compiler.model import Theta
from xcd.compiler.nodes import Node
from xcd.engines.shared.tally import effective_size, normalised
from xcd.learning.expectations import Expectations, substream
from xcd.learning.objective import Objective
from xcd.learning.pool import PooledSamples
from xcd.learning.rule import Ending, Rule
from xcd.learning.segments import Floats
from xcd.learning.tracker import Tracker

_ROUNDS = 40
_FIRST_SAMPLES = 2000
# Sampling noise may cost a cell's divergence this many nats, which asks for an effective size of 5,000.
_TOLERANCE = 1e-4
# A step may leave the samples as little as this share of their effective size; above the second, it was too timid.
_SIZE_LEFT, _TIMID = 0.25, 0.6
_ITERATIONS = 60

# A solution with some event, or None if there is none.
Finder = Callable[[Node], Assignments | None]


class _Shares:
    """The likelihood on a pool of samples. Each event is stored by whether it holds or fails, whichever is rarer."""

    def __init__(self, features: Any, log_base: Floats, rarer: Any, is_common: Floats, objective: Objective) -> None:
        self._features, self._log_base, self._rarer = features, log_base, rarer
        self._is_common, self._objective = is_common, objective

    def weights(self, theta: Theta) -> Floats:
        return normalised(self._log_base + self._features @ theta)

    def value_and_slope(self, theta: Theta, damping: float = 0.0) -> tuple[float, Floats]:
        """With `damping`, plus so many times the logarithm of the effective size."""
        weights, wanted, l2 = self.weights(theta), self._objective.train, self._objective.options.l2
        signs = 1 - 2 * self._is_common
        shares = np.maximum(self._is_common + signs * (weights @ self._rarer), 1e-12)
        # The derivative in each sample's weight, and from that in its logarithm.
        pull = self._rarer @ (signs * wanted / shares) - 2 * damping * weights / (weights @ weights)
        value = wanted @ np.log(shares) - damping * math.log(weights @ weights) - l2 / 2 * theta @ theta
        return float(value), np.asarray((weights * (pull - weights @ pull)) @ self._features - l2 * theta)

    def climb(self, theta: Theta, damping: float) -> Theta:
        from scipy.optimize import Bounds, minimize

        # The objective is a mean over cells, so its slopes are small beside the solver's first step.
        scale = len(self._is_common)

        def loss(at: Theta) -> tuple[float, Floats]:
            value, slope = self.value_and_slope(at, damping)
            return -scale * value, -scale * slope

        limits, options = self._objective.limits, {"maxiter": _ITERATIONS}
        bounds = Bounds(limits.lower, limits.upper) if limits else None
        return np.asarray(minimize(loss, theta, jac=True, method="L-BFGS-B", bounds=bounds, options=options).x)


class _Fit:
    def __init__(self, objective: Objective, source: Expectations, events: Sequence[Node], find: Finder) -> None:
        self._objective, self._source, self._events, self._find = objective, source, events, find
        self._evaluator, self._pool = Evaluator(events), PooledSamples(source.parts)
        self._is_common = np.zeros(0)
        self._rarer: list[Any] = []
        self._witnesses: dict[int, Assignments | None] = {}

    def run(self, tracker: Tracker) -> Ending:
        options, theta = self._objective.options, tracker.theta
        samples = float(tracker.memory.get("samples_a_round", options.samples or _FIRST_SAMPLES))
        damping = float(tracker.memory.get("damping", 1 / len(self._events)))
        tolerance, total = options.tolerance or _TOLERANCE, tracker.history[-1].log_likelihood if tracker.history else 0
        converged, size = False, 0.0
        while not converged and len(tracker.history) <= (options.steps or _ROUNDS):
            shares = self._draw(theta, math.ceil(samples), len(tracker.history))
            before, slope = shares.value_and_slope(theta)
            if not tracker.history:
                tracker.record(theta, 0.0, None, slope, self._source.drawn)
            size, stepped = effective_size(shares.weights(theta)), shares.climb(theta, damping)
            while effective_size(shares.weights(stepped)) < _SIZE_LEFT * size:
                self._source.settings.budget.check_time()
                damping *= 3
                stepped = shares.climb(theta, damping)
            is_timid = effective_size(shares.weights(stepped)) > _TIMID * size
            (after, slope), theta, noise = shares.value_and_slope(stepped), stepped, 1 / (2 * size)
            if is_timid:
                damping /= 3
            # What is left to gain is mostly noise, and only more samples lessen that.
            if is_timid and after - before <= 2 * max(noise, tolerance):
                converged, samples = noise <= tolerance, max(samples, min(3 * samples, 0.4 / tolerance))
            total = (total or 0.0) + after - before
            tracker.record(theta, total, None, slope, self._source.drawn, damping=damping, samples_a_round=samples)
        return Ending(converged, None, {"effective_samples": round(size)})

    def _draw(self, theta: Theta, count: int, number: int) -> _Shares:
        from scipy.sparse import vstack

        pool, model = self._pool, self._source.parts[0].model
        draws = self._source.draw_independently(theta, count, substream(self._objective.seed, number))
        pool.add(theta, [draws], [count])
        self._rarer.append(self._rarer_sides(draws.rows))
        rarer = vstack(self._rarer, format="csr")[-pool.features.shape[0] :]
        weights = pool.reweigh(theta)[0]
        # An event that was never drawn gives no slope. One solution that has it stands for half a sample.
        drawn = np.where(self._is_common, rarer.shape[0] - rarer.sum(axis=0), rarer.sum(axis=0))
        found = [self._witness(at) for at in np.flatnonzero(drawn == 0).tolist()]
        rows = np.concatenate([draws.rows[:0], *(row[None, :] for row in found if row is not None)])
        features = vstack([pool.features, model.features(rows)], format="csr")
        weights = np.concatenate([weights, np.full(len(rows), 0.5 / effective_size(weights))])
        log_base = np.log(np.maximum(weights, 1e-300)) - features @ theta
        rarer = vstack([rarer, self._rarer_sides(rows)], format="csr")
        return _Shares(features, log_base, rarer, self._is_common, self._objective)

    def _rarer_sides(self, rows: Assignments) -> Any:
        from scipy.sparse import csr_array

        holds = np.column_stack([column != 0 for column in self._evaluator(np.asfortranarray(rows))])
        if not len(self._is_common):
            self._is_common = (holds.mean(axis=0) > 0.5).astype(np.float64)
        return csr_array(holds != self._is_common.astype(bool), dtype=np.float64)

    def _witness(self, at: int) -> Assignments | None:
        if at not in self._witnesses:
            self._witnesses[at] = self._find(self._events[at])
        return self._witnesses[at]


def rule_for(events: Sequence[Node], find: Finder) -> Rule:
    """The rule for an objective whose cases are these events."""

    def fit(objective: Objective, source: Expectations, tracker: Tracker) -> Ending:
        return _Fit(objective, source, events, find).run(tracker)

    return Rule("shares", "steps on the shares of reweighted samples", fit)
