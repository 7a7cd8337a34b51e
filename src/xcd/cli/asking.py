"""Asking a question of a model, or of each example's, and keeping what is finished when that is cut short."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from click import option

from xcd.cli import output
from xcd.cli.options import Callback, ModelFlags, TimedOptions, output_flag, report_flag
from xcd.dsl.errors import Interrupted, NoSolution, OutOfBudget, UsageError


@dataclass(frozen=True)
class AnswerFlags:
    each: str | None
    start: str | None
    output: str | None
    report: str | None


def answer_flags(command: Callback) -> Callback:
    """Gives a command `flags`, an `AnswerFlags`."""

    @option("--each", metavar="EXAMPLES", help="Answer for each example, with its data and its values as evidence.")
    @option("--start", metavar="F", help="Solutions to start from, as `sample` and `map` write them.")
    @output_flag
    @report_flag
    @functools.wraps(command)
    def gathered(each: str | None, start: str | None, output: str | None, report: str | None, **rest: Any) -> None:
        if each is not None and start is not None:
            raise UsageError("--start holds solutions of one model, so it does not go with --each")
        command(flags=AnswerFlags(each, start, output, report), **rest)

    return gathered


@contextmanager
def answers(
    task: str,
    question: Callable[..., Any],
    source: ModelFlags,
    options: TimedOptions,
    flags: AnswerFlags,
    total: int = 0,
    plot: str | None = None,
) -> Iterator[list[Any]]:
    """The answers, one for each example or just one, for the block to write; then whatever cut them short is raised.

    `question` takes a model and the options, and `progress` too if there is a `total`. If nothing was finished the
    block does not run, so that an existing output file stays as it is.
    """
    from xcd.api.writing import last_result

    output.check_writable(
        flags.output, flags.report, plot, inputs=[*source.files, source.params, flags.each, flags.start]
    )
    question = functools.partial(question, start=flags.start)
    found: list[Any] = []
    stop: BaseException | None = None
    try:
        model = source.open(options.left())
        with output.progress(task, counted=bool(total or flags.each)) as advance:
            if flags.each is not None:
                for answer in model.ask_each(question, flags.each, progress=advance, **options.keywords()):
                    found.append(answer)
            elif total:
                found.append(question(model, progress=lambda done: advance(done, total), **options.keywords()))
            else:
                found.append(question(model, **options.keywords()))
    except (OutOfBudget, NoSolution, KeyboardInterrupt) as error:
        if isinstance(error, OutOfBudget | Interrupted) and error.partial is not None:
            found.append(error.partial)
        if not found:
            raise
        stop = error
    yield found
    results = [last_result(answer) for answer in found]
    for number, result in enumerate(results, 1):
        if number == 1 or result.warnings or result.guarantee != results[0].guarantee:
            output.announce(result, f"example {number}: " if flags.each else "")
    output.save_report(flags.report, [result.report for result in results] if flags.each else results[0].report)
    if stop:
        raise stop
