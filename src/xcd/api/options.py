"""The options that every question takes. The command line reads their defaults, so this imports nothing heavy."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import TYPE_CHECKING, Any

from xcd.api.arguments import expect, one_of, positive, whole_number
from xcd.dsl.errors import UsageError

if TYPE_CHECKING:
    from xcd.backends.protocol import Backend

# It is shared out among parts and rounds, and each share must still be a double.
_LEAST_DELTA = 1e-200
_MOST_BYTES = 1 << 60


@dataclass(frozen=True)
class Options:
    """Checked when it is made."""

    engine: str = "auto"
    backend: str | Backend = "auto"
    reuse_cells: bool = False
    epsilon: float = 0.8
    delta: float = 0.05
    seed: int | None = None
    time_limit: float | None = None
    memory_limit: int | str | None = None
    jobs: int = 1
    scheduler: str | None = None

    def __post_init__(self) -> None:
        from xcd.engines.choose import NAMES

        one_of("engine", self.engine, NAMES)
        if not callable(self.backend):
            expect("the backend", self.backend, str, "a name, or a callable that takes `(model, bits)`")
        if self.reuse_cells not in (None, False, True):
            raise UsageError(f"reuse_cells must be True or False, not {self.reuse_cells!r}")
        if self.reuse_cells and self.engine not in ("auto", "xor"):
            raise UsageError(f"only the xor engine has cells to reuse, and the engine is {self.engine}")
        if self.seed is not None:
            whole_number("the seed", self.seed, 0)
        positive("epsilon", self.epsilon)
        if positive("delta", self.delta, below=1) < _LEAST_DELTA:
            raise UsageError(f"delta must be at least {_LEAST_DELTA}, not {self.delta!r}")
        whole_number("the number of jobs", self.jobs, 1)
        if self.time_limit is not None:
            positive("the time limit", self.time_limit)
        if self.memory_limit is not None:
            in_bytes(self.memory_limit)

    @staticmethod
    def of(keywords: Mapping[str, Any]) -> Options:
        for name in keywords:
            one_of("option", name, OPTION_NAMES)
        return Options(**keywords)

    def after(self, seconds: float) -> Options:
        """These options, with time that has been spent taken off the limit."""
        return self if self.time_limit is None else replace(self, time_limit=max(1e-9, self.time_limit - seconds))


OPTION_NAMES = tuple(field.name for field in fields(Options))


def in_bytes(size: int | str) -> int:
    """A size such as `2GB`, in which the units are binary."""
    parts = re.fullmatch(r"(\d+\.?\d*)\s*(?:([KMGT])I?)?B?", str(size).strip().upper())
    if not parts or not float(parts[1]):
        raise UsageError(f"the memory limit must be a size such as 500MB or 2G, not {size!r}")
    return int(min(float(parts[1]) * 1024 ** " KMGT".index(parts[2] or " "), _MOST_BYTES))
