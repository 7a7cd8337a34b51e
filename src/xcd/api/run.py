"""One question's run: its seed, its budget and its workers."""

from __future__ import annotations

import math
import secrets
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from numpy.random import SeedSequence

from xcd.api.alarm import hard_limit
from xcd.api.instance import Instance
from xcd.api.memory_watch import memory_watched
from xcd.api.options import Options, in_bytes
from xcd.api.results import Result, Stop, stopped_by
from xcd.compiler.budget import LONGEST_SECONDS, Budget
from xcd.compiler.first_run import COMPILING, on_compiling
from xcd.compiler.model import GroundModel, Theta
from xcd.dsl.errors import Interrupted, OutOfBudget, XcdWarning
from xcd.engines.base import Engine, Question, Report, Settings
from xcd.engines.choose import choose
from xcd.engines.shared.executor import open_executor

# The interpreter and its libraries, which the engines do not count.
_PYTHON_BYTES = 96 << 20
# A solver stops up to this many seconds early, to have the time to report.
_EARLY_SECONDS = 1


@dataclass(frozen=True)
class Run:
    """One question's engine name, settings and seed."""

    engine: str
    settings: Settings
    seed: int
    started: float

    @property
    def out_of_time(self) -> bool:
        return self.settings.budget.seconds_left < _EARLY_SECONDS

    def randomness(self, *path: int) -> SeedSequence:
        """Different paths give independent streams."""
        return SeedSequence(self.seed, spawn_key=path)

    def choose(
        self, model: GroundModel, theta: Theta, question: Question, samples: int = 0, must_prove: bool = False
    ) -> Engine:
        if model.draws and question in ("sample", "marginals"):
            from xcd.engines.draws.engine import DrawnEngine

            return DrawnEngine(self.engine, model, self.settings, theta, samples)
        return choose(self.engine, model, self.settings, question, theta, samples, must_prove)

    def record(self, report: Report, instance: Instance, stopped: Stop | None = None) -> dict[str, Any]:
        """What `--report` saves. Each warning is also raised as an `XcdWarning`."""
        if instance.dropped is not None:
            report = instance.dropped.told(report)
        cautions = [*instance.warnings, *report.warnings]
        for caution in cautions:
            warnings.warn(caution, XcdWarning, stacklevel=4)
        record = {
            "oracle_calls": 0,
            "xors": 0,
            **report.details,
            "engine": report.engine,
            "guarantee": report.guarantee,
            "method": report.method,
            "seed": self.seed,
            "seconds": round(time.time() - self.started, 3),
            "warnings": cautions,
        }
        return record if stopped is None else {**record, "stopped": stopped}


@contextmanager
def running(options: Options) -> Iterator[Run]:
    """A run under the hard limits. If it is cut short, the result that goes with the error says why."""
    compilations: list[bool] = []
    run = None
    try:
        with (
            hard_limit(options.time_limit),
            open_run(options) as run,
            memory_watched(options.memory_limit),
            on_compiling(compilations.append),
        ):
            yield run
    except OutOfBudget as stop:
        is_late = run is not None and run.out_of_time
        stop.partial = _marked(stop.partial, "time_limit" if is_late else "budget")
        if compilations and is_late:
            stop.args = (f"{stop}; some of the time went on {COMPILING}",)
        raise
    except Interrupted as stop:
        stop.partial = _marked(stop.partial, "interrupt")
        raise


@contextmanager
def open_run(options: Options) -> Iterator[Run]:
    """Starts the clock, and holds the workers for as long as the block lasts."""
    seed = secrets.randbits(48) if options.seed is None else int(options.seed)
    started = time.time()
    is_endless = options.time_limit is None or options.time_limit >= LONGEST_SECONDS
    deadline = math.inf if is_endless else started + float(options.time_limit or 0)
    memory = Budget().memory // int(options.jobs) if options.memory_limit is None else in_bytes(options.memory_limit)
    budget = Budget(deadline, max(memory - _PYTHON_BYTES, memory // 2))
    with open_executor(int(options.jobs), options.scheduler) as executor:
        epsilon, delta = float(options.epsilon), float(options.delta)
        settings = Settings(options.backend, bool(options.reuse_cells), epsilon, delta, budget, executor)
        try:
            yield Run(options.engine, settings, seed, started)
        except MemoryError:
            raise OutOfBudget("the memory ran out") from None


def _marked(partial: object, cause: Stop) -> object:
    """A result, or a list of the best so far. An engine's own record of its work is nothing for a user."""
    if isinstance(partial, list) and partial and isinstance(partial[-1], Result):
        return [*partial[:-1], stopped_by(partial[-1], cause)]
    return stopped_by(partial, cause) if isinstance(partial, Result) else None
