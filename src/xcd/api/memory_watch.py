"""The hard memory limit. Engines estimate what they will take; this watches what the process does take."""

from __future__ import annotations

import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

from xcd.api.alarm import can_ring, imports_under_way, is_free, runs_within
from xcd.api.options import in_bytes
from xcd.compiler.budget import Budget
from xcd.dsl.errors import OutOfBudget

_SECONDS_BETWEEN_LOOKS = 0.02
# Any question takes some memory that no estimate counts, so a tiny limit steers the engines and stops nothing here.
_LEAST_BYTES = 64 << 20


class _Watch:
    """A signal handler that adds up how the process grows. Libraries that load or compile are not counted."""

    def __init__(self, limit: int) -> None:
        self.limit, self.has_stopped = limit, False
        self._imports_at_start = imports_under_way(sys._getframe())
        self._resident: int | None = None
        self._growth = 0

    def __call__(self, _: int, frame: FrameType | None) -> None:
        if imports_under_way(frame) > self._imports_at_start or runs_within(frame, "numba."):
            self._resident = None
            return
        import psutil

        resident = psutil.Process().memory_info().rss
        self._growth += resident - (self._resident or resident)
        self._resident = resident
        if self._growth > max(self.limit, _LEAST_BYTES) and can_ring() and not self.has_stopped:
            self.has_stopped = True
            # As Ctrl-C does, this keeps what was finished, and no engine goes on from a step that was cut short.
            raise KeyboardInterrupt


@contextmanager
def memory_watched(limit: int | str | None) -> Iterator[None]:
    """Raises `OutOfBudget` wherever the block is, once the process has grown by more than `limit`.

    A block within another shares its count. Only the main thread gets signals, so in others this does nothing.
    """
    with _watching(Budget().memory if limit is None else in_bytes(limit)) as watch:
        try:
            yield
        except KeyboardInterrupt as stop:
            if watch is None or not watch.has_stopped:
                raise
            cause = f"the memory limit of {watch.limit / 2**20:,.0f} MB was reached"
            raise OutOfBudget(cause, getattr(stop, "partial", None)) from None


@contextmanager
def _watching(limit: int) -> Iterator[_Watch | None]:
    if not is_free(signal.SIGVTALRM, signal.ITIMER_VIRTUAL):
        outer = signal.getsignal(signal.SIGVTALRM)
        yield outer if isinstance(outer, _Watch) else None
        return
    watch = _Watch(limit)
    before = signal.signal(signal.SIGVTALRM, watch)
    try:
        # This clock runs only while the process computes, so it wakes none that waits.
        signal.setitimer(signal.ITIMER_VIRTUAL, _SECONDS_BETWEEN_LOOKS, _SECONDS_BETWEEN_LOOKS)
        yield watch
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, signal.SIG_IGN)  # This drops a pending signal, which would end the process.
        signal.signal(signal.SIGVTALRM, before)
