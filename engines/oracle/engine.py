"""An NP oracle as an engine."""

from __future__ import annotations

from numpy.random import SeedSequence

from xcd.compiler.model import Theta
from xcd.engines.base import Best, Engine
from xcd.engines.shared.optimum import best_by_oracle


class OracleEngine(Engine):
    name = "oracle"

    def best(self, theta: Theta, seed: SeedSequence) -> Best:
        return best_by_oracle(self.model, theta, self.settings)
