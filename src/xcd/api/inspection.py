"""What the command line says of a model beside its answers."""

from __future__ import annotations

from typing import NamedTuple

from xcd.api import display, questions
from xcd.api.model import Model
from xcd.api.options import Options
from xcd.api.results import Count
from xcd.api.run import running
from xcd.engines.survey import survey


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
