"""Choosing how many sweeps to run, and how wide. Work is counted in edges, so that a seed gives the same answer."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from numpy.random import SeedSequence

from xcd.compiler.model import Theta
from xcd.dsl.errors import OutOfBudget
from xcd.engines.base import Settings
from xcd.engines.diagram.problem import Problem
from xcd.engines.diagram.program import Program
from xcd.engines.smc.pool import Pool
from xcd.engines.smc.sweep import Errand, Findings, Sweeper

_FIRST_WIDTH = 128
_WIDEST = 1 << 18
_PILOT_SWEEPS = 8
_PILOT_WORK = 5e5
SWEEPS = 24
_MOST_SWEEPS = 256
# For one round of sweeps; and for a last one, when that gave next to nothing.
_USUAL_WORK = 1.2e8
_UTMOST_WORK = 6e8
# Sweeps may run side by side.
_MEMORY_SHARE = 1 / 8


class Campaign:
    """Sweeps of one model under one set of params, in the order of variables that did best on trial."""

    def __init__(
        self,
        problem: Problem,
        programs: Sequence[Program],
        theta: Theta,
        settings: Settings,
        seed: SeedSequence,
        coldness: float = 1.0,
    ) -> None:
        self.problem, self._settings = problem, settings
        # A copy, since spawning changes a seed.
        self._seed = SeedSequence(seed.entropy, spawn_key=seed.spawn_key, pool_size=seed.pool_size)
        self._rate = math.inf
        sweepers, trials = [Sweeper(problem, program, theta, coldness) for program in programs], []
        for sweeper in sweepers:
            # The first runs here, so that workers are handed its look-ahead ready made.
            trials.append(self._timed(sweeper, self._errands(_FIRST_WIDTH, 1)))
            if trials[-1][0].whole:
                break
        else:
            for sweeper, trial in zip(sweepers, trials, strict=True) if len(programs) > 1 else ():
                trial += self._timed(sweeper, self._errands(_FIRST_WIDTH, 4))
        # An unbiased estimate is usually too low, and the more so the worse it is.
        merits = [(trial[0].whole, sorted(sweep.log_z for sweep in trial)[len(trial) // 2 :]) for trial in trials]
        chosen = merits.index(max(merits))
        self._sweeper, self.program = sweepers[chosen], programs[chosen]
        self._latest = trials[chosen]
        self._pilot_width = self.width_for(_PILOT_WORK)

    def generator(self) -> np.random.Generator:
        return np.random.default_rng(self._seed.spawn(1)[0])

    def run(self, width: int, sweeps: int, masses: bool = False, paths: int = 0, best: bool = False) -> Pool:
        """`paths` is for all the sweeps together."""
        latest = self._latest[0]
        sweeps = 1 if latest.whole and width >= latest.errand.width else sweeps
        errands = self._errands(width, sweeps)
        errands = [replace(errand, masses=masses, paths=math.ceil(paths / sweeps), best=best) for errand in errands]
        self._latest = self._timed(self._sweeper, errands)
        return Pool(self._latest, [len(step.values) for step in self.program.steps])

    def again(self, errands: Sequence[Errand]) -> list[Findings]:
        """The same seed and width give the same sweep, to take more from."""
        return list(self._settings.executor.map(self._sweeper, errands)) if errands else []

    def until(self, worth: Callable[[Pool], float], target: float, masses: bool = False, paths: int = 0) -> Pool:
        """Rounds of growing size, each planned from the one before and then used alone.

        `worth` is taken to grow in proportion to the work, as the reciprocal of a variance does.
        """
        pool = self.run(self._pilot_width, _PILOT_SWEEPS, masses, paths)
        # Samples are kept and used one by one, so they deserve more than a number does.
        usual = 1.5 * _USUAL_WORK if paths else _USUAL_WORK
        limit, planned = usual, False
        while not pool.exact:
            spent, value = sum(sweep.work for sweep in pool.sweeps), worth(pool)
            # The pilot's few sweeps make a poor interval, but do for samples if they are ample.
            if value >= (target / 2 if planned else 3 * target if masses else math.inf):
                break
            if planned and spent > usual / 2:
                if value >= min(target / 2, 25):
                    break
                limit = _UTMOST_WORK
            wanted = spent * max(1.3 * target / value, 1) if value > 5 else 30 * spent
            work = min(wanted, limit, 0.5 * self._rate * self._settings.budget.seconds_left)
            width = self.width_for(work / SWEEPS)
            each = spent / len(pool.sweeps) * max(width / pool.width, 1)
            sweeps = int(np.clip(work / each, SWEEPS, _MOST_SWEEPS))
            if planned and width * sweeps < 2 * pool.width * len(pool.sweeps):
                break
            try:
                wider = self.run(width, sweeps, masses, paths)
            except OutOfBudget:
                if not pool.alive or len(pool.sweeps) < _PILOT_SWEEPS:
                    raise
                break
            pool, planned = wider if wider.alive or wider.exact or not pool.alive else pool, True
            if pool is not wider:
                break
        return pool

    def width_for(self, work: float) -> int:
        """The width at which a sweep would take about so much work, by the latest ones."""
        latest = self._latest
        growth = work / max(max(sweep.work for sweep in latest), 1)
        room = self._settings.budget.memory * _MEMORY_SHARE / max(max(sweep.peak_bytes for sweep in latest), 1)
        width = latest[0].errand.width
        if not any(sweep.log_z > -math.inf for sweep in latest):
            # Sweeps that died did only part of the work.
            growth = min(growth, 16)
        return int(np.clip(width * min(max(growth, 1), room), 2, _WIDEST))

    def _errands(self, width: int, count: int) -> list[Errand]:
        return [Errand(width, seed) for seed in self._seed.spawn(count)]

    def _timed(self, sweeper: Sweeper, errands: Sequence[Errand]) -> list[Findings]:
        began, found = time.monotonic(), []
        for sweep in self._settings.executor.map(sweeper, errands) if len(errands) > 1 else map(sweeper, errands):
            found.append(sweep)
            if sweep.whole:
                break
        self._rate = (sum(sweep.work for sweep in found) + 1) / max(time.monotonic() - began, 1e-6)
        return found
