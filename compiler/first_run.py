"""Telling whoever waits that Numba has begun to compile. This imports no Numba, so that listening costs nothing."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

COMPILING = "compiling inner loops, which later runs find ready"

_listeners: ContextVar[tuple[Callable[[bool], None], ...]] = ContextVar("listeners", default=())


@contextmanager
def on_compiling(listener: Callable[[bool], None]) -> Iterator[None]:
    """In this block, `listener` gets True as a loop that is not cached starts to compile, and False as it ends."""
    before = _listeners.set((*_listeners.get(), listener))
    try:
        yield
    finally:
        _listeners.reset(before)


def announce_compiling(is_under_way: bool) -> None:
    for listener in _listeners.get():
        listener(is_under_way)
