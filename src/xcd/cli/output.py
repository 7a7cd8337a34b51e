"""Results to standard output or a file; everything else to standard error."""

from __future__ import annotations

import io
import json
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

from xcd.compiler.first_run import COMPILING, on_compiling
from xcd.dsl.errors import DataError, UsageError
from xcd.formats.json_text import as_json

if TYPE_CHECKING:
    from rich.progress import Progress, TaskID

    from xcd.api.results import Result

_on_screen = ExitStack()


def check_writable(*paths: str | None, inputs: Iterable[str | None] = ()) -> None:
    """Fail before the work, not after it, and before an input or another output is overwritten."""
    taken = {os.path.realpath(path): "is an input, and would be overwritten" for path in inputs if path}
    for path in paths:
        if path is None:
            continue
        if not path:
            raise UsageError("the name of an output file is empty")
        folder, exists = Path(path).absolute().parent, os.path.exists(path)
        if os.path.isdir(path):
            raise DataError(f"{path}: cannot be written: it is a folder")
        if not os.path.isdir(folder):
            raise DataError(f"{path}: cannot be written: there is no folder {folder}")
        if not os.access(path if exists else folder, os.W_OK):
            raise DataError(f"{path}: cannot be written: permission denied")
        if not path.startswith("/dev/") and (os.path.isfile(path) or not exists):
            if clash := taken.get(os.path.realpath(path)):
                raise UsageError(f"{path} {clash}")
            taken[os.path.realpath(path)] = "is named for two outputs; each needs a file of its own"


def text_format(named: str | None, as_json: bool, path: str | None, *others: str) -> str:
    """`text`, `json` or one of `others`: the one named, else what the output's extension says."""
    known, suffix = ("text", "json", *others), Path(path or "").suffix.lower()[1:].removesuffix("l")
    if suffix in ("csv", "tsv", "xlsx") and suffix not in known and not named and not as_json:
        raise UsageError(f"{path}: this answer is not written as {suffix}; the formats are {', '.join(known)}")
    return known_format(named or ("json" if as_json else suffix if suffix in known else "text"), known)


def known_format(format: str, known: Sequence[str]) -> str:
    if format.lower() not in known:
        raise UsageError(f"there is no format `{format}` here; the formats are {', '.join(known)}")
    return format.lower()


@contextmanager
def destination(path: str | None) -> Iterator[TextIO]:
    from xcd.formats.atomic import atomic_write

    if path is None:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8")
        yield sys.stdout
    else:
        with atomic_write(path) as stream:
            yield stream


def to_json(value: Any) -> str:
    """Strict JSON: integers of any length, and null for what is not finite."""
    limit = sys.get_int_max_str_digits()
    sys.set_int_max_str_digits(0)
    try:
        return json.dumps(as_json(value), ensure_ascii=False)
    finally:
        sys.set_int_max_str_digits(limit)


def announce(result: Result, subject: str = "") -> None:
    """The one line that says what the answer guarantees, and any warnings."""
    print(f"{subject}{result.summary}", file=sys.stderr)
    warn(subject + warning for warning in result.warnings)


def warn(warnings: Iterable[str]) -> None:
    for warning in warnings:
        print(f"warning: {warning}", file=sys.stderr)


def save_report(path: str | None, report: Any) -> None:
    if path is not None:
        with destination(path) as stream:
            print(to_json(report), file=stream)


@contextmanager
def progress(task: str, counted: bool = False) -> Iterator[Callable[[int, int], None]]:
    """On a terminal, the time spent. If `counted`, a bar too, moved by calls with the work done and its total."""
    if not sys.stderr.isatty():
        yield lambda done, total: None
        return
    from rich import progress as bars
    from rich.console import Console

    measures = [bars.BarColumn(), bars.MofNCompleteColumn(), bars.TimeRemainingColumn()] if counted else []
    columns = [bars.SpinnerColumn(), bars.TextColumn("{task.description}"), bars.TimeElapsedColumn(), *measures]
    with bars.Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as shown:
        bar = shown.add_task(task, total=None)
        _on_screen.callback(shown.stop)
        with _on_screen, showing_compilation(shown, bar):
            yield lambda done, total: shown.update(bar, completed=done, total=total)


def showing_compilation(shown: Progress, bar: TaskID) -> AbstractContextManager[None]:
    """While loops compile, the bar says so in place of its task."""
    task = shown.tasks[bar].description
    return on_compiling(lambda is_under_way: shown.update(bar, description=COMPILING if is_under_way else task))


def end_progress() -> None:
    """Makes way for results on the same terminal."""
    _on_screen.close()
