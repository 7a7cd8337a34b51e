"""`explain` and `decode`, which read solutions that were found elsewhere."""

from __future__ import annotations

from click import argument, command

from xcd.api.options import Options
from xcd.cli.command import Command
from xcd.cli.options import ModelFlags, json_flag, model_flags, output_flag
from xcd.cli.output import check_writable, destination, text_format, to_json


@command(cls=Command)
@model_flags
@argument("solutions")
@json_flag
@output_flag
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
