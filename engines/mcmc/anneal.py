"""Z by annealing: particles drawn from a countable space are led to the solutions, and then to the model's weights."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from xcd.compiler.budget import Budget
from xcd.engines.mcmc.chain_model import Rows, Weights
from xcd.engines.mcmc.chains import Chains
from xcd.engines.mcmc.mixture import Mixture
from xcd.engines.mcmc.plan import MovePlan
from xcd.engines.mcmc.starts import scattered
from xcd.engines.mcmc.walker import Leg, Walker, measured, new_seed
from xcd.engines.shared.tally import effective_size, normalised

RUNS = 8
# Student's t at 7 degrees of freedom, for 99.8% on both sides together.
_T_QUANTILE = 4.79
_KEPT_SHARE = 0.8
_HIGHEST_PENALTY = 500.0
_TIGHT = 0.1
WIDE = 0.75
_PATIENCE = 6e8

# A stage's density is exp(beta * score - penalty * distance from valid).
Stage = tuple[float, float]


@dataclass(frozen=True)
class Estimate:
    log_z: float
    margin: float
    stages: int
    particles: int


@dataclass
class _Run:
    """Independent runs of one schedule, each unbiased for Z. With no schedule, a run makes one as it goes."""

    plan: MovePlan
    mixture: Mixture
    weights: Weights
    budget: Budget
    particles: int
    sweeps: int
    schedule: Sequence[Stage] = ()

    def __call__(self, seed: int) -> tuple[float, list[Stage], int]:
        rng, plan = np.random.default_rng(seed), self.plan
        loose, strict = (Walker(moves, self.weights, self.budget) for moves in (plan.spaces, self.mixture.moves))
        rows, log_z = scattered(plan, plan.spaces, self.particles, rng), sum(space.log_size() for space in plan.spaces)
        stage, stages, work = (0.0, 0.0), list[Stage](), 0
        while True:
            scores, distances = measured(plan.beyond_spaces, self.weights, rows, self.budget)
            after = self.schedule[len(stages)] if self.schedule else _next_stage(stage, scores, distances)
            gains = _gains(stage, after, scores, distances)
            stages.append(stage := after)
            log_z += np.logaddexp.reduce(gains) - math.log(len(rows))
            if stage[0] == 1 or log_z == -math.inf:
                return float(log_z), stages, work
            slots = (rng.random() + np.arange(len(rows))) / len(rows)
            rows = rows[np.searchsorted(np.cumsum(normalised(gains))[:-1], slots, side="right")]
            walker, steps = loose, [float(self.sweeps * move.sweep) for move in loose.moves]
            if stage[1] == math.inf:
                walker, steps = strict, (self.sweeps * self.mixture.sweep * self.mixture.shares).tolist()
            trace = walker(Leg(rows, new_seed(rng), steps, 1, *stage))
            # Calling a compiled loop costs about a thousand gates.
            rows, work = trace.draws[:, 0], work + trace.work + 1000 * len(rows) * len(steps)


def _gains(before: Stage, after: Stage, scores: Rows, distances: Rows) -> Rows:
    if after[1] < math.inf:
        return (before[1] - after[1]) * distances
    return np.where(distances > 0, -np.inf, (after[0] - before[0]) * scores)


def _next_stage(stage: Stage, scores: Rows, distances: Rows) -> Stage:
    """The furthest stage at which the particles keep most of their effective number."""
    beta, penalty = stage
    if penalty < math.inf and (penalty >= _HIGHEST_PENALTY or (distances == 0).mean() >= 0.5):
        return 0.0, math.inf
    step = 1 - beta if penalty == math.inf else max(1.0, penalty)
    while True:
        after = (min(1.0, beta + step), penalty) if penalty == math.inf else (0.0, penalty + step)
        if effective_size(normalised(_gains(stage, after, scores, distances))) >= _KEPT_SHARE * len(scores):
            return after
        step *= 0.8


def anneal(chains: Chains, rng: np.random.Generator) -> Estimate:
    """Ever larger runs until the interval is tight or the patience spent. An infinite margin means that they died."""
    budget, executor = chains.settings.budget, chains.settings.executor
    run_of = functools.partial(_Run, chains.plan, chains.mixture, chains.weights, budget)
    particles, sweeps, spent, allowed = 64, 2, 0, budget.seconds_left
    while True:
        began = budget.seconds_left
        # A schedule fitted to the particles that it weighs would bias Z.
        log_z, schedule, work = run_of(particles, sweeps)(new_seed(rng))
        estimate = Estimate(log_z, math.inf, len(schedule), particles)
        if log_z > -math.inf:
            run = run_of(particles, sweeps, schedule)
            logs = np.array([result[0] for result in executor.map(run, [new_seed(rng) for _ in range(RUNS)])])
            spread = float(logs.std(ddof=1)) if np.isfinite(logs).all() else math.inf
            # A skewed estimate's logarithm runs low, by about half its variance.
            margin = _T_QUANTILE * spread / math.sqrt(RUNS) + spread**2 / 2
            estimate = Estimate(float(np.logaddexp.reduce(logs)) - math.log(RUNS), margin, len(schedule), particles)
        spent += (RUNS + 1) * (work + 1000 * particles)
        patience = _PATIENCE * (8 if estimate.margin > WIDE else 1)
        hurried = allowed < math.inf and 6 * (began - budget.seconds_left) > budget.seconds_left
        if (estimate.margin <= _TIGHT and particles > 64) or 4 * spent > patience or hurried:
            return estimate
        particles, sweeps = 2 * particles, 2 * sweeps
