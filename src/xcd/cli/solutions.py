"""`explain` and `decode`, which read solutions that were found elsewhere."""

from __future__ import annotations

from click import argument, command

from xcd.api.options import Options
from xcd.cli.command import Command
from xcd.cli.options import ModelFlags, json_flag, limit_flags, model_flags, output_flag
from xcd.cli.output import announce, check_writable, destination, text_format, to_json


@command(cls=Command)
@model_flags
@argument("solutions")
@json_flag
@output_flag
@limit_flags
def explain(source: ModelFlags, solutions: str, as_json: bool, output: str | None) -> None:
    """The rules that each assignment breaks, and each factor's share of its score.

    SOLUTIONS: JSON, JSON Lines or CSV, as `sample` and `map` write them, or a MILP solver's solution file.
    """
    from xcd.api import explaining

    format = text_format(None, as_json, output)
    check_writable(output, inputs=[*source.files, source.params, solutions])
    found = source.open(Options()).explain(solutions)
    with destination(output) as stream:
        for explanation in found:
            print(to_json(explaining.as_json(explanation)) if format == "json" else explanation, file=stream)


@command(cls=Command)
@model_flags
@argument("solution")
@json_flag
@output_flag
@limit_flags
def decode(source: ModelFlags, solution: str, as_json: bool, output: str | None) -> None:
    """Read a solver's solution of the MILP that `compile` wrote, and answer as `map` does.

    SOLUTION: A solution file of CBC, HiGHS, Gurobi or SCIP.
    """
    from xcd.api import writing

    format = text_format(None, as_json, output, "csv")
    check_writable(output, inputs=[*source.files, source.params, solution])
    found = source.open(Options()).compile().decode(solution)
    with destination(output) as stream:
        if format == "csv":
            writing.write_rows(stream, [found], format, numbered=False)
        else:
            print(to_json(writing.as_json(found)) if format == "json" else found, file=stream)
    announce(found)
