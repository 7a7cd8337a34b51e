"""A proposal that is the model without some of its rules and terms, solved exactly."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from xcd.compiler.evaluate import Assignments
from xcd.compiler.model import Theta
from xcd.engines.base import Engine
from xcd.engines.exact.rejection.sieve import Sieve, top_score
from xcd.engines.shared.seeds import seed_from


@dataclass
class Relaxation:
    relaxed: Engine
    sieve: Sieve
    theta: Theta

    @cached_property
    def log_weight(self) -> float:
        return self.relaxed.log_z(self.theta) + top_score(self.sieve.terms, self.theta)

    def draw(self, count: int, random: np.random.Generator) -> tuple[Assignments, NDArray[np.bool_]]:
        seed = seed_from(random)
        batches = [batch.rows for batch in self.relaxed.sample(self.theta, count, seed)]
        rows = batches[0] if len(batches) == 1 else np.concatenate(batches)
        kept = np.zeros(count, dtype=bool)
        kept[self.sieve.kept(rows, self.theta, random)] = True
        return rows, kept
