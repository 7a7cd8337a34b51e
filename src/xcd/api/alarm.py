"""The hard time limit. Engines stop by themselves, with their best answer; this is for a step that overruns."""

from __future__ import annotations

import signal
import sys
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from types import FrameType

from xcd.compiler.budget import LONGEST_SECONDS
from xcd.dsl.errors import OutOfBudget

_GRACE_SECONDS = 1.2
_held = ContextVar("held", default=False)


@contextmanager
def hard_limit(seconds: float | None) -> Iterator[None]:
    """Raises `OutOfBudget` wherever the block is, a little after `seconds`.

    Only the main thread gets signals, and an alarm that is in use is left to its owner; then this does nothing.
    """
    if seconds is None or seconds >= LONGEST_SECONDS or not _alarm_is_free():
        yield
        return
    imports_at_start = _imports_under_way(sys._getframe())

    def ring(_: int, frame: FrameType | None) -> None:
        # A library that is half imported would stay broken, so that waits for a later ring.
        if _imports_under_way(frame) <= imports_at_start and not _held.get() and not _is_in_llvm(frame):
            # What was finished has to be decoded before the next ring.
            signal.setitimer(signal.ITIMER_REAL, _GRACE_SECONDS, _GRACE_SECONDS / 4)
            raise OutOfBudget("the time limit was reached")

    before = signal.signal(signal.SIGALRM, ring)
    try:
        signal.setitimer(signal.ITIMER_REAL, max(seconds, 0) + _GRACE_SECONDS, _GRACE_SECONDS / 4)
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)


@contextmanager
def held_back() -> Iterator[None]:
    """The alarm waits for the end of the block, which finishes an answer."""
    before = _held.set(True)
    try:
        yield
    finally:
        _held.reset(before)


def _alarm_is_free() -> bool:
    if threading.current_thread() is not threading.main_thread():
        return False
    unhandled = signal.getsignal(signal.SIGALRM) in (signal.SIG_DFL, signal.SIG_IGN)
    return unhandled and signal.getitimer(signal.ITIMER_REAL)[0] == 0


def _is_in_llvm(frame: FrameType | None) -> bool:
    """LLVM calls back into Python as Numba compiles. An error raised there is swallowed, and breaks the compilation."""
    return any(
        caller.f_globals.get("__name__", "").startswith("llvmlite.binding") for caller, _ in traceback.walk_stack(frame)
    )


def _imports_under_way(frame: FrameType | None) -> int:
    return sum(caller.f_code.co_filename.startswith("<frozen importlib") for caller, _ in traceback.walk_stack(frame))
