"""XOR-CD's default rule: damped Newton steps on reweighted samples, drawing more only when those no longer serve."""

from __future__ import annotations

import itertools
import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from xcd.compiler.model import Theta
from xcd.learning.expectations import Expectations, substream
from xcd.learning.minibatch import Batch, minibatches, whole
from xcd.learning.objective import Objective
from xcd.learning.pool import PooledSamples
from xcd.learning.rule import Ending, Rule
from xcd.learning.segments import Floats
from xcd.learning.tracker import Tracker

_ROUNDS = 100
_FIRST_SAMPLES = 100
_LEAST_PER_PART = 8
# Sampling noise may cost the objective this many nats.
_TOLERANCE, _TOLERANCE_FOR_TARGETS = 0.02, 0.0003
# Beyond this many samples for each example, their noise is small beside the examples' own.
_SAMPLES_PER_EXAMPLE = 20
_STEPS_PER_ROUND = 25
_LEAPS_A_BATCH = 3
# Samples serve while this share of their effective size is left...
_SIZE_LEFT = 0.5
# ...and no example's score has risen by this much more than any sample's, for the size cannot see what they lack.
_REACH = 2.0
_LEAST_DAMPING = 1e-6


@dataclass(frozen=True)
class _Estimate:
    """What the pool says at `theta`. `slope` is the penalised objective's gradient; `size` is effective."""

    theta: Theta
    weights: Floats
    log_z: Floats
    means: Floats
    slope: Floats
    size: float


class _Newton:
    """One run of the rule: a trust-region method whose trust is the samples' effective size."""

    def __init__(self, batch: Batch, source: Expectations, tracker: Tracker) -> None:
        objective, self._parts = batch
        self._objective, self._source, self._tracker = objective, source, tracker
        self._cases, self._l2 = objective.cases, objective.options.l2
        self._tolerance = objective.options.tolerance or (
            _TOLERANCE if objective.size < math.inf else _TOLERANCE_FOR_TARGETS
        )
        self._ample = math.inf if objective.options.tolerance else _SAMPLES_PER_EXAMPLE * max(objective.size, 100)
        self._shares = self._cases.part_shares(objective.train)
        self._pool = PooledSamples(self._cases.parts)
        self._damping = float(tracker.memory.get("damping", 1.0))
        self._samples = float(tracker.memory.get("samples_a_round", objective.options.samples or _FIRST_SAMPLES))
        self._stride = float(tracker.memory.get("stride", 2 * _REACH))
        self._best_means = self._origin = np.zeros(0)

    def step(self) -> None:
        """Towards a minibatch's top. The first batches are cheap and take the leaps, so later ones seldom need any."""
        here = self._begin()
        for leaps_left in reversed(range(_LEAPS_A_BATCH + 1)):
            here, leap = self._climb(here, self._metric(here))
            if leap is None or not leaps_left:
                break
            here = self._leap(here, leap)
        self._record(here)

    def run(self) -> Ending:
        tracker, rounds = self._tracker, self._objective.options.steps or _ROUNDS
        here = self._begin()
        converged, noise = False, math.nan
        while not converged and len(tracker.history) <= rounds and not tracker.out_of_patience:
            start = here
            metric = self._metric(start)
            noise = self._noise(start, metric)
            here, leap = self._climb(start, metric)
            gain = float((start.slope + here.slope) @ (here.theta - start.theta)) / 2
            enough = noise <= self._tolerance or max(start.size, self._samples) >= self._ample
            converged = leap is None and enough and gain <= 2 * max(noise, self._tolerance)
            if not converged:
                if leap is None or self._promise(here, leap) + gain < 4 * noise:
                    # What is left to gain is mostly noise, and only more samples lessen that.
                    self._samples = (
                        self._samples if enough else max(1.5 * self._samples, min(start.size, 4 * self._samples))
                    )
                here = self._draw(here.theta) if leap is None else self._leap(here, leap)
            self._record(here)
        details = {"effective_samples": round(here.size), "sampling_loss": noise}
        return Ending(converged, self._best_means, details, pool=self._pool)

    def _begin(self) -> _Estimate:
        here = self._draw(self._tracker.theta)
        self._best_means = here.means
        self._set_origin(here)
        if not self._tracker.history:
            self._record(here)
        return here

    def _climb(self, start: _Estimate, metric: Floats) -> tuple[_Estimate, Floats | None]:
        """Steps on the samples at hand, up to the top or to a step that they cannot judge, which is returned too."""
        here = start
        for _ in range(_STEPS_PER_ROUND):
            self._source.settings.budget.check_time()
            step = self._step(here, self._damping * metric)
            if self._promise(here, step) < self._tolerance / 100 and self._damping < 0.01:
                break
            there = self._estimate(here.theta + step)
            if there.size < _SIZE_LEFT * start.size or self._reach(start, there.theta - start.theta) > _REACH:
                return here, step
            if self._judge(here, there):
                here = there
        return here, None

    def _step(self, here: _Estimate, ridge: Floats) -> Floats:
        """The Newton step of the params that no bound holds, cut short where it would cross one."""
        limits, theta = self._objective.limits, here.theta
        held = limits.blocks(theta, here.slope)
        while (blocked := limits.blocks(theta, step := self._solve(here, ridge, here.slope, held))).any():
            held |= blocked
        room = limits.room(theta, step)
        if room.min() >= 1:
            return step
        clipped, shortened = limits.clip(theta + step) - theta, room.min() * step
        return clipped if self._promise(here, clipped) >= self._promise(here, shortened) else shortened

    def _leap(self, here: _Estimate, step: Floats) -> _Estimate:
        """Takes a step that only new samples can judge."""
        reach = self._reach(here, step)
        there = self._draw(here.theta + step * self._stride / max(reach, self._stride))
        if self._judge(here, there):
            self._stride *= 2 if reach > self._stride else 1
            return there
        self._stride = max(min(reach, self._stride) / 2, _REACH / 2)
        back = self._estimate(here.theta)
        return back if back.size >= _SIZE_LEFT * here.size else self._draw(here.theta)

    def _reach(self, here: _Estimate, step: Floats) -> float:
        """By how much a step favours some example over every sample."""
        cases, expected = self._cases, here.means @ step
        examples = cases.observed(here.theta, here.means) @ step - expected[cases.context]
        samples = self._pool.features @ step - expected[self._pool.part]
        live = here.weights > 1e-3 / len(samples)
        return float(examples[self._objective.train > 0].max() - samples[live].max())

    def _judge(self, here: _Estimate, there: _Estimate) -> bool:
        """Adapts the damping to the slope at the end of a step, and says whether the step gained."""
        step = there.theta - here.theta
        before, after = float(here.slope @ step), float(there.slope @ step)
        if after < -before / 2:
            self._damping = max(8 * self._damping, 1e-3)
        elif after >= -before / 10:
            self._damping = max(self._damping / 3, _LEAST_DAMPING)
        return before + after >= 0

    def _promise(self, here: _Estimate, step: Floats) -> float:
        return float(here.slope @ step) / 2

    def _draw(self, theta: Theta) -> _Estimate:
        shares = abs(self._shares)
        if self._objective.held_out is not None:
            shares = np.maximum(shares, abs(self._cases.part_shares(self._objective.held_out)))
        counts = [max(_LEAST_PER_PART, math.ceil(self._samples * share)) for share in shares]
        seed = substream(self._objective.seed, len(self._tracker.history), self._source.drawn)
        of_all = np.zeros(len(self._source.parts), dtype=int)
        of_all[self._parts] = counts
        self._pool.add(theta, [draws for draws in self._source.draw(theta, of_all.tolist(), seed) if draws], counts)
        return self._estimate(theta)

    def _estimate(self, theta: Theta) -> _Estimate:
        theta = self._objective.limits.settled(theta)
        weights, log_z = self._pool.reweigh(theta)
        means = self._pool.means(weights)
        slope = self._objective.smooth_slope(theta, means)
        size = 1 / max(float(((self._shares[self._pool.part] * weights) ** 2).sum()), 1e-300)
        return _Estimate(theta, weights, log_z, means, slope, size)

    def _variances(self, here: _Estimate) -> Floats:
        shares, pool = np.maximum(self._shares, 0), self._pool
        squares = (shares[pool.part] * here.weights) @ pool.features.power(2)
        return np.asarray(np.maximum(squares - shares @ here.means**2, 0))

    def _metric(self, here: _Estimate) -> Floats:
        """Each feature's spread in the samples and in the examples: what the damping is measured in."""
        spread = self._variances(here) + self._cases.scatter(here.theta, here.means, self._objective.train)
        return np.asarray(spread + 1e-12)

    def _solve(self, here: _Estimate, ridge: Floats, vector: Floats, held: NDArray[np.bool_]) -> Floats:
        """Divides by the features' covariance plus the penalty's curvature and a ridge. `held` params get 0."""
        from scipy.sparse.linalg import LinearOperator, cg

        pool, ridge = self._pool, ridge + self._l2
        # Leaving out the clamped parts overstates the curvature, as EM does, and keeps it positive.
        mass = np.maximum(self._shares, 0)[pool.part] * here.weights
        transposed, diagonal = pool.features.T, self._variances(here) + ridge

        def times(direction: Floats) -> Floats:
            self._source.settings.budget.check_time()
            spread = pool.centred(pool.features @ direction, here.weights)
            return np.where(held, 0.0, transposed @ (mass * spread) + ridge * direction)

        shape = (len(vector), len(vector))
        curvature, rough = (
            LinearOperator(shape, times, dtype=float),
            LinearOperator(shape, lambda v: v / diagonal, dtype=float),
        )
        return np.asarray(cg(curvature, np.where(held, 0.0, vector), rtol=0.01, maxiter=60, M=rough)[0])

    def _noise(self, here: _Estimate, metric: Floats) -> float:
        """The nats that sampling noise costs, judged by how the gradients of halves of the pool differ."""
        held = self._objective.limits.blocks(here.theta, here.slope)
        errors = self._pool.gradient_errors(self._shares, here.weights)
        return float(np.mean([error @ self._solve(here, metric / 1000, error, held) / 2 for error in errors]))

    def _likelihoods(self, here: _Estimate) -> Floats:
        """Of the training and the held-out examples, up to constants."""
        each, held_out = self._cases.log_likelihoods(here.theta, here.log_z), self._objective.held_out
        return np.array([self._objective.train @ each, 0.0 if held_out is None else held_out @ each])

    def _set_origin(self, here: _Estimate) -> None:
        """Gains count from the start, which a resumed run has left behind."""
        self._origin = self._likelihoods(here)
        for last in self._tracker.history[-1:]:
            self._origin -= [last.log_likelihood or 0.0, last.validation or 0.0]

    def _record(self, here: _Estimate) -> None:
        tracker = self._tracker
        train, held_out = (self._likelihoods(here) - self._origin).tolist()
        held_out = None if self._objective.held_out is None else held_out
        memory = {"damping": self._damping, "samples_a_round": self._samples, "stride": self._stride}
        slope = np.where(self._objective.limits.blocks(here.theta, here.slope), 0.0, here.slope)
        tracker.record(here.theta, train, held_out, slope, self._source.drawn, **memory)
        if tracker.best_step is tracker.history[-1]:
            self._best_means = here.means


def _fit(objective: Objective, source: Expectations, tracker: Tracker) -> Ending:
    for batch in itertools.islice(minibatches(objective), max(len(tracker.history) - 1, 0), None):
        if len(tracker.history) <= (objective.options.steps or _ROUNDS):
            _Newton(batch, source, tracker).step()
        if len(tracker.history) > (objective.options.steps or _ROUNDS):
            return Ending(False, None)
    return _Newton(whole(objective), source, tracker).run()


NEWTON = Rule("newton", "XOR-CD by Newton steps on reweighted samples", _fit)
