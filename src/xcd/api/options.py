"""The options that every question takes, and the run that they set up."""

from __future__ import annotations

import math
import numbers
import os
import re
import secrets
import time
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from types import UnionType
from typing import Any, TypedDict

from numpy.random import SeedSequence

from xcd.compiler.budget import Budget
from xcd.compiler.model import GroundModel, Theta
from xcd.dsl.errors import OutOfBudget, UsageError, XcdWarning, did_you_mean
from xcd.dsl.text import PathLike
from xcd.engines.base import Engine, Question, Report, Settings
from xcd.engines.choose import NAMES, choose
from xcd.engines.shared.executor import open_executor

# The interpreter and its libraries, which the engines do not count.
_PYTHON_BYTES = 96 << 20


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


class QuestionOptions(Options, total=False):
    params: PathLike | Mapping[str, Any]
    given: str | Sequence[str]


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
    if engine not in NAMES:
        raise UsageError(f"there is no engine `{engine}`; {_nearest(str(engine), NAMES)}")
    expect("the backend", options.get("backend", ""), str, "a name")
    if options.get("reuse_cells") not in (None, False, True):
        raise UsageError(f"reuse_cells must be True or False, not {options['reuse_cells']!r}")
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
    limit = Budget().memory if memory is None else _bytes(memory)
    return Budget(deadline, max(limit - _PYTHON_BYTES, limit // 2))


def whole_number(role: str, value: object, least: int) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < least:
        raise UsageError(f"{role} must be a whole number of at least {least}, not {value!r}")
    return int(value)


def expect(role: str, value: object, kind: type | UnionType, wanted: str) -> None:
    """Refuses an argument of the wrong type."""
    if not isinstance(value, kind):
        raise UsageError(
            f"{role} must be {wanted}, not {'None' if value is None else f'of type {type(value).__name__}'}"
        )


def expect_path(path: object) -> None:
    expect("the path", path, str | os.PathLike, "text or a `pathlib.Path`")


def texts(role: str, value: Any, example: str) -> list[str]:
    """One text, or each of several. A mapping's keys are not taken for them."""
    several = isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping)
    found = list(value) if several else [] if value is None else [value]
    for text in found:
        expect(role, text, str, f"text, such as {example!r}")
    return found


def positive(role: str, value: object, below: float = math.inf) -> float:
    if not isinstance(value, numbers.Real) or not 0 < float(value) < below:
        raise UsageError(
            f"{role} must be above 0 and {f'below {below}' if below < math.inf else 'finite'}, not {value!r}"
        )
    return float(value)


def _bytes(size: int | str) -> int:
    parts = re.fullmatch(r"(\d+\.?\d*)\s*(?:([KMGT])I?)?B?", str(size).strip().upper())
    if not parts or not float(parts[1]):
        raise UsageError(f"the memory limit must be a size such as 500MB or 2G, not {size!r}")
    return int(float(parts[1]) * 1024 ** " KMGT".index(parts[2] or " "))


def _nearest(word: str, known: Sequence[str]) -> str:
    return did_you_mean(word, known) or f"there are {', '.join(known)}"
