"""What hashing proves. A cell's weight has a variance of at most its mean, since no solution weighs more than 1."""

from __future__ import annotations

import math
from dataclasses import dataclass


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
    def cheapest(delta: float) -> Median:
        """The one that fails with chance at most `delta` for the least work, which is `groups / miss`."""
        best = Median(1, delta)
        while (rival := Median._of(best.groups + 2, delta)).groups / rival.miss < best.groups / best.miss:
            best = rival
        return best

    @staticmethod
    def _of(groups: int, delta: float) -> Median:
        low, high = 0.0, 0.5
        for _ in range(50):
            miss = (low + high) / 2
            most = range(groups // 2 + 1, groups + 1)
            fails = sum(math.comb(groups, k) * miss**k * (1 - miss) ** (groups - k) for k in most)
            low, high = (miss, high) if fails <= delta else (low, miss)
        return Median(groups, low)

    def ratio(self, weight: float) -> float:
        """By Chebyshev, the mean is within this factor of a median `weight`, either way."""
        half = 1 / (2 * self.miss * weight)
        return 1 + half + math.sqrt(half * (half + 2))

    def weight_needed(self, ratio: float) -> float:
        return ratio / ((ratio - 1) ** 2 * self.miss)
