"""What `xcd check` says of the engines. It reads the statements that `auto` reads."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

from xcd.compiler.model import GroundModel, Theta
from xcd.compiler.pipeline import presolve
from xcd.compiler.structure.score import without_idle_terms
from xcd.dsl.errors import NoSolution, OutOfBudget, Unsupported
from xcd.engines import catalogue
from xcd.engines.auto import Auto
from xcd.engines.base import Question, Settings, Task
from xcd.engines.exact.engine import attempt as exact_attempt
from xcd.engines.exact.methods import LISTING
from xcd.engines.shared.race import Cost

# The race is followed for about this many seconds of work that may come to nothing.
_GLANCE = 0.25
_SAMPLES = 1000
_IN_WORDS = {"oracle": "an oracle", "columns": "column generation"}
_QUESTIONS: tuple[Question, ...] = ("count", "marginals", "sample", "map", "learn")


class Verdict(NamedTuple):
    engine: str
    usable: bool
    reason: str


def survey(model: GroundModel, settings: Settings, theta: Theta) -> list[tuple[str, bool, str]]:
    """For each engine: whether it can take the model, and why. The last row is what `auto` would do."""
    names = catalogue.NAMED
    try:
        model = presolve(without_idle_terms(model, theta), settings.budget).model
    except NoSolution:
        return [Verdict(name, True, "presolve finds that there is no solution") for name in ("exact", *names, "auto")]
    task = Task(model, settings, "sample", theta, _SAMPLES)
    autos = {question: Auto(replace(task, question=question)) for question in _QUESTIONS}
    exact, settled = _exact_verdict(autos["sample"])
    others = []
    for name in names:
        said = autos["sample"].statements[name]
        usable = isinstance(said, Cost)
        others.append(Verdict(name, usable, catalogue.promise_of(name) if usable else str(said)))
    if exact.usable and settled:
        return [exact, *others, Verdict("auto", True, "takes exact")]
    picks: dict[str, list[str]] = {}
    for question, auto in autos.items():
        if name := next(iter(auto.ranking), ""):
            first = "buckets or " if auto.buckets_patience else ""
            picks.setdefault(first + _IN_WORDS.get(name, name), []).append(question)
    plan = "; ".join(f"{name} for {', '.join(asked)}" for name, asked in picks.items()) or "none"
    start = "tries exact, and then takes" if exact.usable else "takes"
    return [exact, *others, Verdict("auto", exact.usable or bool(picks), f"{start} {plan}")]


def _exact_verdict(auto: Auto) -> tuple[Verdict, bool]:
    """The verdict, and whether it is certain."""
    attempt, cost = exact_attempt(auto.task), Cost(0.0, method=LISTING)
    try:
        while True:
            cost = next(attempt)
            if not auto.is_worth(cost):
                return Verdict("exact", False, f"too large: {cost}"), True
            if cost.sure:
                return Verdict("exact", True, f"by {cost.method}"), True
            if cost.seconds > _GLANCE:
                return Verdict("exact", True, f"perhaps, by {cost.method}: only trying tells"), False
    except StopIteration:
        return Verdict("exact", True, f"by {cost.method}"), True
    except NoSolution:
        return Verdict("exact", True, "it finds that there is no solution"), True
    except (Unsupported, OutOfBudget) as refusal:
        auto.settings.budget.check_time()
        return Verdict("exact", False, str(refusal)), True
