"""The best solution, from an NP oracle."""

from __future__ import annotations

from numpy.random import SeedSequence

from xcd.backends.registry import open_oracle, resolve
from xcd.compiler.model import GroundModel, Theta
from xcd.dsl.errors import NoSolution, OutOfBudget
from xcd.engines.base import Best, Engine, Report, Settings


class OracleEngine(Engine):
    name = "oracle"

    def __init__(self, model: GroundModel, settings: Settings) -> None:
        super().__init__(model, settings)
        self._backend = resolve(settings.backend, model, "optimise")
        self._oracle = open_oracle(self._backend, model, purpose="optimise")

    def best(self, theta: Theta, seed: SeedSequence) -> Best:
        answer = self._oracle.optimise(theta, self.settings.budget)
        if answer.verdict == "no":
            raise NoSolution("no assignment satisfies the constraints")
        if answer.row is None:
            raise OutOfBudget(f"the time limit was reached before {self._backend} found a solution")
        details = {"backend": self._backend, "oracle_calls": self._oracle.calls}
        if answer.verdict == "yes":
            return Best(answer.row, True, Report(self.name, "exact", f"proved best by {self._backend}", details))
        method = f"the best that {self._backend} found, not proven"
        return Best(answer.row, False, Report(self.name, "estimate", method, details))
