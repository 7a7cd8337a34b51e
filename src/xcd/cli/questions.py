"""`sample`, `count`, `marginals` and `map`."""

from __future__ import annotations

import functools
import itertools
import re
import sys
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Unpack

from click import Context, command, option

from xcd.cli.asking import AnswerFlags, answer_flags, answers
from xcd.cli.command import Command
from xcd.cli.options import Callback, ModelFlags, TimedOptions, json_flag, model_flags, plot_flag, run_flags
from xcd.cli.output import destination, known_format, text_format, to_json
from xcd.cli.streaming import SampleOutput
from xcd.dsl.errors import OutOfBudget, UsageError

if TYPE_CHECKING:
    from xcd.api.keywords import QuestionKeywords


def _format_flag(choices: str) -> Callable[[Callback], Callback]:
    return option("--format", metavar="FORMAT", help=f"{choices}; by default, what the extension of -o says.")


class _SampleCommand(Command):
    def parse_args(self, ctx: Context, args: list[str]) -> list[str]:
        """In `--distinct model.xcd`, what follows the flag is a file and no names."""
        marked = list(args)
        for at, (word, following) in enumerate(itertools.pairwise(args)):
            if word == "--distinct" and not re.fullmatch(r"[\w, ]+", following):
                marked[at] = "--distinct="
        return super().parse_args(ctx, marked)


@command(cls=_SampleCommand)
@model_flags
@option("-n", default=1, metavar="N", help="How many samples.")
@option("--within", type=float, metavar="GAP", help="Only scores within GAP of the best.")
@option(
    "--distinct",
    is_flag=False,
    flag_value="",
    metavar="[NAMES]",
    help="No solution, or no values of a,b,..., again until all have come.",
)
@_format_flag("table, jsonl or csv")
@plot_flag
@run_flags
@answer_flags
def sample(
    source: ModelFlags,
    options: TimedOptions,
    flags: AnswerFlags,
    n: int,
    within: float | None,
    distinct: str | None,
    format: str | None,
    plot: str | None,
) -> None:
    """Draw valid samples."""
    from xcd.api.model import Model
    from xcd.api.results import format_of
    from xcd.api.writing import write_rows
    from xcd.formats.samples import FORMATS

    format = format or (format_of(flags.output) if flags.output else "table" if sys.stdout.isatty() else "jsonl")
    format = known_format(format, FORMATS)
    _check_plot(plot, flags)
    names = re.findall(r"[^,\s]+", distinct or "")
    apart = names or distinct is not None
    if flags.each is None and not plot:
        with SampleOutput(flags.output, format) as output:

            def streamed(
                model: Model, progress: Callable[[int], None], start: str | None, **keywords: Unpack[QuestionKeywords]
            ) -> Any:
                return model._sample(output.write, n, within, apart, progress, start, keywords)

            with answers("sampling", streamed, source, options, flags, total=n or 1):
                output.finish()
        return
    question = functools.partial(Model.sample, n=n, within=within, distinct=apart)
    with answers("sampling", question, source, options, flags, total=n, plot=plot) as found:
        with destination(flags.output) as stream:
            write_rows(stream, found, format, numbered=flags.each is not None)
        if plot:
            found[0].plot(plot)


@command(cls=Command)
@model_flags
@json_flag
@_format_flag("text, json, or pr for the UAI competition's form")
@run_flags
@answer_flags
def count(source: ModelFlags, options: TimedOptions, flags: AnswerFlags, as_json: bool, format: str | None) -> None:
    """Log Z, and the number of solutions if each has weight 1."""
    from xcd.api.model import Model

    format = text_format(format, as_json, flags.output, "pr")
    with answers("counting", Model.count, source, options, flags) as found:
        _write(found, flags, format)
    if found[0].log_z is None and flags.each is None:
        from xcd.api.inspection import why_zero

        print(why_zero(found[0], options.left()), file=sys.stderr)


@command(cls=Command)
@model_flags
@option("--only", multiple=True, metavar="NAME", help="An array or a cell. Repeatable.")
@json_flag
@_format_flag("text, json, or mar for the UAI competition's form")
@plot_flag
@run_flags
@answer_flags
def marginals(
    source: ModelFlags,
    options: TimedOptions,
    flags: AnswerFlags,
    only: tuple[str, ...],
    as_json: bool,
    format: str | None,
    plot: str | None,
) -> None:
    """The distribution of every variable and output."""
    from xcd.api.model import Model

    format = text_format(format, as_json, flags.output, "mar")
    if only and format == "mar":
        raise UsageError("the MAR form holds every variable, so it does not go with --only")
    _check_plot(plot, flags)
    question = functools.partial(Model.marginals, only=only)
    with answers("marginals", question, source, options, flags, plot=plot) as found:
        _write(found, flags, format)
        if plot:
            found[0].plot(plot)


@command("map", cls=Command)
@model_flags
@option("-k", type=int, metavar="K", help="The K best.")
@json_flag
@run_flags
@answer_flags
def best(source: ModelFlags, options: TimedOptions, flags: AnswerFlags, k: int | None, as_json: bool) -> None:
    """A most probable solution."""
    from xcd.api.model import Model
    from xcd.api.writing import last_result, write_rows

    format = text_format(None, as_json, flags.output, "csv")
    with answers("searching", functools.partial(Model.map, k=k), source, options, flags) as found:
        if format == "csv":
            with destination(flags.output) as stream:
                write_rows(stream, found, format, numbered=flags.each is not None)
        else:
            _write(found, flags, format)
    if last_result(found[-1]).stopped == "time_limit":
        raise OutOfBudget("the time limit was reached before the solution was proven best")


def _check_plot(path: str | None, flags: AnswerFlags) -> None:
    if path is not None:
        from xcd.api.plots import check_path

        if flags.each:
            raise UsageError("--plot draws one result, so it does not go with --each")
        check_path(path)


def _write(found: Sequence[Any], flags: AnswerFlags, format: str) -> None:
    from xcd.api import writing

    forms: dict[str, Callable[[Any], str]] = {"text": writing.as_text, "pr": writing.as_pr, "mar": writing.as_mar}
    with destination(flags.output) as stream:
        for number, answer in enumerate(found, 1):
            if format == "json":
                which = {"example": number} if flags.each else {}
                print(to_json(which | writing.as_json(answer)), file=stream)
            else:
                heading = f"example {number}\n" if flags.each else ""
                print(heading + forms[format](answer).rstrip("\n"), file=stream)
