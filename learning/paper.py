"""XOR-CD as Ding, Ma, Xu and Xue (2021) give it: plain gradient steps, and the average of the iterates."""

from __future__ import annotations

import numpy as np

from xcd.dsl.errors import UsageError
from xcd.learning.expectations import Expectations, substream
from xcd.learning.objective import Objective
from xcd.learning.options import PAPER_STEPS
from xcd.learning.rule import Ending, Rule
from xcd.learning.tracker import Tracker

_EXAMPLES, _SAMPLES = 100, 100


def _fit(objective: Objective, source: Expectations, tracker: Tracker) -> Ending:
    cases, options = objective.cases, objective.options
    schedule, batch, samples = options.schedule(), options.batch or _EXAMPLES, options.samples or _SAMPLES
    theta = np.array(tracker.memory.get("iterate", objective.start))
    means = np.zeros((len(cases.parts), len(theta)))
    idle = 0
    for step in range(len(tracker.history), options.steps or PAPER_STEPS):
        seed = substream(objective.seed, step)
        weights = np.random.default_rng(seed).multinomial(batch, objective.train) / batch
        usable = source.estimate(theta, samples * cases.part_shares(weights), seed, means)
        # A baseline may have had to drop every sample, and then it has nothing to step by.
        slope = cases.gradient(theta, means, weights) - options.l2 * theta if usable else np.zeros(len(theta))
        idle += not usable
        with np.errstate(over="ignore", invalid="ignore"):
            theta = theta + next(size for start, size in reversed(schedule) if start <= step) * slope
        if not abs(theta).max() < 1e12:
            raise UsageError(f"the params diverged at step {step + 1}; use a smaller eta, or the default rule")
        theta = objective.limits.clip(theta)
        average = objective.limits.clip(tracker.theta + (theta - tracker.theta) / (step + 1))
        tracker.record(average, None, None, slope, source.drawn, iterate=theta)
    seed = substream(objective.seed, len(tracker.history))
    usable = source.estimate(tracker.theta, samples * cases.part_shares(objective.train), seed, means)
    return Ending(True, means if usable else None, {"steps_without_samples": idle})


PAPER = Rule("paper", "XOR-CD by the paper's rule", _fit, fixed_steps=True)
