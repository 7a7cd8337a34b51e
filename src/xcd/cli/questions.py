"""`sample`, `count`, `marginals` and `map`."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Annotated, Any, TextIO

from xcd.cli.asking import AnswerFlags, answers
from xcd.cli.command import Option
from xcd.cli.options import Json, ModelFlags, Plot, RunFlags
from xcd.cli.output import destination, known_format, text_format, to_json
from xcd.dsl.errors import OutOfBudget, UsageError

if TYPE_CHECKING:
    from xcd.api.results import Count, Marginals, Samples, Solution


def _format(choices: str) -> Any:
    return Option(metavar="FORMAT", help=f"{choices}; by default, what the extension of -o says.")


def sample(
    source: ModelFlags,
    run: RunFlags,
    flags: AnswerFlags,
    n: Annotated[int, Option("-n", metavar="N", help="How many samples.")] = 1,
    within: Annotated[float | None, Option(metavar="GAP", help="Only scores within GAP of the best.")] = None,
    format: Annotated[str | None, _format("table, jsonl or csv")] = None,
    plot: Plot = None,
) -> None:
    """Draw valid samples."""
    from xcd.api.model import Model
    from xcd.api.results import format_of
    from xcd.formats.samples import FORMATS

    format = format or (format_of(flags.output) if flags.output else "table" if sys.stdout.isatty() else "jsonl")
    format = known_format(format, FORMATS)
    _check_plot(plot, flags)
    question = functools.partial(Model.sample, n=n, within=within)
    with answers("sampling", question, source, run, flags, total=n, plot=plot) as found:
        with destination(flags.output) as stream:
            _write_samples(stream, [[samples] for samples in found], format, numbered=flags.each is not None)
        if plot:
            found[0].plot(plot)


def count(
    source: ModelFlags,
    run: RunFlags,
    flags: AnswerFlags,
    as_json: Json = False,
    format: Annotated[str | None, _format("text, json, or pr for the UAI competition's form")] = None,
) -> None:
    """Log Z, and the number of solutions if each has weight 1."""
    from xcd.api.model import Model

    def fields(found: Count) -> dict[str, Any]:
        return {"log_z": found.log_z, "count": found.count, "interval": found.interval}

    format = text_format(format, as_json, flags.output, "pr")
    with answers("counting", Model.count, source, run, flags) as found:
        _write(found, flags, format, fields, _pr if format == "pr" else str)
    if found[0].log_z is None and flags.each is None:
        from xcd.api.options import running
        from xcd.api.questions import why_no_solution

        with running(run.options()) as started:
            print(why_no_solution(found[0]._ground, started), file=sys.stderr)


def marginals(
    source: ModelFlags,
    run: RunFlags,
    flags: AnswerFlags,
    only: Annotated[tuple[str, ...], Option(metavar="NAME", help="An array or a cell. Repeatable.")] = (),
    as_json: Json = False,
    format: Annotated[str | None, _format("text, json, or mar for the UAI competition's form")] = None,
    plot: Plot = None,
) -> None:
    """The distribution of every variable and output."""
    from xcd.api.display import spelled
    from xcd.api.model import Model

    def fields(found: Marginals) -> dict[str, Any]:
        return {"marginals": {name: {spelled(value): p for value, p in found[name].items()} for name in found}}

    format = text_format(format, as_json, flags.output, "mar")
    if only and format == "mar":
        raise UsageError("the MAR form holds every variable, so it does not go with --only")
    _check_plot(plot, flags)
    with answers("marginals", functools.partial(Model.marginals, only=only), source, run, flags, plot=plot) as found:
        _write(found, flags, format, fields, _mar if format == "mar" else str)
        if plot:
            found[0].plot(plot)


def best(
    source: ModelFlags,
    run: RunFlags,
    flags: AnswerFlags,
    k: Annotated[int | None, Option("-k", metavar="K", help="The K best.")] = None,
    as_json: Json = False,
) -> None:
    """A most probable solution."""
    from xcd.api.model import Model

    def fields(found: Solution | list[Solution]) -> dict[str, Any]:
        if isinstance(found, list):
            return {**fields(found[0]), "solutions": [fields(one) for one in found]}
        return {"assignment": found.assignment, "score": found.score, "optimal": found.optimal}

    def text(found: Solution | list[Solution]) -> str:
        return "\n\n".join(map(str, found)) if isinstance(found, list) else str(found)

    format = text_format(None, as_json, flags.output, "csv")
    with answers("searching", functools.partial(Model.map, k=k), source, run, flags) as found:
        if format == "csv":
            with destination(flags.output) as stream:
                _write_samples(stream, [answer if k else [answer] for answer in found], format, flags.each is not None)
        else:
            _write(found, flags, format, fields, text)
    last = found[-1][-1] if k else found[-1]
    seconds_left = run.options().get("time_limit")
    # A solver stops a little early, to have the time to report.
    if not last.optimal and seconds_left is not None and seconds_left < 1:
        raise OutOfBudget("the time limit was reached before the solution was proven best")


def _check_plot(path: str | None, flags: AnswerFlags) -> None:
    if path is not None:
        from xcd.api.plots import check_path

        if flags.each:
            raise UsageError("--plot draws one result, so it does not go with --each")
        check_path(path)


def _write(
    found: Sequence[Any], flags: AnswerFlags, format: str, fields: Callable[[Any], Any], text: Callable[[Any], str]
) -> None:
    with destination(flags.output) as stream:
        for number, answer in enumerate(found, 1):
            if format == "json":
                result = answer[-1] if isinstance(answer, list) else answer
                which = {"example": number} if flags.each else {}
                how = {"engine": result.engine, "guarantee": result.guarantee, "report": result._reproducible_report}
                print(to_json({**which, **fields(answer), **how}), file=stream)
            else:
                print(f"example {number}\n" * bool(flags.each) + text(answer).rstrip("\n"), file=stream)


def _write_samples(stream: TextIO, found: Sequence[Sequence[Samples | Solution]], format: str, numbered: bool) -> None:
    """`found` has, for each example, the results whose rows are written."""
    import numpy as np

    from xcd.formats.samples import write_numbered_samples, write_samples

    parts = [
        (some[0]._ground, np.concatenate([r._rows for r in some]) if some[1:] else some[0]._rows) for some in found
    ]
    if numbered:
        write_numbered_samples(stream, parts, format)
    else:
        write_samples(stream, *parts[0], format)


def _pr(found: Count) -> str:
    from xcd.formats.uai import format_pr

    return format_pr(float("-inf") if found.log_z is None else found.log_z)


def _mar(found: Marginals) -> str:
    from xcd.formats.uai import format_mar

    codes = {label: code for code, label in enumerate(found._ground.labels)}
    names = [name for block in found._ground.declared.values() for name in block.cell_names()]
    return format_mar(found._ground, [{codes.get(v, v): p for v, p in found[name].items()} for name in names])
