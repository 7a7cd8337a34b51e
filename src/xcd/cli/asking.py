"""Asking a question of a model, or of each example's, and keeping what is finished when that is cut short."""

from __future__ import annotations

import functools
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

from xcd.cli import output
from xcd.cli.command import Option
from xcd.cli.options import ModelFlags, Output, ReportFile, RunFlags
from xcd.dsl.errors import Interrupted, NoSolution, OutOfBudget

if TYPE_CHECKING:
    from xcd.api.model import Model

# Engines stop by themselves at the limit, with their best answer; this is for a step that overruns.
_GRACE_SECONDS = 1.2


@dataclass(frozen=True)
class AnswerFlags:
    each: Annotated[
        str | None,
        Option(metavar="EXAMPLES", help="Answer for each example, with its data and its values as evidence."),
    ] = None
    output: Output = None
    report: ReportFile = None


@contextmanager
def answers(
    task: str,
    question: Callable[..., Any],
    source: ModelFlags,
    run: RunFlags,
    flags: AnswerFlags,
    total: int = 0,
    plot: str | None = None,
) -> Iterator[list[Any]]:
    """The answers, one for each example or just one, for the block to write; then whatever cut them short is raised.

    `question` takes a model and the options, and `progress` too if there is a `total`. If nothing was finished the
    block does not run, so that an existing output file stays as it is.
    """
    output.check_writable(flags.output, flags.report, plot, inputs=[*source.files, source.params, flags.each])
    found: list[Any] = []
    stop: BaseException | None = None
    try:
        with alarm(run):
            model = source.open()
            if flags.each is None:
                with output.progress(task, total) as advance:
                    found.append(question(model, **run.options(), **({"progress": advance} if total else {})))
            else:
                _ask_each(task, question, list(model.each(flags.each)), run, found)
    except (OutOfBudget, NoSolution, KeyboardInterrupt) as error:
        if isinstance(error, OutOfBudget | Interrupted) and error.partial is not None:
            found.append(error.partial)
        if not found:
            raise
        stop = error
    yield found
    results = [answer[-1] if isinstance(answer, list) else answer for answer in found]
    for number, result in enumerate(results, 1):
        if number == 1 or result.warnings or result.guarantee != results[0].guarantee:
            output.announce(result, f"example {number}: " if flags.each else "")
    output.save_report(flags.report, [result.report for result in results] if flags.each else results[0].report)
    if stop:
        raise stop


@contextmanager
def alarm(run: RunFlags) -> Iterator[None]:
    """Raise `OutOfBudget` wherever the block is, a little after the time limit."""
    seconds = run.options().get("time_limit")
    if seconds is None or not 0 < seconds < 1e8:
        yield
        return

    def ring(*_: object) -> None:
        raise OutOfBudget("the time limit was reached")

    before = signal.signal(signal.SIGALRM, ring)
    signal.setitimer(signal.ITIMER_REAL, seconds + _GRACE_SECONDS, _GRACE_SECONDS / 4)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)


def _ask_each(task: str, question: Callable[..., Any], models: list[Model], flags: RunFlags, found: list[Any]) -> None:
    from xcd.api.options import running

    with running(flags.options()) as run, output.progress(task, len(models)) as advance:
        alone = {
            **flags.options(),
            "jobs": 1,
            "scheduler": None,
            "memory_limit": run.settings.budget.memory // flags.jobs,
        }
        work = functools.partial(_ask_one, question, alone, run.settings.budget.deadline)
        seeds = run.randomness().generate_state(len(models), "uint64").tolist()
        # Popping lets each example's ground model go once it is answered.
        for answer in run.settings.executor.map(work, ((models.pop(0), seed) for seed in seeds)):
            found.append(answer)
            advance(len(found))


def _ask_one(question: Callable[..., Any], options: dict[str, Any], deadline: float, task: tuple[Model, int]) -> Any:
    model, seed = task
    left = None if options["time_limit"] is None else max(1e-9, deadline - time.time())
    try:
        return question(model, **{**options, "seed": seed, "time_limit": left})
    except NoSolution as error:
        assert model._example is not None
        raise NoSolution(f"{model._example.place}: {error}") from None
