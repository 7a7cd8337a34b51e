"""A proven interval on the mean of draws from 0..1, which holds after any number of them at once.

A gambler who stakes the share s of their capital on y, a variable of mean 0 that is at least -1, multiplies it by
1 + s y each time. By Ville's inequality it ever reaches 1 / delta with chance at most delta, so a supposed mean under
which it does is ruled out (Waudby-Smith and Ramdas, 2024). As log(1 + s y) is at least s y - s² y² / (2 - 2 s), the
sum and the sum of squares are all that must be kept. Several gamblers share delta, each with a stake of their own.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

# A mean far below 1 is bounded from above best by a high stake, and from below by a stake of about its own size.
_STAKES_ABOVE = 0.8 / 4.0 ** np.arange(8)
_SHARES_ABOVE = 0.5 ** np.arange(1, 9)
_STAKES_BELOW = 0.5 / 4.0 ** np.arange(15)


@dataclass
class Evidence:
    """How many draws were made, and the logarithms of their sum and their sum of squares."""

    drawn: int = 0
    log_sum: float = -math.inf
    log_squares: float = -math.inf

    def add(self, drawn: int, log_values: NDArray[np.float64]) -> None:
        """The draws with no value here were 0."""
        self.drawn += drawn
        self.log_sum = float(np.logaddexp.reduce(log_values, initial=self.log_sum))
        self.log_squares = float(np.logaddexp.reduce(2 * log_values, initial=self.log_squares))

    @property
    def log_mean(self) -> float:
        return self.log_sum - math.log(self.drawn) if self.drawn else -math.inf

    def log_interval(self, delta: float) -> tuple[float, float]:
        return self._log_low(delta / 2), self._log_high(delta / 2)

    def _log_low(self, delta: float) -> float:
        """Here y is a draw over the supposed mean, less 1, and the unknown is the seen mean over the supposed one."""
        if self.log_sum == -math.inf:
            return -math.inf
        stakes, share = _STAKES_BELOW, delta / (len(_STAKES_BELOW) + 1)
        spread, curve = self.drawn * math.exp(self.log_squares - 2 * self.log_sum), _curve(stakes)
        ratio = _least_root(curve * spread, stakes + 2 * curve, stakes + curve - math.log(share) / self.drawn)
        # Where a few draws outweigh the rest, Markov's inequality is all there is. It too holds at all times at once.
        return self.log_mean - math.log(min(ratio, 1 / share))

    def _log_high(self, delta: float) -> float:
        """Here y is the supposed mean less a draw."""
        if not self.drawn:
            return 0.0
        stakes, curve = _STAKES_ABOVE, _curve(_STAKES_ABOVE)
        mean, square = math.exp(self.log_mean), math.exp(self.log_squares) / self.drawn
        needed = -np.log(delta * _SHARES_ABOVE) / self.drawn
        return math.log(min(_least_root(curve, stakes + 2 * curve * mean, stakes * mean + curve * square + needed), 1))


def _curve(stakes: NDArray[np.float64]) -> NDArray[np.float64]:
    return stakes**2 / (2 - 2 * stakes)


def _least_root(a: NDArray[np.float64], b: NDArray[np.float64], c: NDArray[np.float64]) -> float:
    """Of all the equations a z² - b z + c = 0; infinite if none has one."""
    discriminants = b**2 - 4 * a * c
    real = discriminants >= 0
    return float((2 * c[real] / (b[real] + np.sqrt(discriminants[real]))).min(initial=math.inf))
