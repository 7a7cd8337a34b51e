"""Pausing Python's garbage collector while a large model is built."""

from __future__ import annotations

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_MANY_OBJECTS = 100_000


@contextmanager
def collector_paused() -> Iterator[None]:
    """Nodes form no cycles, so each collection would walk millions of them and free nothing."""
    collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if collecting:
            if gc.get_count()[0] > _MANY_OBJECTS and not gc.get_freeze_count():
                # This moves everything to the oldest generation, and so spares a walk through each younger one.
                gc.freeze()
                gc.unfreeze()
            gc.enable()
