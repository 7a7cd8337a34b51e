"""The commands, gathered."""

from __future__ import annotations

import click

from xcd.cli import inspection, learning, questions
from xcd.cli.command import command


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120})
@click.version_option(package_name="xcd-lang", message="xcd %(version)s")
def app() -> None:
    """Sample, count, optimise and learn over structures that must obey hard rules."""


app.add_command(command("backends", inspection.backends))
app.add_command(command("check", inspection.check))
app.add_command(command("compile", inspection.export))
app.add_command(command("count", questions.count))
app.add_command(command("learn", learning.learn))
app.add_command(command("map", questions.best))
app.add_command(command("marginals", questions.marginals))
app.add_command(command("sample", questions.sample))
app.add_command(command("score", learning.score))
