"""The command line: a thin layer over the API. Each command imports what it needs, so that `--help` is quick."""

from __future__ import annotations

import atexit
import gc
import os


def main() -> None:
    # One thread makes sums come out the same on any number of cores; `--jobs` is the way to use more.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Imports and ground models make many objects and few cycles, and the last collection frees nothing of use.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    from xcd.cli.app import app
    from xcd.cli.termination import stop_on_sigterm

    stop_on_sigterm()
    app(prog_name="xcd")
