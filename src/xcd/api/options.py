"""The options that every question takes, and the run that they set up."""

from __future__ import annotations

import math
import numbers
import re
import secrets
import time
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypedDict

from numpy.random import SeedSequence

from xcd.compiler.budget import Budget
from xcd.compiler.model import GroundModel, Theta
from xcd.dsl.errors import OutOfBudget, UsageError, XcdWarning, did_you_mean
from xcd.engines.base import Engine, Question, Report, Settings
from xcd.engines.choose import choose
from xcd.engines.executor import open_executor

ENGINES = ("auto", "exact", "xor", "smc", "mcmc", "bp")


class Options(TypedDict, total=False):
    engine: str
    backend: str
    reuse_cells: bool
    epsilon: float
    delta: float
    seed: int | None
    time_limit: float | None
    memory_limit: int | str | None
    jobs: int
    scheduler: str | None


@dataclass(frozen=True)
class Run:
    """One question's engine name, settings and seed."""

    engine: str
    settings: Settings
    seed: int
    started: float

    def randomness(self, *path: int) -> SeedSequence:
        """Different paths give independent streams."""
        return SeedSequence(self.seed, spawn_key=path)

    def choose(self, model: GroundModel, theta: Theta, question: Question, samples: int = 0) -> Engine:
        return choose(self.engine, model, self.settings, question, theta, samples)

    def record(self, report: Report, more_warnings: Sequence[str] = ()) -> dict[str, Any]:
        """What `--report` saves. Each warning is also raised as an `XcdWarning`."""
        cautions = [*more_warnings, *report.warnings]
        for caution in cautions:
            warnings.warn(caution, XcdWarning, stacklevel=4)
        return {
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


@contextmanager
def running(options: Options) -> Iterator[Run]:
    """Check the options, start the clock, and hold the workers for as long as the block lasts."""
    for name in options.keys() - Options.__annotations__.keys():
        raise UsageError(f"there is no option `{name}`; {_nearest(name, list(Options.__annotations__))}")
    engine = options.get("engine", "auto")
    if engine not in ENGINES:
        raise UsageError(f"there is no engine `{engine}`; {_nearest(str(engine), ENGINES)}")
    if options.get("reuse_cells") and engine not in ("auto", "xor"):
        raise UsageError(f"only the xor engine has cells to reuse, and the engine is {engine}")
    seed = options.get("seed")
    seed = secrets.randbits(48) if seed is None else whole_number("the seed", seed, 0)
    epsilon = positive("epsilon", options.get("epsilon", Settings.epsilon))
    delta = positive("delta", options.get("delta", Settings.delta), below=1)
    jobs = whole_number("the number of jobs", options.get("jobs", 1), 1)
    started, budget = time.time(), budget_of(options)
    with open_executor(jobs, options.get("scheduler")) as executor:
        backend, reuse_cells = options.get("backend", "auto"), options.get("reuse_cells", False)
        try:
            yield Run(engine, Settings(backend, reuse_cells, epsilon, delta, budget, executor), seed, started)
        except MemoryError:
            raise OutOfBudget("the memory ran out") from None


def budget_of(options: Options) -> Budget:
    seconds, memory = options.get("time_limit"), options.get("memory_limit")
    deadline = math.inf if seconds is None else time.time() + positive("the time limit", seconds)
    return Budget(deadline) if memory is None else Budget(deadline, _bytes(memory))


def whole_number(role: str, value: object, least: int) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < least:
        raise UsageError(f"{role} must be a whole number of at least {least}, not {value!r}")
    return int(value)


def positive(role: str, value: object, below: float = math.inf) -> float:
    if not isinstance(value, numbers.Real) or not 0 < float(value) < below:
        raise UsageError(f"{role} must be above 0{f' and below {below}' if below < math.inf else ''}, not {value!r}")
    return float(value)


def _bytes(size: int | str) -> int:
    parts = re.fullmatch(r"(\d+\.?\d*)\s*(?:([KMGT])I?)?B?", str(size).strip().upper())
    if not parts or not float(parts[1]):
        raise UsageError(f"the memory limit must be a size such as 500MB or 2G, not {size!r}")
    return int(float(parts[1]) * 1024 ** " KMGT".index(parts[2] or " "))


def _nearest(word: str, known: Sequence[str]) -> str:
    return did_you_mean(word, known) or f"there are {', '.join(known)}"
