"""The time and memory that a question may spend."""

from __future__ import annotations

import functools
import math
import os
import time
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from xcd.dsl.errors import OutOfBudget

# Timers that count milliseconds in 32 bits take little more, so a longer limit counts as none.
LONGEST_SECONDS = 2e6
# A container sees its own group's limit here, under version 2 or 1 of cgroups.
_CONTAINER_LIMITS = Path("/sys/fs/cgroup/memory.max"), Path("/sys/fs/cgroup/memory/memory.limit_in_bytes")


@functools.cache
def _half_of_memory() -> int:
    limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    for file in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):  # There is no such file, or it says "max".
            limits.append(int(file.read_text()))
    return min(limits) // 2


@dataclass(frozen=True)
class Budget:
    """`deadline` is on the wall clock, so that it means the same in a worker process. `memory` is in bytes.

    `work` caps each search by a built-in oracle. It is in nominal seconds, which the solver counts in its own nodes or
    conflicts, so that the search ends at the same place under any load.
    """

    deadline: float = math.inf
    memory: int = field(default_factory=_half_of_memory)
    work: float = math.inf

    @property
    def seconds_left(self) -> float:
        return self.deadline - time.time()

    def at_most(self, seconds: float) -> Budget:
        """This budget, with a deadline no more than so many seconds from now."""
        return replace(self, deadline=min(self.deadline, time.time() + seconds))

    def check_time(self) -> None:
        if self.seconds_left <= 0:
            raise OutOfBudget("the time limit was reached")
