"""An NP oracle as an engine."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace

from numpy.random import SeedSequence

from xcd.backends.registry import for_long_search, resolve
from xcd.compiler.model import GroundModel, Theta
from xcd.compiler.structure.recognise import structure_of
from xcd.dsl.errors import OutOfBudget, Unsupported
from xcd.engines.base import Best, Engine, Settings
from xcd.engines.shared.optimum import Optimiser
from xcd.engines.shared.starts import with_start

_PLAIN_WORK, _PLAIN_SHARE = 0.5, 0.5
# Beyond this many entries, a plain search seldom settles a model that suits CP-SAT.
_LARGEST_PLAIN = 2000


class OracleEngine(Engine):
    """Unless a backend is named, CBC makes a short plain search: it starts at once, and that settles tight models."""

    name = "oracle"

    def __init__(self, model: GroundModel, settings: Settings) -> None:
        super().__init__(model, settings)
        first = resolve(settings.backend, model, "optimise")
        self._backend = for_long_search(model) if settings.backend == "auto" and first in ("cbc", "highs") else first
        small = self._backend != "cpsat" or structure_of(model).size + len(model.terms) <= _LARGEST_PLAIN
        self._plain_first = first == "cbc" != self._backend and small
        self._optimiser: Optimiser | None = None

    def resumed(self, settings: Settings) -> Engine:
        self.settings = settings
        return self

    def best(self, theta: Theta, seed: SeedSequence) -> Best:
        settings, budget = self.settings, self.settings.budget
        if self._plain_first:
            self._plain_first = False
            short = replace(budget.at_most(_PLAIN_SHARE * budget.seconds_left), work=_PLAIN_WORK)
            with suppress(OutOfBudget, Unsupported):
                found = Optimiser(self.model, "cbc").best(theta, replace(settings, budget=short))
                if found.optimal:
                    return found
                settings = with_start(self.model, settings, found.row)
        self._optimiser = self._optimiser or Optimiser(self.model, self._backend)
        return self._optimiser.best(theta, settings)
