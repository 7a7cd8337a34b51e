"""Commands from annotated functions, with errors as messages and an exit status.

Typer does the first half too, but its imports alone would take half of the time in which `xcd check` answers.
"""

from __future__ import annotations

import dataclasses
import inspect
import io
import os
import sys
import warnings
from collections.abc import Callable
from typing import Any, get_args, get_origin

import click

from xcd.dsl.errors import DataWarning, NoSolution, OutOfBudget, UsageError, XcdError, XcdWarning

_STATUS = {UsageError: 2, NoSolution: 3, OutOfBudget: 4}


class Option:
    """Marks a parameter as a flag, which is named after it unless `names` are given."""

    def __init__(self, *names: str, help: str, metavar: str | None = None) -> None:
        self.names, self.help, self.metavar = names, help, metavar


class Argument(Option):
    """Marks a parameter as positional."""


def command(name: str, function: Callable[..., None]) -> click.Command:
    """A command of `function`'s annotated parameters. One whose type is a dataclass stands for that class's fields."""
    own = inspect.signature(function, eval_str=True).parameters.values()
    groups: dict[str, Any] = {p.name: p.annotation for p in own if dataclasses.is_dataclass(p.annotation)}

    def run(**given: Any) -> None:
        for title, group in groups.items():
            given[title] = group(**{field.name: given.pop(field.name) for field in dataclasses.fields(group)})
        sys.exit(_status(lambda: function(**given)))

    flat = [p for p in own if p.name not in groups]
    flat += [p for group in groups.values() for p in inspect.signature(group, eval_str=True).parameters.values()]
    flat.sort(key=lambda p: p.name != "model")
    marks = [get_args(p.annotation)[1] for p in flat]
    text = [function.__doc__, *(f"{mark.metavar}: {mark.help}" for mark in marks if isinstance(mark, Argument))]
    return click.Command(name, callback=run, params=list(map(_parameter, flat)), help="\n\n".join(filter(None, text)))


def _parameter(parameter: inspect.Parameter) -> click.Parameter:
    kind, mark = get_args(parameter.annotation)
    required = parameter.default is parameter.empty
    if isinstance(mark, Argument):
        return click.Argument([parameter.name], required=required)
    names = [*(mark.names or [f"--{parameter.name.replace('_', '-')}"]), parameter.name]
    if kind is bool:
        return click.Option(names, is_flag=True, help=mark.help)
    repeated, kind = get_origin(kind) is tuple, (get_args(kind) or [kind])[0]
    start: dict[str, Any] = {"required": True} if required else {"default": parameter.default, "show_default": True}
    return click.Option(names, type=kind, multiple=repeated, metavar=mark.metavar, help=mark.help, **start)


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
        return _STATUS.get(type(error), 1)
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
        return 130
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
