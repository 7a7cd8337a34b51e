"""A command whose errors become a message and an exit status."""

from __future__ import annotations

import io
import os
import sys
import warnings
from collections.abc import Callable

import click

from xcd.cli import termination
from xcd.dsl.errors import DataWarning, NoSolution, OutOfBudget, UsageError, XcdError, XcdWarning

_STATUS = {UsageError: 2, NoSolution: 3, OutOfBudget: 4}


class Command(click.Command):
    def invoke(self, ctx: click.Context) -> None:
        invoke = super().invoke
        sys.exit(_status(lambda: invoke(ctx)))


def _status(work: Callable[[], None]) -> int:
    sys.stderr = sys.stderr or io.StringIO()  # The shell may have closed it.
    try:
        if sys.stdout is None:
            raise UsageError("standard output is closed; to discard it, redirect it to /dev/null")
        with warnings.catch_warnings():
            # Results carry their warnings, and the commands print those.
            warnings.simplefilter("ignore", XcdWarning)
            warnings.simplefilter("default", DataWarning)
            warnings.showwarning = lambda message, *_: print(f"warning: {message}", file=sys.stderr)
            work()
        sys.stdout.flush()
    except XcdError as error:
        print(f"error: {error}", file=sys.stderr)
        return next((status for kind, status in _STATUS.items() if isinstance(error, kind)), 1)
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
        return 143 if termination.received.is_set() else 130
    except OSError as error:
        # A broken pipe is no fault: the reader, such as `head`, has what it wanted.
        failed = not isinstance(error, BrokenPipeError)
        if failed:
            print(f"error: {error.filename or 'cannot go on'}: {error.strerror or error}", file=sys.stderr)
        try:
            sys.stdout.flush()
        except OSError:  # Python would flush once more on leaving.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return int(failed)
    return 0
