"""Choosing how many sweeps to run, and how wide. Work is counted in edges, so that a seed gives the same answer."""

from __future__ import annotations

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.random import SeedSequence

from xcd.compiler.model import Theta
from xcd.dsl.errors import OutOfBudget
from xcd.engines.base import Settings
from xcd.engines.diagram.prepared import PreparedModel
from xcd.engines.diagram.program import Program
from xcd.engines.smc.replicates import Replicates
from xcd.engines.smc.sweep import ParticleFilter, Sweep, SweepRequest

_TRIAL_WIDTH = 128
_TRIAL_SWEEPS = 5
_WIDEST = 1 << 18
_PILOT_SWEEPS = 8
_PILOT_WORK = 5e5
SWEEPS = 24
_MOST_SWEEPS = 256
# For one round of sweeps; and for a last one, when that gave next to nothing.
_USUAL_WORK = 1.2e8
_UTMOST_WORK = 6e8
# Below the first precision a round says nothing of the work that is needed; from the second it is of some use.
_MEASURABLE, _USABLE = 5, 25
# Sweeps may run side by side.
_MEMORY_SHARE = 1 / 8


@dataclass(frozen=True)
class Target:
    """The `precision` that a question needs, and how many `paths` it takes from all the sweeps together.

    Precision is the reciprocal of a variance, so it grows in proportion to the work. With `masses` it is the
    effective sample size, and otherwise that of Z's relative error.
    """

    precision: float
    masses: bool = False
    paths: int = 0

    def precision_of(self, found: Replicates) -> float:
        return found.effective_size if self.masses else 1 / max(found.error, 1e-9) ** 2


class _Round(NamedTuple):
    width: int
    sweeps: int


class SweepRunner:
    """Runs sweeps of one model under one set of params, in the order of variables that did best on trial."""

    def __init__(
        self,
        prepared: PreparedModel,
        programs: Sequence[Program],
        theta: Theta,
        settings: Settings,
        seed: SeedSequence,
        beta: float = 1.0,
    ) -> None:
        self.prepared, self._settings = prepared, settings
        # A copy, since spawning changes a seed.
        self._seed = SeedSequence(seed.entropy, spawn_key=seed.spawn_key, pool_size=seed.pool_size)
        self._work_a_second = math.inf
        filters = [ParticleFilter(prepared, program, theta, beta) for program in programs]
        self._filter, self._latest = self._best_on_trial(filters)
        self.program = self._filter.program
        self._pilot_width = self.width_for(_PILOT_WORK)

    def generator(self) -> np.random.Generator:
        return np.random.default_rng(self._seed.spawn(1)[0])

    def run(self, width: int, sweeps: int, masses: bool = False, paths: int = 0, best: bool = False) -> Replicates:
        """One round of sweeps. `paths` is for all of them together."""
        latest = self._latest[0]
        if latest.exact and width >= latest.request.width:
            sweeps = 1
        each = math.ceil(paths / sweeps)
        requests = [replace(request, masses=masses, paths=each, best=best) for request in self._requests(width, sweeps)]
        self._latest = self._timed(self._filter, requests)
        return Replicates(self._latest, [len(step.values) for step in self.program.steps])

    def rerun(self, requests: Sequence[SweepRequest]) -> list[Sweep]:
        """The same seed and width give the same sweep, to take more from."""
        return list(self._settings.executor.map(self._filter, requests)) if requests else []

    def reach(self, target: Target) -> Replicates:
        """A round that meets the target, or the best that can be afforded. Each is sized from the one before."""
        found = self.run(self._pilot_width, _PILOT_SWEEPS, target.masses, target.paths)
        # The pilot's few sweeps make a poor interval on Z, but do for samples if they are ample.
        if found.exact or (target.masses and target.precision_of(found) >= 3 * target.precision):
            return found
        size: _Round | None = self._sized_from(found, target, _usual_work(target))
        while size is not None:
            try:
                larger = self.run(size.width, size.sweeps, target.masses, target.paths)
            except OutOfBudget:
                if found.alive:
                    return found
                raise
            if larger.exact:
                return larger
            if found.alive and not larger.alive:
                return found
            found = larger
            size = self._next_round(found, target)
        return found

    def width_for(self, work: float) -> int:
        """The width at which a sweep would take about so much work, by the latest ones."""
        latest = self._latest
        growth = work / max(max(sweep.work for sweep in latest), 1)
        room = self._settings.budget.memory * _MEMORY_SHARE / max(max(sweep.peak_bytes for sweep in latest), 1)
        width = latest[0].request.width
        if not any(sweep.log_z > -math.inf for sweep in latest):
            # Sweeps that died did only part of the work.
            growth = min(growth, 16)
        return int(np.clip(width * min(max(growth, 1), room), 2, _WIDEST))

    def _next_round(self, found: Replicates, target: Target) -> _Round | None:
        """None if this round is good enough, or a much larger one cannot be afforded."""
        precision, most_work = target.precision_of(found), _usual_work(target)
        if precision >= target.precision / 2:
            return None
        if found.work > most_work / 2:
            if precision >= _USABLE:
                return None
            most_work = _UTMOST_WORK
        size = self._sized_from(found, target, most_work)
        return size if size.width * size.sweeps >= 2 * found.width * len(found.sweeps) else None

    def _sized_from(self, found: Replicates, target: Target, most_work: float) -> _Round:
        """The round that should meet the target, as far as `most_work` and half of the time left allow."""
        precision = target.precision_of(found)
        growth = max(1.3 * target.precision / precision, 1) if precision > _MEASURABLE else 30
        work = min(growth * found.work, most_work, 0.5 * self._work_a_second * self._settings.budget.seconds_left)
        width = self.width_for(work / SWEEPS)
        work_a_sweep = found.work / len(found.sweeps) * max(width / found.width, 1)
        return _Round(width, int(np.clip(work / work_a_sweep, SWEEPS, _MOST_SWEEPS)))

    def _best_on_trial(self, filters: Sequence[ParticleFilter]) -> tuple[ParticleFilter, list[Sweep]]:
        """The filter whose narrow sweeps do best, and those sweeps."""
        trials = []
        for particle_filter in filters:
            # One sweep runs in this process, so that workers are handed the look-ahead ready made.
            trials.append(self._timed(particle_filter, self._requests(_TRIAL_WIDTH, 1)))
            if trials[-1][0].exact:
                return particle_filter, trials[-1]
        if len(filters) > 1:
            for particle_filter, trial in zip(filters, trials, strict=True):
                trial += self._timed(particle_filter, self._requests(_TRIAL_WIDTH, _TRIAL_SWEEPS - 1))
        # An unbiased estimate is usually too low, and the more so the worse it is.
        upper_halves = [sorted(sweep.log_z for sweep in trial)[len(trial) // 2 :] for trial in trials]
        chosen = upper_halves.index(max(upper_halves))
        return filters[chosen], trials[chosen]

    def _requests(self, width: int, count: int) -> list[SweepRequest]:
        return [SweepRequest(width, seed) for seed in self._seed.spawn(count)]

    def _timed(self, particle_filter: ParticleFilter, requests: Sequence[SweepRequest]) -> list[Sweep]:
        """The sweeps, up to the first that is exact."""
        began, found = time.monotonic(), []
        run_all = self._settings.executor.map if len(requests) > 1 else map
        for sweep in run_all(particle_filter, requests):
            found.append(sweep)
            if sweep.exact:
                break
        self._work_a_second = (sum(sweep.work for sweep in found) + 1) / max(time.monotonic() - began, 1e-6)
        return found


def _usual_work(target: Target) -> float:
    # Samples are kept and used one by one, so they deserve more than a number does.
    return 1.5 * _USUAL_WORK if target.paths else _USUAL_WORK
