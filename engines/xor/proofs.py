"""What hashing proves. A cell's weight has a variance of at most its mean, since no solution weighs more than 1."""

from __future__ import annotations

import functools
import math
from dataclasses import dataclass

import numpy as np


def overflow_chance(mean: float, room: float) -> float:
    """Cantelli's bound on the chance that a cell with at most this mean weight holds `room` or more."""
    return mean / (mean + (room - mean) ** 2) if room > mean else 1.0


def room_for(mean: float, chance: float) -> float:
    """The least `room` whose `overflow_chance` is at most `chance`."""
    return mean + math.sqrt(mean * (1 / chance - 1))


@dataclass(frozen=True)
class Median:
    """The median of `groups` independent weights, each of which may miss its interval with chance `miss`."""

    groups: int
    miss: float

    @staticmethod
    @functools.cache
    def cheapest(delta: float) -> Median:
        """The one that fails with chance at most `delta` for about the least work, which is `groups / miss`."""
        best = Median(1, delta)
        while True:
            rival = Median._of(best.groups + 2 * (1 + best.groups // 16), delta)
            if rival.groups * best.miss >= best.groups * rival.miss:
                return best
            best = rival

    @staticmethod
    def _of(groups: int, delta: float) -> Median:
        # In logarithms, since a tiny delta needs a tiny `miss` or very many groups.
        most = np.arange(groups // 2 + 1, groups + 1)
        ways = np.array([math.log(math.comb(groups, k)) for k in most.tolist()])
        low, high = math.log(delta / groups), math.log(0.5)
        for _ in range(50):
            middle = (low + high) / 2
            fails = np.logaddexp.reduce(ways + most * middle + (groups - most) * math.log1p(-math.exp(middle)))
            low, high = (middle, high) if fails <= math.log(delta) else (low, middle)
        return Median(groups, math.exp(low))

    def ratio(self, weight: float) -> float:
        """By Chebyshev, the mean is within this factor of a median `weight`, either way."""
        half = 1 / (2 * self.miss * weight)
        return 1 + half + math.sqrt(half * (half + 2))

    def weight_needed(self, ratio: float) -> float:
        return ratio / ((ratio - 1) ** 2 * self.miss)
