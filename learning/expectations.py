"""An engine for each part of the likelihood, compiled once and asked again under new params."""

from __future__ import annotations

import math
import pickle
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.random import SeedSequence

from xcd.compiler.model import Theta
from xcd.dsl.errors import DataError, NoSolution, OutOfBudget
from xcd.engines.base import Draws, Engine, Moments, Report, Settings
from xcd.engines.choose import choose
from xcd.engines.shared.executor import InProcess
from xcd.engines.shared.reports import merged
from xcd.learning.cases import Part
from xcd.learning.pool import weights_of
from xcd.learning.segments import Floats

_COPIES_OF_MEANS = 4

# In a worker process: the engines of the fit that it last worked for.
_kept: dict[str, dict[int, Engine]] = {}


def substream(seed: SeedSequence, *path: int) -> SeedSequence:
    """A stream named by `path`, so that a resumed run meets the same randomness."""
    return SeedSequence(seed.entropy, spawn_key=(*seed.spawn_key, *path))


def sample_counts(sizes: Floats) -> list[int]:
    """Whole numbers of samples. A part that is taken away from the likelihood has a negative size."""
    return [math.ceil(abs(size) - 1e-9) for size in sizes]


@contextmanager
def blaming(part: Part) -> Iterator[None]:
    """A part with no solution is the fault of the example that it was made for."""
    try:
        yield
    except NoSolution:
        if part.place is None:
            raise
        raise DataError(f"{part.place}: no solution of the model's constraints agrees with this example") from None


class Baseline(NamedTuple):
    """A sampler that XOR-CD is held against: what `--baseline` and the report call it, and its engine."""

    name: str
    title: str
    engine: str


class Expectations:
    """A source of each part's expected features. `report` describes the latest, once the engines have been `asked`."""

    report: Report

    def __init__(
        self,
        parts: Sequence[Part],
        settings: Settings,
        open_engine: Callable[[Part], Engine] | None,
        baseline: Baseline | None = None,
    ) -> None:
        self.parts, self.settings, self.baseline = parts, settings, baseline
        self.engines: list[Engine] = []
        self.drawn = self.dropped = self.oracle_calls = self.evaluations = 0
        self.asked = False
        self._latest: tuple[Theta, Floats, Floats] | None = None
        if _COPIES_OF_MEANS * len(parts) * parts[0].model.start.nbytes > settings.budget.memory:
            raise OutOfBudget(f"the expected features of {len(parts):,} distinct models do not fit in the memory limit")
        if open_engine is None:
            return
        for part in parts:
            settings.budget.check_time()
            with blaming(part):
                self.engines.append(open_engine(part))

    def exact(self, theta: Theta) -> bool:
        """Whether every engine has exact moments."""
        found = []
        for moments in self._local_moments(theta):
            if moments is None:
                return False
            found.append(moments)
        self._keep(theta, found)
        return True

    def moments(self, theta: Theta) -> tuple[Floats, Floats]:
        """Each part's log Z, and a row of its expected features. Only after `exact` has said yes."""
        if self._latest is None or not np.array_equal(self._latest[0], theta):
            executor = self.settings.executor
            if isinstance(executor, InProcess) or len(self.parts) == 1:
                found = self._local_moments(theta)
            else:
                work = _RemoteMoments(self._token, replace(self.settings, executor=InProcess()), theta)
                found = executor.map(work, self._packed)
            self._keep(theta, [moments for moments in found if moments])
        assert self._latest is not None
        return self._latest[1:]

    def draw(self, theta: Theta, counts: Sequence[int], seed: SeedSequence) -> list[Draws | None]:
        """Weighted samples of each part. Engines may keep state, so they stay here and spread their own work."""
        batches: list[Draws | None] = []
        for at, (part, engine, count) in enumerate(zip(self.parts, self.engines, counts, strict=True)):
            self.settings.budget.check_time()
            with blaming(part):
                batches.append(engine.weighted_sample(theta, count, substream(seed, at)) if count else None)
        found = [batch for batch in batches if batch]
        self.drawn += sum(len(batch.rows) for batch in found)
        self.dropped += sum(batch.report.details.get("dropped", 0) for batch in found)
        self.oracle_calls += sum(batch.report.details.get("oracle_calls", 0) for batch in found)
        self.report, self.asked = merged([batch.report for batch in found]), True
        return batches

    def draw_independently(self, theta: Theta, count: int, seed: SeedSequence) -> Draws:
        """Samples of the first part as `sample` gives them, diagnosed and all."""
        batches = list(self.engines[0].sample(theta, count, seed))
        self.drawn, self.report, self.asked = self.drawn + count, batches[-1].report, True
        return Draws(np.concatenate([batch.rows for batch in batches]), self.report)

    def estimate(self, theta: Theta, sizes: Floats, seed: SeedSequence, means: Floats) -> bool:
        """Fills in the means of the parts whose size is not 0, and says whether each of those gave a valid sample."""
        usable = True
        for at, draws in enumerate(self.draw(theta, sample_counts(sizes), seed)):
            if draws and len(draws.rows):
                means[at] = weights_of(draws) @ self.parts[at].model.features(draws.rows)
            elif draws:
                usable = False
        return usable

    def _local_moments(self, theta: Theta) -> Iterator[Moments | None]:
        for part, engine in zip(self.parts, self.engines, strict=True):
            self.settings.budget.check_time()
            with blaming(part):
                moments = engine.moments(theta)
                if moments and moments.log_z == -np.inf:
                    raise NoSolution("the model has no solution")
            yield moments

    def _keep(self, theta: Theta, found: Sequence[Moments]) -> None:
        self.report, self.asked = merged([moments.report for moments in found]), True
        self.evaluations += 1
        self._latest = theta.copy(), np.array([m.log_z for m in found]), np.array([m.features for m in found])

    @cached_property
    def _token(self) -> str:
        return uuid.uuid4().hex

    @cached_property
    def _packed(self) -> list[tuple[int, bytes]]:
        """The models as bytes, which cost little to send again to a worker that already has their engines."""
        return [(at, pickle.dumps(part.model)) for at, part in enumerate(self.parts)]


def open_engines(engine: str, parts: Sequence[Part], settings: Settings, start: Theta) -> Expectations:
    """Expectations from the engine of this name."""
    return Expectations(parts, settings, lambda part: choose(engine, part.model, settings, "learn", start))


@dataclass(frozen=True)
class _RemoteMoments:
    token: str
    settings: Settings
    theta: Theta

    def __call__(self, task: tuple[int, bytes]) -> Moments | None:
        at, model = task
        if self.token not in _kept:
            _kept.clear()
        engines = _kept.setdefault(self.token, {})
        if at not in engines:
            engines[at] = choose("exact", pickle.loads(model), self.settings, "learn", self.theta)
        return engines[at].moments(self.theta)
