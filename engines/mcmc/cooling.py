"""The chains' moves, cooled: a local search for the best solution."""

from __future__ import annotations

import math
from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

from xcd.dsl.errors import OutOfBudget
from xcd.engines.mcmc.chain_model import Rows
from xcd.engines.mcmc.chains import Chains

_STAGES, _DRAWS = 32, 8
_STAGES_A_TUNING = 8
_FIRST_WORK, _FIRST_CHAINS = 2e7, 2
_SEARCH_WORK = 2e8
_WORK_A_SECOND = 5e7
# Under a time limit the search ends once so many ever longer runs have found nothing better.
_IDLE_RUNS = 3
# With no limit, moves that connect the solutions are done when a run of this much work does not pay: it ends no better
# than a shorter one, or at the best score again.
_TELLING_WORK = 5e7
# A run is spent between the temperatures at which the first one had made these shares of its whole gain.
_HOT, _COLD = 0.5, 0.998


class Cooling:
    """Simulated annealing. `best` are the best solutions that each chain has seen, and `tops` their scores."""

    def __init__(self, chains: Chains) -> None:
        self._chains = chains
        self.best, self.tops = chains.rows.copy(), chains.scores(chains.rows)
        # The best score in the last stage that was run.
        self.reached = -math.inf

    def full_range(self) -> NDArray[np.float64]:
        """Inverse temperatures from where the score hardly matters to where nothing moves."""
        chains = self._chains
        root, chains.thin = math.sqrt(max(1, len(chains.plan.problem.free))), chains.sweep
        # Scores differ by about the root of the number of variables times what one move changes.
        spread = chains.scores(chains.run(chains.rows[:_FIRST_CHAINS, None], _DRAWS, 0.0)[0]).std()
        return np.asarray(np.geomspace(0.1, 300, _STAGES) * root / (spread or root))

    def run(self, betas: NDArray[np.float64], work: float, count: int, tuned: bool = True) -> NDArray[np.float64]:
        """Cool the first `count` chains. Returns the mean score at each stage.

        Unless penalties are `tuned` on the way, excursions may cease to come back, and the run ends with its work.
        """
        chains, means, most_work = self._chains, [], self._chains.work + 2 * work
        for stage, beta in enumerate(betas.tolist()):
            if not tuned and chains.work > most_work:
                break
            if tuned and stage % _STAGES_A_TUNING == 0:
                chains.touch_up(beta)
            chains.thin = chains.affordable(work, len(betas) * _DRAWS * count)
            before = chains.work
            draws, chains.replicas[:count] = chains.run(chains.replicas[:count], _DRAWS, beta)
            chains.step_work = max(1.0, (chains.work - before) / (chains.thin * _DRAWS * count))
            chains.steps += round(chains.thin) * _DRAWS
            scores = chains.scores(draws)
            for chain in np.flatnonzero(scores.max(axis=1) > self.tops[:count]):
                self.best[chain], self.tops[chain] = draws[chain, scores[chain].argmax()], scores[chain].max()
            means.append(scores.mean())
            self.reached = float(scores.max())
        return np.array(means)


def best_solution(chains: Chains) -> Rows:
    """The best that is seen in ever longer runs. When time is up, the best so far is as much an answer."""
    cooling, budget = Cooling(chains), chains.settings.budget
    with suppress(OutOfBudget):
        if chains.weights.any() and chains.plan.problem.free:
            _search(chains, cooling, budget.seconds_left < math.inf)
    return np.asarray(cooling.best[cooling.tops.argmax()])


def _search(chains: Chains, cooling: Cooling, is_timed: bool) -> None:
    allowed = chains.settings.budget.work * _WORK_A_SECOND
    patience = min(allowed if allowed < math.inf else _SEARCH_WORK, 1e5 * len(chains.plan.problem.free) ** 2)
    betas, work, idle = cooling.full_range(), min(_FIRST_WORK, patience / 4), 0
    chains.add_further_moves(float(betas[len(betas) // 3]))
    gains = np.maximum.accumulate(cooling.run(betas, work, _FIRST_CHAINS))
    hot, cold = betas[np.searchsorted(gains, gains[0] + np.array([_HOT, _COLD]) * (gains[-1] - gains[0]))]
    frozen, betas = betas[-1], np.geomspace(hot / 1.5, 1.5 * cold, _STAGES)
    if chains.plan.connected:
        # A quench takes out the last of the heat. Excursions might not come back from so sudden a one.
        betas[-1] = max(betas[-1], frozen)
    best_end = -math.inf
    while chains.work < patience or (is_timed and idle < _IDLE_RUNS):
        top, began, before = cooling.tops.max(), chains.settings.budget.seconds_left, chains.work
        cooling.run(betas, work, 1)
        idle = 0 if cooling.tops.max() > top else idle + 1
        is_vain = cooling.reached <= best_end or math.isclose(cooling.reached, top)
        if is_vain and work >= _TELLING_WORK and chains.plan.connected and not is_timed:
            return
        best_end = max(best_end, cooling.reached)
        left = chains.settings.budget.seconds_left
        # A run that is cut short never gets cold, so the last one is fitted to the time.
        pace = (chains.work - before) / max(began - left, 1e-3) if is_timed else 0.0
        fitting = 0.9 * left * pace if is_timed else max(patience - chains.work, work)
        work = fitting if fitting < 6 * work else 3 * work
