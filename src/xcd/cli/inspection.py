"""`check`, `compile` and `backends`."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Annotated

from xcd.cli.asking import alarm
from xcd.cli.command import Option
from xcd.cli.options import ModelFlags, RunFlags, Seed
from xcd.cli.output import check_writable, warn


def check(source: ModelFlags, run: RunFlags) -> None:
    """Check a model; print its size and which engines can take it."""
    from xcd.api.display import size
    from xcd.api.options import running
    from xcd.engines.choose import survey

    with alarm(run), running(run.options()) as started:
        problem = source.open()._posed(started.settings.budget)
        print(f"{source.model}: {size(problem.ground)}")
        _print_verdicts(survey(problem.ground, started.settings, problem.theta))
        warn(problem.warnings)


def export(
    source: ModelFlags,
    output: Annotated[str, Option("-o", "--output", metavar="F", help="An .lp, .mps, .cnf or .uai file.")],
    xors: Annotated[int, Option(metavar="K", help="Add K random parity rows.")] = 0,
    seed: Seed = None,
) -> None:
    """Write the model as a MILP, in DIMACS or in UAI."""
    check_writable(output, inputs=[*source.files, source.params])
    model = source.open()
    model.compile(xors, seed).write(output)
    warn(model._problem.warnings)


def backends() -> None:
    """List the NP oracles, and which are installed."""
    from xcd.backends.registry import installed

    _print_verdicts(installed())


def _print_verdicts(verdicts: Iterable[tuple[str, bool, str]]) -> None:
    rows = list(verdicts)
    width = max(len(name) for name, _, _ in rows)
    for name, usable, reason in rows:
        print(f"{name:{width}}  {'yes' if usable else 'no ':3}  {reason}".rstrip())
