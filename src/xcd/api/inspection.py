"""What the command line says of a model beside its answers."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from xcd.api import display, questions
from xcd.api.model import Model
from xcd.api.options import Options
from xcd.api.results import Count
from xcd.api.run import running
from xcd.engines.survey import survey

if TYPE_CHECKING:
    from xcd.backends.check import Finding


class Outline(NamedTuple):
    """A model's size in words, and the warnings from reading it."""

    size: str
    warnings: tuple[str, ...]


def outline(model: Model, options: Options) -> Outline:
    with running(options) as run:
        instance = model._posed(run.settings.budget)
    return Outline(display.size(instance.ground), instance.warnings)


def engine_verdicts(model: Model, options: Options) -> list[tuple[str, bool, str]]:
    """For each engine: its name, whether it can take the model, and why."""
    with running(options) as run:
        instance = model._posed(run.settings.budget)
        return survey(instance.ground, run.settings, instance.theta)


def why_zero(count: Count, options: Options) -> str:
    """The constraints that conflict, in a model whose count is 0."""
    with running(options) as run:
        return questions.why_no_solution(count._ground, run)


def backend_findings(backend: str) -> Iterator[Finding]:
    """How a backend fares against brute force."""
    from xcd.api.loading import parse
    from xcd.backends.check import findings

    return findings(backend, lambda text: parse(text)._posed(None).ground)
