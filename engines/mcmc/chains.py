"""Several chains under one set of weights: where they stand, how they step, and the work that they have spent."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from xcd.compiler.budget import Budget
from xcd.compiler.evaluate import Assignments
from xcd.compiler.model import Theta
from xcd.engines.base import Settings
from xcd.engines.mcmc import penalties
from xcd.engines.mcmc.chain_model import Rows
from xcd.engines.mcmc.mixture import Trial
from xcd.engines.mcmc.monitor import Monitor
from xcd.engines.mcmc.plan import MovePlan, described
from xcd.engines.mcmc.relaxed import Relaxed
from xcd.engines.mcmc.tempering import Ladder
from xcd.engines.mcmc.walker import Leg, Trace, measured, new_seed

_BRIEF_WORK = 1e7
# The rounds of tuning that count as done, after a small change and after a step in temperature.
_TOUCHING_UP, _HEATING = 20, 14


class Chains:
    """`replicas[chain, rung]` is a solution at the inverse temperature `betas[rung]`; the first rung is the model.

    `thin` counts steps between draws, and `steps` those that each chain has taken.
    """

    def __init__(self, plan: MovePlan, theta: Theta, settings: Settings, rows: Rows, rng: np.random.Generator) -> None:
        self.plan, self.settings, self.rng = plan, settings, rng
        self.weights, self.monitor = plan.problem.tables.weights(theta), Monitor(plan)
        self.replicas, self.betas = rows[:, None, :], [1.0]
        self.steps = self.work = 0
        self._candidates, self._pace = list(plan.moves), 1.0
        bounds = [bound for domain in plan.problem.domains for bound in (domain.lo, domain.hi)]
        self.dtype = np.min_scalar_type(-1 - max(map(abs, bounds), default=0))
        self.choose_moves()

    def __len__(self) -> int:
        return len(self.replicas)

    @property
    def rows(self) -> Rows:
        return self.replicas[:, 0]

    @property
    def description(self) -> str:
        return described(self.mixture.moves) + f", at {len(self.betas)} temperatures" * (len(self.betas) > 1)

    def choose_moves(self, beta: float = 1.0) -> None:
        """Tune the moves and share out the work. This is for burn-in, since it reads where the chains stand."""
        self._tune_penalties(beta, 0)
        trial = Trial(self._candidates, self.weights, self.rows, beta, self.rng, self.settings.budget)
        if self.plan.connected or len(self._candidates) < 2:
            self.mixture = trial.by_size()
        else:
            self.mixture = trial.by_progress(self.monitor.distances, self.plan.moves)
        self.keep_to(self.settings.budget)
        self.work, self.step_work = self.work + trial.work, self.mixture.step_work
        self.thin = self.sweep = self.mixture.sweep

    def add_further_moves(self, beta: float = 1.0) -> bool:
        """Whether there were any."""
        further = [move for move in self.plan.further_moves(self.settings.budget) if move not in self._candidates]
        if further:
            self._candidates += further
            self.choose_moves(beta)
        return bool(further)

    def touch_up(self, beta: float = 1.0) -> None:
        """Follow a small change of the weights or of the temperature."""
        self._tune_penalties(beta, _TOUCHING_UP)
        self.keep_to(self.settings.budget)

    def hold_when_hot(self, rows: Rows, beta: float) -> None:
        """Raise the penalties to where these hotter solutions' excursions come back too."""
        for move in self._candidates:
            if isinstance(move, Relaxed):
                cold = move.penalties, move.softness
                self.work += penalties.tune(move, self.weights, rows, beta, self.rng, self.settings.budget, _HEATING)
                move.penalties, move.softness = np.maximum(move.penalties, cold[0]), max(move.softness, cold[1])
        self.keep_to(self.settings.budget)

    def keep_to(self, budget: Budget) -> None:
        self.settings = replace(self.settings, budget=budget)
        self.walker = self.mixture.walker(self.weights, budget)

    def _tune_penalties(self, beta: float, done: int) -> None:
        for move in self._candidates:
            if isinstance(move, Relaxed):
                self.work += penalties.tune(move, self.weights, self.rows, beta, self.rng, self.settings.budget, done)

    def reweigh(self, theta: Theta, settings: Settings, rng: np.random.Generator) -> bool:
        """Go on under other params, if the rows keep some weight under them."""
        self.settings, self.rng, self.weights = settings, rng, self.plan.problem.tables.weights(theta)
        finite = not any(term.value.real for term in self.plan.problem.model.terms)
        if not finite and measured(self.plan.terms, self.weights, self.rows, settings.budget)[1].any():
            return False
        self.touch_up()
        return True

    def scores(self, rows: Assignments) -> Rows:
        """Of solutions, in an array of any shape."""
        if not self.plan.problem.model.terms:
            return np.zeros(rows.shape[:-1])
        flat = rows.reshape(-1, rows.shape[-1])
        return measured(self.plan.terms, self.weights, flat, self.settings.budget)[0].reshape(rows.shape[:-1])

    def affordable(self, work: float, rows: int) -> float:
        """The thinning at which `rows` draws cost `work`."""
        return max(1.0, work / (rows * self.step_work))

    def work_left(self) -> float:
        """What fits before the time limit, at the pace of the last advance."""
        return max(1.0, self._pace) * self.settings.budget.seconds_left

    def advance(self, draws: int, beta: float = 1.0) -> Assignments:
        """The next draws, by chain."""
        began, before = time.time(), self.work
        result, self.replicas = self.run(self.replicas, draws, beta)
        self.steps += round(self.thin) * draws
        self._pace = (self.work - before) / max(1e-6, time.time() - began)
        self.step_work = max(1.0, (self.work - before) / (self.thin * draws * len(self)))
        return result

    def run(self, replicas: Rows, draws: int, beta: float = 1.0) -> tuple[Assignments, Rows]:
        """Draws by chain from any chains' replicas, and where those end."""
        walk: Callable[[Leg], Trace] = self.walker
        if replicas.shape[1] > 1:
            walk = Ladder(self.walker, self.plan.terms, self.betas)
        steps = (self.thin * self.mixture.shares).tolist()
        legs = [Leg(rows, new_seed(self.rng), steps, draws, beta) for rows in replicas]
        # A short leg is done before its circuit could be sent anywhere.
        brief = self.thin < self.affordable(_BRIEF_WORK, draws * max(1, len(legs)))
        result, ends = np.empty((len(legs), draws, replicas.shape[2]), dtype=self.dtype), np.empty_like(replicas)
        for chain, trace in enumerate((map if brief else self.settings.executor.map)(walk, legs)):
            result[chain], ends[chain], self.work = trace.draws[0], trace.ends, self.work + trace.work
        return result, ends
