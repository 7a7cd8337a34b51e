"""The log-likelihood of examples."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import SeedSequence

from xcd.compiler.model import Theta
from xcd.dsl.errors import NoSolution, OutOfBudget
from xcd.engines.base import Count, Report, Settings
from xcd.engines.choose import choose
from xcd.engines.shared.executor import InProcess
from xcd.engines.shared.reports import merged
from xcd.learning.cases import Cases, Part
from xcd.learning.expectations import blaming, substream
from xcd.learning.segments import Floats


@dataclass(frozen=True)
class Scores:
    """Log-likelihoods. `interval` is on the mean, and None when that is exact or an engine gave none."""

    each: Floats
    mean: float
    interval: tuple[float, float] | None
    report: Report


@dataclass(frozen=True)
class _Counter:
    engine: str
    settings: Settings
    theta: Theta

    def __call__(self, task: tuple[Part, SeedSequence]) -> Count:
        part, seed = task
        self.settings.budget.check_time()
        with blaming(part):
            count = choose(self.engine, part.model, self.settings, "count", self.theta).count(self.theta, seed)
            if count.log_z == -math.inf:
                raise NoSolution("no assignment satisfies the constraints")
        if not math.isfinite(count.log_z):
            raise OutOfBudget(f"the {count.report.engine} engine found no estimate of Z")
        return count


def score_examples(
    cases: Cases, weights: Floats, theta: Theta, engine: str, settings: Settings, seed: SeedSequence
) -> Scores:
    """`weights` has one for each example."""
    tasks = [(part, substream(seed, at)) for at, part in enumerate(cases.parts)]
    if len(tasks) == 1:
        counts = [_Counter(engine, settings, theta)(tasks[0])]
    else:
        # Every bound must hold at once, so they share the chance of failing.
        alone = replace(settings, executor=InProcess(), delta=settings.delta / len(tasks))
        counts = list(settings.executor.map(_Counter(engine, alone, theta), tasks))
    log_z = np.array([count.log_z for count in counts])
    each = cases.log_likelihoods(theta, log_z)[cases.of_example]
    weights = weights / weights.sum()
    mean, interval = float(weights @ each), None
    inexact = [count for count in counts if count.report.guarantee != "exact"]
    if inexact and all(count.interval for count in inexact) and not cases.doubts:
        # The likelihood falls as a context's Z grows, and rises with any other.
        ranges = np.array([count.interval or (count.log_z,) * 2 for count in counts])
        is_context, used = np.isin(np.arange(len(counts)), cases.context), weights > 0
        ends = np.where(is_context[:, None], ranges[:, ::-1], ranges).T
        low, high = (float(weights[used] @ cases.log_likelihoods(theta, end)[cases.of_example][used]) for end in ends)
        interval = low, high
    return Scores(each, mean, interval, merged([*(count.report for count in counts), *cases.doubts]))
