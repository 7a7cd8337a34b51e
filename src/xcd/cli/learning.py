"""`learn` and `score`."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Annotated, Any

from xcd.cli import output
from xcd.cli.asking import alarm
from xcd.cli.command import Argument, Option
from xcd.cli.options import Json, ModelFlags, Output, Plot, ReportFile, RunFlags
from xcd.dsl.errors import Interrupted, OutOfBudget, UsageError

if TYPE_CHECKING:
    from xcd.api.fit import Fit
    from xcd.learning.tracker import Step

_EXAMPLES = "A JSON Lines or CSV file, such as `sample` writes."
Weight = Annotated[str | None, Option(metavar="NAME", help="The field that holds each example's weight.")]


@dataclass(frozen=True)
class PlanFlags:
    l2: Annotated[float | None, Option(metavar="X", help="Penalty X / 2 on the squared norm; default 0.01.")] = None
    l1: Annotated[float | None, Option(metavar="X", help="Penalty X on the absolute values.")] = None
    rule: Annotated[str | None, Option(metavar="NAME", help="auto, or paper for XOR-CD's plain steps.")] = None
    baseline: Annotated[str | None, Option(metavar="NAME", help="gibbs, gibbs-valid, bp or bp-chain.")] = None
    steps: Annotated[int | None, Option(metavar="T", help="At most this many steps.")] = None
    samples: Annotated[int | None, Option(metavar="K", help="Model samples a step; default 100, to start.")] = None
    batch: Annotated[int | None, Option(metavar="M", help="Paper's rule: examples a step; default 100.")] = None
    eta: Annotated[
        str | None, Option(metavar="SIZE", help="Paper's rule: the step size, or a schedule: 0.1,100:0.01.")
    ] = None
    tolerance: Annotated[float | None, Option(metavar="NATS", help="How near the best objective to end.")] = None
    patience: Annotated[
        int | None, Option(metavar="STEPS", help="Stop after this many with no better validation; default 5.")
    ] = None


def learn(
    source: ModelFlags,
    run: RunFlags,
    plan: PlanFlags,
    examples: Annotated[str | None, Argument(metavar="EXAMPLES", help=_EXAMPLES)] = None,
    weights_file: Annotated[str | None, Option("-o", "--output", metavar="W.json", help="The weights.")] = None,
    targets: Annotated[str | None, Option(metavar="F.json", help="Fit wanted marginals, not examples.")] = None,
    weight: Weight = None,
    validation: Annotated[
        str | None, Option(metavar="SHARE|FILE", help="Examples to hold out, for early stopping.")
    ] = None,
    checkpoint: Annotated[str | None, Option(metavar="F", help="Default: W.json.checkpoint.")] = None,
    resume: Annotated[bool, Option("--resume", help="Go on from the checkpoint.")] = False,
    report: ReportFile = None,
    as_json: Json = False,
    plot: Plot = None,
) -> None:
    """Fit the params to examples."""
    from xcd.api.fit import Fit

    if weights_file is None:
        raise UsageError("say where the weights go, as in `-o weights.json`")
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
            print(output.to_json({**fit._reproducible_report, "features": fit.features}))
        elif not weights_file.startswith("/dev/"):
            print(fit)
        output.save_report(report, fit.report)
        if plot:
            fit.plot(plot)

    try:
        with alarm(run), _progress(plan) as advance:
            fit = source.open().learn(
                examples,
                targets=targets,
                weight=weight,
                validation=_share_or_file(validation),
                checkpoint=checkpoint,
                resume=resume,
                progress=advance,
                **{**asdict(plan), **run.options()},
            )
    except (OutOfBudget, Interrupted) as stop:
        if isinstance(stop.partial, Fit):
            finish(stop.partial)
            output.warn(["the fit is unfinished" + (f"; --resume goes on from {checkpoint}" if checkpoint else "")])
        raise
    finish(fit)


def score(
    source: ModelFlags,
    run: RunFlags,
    examples: Annotated[str, Argument(metavar="EXAMPLES", help=_EXAMPLES)],
    weight: Weight = None,
    to: Output = None,
    report: ReportFile = None,
    as_json: Json = False,
) -> None:
    """The log-likelihood of examples."""
    output.check_writable(to, report, inputs=[*source.files, source.params, examples])
    as_json = output.text_format(None, as_json, to) == "json"
    with alarm(run), output.progress("scoring"):
        found = source.open().score(examples, weight=weight, **run.options())
    fields = {"mean_log_likelihood": found.mean_log_likelihood, "examples": found.examples, "interval": found.interval}
    with output.destination(to) as stream:
        print(output.to_json({**found._reproducible_report, **fields}) if as_json else found, file=stream)
    output.announce(found)
    output.save_report(report, found.report)


def _share_or_file(text: str | None) -> Any:
    try:
        return None if text is None else float(text)
    except ValueError:
        return text


@contextmanager
def _progress(plan: PlanFlags) -> Iterator[Callable[[Step], None] | None]:
    """On a terminal, the step and the likelihood, with the time left where the number of steps is fixed."""
    if not sys.stderr.isatty():
        yield None
        return
    from rich import progress as bars
    from rich.console import Console

    from xcd.learning.paper import STEPS

    total = (plan.steps or STEPS) if plan.rule == "paper" or plan.baseline else None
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

        yield advance
