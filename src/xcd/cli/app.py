"""The commands, gathered."""

from __future__ import annotations

import pkgutil

import click

from xcd.cli.command import command

_FUNCTIONS = {
    "backends": "inspection:backends",
    "check": "inspection:check",
    "compile": "inspection:export",
    "count": "questions:count",
    "learn": "learning:learn",
    "map": "questions:best",
    "marginals": "questions:marginals",
    "sample": "questions:sample",
    "score": "learning:score",
}


class _Commands(click.Group):
    """Builds only the command that is asked for."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_FUNCTIONS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _FUNCTIONS:
            # Click looks here for a name to suggest.
            self.commands = {name: click.Command(name) for name in _FUNCTIONS}
            return None
        return command(cmd_name, pkgutil.resolve_name(f"xcd.cli.{_FUNCTIONS[cmd_name]}"))


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120})
@click.version_option(package_name="xcd-lang", message="xcd %(version)s")
def app() -> None:
    """Sample, count, optimise and learn over structures that must obey hard rules."""
