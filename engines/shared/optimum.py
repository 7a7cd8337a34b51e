"""Asking an NP oracle for the best solution."""

from __future__ import annotations

from xcd.backends.registry import open_oracle, resolve
from xcd.compiler.model import GroundModel, Theta
from xcd.dsl.errors import NoSolution, OutOfBudget
from xcd.engines.base import Best, Report, Settings


def best_by_oracle(model: GroundModel, theta: Theta, settings: Settings) -> Best:
    backend = resolve(settings.backend, model, "optimise")
    oracle = open_oracle(backend, model, purpose="optimise")
    answer = oracle.optimise(theta, settings.budget)
    if answer.verdict == "no":
        raise NoSolution("no assignment satisfies the constraints")
    if answer.row is None:
        raise OutOfBudget(f"the time limit was reached before {backend} found a solution")
    details = {"backend": backend, "oracle_calls": oracle.calls}
    if answer.verdict == "yes":
        return Best(answer.row, True, Report("oracle", "exact", f"proved best by {backend}", details))
    report = Report("oracle", "estimate", f"the best that {backend} found, not proven", details)
    return Best(answer.row, False, report, answer.bound)
