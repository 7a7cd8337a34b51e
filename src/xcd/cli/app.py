"""The commands, gathered."""

from __future__ import annotations

from typing import Annotated

import typer

from xcd.cli import inspection, learning, questions
from xcd.cli.command import command

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"xcd {version('xcd-lang')}")
        raise typer.Exit


@app.callback(context_settings={"help_option_names": ["-h", "--help"]})
def _xcd(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """Sample, count, optimise and learn over structures that must obey hard rules."""


app.command("check")(command(inspection.check))
app.command("sample")(command(questions.sample))
app.command("count")(command(questions.count))
app.command("marginals")(command(questions.marginals))
app.command("map")(command(questions.best))
app.command("learn")(command(learning.learn))
app.command("score")(command(learning.score))
app.command("compile")(command(inspection.export))
app.command("backends")(command(inspection.backends))
