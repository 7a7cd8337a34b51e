"""SIGTERM does what Ctrl-C does."""

from __future__ import annotations

import os
import signal
import threading
from types import FrameType

_PATIENCE_SECONDS = 0.2

received = threading.Event()
_forwarded = threading.Event()


def stop_on_sigterm() -> None:
    """Python runs a handler only between its own steps. A solver in C heeds SIGINT alone, so a thread sends it that."""
    reading, writing = os.pipe()
    os.set_blocking(writing, False)
    signal.set_wakeup_fd(writing, warn_on_full_buffer=False)
    signal.signal(signal.SIGTERM, _interrupt)
    threading.Thread(target=_forward, args=(reading,), daemon=True).start()


def _interrupt(_: int, frame: FrameType | None) -> None:
    # `timeout` signals twice, and a second interrupt would cut short the writing of what was finished.
    if not received.is_set():
        received.set()
        if not _forwarded.is_set() or signal.getsignal(signal.SIGINT) is signal.SIG_IGN:
            raise KeyboardInterrupt


def _forward(reading: int) -> None:
    while signal.SIGTERM not in os.read(reading, 64):
        pass
    if not received.wait(_PATIENCE_SECONDS):
        _forwarded.set()
        os.kill(os.getpid(), signal.SIGINT)
