"""Running the chains until they agree, with stronger methods if they prove slow, and thinning their draws."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from xcd.compiler.evaluate import Assignments
from xcd.dsl.errors import OutOfBudget
from xcd.engines.mcmc.chains import Chains
from xcd.engines.mcmc.diagnostics import Diagnosis, Series, against_shuffled, diagnose, rough_delays
from xcd.engines.mcmc.tempering import next_beta

WANTED_EFFICIENCY = 0.8
# However few samples are asked for, the chains are judged on draws that are worth this many.
_JUDGED_SIZE = 256
_FEWEST_DRAWS, _MOST_DRAWS = 64, 256
_FEWEST_TO_JUDGE = 512
_TRACED_DRAWS = 100
_CELLS = 1 << 22
_PILOT_WORK = 1e7
_BATCH_WORK = 2e8
# What burn-in may spend before it gives up, unless a time limit says how long the user will wait.
_PATIENCE = 2e9
_PATIENCE_A_VARIABLE = 2e7
# Further moves are tried when the answer would cost this much without them.
_SLOW, _SLOW_AN_ENTRY = 5e7, 1e4
# Tempering is tried when a round of this much work leaves the chains apart.
_STUCK = 1e7
# A delay beyond this means that some chain never moves, which more steps will hardly cure.
_FROZEN = 1e6
_MOST_RUNGS = 24
_SHARE_OF_LIMIT = 0.7
# Thinning aims at this correlation between a chain's consecutive samples, and this chance that they are the same.
_CORRELATION, _REPEATS = 0.06, 1e-5


class Sampler:
    """Burns the chains in when it is made. `draws` are those by chain on which they were last judged."""

    def __init__(self, chains: Chains, count: int, entries: int) -> None:
        self.chains, self._budget = chains, chains.settings.budget
        self.diagnosis, self.efficiency, self.warnings = Diagnosis(), 1.0, list[str]()
        self._patience = min(_PATIENCE, _PATIENCE_A_VARIABLE * len(chains.plan.problem.free))
        self._slow = max(_SLOW, _SLOW_AN_ENTRY * entries)
        self._most_draws = max(_FEWEST_DRAWS, _CELLS // max(1, chains.rows.size))
        self._may_add_moves, self._may_temper = True, bool(chains.weights.any())
        self._count, self._round = count, min(_MOST_DRAWS, self._most_draws) // 2 * 2
        # The longest autocorrelation time, in draws, at which a round is worth enough.
        self._longest = len(chains) * self._round / _JUDGED_SIZE
        self._traces: dict[str, list[list[float]]] = {}
        # A round may take longer than foreseen, and must still leave time for the samples.
        chains.keep_to(self._budget.at_most(_SHARE_OF_LIMIT * self._budget.seconds_left))
        try:
            delay = self._burn_in()
        except OutOfBudget:
            self._budget.check_time()
            self.diagnosis, self.efficiency = Diagnosis(math.inf, math.inf, 0.0), 0.0
            self.warnings.append(
                "the chains have not mixed within the time limit, so the answer may be biased; give a longer one"
            )
        chains.keep_to(self._budget)
        if not self.warnings:
            self._thin_out(delay)
        self.burn_in = chains.steps

    def series(self, draws: Assignments) -> Series:
        return self.chains.monitor.series(draws, self.chains.scores(draws))

    def _burn_in(self) -> float:
        """Run ever longer rounds until one shows the chains mixed or the patience is spent. Returns its delay."""
        chains, budget = self.chains, self._budget
        allowed, pilot = budget.seconds_left, chains.affordable(_PILOT_WORK, len(chains) * self._round)
        chains.thin = max(1.0, min(chains.thin / (2 * self._longest), pilot))
        self.draws, extending = chains.advance(self._round // 2)[:, self._round // 4 :], False
        changed_at = chains.work
        while True:
            began, before = budget.seconds_left, chains.work
            self._run_round(extending)
            series, whole = self.series(self.draws), 1 + extending
            work, seconds = whole * (chains.work - before), whole * (began - budget.seconds_left)
            delay = float(rough_delays(series).max())
            if judged := delay <= self._longest:
                self.diagnosis = diagnose(series, budget)
                delay = 1 / self.diagnosis.efficiency
                if delay <= self._longest and self.diagnosis.agreed:
                    break
            if self._strengthen(work, delay):
                chains.thin, extending, changed_at = max(1.0, chains.thin / self._longest), False, chains.work
                continue
            frozen = delay > _FROZEN
            room = (min(self._patience, changed_at + self._patience / 16 if frozen else math.inf) - chains.work) / work
            if allowed < math.inf:
                by_clock = (budget.seconds_left - allowed / 2) / max(1e-3, seconds)
                room = min(room, by_clock) if frozen else by_clock
            extending = delay < 2 * self._longest
            if room < (1 if extending else 2):
                self.diagnosis = self.diagnosis if judged else diagnose(series, budget)
                self.efficiency = self.diagnosis.efficiency
                self.warnings.append(self._complaint())
                break
            chains.thin *= 2 if extending else min(1.3 * delay / self._longest, 8.0, room)
        self._keep_traces(series)
        return delay

    def _run_round(self, extending: bool) -> None:
        """A round that came close is `extending`: every other draw of it is kept, and as many again are added."""
        if extending:
            self.draws = np.concatenate([self.draws[:, 1::2], self.chains.advance(self._round // 2)], axis=1)
        else:
            self.chains.monitor.focus(self.draws, self._budget)
            self.chains.thin = max(self.chains.thin, self.chains.mixture.least_thin)
            self.draws = self.chains.advance(self._round)

    def _thin_out(self, delay: float) -> None:
        """Set the thinning for nearly independent draws."""
        chains = self.chains
        if self._count >= 32 * _JUDGED_SIZE and delay > 2 and self._budget.deadline == math.inf:
            # The worst of many noisy delays is too long, and before so many samples a closer look pays.
            closer = chains.advance(min(8 * self._round, self._count // len(chains), self._most_draws))
            delay = 1 / diagnose(self.series(closer), self._budget).efficiency
        correlation = max((delay - 1) / (delay + 1), _CORRELATION)
        times = math.log(_CORRELATION) / math.log(correlation)
        # A chain that moves by a few long excursions may repeat a draw, which among very many solutions would show.
        repeats = (self.draws[:, 1:] == self.draws[:, :-1]).all(axis=2).mean()
        if 0 < repeats < 1 and not (self.draws[1:] == self.draws[:-1]).all(axis=2).any():
            times = max(times, math.log(_REPEATS) / math.log(repeats))
        chains.thin *= times
        self.efficiency = (1 - _CORRELATION) / (1 + _CORRELATION)

    def _strengthen(self, work: float, delay: float) -> bool:
        """Whether the chains now step in another way, after a round of so much work."""
        foreseen = work * min(delay, self._round) / self._longest * (1 + self._count / _JUDGED_SIZE)
        if self._may_add_moves and foreseen > min(self._slow, self._patience / 2):
            self._may_add_moves = False
            if self.chains.add_further_moves():
                return True
        is_stuck = delay > self._round / 4 and work > min(_STUCK, self._patience / 256)
        if self._may_temper and not self._may_add_moves and is_stuck:
            self._may_temper = False
            return self._temper()
        return False

    def _temper(self) -> bool:
        """Heat copies of the chains by steps until they mix quickly. False if that takes too many."""
        chains, thin = self.chains, self.chains.thin
        rungs, betas, most_work = [chains.replicas], [1.0], chains.work + self._patience / 8
        affordable = chains.affordable(self._patience / 64, len(chains) * _FEWEST_DRAWS // 2)
        chains.thin = min(max(chains.sweep, chains.mixture.turn), affordable)
        while len(betas) <= _MOST_RUNGS and chains.work < most_work:
            chains.hold_when_hot(rungs[-1][:, 0].copy(), betas[-1])
            draws, ends = chains.run(rungs[-1], _FEWEST_DRAWS // 2, betas[-1])
            rungs[-1], series = ends, self.series(draws[:, _FEWEST_DRAWS // 8 :])
            if len(betas) > 1 and rough_delays(series).max() < 8:
                chains.replicas, chains.betas = np.concatenate(rungs, axis=1), betas
                chains.sweep = chains.thin
                return True
            rungs, betas = [*rungs, ends], [*betas, next_beta(betas[-1], series[0])]
        chains.thin = thin
        return False

    def _keep_traces(self, series: Series) -> None:
        shown = [quantity for quantity in (0, self.diagnosis.worst) if np.ptp(series[quantity])]
        name = self.chains.monitor.name
        self._traces = {name(at).strip("`"): series[at, :4, -_TRACED_DRAWS:].round(4).tolist() for at in shown}

    def _complaint(self) -> str:
        chains = self.chains
        name, r_hat = chains.monitor.name(self.diagnosis.worst), max(self.diagnosis.r_hat, self.diagnosis.psrf)
        if self.diagnosis.agreed:
            sign = f"the draws of {name} are worth only {self.efficiency:.0%} as many independent ones"
        else:
            sign = f"they disagree on {name} (R-hat {r_hat:.3g})"
        advice = "give a long `--time-limit`, which lets them run on"
        if not chains.plan.connected:
            advice += ", or loosen the tightest rule, since the moves may not connect the solutions"
        verdict = f"the chains have not mixed after {chains.steps:,} steps each"
        return f"{verdict}: {sign}, so the answer may be biased; {advice}"

    def batches(self, count: int) -> Iterator[Assignments]:
        """`count` rows, the chains taking turns. The first batch is thinned until it is efficient."""
        chains, size, checked = self.chains, len(self.chains), True
        if self.warnings:
            chains.thin = min(chains.thin, chains.affordable(min(self._patience, chains.work_left()) / 4, count))
        judged = max(8 * _JUDGED_SIZE, count // 8 if self._budget.deadline == math.inf else 0)
        while count:
            brisk = int(chains.affordable(_BATCH_WORK, size) / chains.thin)
            draws = min(-(-count // size), self._most_draws, max(judged // size if checked else 1, brisk))
            draws = int(min(draws, max(1, chains.affordable(chains.work_left() / 4, size) / chains.thin)))
            batch = chains.advance(draws)
            if checked and not self.warnings and draws * size >= _FEWEST_TO_JUDGE:
                batch = self._efficient(batch)
            checked = False
            rows = batch.transpose(1, 0, 2).reshape(draws * size, -1)[:count]
            count -= len(rows)
            yield rows

    def _efficient(self, batch: Assignments) -> Assignments:
        """The batch, or a thinner one in its place."""
        chains, draws = self.chains, batch.shape[1]
        for retries in 3, 2, 1, 0:
            series = self.series(batch)
            diagnosis = diagnose(series, self._budget)
            self.efficiency = diagnosis.efficiency
            if self.efficiency < WANTED_EFFICIENCY:
                self.efficiency = against_shuffled(series, diagnosis, chains.rng, self._budget)
            hurried = chains.affordable(chains.work_left(), draws * len(chains)) < 4 * chains.thin
            if self.efficiency >= WANTED_EFFICIENCY or not retries or hurried:
                break
            chains.thin, self.burn_in = 2 * chains.thin, chains.steps
            batch = chains.advance(draws)
        # R-hat is noisy on short chains, and a short batch is no evidence against a longer round.
        if draws >= _MOST_DRAWS or self.efficiency < WANTED_EFFICIENCY:
            self.diagnosis = diagnosis
        if self.efficiency < WANTED_EFFICIENCY:
            self.warnings.append(self._complaint())
        return batch

    def details(self, rows: int) -> dict[str, Any]:
        def plain(value: float) -> float | None:
            return round(value, 4) if math.isfinite(value) else None

        chains = self.chains
        return {
            "chains": len(chains),
            "temperatures": len(chains.betas),
            "burn_in": self.burn_in,
            "thinning": math.ceil(chains.thin),
            "steps": chains.steps * len(chains),
            "r_hat": plain(self.diagnosis.r_hat),
            "psrf": plain(self.diagnosis.psrf),
            "effective_size": round(self.efficiency * rows, 1),
            "known_connected": chains.plan.connected,
            "traces": self._traces,
        }
