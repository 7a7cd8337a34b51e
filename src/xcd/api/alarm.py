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
    if seconds is None or seconds >= LONGEST_SECONDS or not is_free(signal.SIGALRM, signal.ITIMER_REAL):
        yield
        return
    imports_at_start = imports_under_way(sys._getframe())

    def ring(_: int, frame: FrameType | None) -> None:
        # A library that is half imported would stay broken, and LLVM swallows an error in a call back into Python.
        if imports_under_way(frame) <= imports_at_start and can_ring() and not runs_within(frame, "llvmlite.binding"):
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


def can_ring() -> bool:
    return not _held.get()


def is_free(number: signal.Signals, timer: int) -> bool:
    """Whether this thread can use a timer and its signal."""
    if threading.current_thread() is not threading.main_thread():
        return False
    return signal.getsignal(number) in (signal.SIG_DFL, signal.SIG_IGN) and signal.getitimer(timer)[0] == 0


def runs_within(frame: FrameType | None, package: str) -> bool:
    return any(caller.f_globals.get("__name__", "").startswith(package) for caller, _ in traceback.walk_stack(frame))


def imports_under_way(frame: FrameType | None) -> int:
    return sum(caller.f_code.co_filename.startswith("<frozen importlib") for caller, _ in traceback.walk_stack(frame))
