"""What every command shares: groups of flags, and errors as messages with an exit status."""

from __future__ import annotations

import dataclasses
import inspect
import os
import sys
import warnings
from collections.abc import Callable
from typing import Any

import typer

from xcd.dsl.errors import DataWarning, NoSolution, OutOfBudget, UsageError, XcdError, XcdWarning

_STATUS = {UsageError: 2, NoSolution: 3, OutOfBudget: 4}


def command(function: Callable[..., None]) -> Callable[..., None]:
    """`function` as Typer takes it: a parameter whose type is a dataclass becomes that class's fields."""
    own = inspect.signature(function, eval_str=True).parameters.values()
    groups: dict[str, Any] = {p.name: p.annotation for p in own if dataclasses.is_dataclass(p.annotation)}

    def run(**given: Any) -> None:
        for name, group in groups.items():
            given[name] = group(**{field.name: given.pop(field.name) for field in dataclasses.fields(group)})
        raise typer.Exit(_status(lambda: function(**given)))

    flat = [p for p in own if p.name not in groups]
    flat += [p for group in groups.values() for p in inspect.signature(group, eval_str=True).parameters.values()]
    # Arguments keep the order of the function's parameters, so MODEL comes first.
    flat.sort(key=lambda p: p.name != "model")
    run.__signature__ = inspect.Signature([p.replace(kind=p.KEYWORD_ONLY) for p in flat])  # type: ignore[attr-defined]
    run.__annotations__ = {p.name: p.annotation for p in flat}
    run.__doc__ = function.__doc__
    return run


def _status(work: Callable[[], None]) -> int:
    try:
        with warnings.catch_warnings():
            # Results carry their warnings, and the commands print those.
            warnings.simplefilter("ignore", XcdWarning)
            warnings.simplefilter("default", DataWarning)
            warnings.showwarning = lambda message, *_: print(f"warning: {message}", file=sys.stderr)
            work()
        sys.stdout.flush()
    except XcdError as error:
        print(f"error: {error}", file=sys.stderr)
        return _STATUS.get(type(error), 1)
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
        return 130
    except BrokenPipeError:
        # The reader, such as `head`, has what it wanted; Python would flush once more on leaving.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    return 0
