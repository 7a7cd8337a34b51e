"""Several chains under one set of weights, with burn-in and thinning chosen from their diagnostics."""

from __future__ import annotations

import math
import time
from collections.abc import Iterator
from typing import Any

import numpy as np

from xcd.compiler.evaluate import Assignments
from xcd.compiler.model import Theta
from xcd.engines.base import Settings
from xcd.engines.mcmc.chain_model import Rows
from xcd.engines.mcmc.diagnostics import Diagnosis, Series, against_shuffled, diagnose, rough_delay
from xcd.engines.mcmc.monitor import Monitor
from xcd.engines.mcmc.plan import MovePlan
from xcd.engines.mcmc.starts import starting_rows, unseen_solutions
from xcd.engines.mcmc.walker import Leg, Walker, measured, new_seed

WANTED_EFFICIENCY = 0.8
# A round of tuning has this many rows, and is trusted when it spans many autocorrelation times.
_ROUND = 2048
_LONGEST_DELAY = 8
_FEWEST_TO_JUDGE = 512
_PROBE_DRAWS = 40
_TRACED_DRAWS = 100
_CELLS = 1 << 22
_BRIEF_WORK = 1e7
_BATCH_WORK = 2e8
# What tuning may spend before it gives up, unless a time limit says how long the user will wait.
_PATIENCE = 1.5e9
_PATIENCE_A_VARIABLE = 2e7
# Thinning aims at this correlation between a chain's consecutive samples.
_CORRELATION = 0.06


class Ensemble:
    """`thin` counts steps between draws, and `steps` those that each chain has taken."""

    def __init__(self, plan: MovePlan, theta: Theta, settings: Settings, rng: np.random.Generator) -> None:
        self.plan, self._settings, self._rng = plan, settings, rng
        # More starts find more islands.
        self.rows: Rows = starting_rows(plan, theta, settings, 8 if plan.connected else 16, rng)
        self.walker = Walker(plan.moves, plan.problem.tables.weights(theta), settings.budget)
        self.thin = self.sweep = max(4.0, sum(move.sweep for move in plan.moves))
        self.steps = self.burn_in = self.work = 0
        self.diagnosis, self.efficiency = Diagnosis(), 1.0
        self.warnings: list[str] = []
        self._traces: dict[str, list[list[float]]] = {}
        self._shares = np.ones(len(plan.moves))
        self._step_work = self._pace = 1.0
        self._patience = min(_PATIENCE, _PATIENCE_A_VARIABLE * len(plan.problem.free))
        bounds = [bound for variable in plan.problem.model.variables for bound in (variable.lo, variable.hi)]
        self._dtype = np.min_scalar_type(-1 - max(map(abs, bounds), default=0))
        self._most_draws = max(32, _CELLS // max(1, self.rows.size))
        self._share_steps()

    def reweigh(self, theta: Theta, settings: Settings, rng: np.random.Generator) -> bool:
        """Go on under other params, if the rows keep some weight under them."""
        self._settings, self._rng, weights = settings, rng, self.plan.problem.tables.weights(theta)
        self.walker = Walker(self.plan.moves, weights, settings.budget)
        finite = not any(term.value.real for term in self.plan.problem.model.terms)
        return finite or not measured(self.plan.whole, weights, self.rows, settings.budget)[1].any()

    def _share_steps(self) -> None:
        """Give each move work in proportion to its variables."""
        if self.plan.moves:
            sizes = np.array([len(move.variables) for move in self.plan.moves])
            costs = self.walker(Leg(self.rows[:1], new_seed(self._rng), (32 * sizes).tolist())).work / (32 * sizes)
            self._shares = sizes / costs / (sizes / costs).sum()
            self._step_work = float(self._shares @ costs)

    def affordable(self, work: float, rows: int) -> float:
        """The thinning at which `rows` draws cost `work`."""
        return max(1.0, work / (rows * self._step_work))

    def _work_left(self) -> float:
        """What fits before the time limit, at the pace of the last advance."""
        return max(1.0, self._pace) * self._settings.budget.seconds_left

    def _steps(self) -> list[int]:
        return [math.ceil(self.thin * share) for share in self._shares]

    def advance(self, draws: int, beta: float = 1.0) -> Assignments:
        """The next draws, by chain."""
        steps, began = self._steps(), time.time()
        legs = [Leg(row[None, :], new_seed(self._rng), steps, draws, beta) for row in self.rows]
        # A short leg is done before its circuit could be sent anywhere.
        brief = self.thin < _BRIEF_WORK / (draws * len(legs) * self._step_work)
        result, work = np.empty((len(legs), draws, self.rows.shape[1]), dtype=self._dtype), 0
        for chain, trace in enumerate((map if brief else self._settings.executor.map)(self.walker, legs)):
            result[chain], work = trace.draws[0], work + int(trace.work.sum())
        self.rows = result[:, -1].astype(np.float64)
        self.work, self.steps = self.work + work, self.steps + sum(steps) * draws
        self._pace = work / max(1e-6, time.time() - began)
        self._step_work = max(1.0, work / (self.thin * draws * len(legs)))
        return result

    def _series(self, monitor: Monitor, draws: Assignments) -> Series:
        return monitor.series(draws, self.walker.weights, self._settings.budget)

    def tune(self, monitor: Monitor, count: int) -> None:
        """Run ever thinner rounds until one shows the chains mixed, then set `thin` for nearly independent draws."""
        budget, draws = self._settings.budget, min(_ROUND // len(self.rows), self._most_draws)
        allowed = budget.seconds_left
        self.advance(draws // 4)
        while True:
            began, before = budget.seconds_left, self.work
            series = self._series(monitor, self.advance(draws))
            delay = rough_delay(series, budget)
            if judged := delay <= _LONGEST_DELAY:
                self.diagnosis = diagnose(series, budget)
                delay = 1 / self.diagnosis.efficiency
                if delay <= _LONGEST_DELAY and self.diagnosis.agreed:
                    break
            frozen = delay > 1e6
            room = (self._patience / (16 if frozen else 1) - self.work) / (self.work - before)
            if allowed < math.inf:
                by_clock = (budget.seconds_left - allowed / 2) / max(1e-3, began - budget.seconds_left)
                room = min(room, by_clock) if frozen else by_clock
            if room < 1.5:
                self.diagnosis = self.diagnosis if judged else diagnose(series, budget)
                self.efficiency, self.burn_in = self.diagnosis.efficiency, self.steps
                self.warnings.append(self._complaint(monitor))
                self._keep_traces(monitor, series)
                return
            self.thin *= min(max(2.0, delay / 4), 8.0, room)
        if count >= 4 * _ROUND and delay > 2 and allowed == math.inf:
            # The worst of many noisy delays is too long, and before so many samples a closer look pays.
            closer = self.advance(min(8 * draws, count // len(self.rows), self._most_draws))
            delay = 1 / diagnose(self._series(monitor, closer), budget).efficiency
        correlation = max((delay - 1) / (delay + 1), _CORRELATION)
        self.thin *= math.log(_CORRELATION) / math.log(correlation)
        self.efficiency, self.burn_in = (1 - _CORRELATION) / (1 + _CORRELATION), self.steps
        self._keep_traces(monitor, series)
        if not self.plan.connected:
            self._look_for_islands(monitor, series)

    def _keep_traces(self, monitor: Monitor, series: Series) -> None:
        shown = [quantity for quantity in (0, self.diagnosis.worst) if np.ptp(series[quantity])]
        self._traces = {monitor.name(at).strip("`"): series[at, :4, -_TRACED_DRAWS:].round(4).tolist() for at in shown}

    def _complaint(self, monitor: Monitor) -> str:
        name, r_hat = monitor.name(self.diagnosis.worst), max(self.diagnosis.r_hat, self.diagnosis.psrf)
        if self.diagnosis.agreed:
            sign = f"the draws of {name} are worth only {self.efficiency:.0%} as many independent ones"
        else:
            sign = f"they disagree on {name} (R-hat {r_hat:.3g})"
        cause = (
            "a long time limit lets them run on" if self.plan.connected else "the moves may not connect the solutions"
        )
        return (
            f"the chains have not mixed after {self.steps:,} steps each: {sign}, so the answer may be biased; {cause}"
        )

    def _look_for_islands(self, monitor: Monitor, series: Series) -> None:
        """Run probe chains from solutions unlike any drawn. They have their own seed, and change only the warnings."""
        budget, seed = self._settings.budget, new_seed(self._rng)
        starts = unseen_solutions(self.plan, self._settings, monitor.seen(series))
        middle, mean, spread = (measure(series, axis=(1, 2)) for measure in (np.median, np.mean, np.std))
        for start in starts[measured(self.plan.whole, self.walker.weights, starts, budget)[1] == 0]:
            draws = self.walker(Leg(start[None, :], seed, self._steps(), 2 * _PROBE_DRAWS)).draws[:, _PROBE_DRAWS:]
            probe = self._series(monitor, draws.astype(self._dtype))[:, 0]
            # The median too, since a rare value that only the probe happened to draw is no sign of an island.
            apart = np.minimum(abs(np.median(probe, axis=1) - middle), abs(probe.mean(axis=1) - mean) - spread) > 1e-9
            if apart.any():
                name = monitor.name(int(np.argmax(apart[1:]) + 1 if apart[1:].any() else 0))
                self.warnings.append(
                    f"the moves do not connect the solutions: a chain from a start that differs in {name}"
                    " never joined the rest, so the answer leaves such solutions out"
                )
                return

    def batches(self, count: int, monitor: Monitor | None) -> Iterator[Assignments]:
        """`count` rows, the chains taking turns. With a `monitor`, the first batch is thinned until it is efficient."""
        chains, budget = len(self.rows), self._settings.budget
        if self.warnings:
            self.thin = min(self.thin, self.affordable(min(self._patience, self._work_left()) / 4, count))
        judged = max(_ROUND, count // 8) if budget.deadline == math.inf else _ROUND
        while count:
            brisk = int(self.affordable(_BATCH_WORK, chains) / self.thin)
            draws = min(-(-count // chains), self._most_draws, max(judged // chains if monitor else 1, brisk))
            draws = int(min(draws, max(1, self.affordable(self._work_left() / 4, chains) / self.thin)))
            batch = self.advance(draws)
            if monitor and not self.warnings and draws * chains >= _FEWEST_TO_JUDGE:
                for retries in 3, 2, 1, 0:
                    series = self._series(monitor, batch)
                    diagnosis = diagnose(series, budget)
                    self.efficiency = diagnosis.efficiency
                    if self.efficiency < WANTED_EFFICIENCY:
                        self.efficiency = against_shuffled(series, diagnosis, self._rng, budget)
                    hurried = self.affordable(self._work_left(), draws * chains) < 4 * self.thin
                    if self.efficiency >= WANTED_EFFICIENCY or not retries or hurried:
                        break
                    self.thin, self.burn_in = 2 * self.thin, self.steps
                    batch = self.advance(draws)
                # R-hat is noisy on short chains, and a short batch is no evidence against a longer round.
                self.diagnosis = diagnosis if draws * chains >= _ROUND else self.diagnosis
                if self.efficiency < WANTED_EFFICIENCY:
                    self.diagnosis = diagnosis
                    self.warnings.append(self._complaint(monitor))
            monitor = None
            rows = batch.transpose(1, 0, 2).reshape(draws * chains, -1)[:count]
            count -= len(rows)
            yield rows

    def details(self, rows: int) -> dict[str, Any]:
        def plain(value: float) -> float | None:
            return round(value, 4) if math.isfinite(value) else None

        return {
            "chains": len(self.rows),
            "burn_in": self.burn_in,
            "thinning": math.ceil(self.thin),
            "steps": self.steps * len(self.rows),
            "r_hat": plain(self.diagnosis.r_hat),
            "psrf": plain(self.diagnosis.psrf),
            "effective_size": round(self.efficiency * rows, 1),
            "known_connected": self.plan.connected,
            "traces": self._traces,
        }
