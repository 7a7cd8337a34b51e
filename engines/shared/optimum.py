"""Asking an NP oracle for the best solution."""

from __future__ import annotations

import math

from xcd.backends.protocol import Backend
from xcd.backends.registry import name_of, open_oracle, resolve
from xcd.compiler.model import GroundModel, Theta
from xcd.dsl.errors import NoSolution, OutOfBudget
from xcd.engines.base import Best, Report, Settings
from xcd.engines.shared.starts import best_known


class Optimiser:
    """A model that is lowered once for one backend."""

    def __init__(self, model: GroundModel, backend: str | Backend) -> None:
        self._model, self._backend = model, resolve(backend, model, "optimise")
        self._oracle = open_oracle(self._backend, model, purpose="optimise")

    def best(self, theta: Theta, settings: Settings) -> Best:
        from xcd.backends.milp import MilpOracle

        oracle, backend, start = self._oracle, name_of(self._backend), best_known(self._model, settings, theta)
        if isinstance(oracle, MilpOracle):
            answer = oracle.optimise(theta, settings.budget, start)
        else:
            answer = oracle.optimise(theta, settings.budget)
        if answer.verdict == "no":
            raise NoSolution("no assignment satisfies the constraints")
        details = {"backend": backend, "oracle_calls": oracle.calls}
        if answer.row is not None:
            if answer.verdict == "yes":
                return Best(answer.row, True, Report("oracle", "exact", f"proved best by {backend}", details))
            return Best(
                answer.row, False, Report("oracle", "estimate", f"the best that {backend} found", details), answer.bound
            )
        if start is None:
            limit = "time limit" if settings.budget.work == math.inf else "limit on its work"
            raise OutOfBudget(f"the {limit} was reached before {backend} found a solution")
        return Best(
            start, False, Report("oracle", "estimate", f"a start that {backend} did not better", details), answer.bound
        )
