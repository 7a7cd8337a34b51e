"""`learn` and `score`."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from click import argument, command, option

from xcd.cli import output
from xcd.cli.command import Command
from xcd.cli.options import ModelFlags, TimedOptions, json_flag, model_flags, plot_flag, report_flag, run_flags
from xcd.dsl.errors import Interrupted, OutOfBudget, UsageError

if TYPE_CHECKING:
    from xcd.learning.tracker import Step

_weight_flag = option("--weight", metavar="NAME", help="The field that holds each example's weight.")


@command(cls=Command)
@model_flags
@argument("examples", required=False)
@option("-o", "--output", "weights_file", metavar="W.json", help="The weights.")
@option("--targets", metavar="F.json", help="Fit wanted marginals, not examples.")
@_weight_flag
@option("--validation", metavar="SHARE|FILE", help="Examples to hold out, for early stopping.")
@option("--checkpoint", metavar="F", help="Default: W.json.checkpoint.")
@option("--resume", is_flag=True, help="Go on from the checkpoint.")
@report_flag
@json_flag
@plot_flag
@run_flags
@option("--l2", type=float, metavar="X", help="Penalty X / 2 on the squared norm; default 0.01, or 0.001 for margins.")
@option("--l1", type=float, metavar="X", help="Penalty X on the absolute values.")
@option("--rule", metavar="NAME", help="auto; margin, for best decisions; or paper, for XOR-CD's plain steps.")
@option("--min", "lower", multiple=True, metavar="NAME=X", help="A lower bound on a param or a cell. Repeatable.")
@option("--max", "upper", multiple=True, metavar="NAME=X", help="An upper bound on a param or a cell. Repeatable.")
@option("--baseline", metavar="NAME", help="gibbs, gibbs-valid, bp or bp-chain.")
@option("--steps", type=int, metavar="T", help="At most this many steps.")
@option("--samples", type=int, metavar="K", help="Model samples a step; default 100, to start.")
@option("--batch", type=int, metavar="M", help="Examples a step; the default depends on the rule.")
@option("--eta", metavar="SIZE", help="Paper's rule: the step size, or a schedule: 0.1,100:0.01.")
@option("--tolerance", type=float, metavar="NATS", help="How near the best objective to end.")
@option("--patience", type=int, metavar="STEPS", help="Stop after this many with no better validation; default 5.")
def learn(
    source: ModelFlags,
    options: TimedOptions,
    examples: str | None,
    weights_file: str | None,
    targets: str | None,
    weight: str | None,
    validation: str | None,
    checkpoint: str | None,
    resume: bool,
    report: str | None,
    as_json: bool,
    plot: str | None,
    lower: tuple[str, ...],
    upper: tuple[str, ...],
    **fit_options: Any,
) -> None:
    """Fit the params to examples.

    EXAMPLES: A JSON Lines or CSV file, such as `sample` writes.
    """
    from xcd.api.model import Fit
    from xcd.api.results import repeatable_report

    if weights_file is None:
        raise UsageError("say where the weights go, as in `-o weights.json`")
    fit_options |= {"min": _bounds("--min", lower), "max": _bounds("--max", upper)}
    if checkpoint is None and (os.path.isfile(weights_file) or not os.path.exists(weights_file)):
        checkpoint = None if weights_file.startswith("/dev/") else f"{weights_file}.checkpoint"
    inputs = [*source.files, examples, targets, validation]
    # The new weights may replace those that the fit starts from.
    output.check_writable(weights_file, checkpoint, report, plot, inputs=inputs)
    output.check_writable(report, plot, inputs=[source.params])
    if plot:
        from xcd.api.plots import check_path

        check_path(plot)

    def finish(fit: Fit) -> None:
        fit.save(weights_file)
        output.announce(fit)
        if as_json:
            print(output.to_json({**repeatable_report(fit), "features": fit.features}))
        elif not weights_file.startswith("/dev/"):
            print(fit)
        output.save_report(report, fit.report)
        if plot:
            fit.plot(plot)

    try:
        with _progress(fit_options) as advance:
            fit = source.open(options.left()).learn(
                examples,
                targets=targets,
                weight=weight,
                validation=_share_or_file(validation),
                checkpoint=checkpoint,
                resume=resume,
                progress=advance,
                **fit_options,
                **options.keywords(),
            )
    except (OutOfBudget, Interrupted) as stop:
        if isinstance(stop.partial, Fit):
            finish(stop.partial)
            output.warn(["the fit is unfinished" + (f"; --resume goes on from {checkpoint}" if checkpoint else "")])
        raise
    finish(fit)


@command(cls=Command)
@model_flags
@argument("examples")
@_weight_flag
@option("-o", "--output", "to", metavar="F", help="Write to this file.")
@report_flag
@json_flag
@run_flags
def score(
    source: ModelFlags,
    options: TimedOptions,
    examples: str,
    weight: str | None,
    to: str | None,
    report: str | None,
    as_json: bool,
) -> None:
    """The log-likelihood of examples.

    EXAMPLES: A JSON Lines or CSV file, such as `sample` writes.
    """
    from xcd.api.results import repeatable_report

    output.check_writable(to, report, inputs=[*source.files, source.params, examples])
    as_json = output.text_format(None, as_json, to) == "json"
    with output.progress("scoring"):
        found = source.open(options.left()).score(examples, weight=weight, **options.keywords())
    fields = {"mean_log_likelihood": found.mean_log_likelihood, "examples": found.examples, "interval": found.interval}
    with output.destination(to) as stream:
        print(output.to_json({**repeatable_report(found), **fields}) if as_json else found, file=stream)
    output.announce(found)
    output.save_report(report, found.report)


def _bounds(flag: str, texts: Sequence[str]) -> dict[str, float]:
    bounds: dict[str, float] = {}
    for text in texts:
        name, _, number = (part.strip() for part in text.rpartition("="))
        try:
            bound = float(number if name else "")
        except ValueError:
            raise UsageError(f"{flag} takes a param's name and a number, as in `w=0`, not `{text}`") from None
        if bounds.setdefault(name, bound) is not bound:
            raise UsageError(f"{flag} is given twice for `{name}`")
    return bounds


def _share_or_file(text: str | None) -> Any:
    try:
        return None if text is None else float(text)
    except ValueError:
        return text


@contextmanager
def _progress(fit_options: Mapping[str, Any]) -> Iterator[Callable[[Step], None] | None]:
    """On a terminal, the step and the likelihood, with the time left where the number of steps is fixed."""
    if not sys.stderr.isatty():
        yield None
        return
    from rich import progress as bars
    from rich.console import Console

    from xcd.learning.options import PAPER_STEPS

    fixed_steps = fit_options["rule"] == "paper" or fit_options["baseline"]
    total = (fit_options["steps"] or PAPER_STEPS) if fixed_steps else None
    columns = [bars.SpinnerColumn(), bars.TextColumn("{task.description}"), bars.TimeElapsedColumn()]
    columns += [bars.BarColumn(), bars.TimeRemainingColumn()] if total else []
    with bars.Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as shown:
        bar = shown.add_task("learning", total=total)

        def advance(step: Step) -> None:
            facts = [f"learning: step {step.step}", f"gradient {step.gradient_norm:.2g}"]
            if step.log_likelihood is not None:
                facts.append(f"{'gain' if step.samples else 'log-likelihood'} {step.log_likelihood:.4f}")
            facts += [f"{step.samples:,} samples"] if step.samples else []
            shown.update(bar, completed=step.step, description=", ".join(facts))

        with output.showing_compilation(shown, bar):
            yield advance
