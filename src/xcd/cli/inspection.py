"""`check`, `compile` and `backends`."""

from __future__ import annotations

from collections.abc import Sequence

from click import command, option

from xcd.api.options import Options
from xcd.cli.command import Command
from xcd.cli.options import ModelFlags, TimedOptions, limit_flags, model_flags, run_flags, seed_flag
from xcd.cli.output import check_writable, warn
from xcd.dsl.errors import Unsupported


@command(cls=Command)
@model_flags
@run_flags
def check(source: ModelFlags, options: TimedOptions) -> None:
    """Check a model; print its size and which engines can take it."""
    from xcd.api.inspection import engine_verdicts, outline

    model = source.open(options.left())
    size, warnings = outline(model, options.left())
    print(f"{source.model}: {size}")
    _print_verdicts(engine_verdicts(model, options.left()))
    warn(warnings)


@command("compile", cls=Command)
@model_flags
@option("-o", "--output", required=True, metavar="F", help="An .lp, .mps, .cnf or .uai file.")
@option("--xors", default=0, metavar="K", help="Add K random parity rows.")
@seed_flag
@limit_flags
def export(source: ModelFlags, output: str, xors: int, seed: int | None) -> None:
    """Write the model as a MILP, in DIMACS or in UAI. Of a MILP, print its size and the rules that cost most."""
    from xcd.api.compiled import MILP_SUFFIXES, milp_outline
    from xcd.api.inspection import outline

    check_writable(output, inputs=[*source.files, source.params])
    model = source.open(Options())
    compiled = model.compile(xors, seed)
    compiled.write(output)
    if output.lower().endswith(MILP_SUFFIXES):
        sizes, warnings = milp_outline(compiled)
        print(f"{output}: {sizes}")
        warn(warnings)
    warn(outline(model, Options()).warnings)


@command(cls=Command)
@option("--check", "name", metavar="NAME", help="Hold this backend against brute force on small models.")
def backends(name: str | None) -> None:
    """List the NP oracles, and which are installed."""
    from xcd.backends.registry import installed

    if name is None:
        _print_verdicts(installed())
        return
    from xcd.api.inspection import backend_findings

    found = []
    for finding in backend_findings(name):
        print(finding, flush=True)
        found.append(finding)
    if faults := sum(finding.verdict == "FAILED" for finding in found):
        raise Unsupported(f"the backend `{name}` failed {faults} of {len(found)} checks, so do not rely on it")
    if not (passed := sum(finding.verdict == "ok" for finding in found)):
        raise Unsupported(f"the backend `{name}` answered none of the {len(found)} checks")
    print(f"`{name}` agrees with brute force in {passed} of {len(found)} checks, and is wrong in none")


def _print_verdicts(rows: Sequence[tuple[str, bool, str]]) -> None:
    width = max(len(name) for name, _, _ in rows)
    for name, usable, reason in rows:
        print(f"{name:{width}}  {'yes' if usable else 'no ':3}  {reason}".rstrip())
