"""The commands, gathered."""

from __future__ import annotations

import click

from xcd.cli.inspection import backends, check, export
from xcd.cli.learning import learn, score
from xcd.cli.questions import best, count, marginals, sample
from xcd.cli.solutions import decode, explain


@click.group(
    commands=[backends, best, check, count, decode, explain, export, learn, marginals, sample, score],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120, "show_default": True},
)
@click.version_option(package_name="xcd-lang", message="xcd %(version)s")
def app() -> None:
    """Sample, count, optimise and learn over structures that must obey hard rules."""
