"""What independent sweeps say together, and how far it can be trusted."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from xcd.engines.diagram.labels import Reals
from xcd.engines.shared.tally import effective_size, normalised, spread_of_mean
from xcd.engines.smc.sweep import Sweep

_TAIL = 0.005
_FEW_SWEEPS = 3.0


class Replicates:
    """Sweeps of one width. `sizes` are the numbers of values of the steps."""

    def __init__(self, sweeps: Sequence[Sweep], sizes: Sequence[int]) -> None:
        exact = [sweep for sweep in sweeps if sweep.exact]
        self.exact = bool(exact)
        self.sweeps = exact[:1] if exact else sweeps
        self.work = sum(sweep.work for sweep in self.sweeps)
        self.width = sweeps[0].request.width
        self._logs = np.array([sweep.log_z for sweep in self.sweeps])
        self.log_z = float(np.logaddexp.reduce(self._logs)) - math.log(len(self._logs))
        self.alive = self.log_z > -math.inf
        self._starts = np.cumsum([0, *sizes[:-1]])

    @cached_property
    def weights(self) -> Reals:
        return normalised(self._logs)

    @cached_property
    def error(self) -> float:
        """The standard error of Z, over Z."""
        if self.exact:
            return 0.0
        if not self.alive or len(self.sweeps) < 2:
            return math.inf
        return float(self.weights.std(ddof=1)) * math.sqrt(len(self.sweeps))

    def interval(self) -> tuple[float, float]:
        """99% for log Z. Estimates of Z lean to the right, so Student's interval is stretched on that side."""
        from scipy.special import stdtrit

        count = len(self.sweeps)
        quantile = float(stdtrit(count - 1, 1 - _TAIL))
        half = quantile * self.error
        # Markov's inequality bounds Z from below whatever the spread.
        low, high = math.log(max(1 - 1.1 * half, _TAIL)), 1.1 * half + half**2
        logs = self._logs[self._logs > -np.inf]
        if len(logs) > 1:
            # Cox's bound for a log-normal mean, which allows for the large sweeps that were not seen.
            variance = float(logs.var(ddof=1))
            centre = float(logs.mean()) + variance / 2 + math.log(len(logs) / count) - self.log_z
            high = max(high, centre + quantile * math.sqrt((variance + variance**2 / 2) / len(logs)))
        rounding = 1e-9 * (1 + abs(self.log_z))
        return self.log_z + low - rounding, self.log_z + high + rounding

    @cached_property
    def _table(self) -> Reals:
        return np.array([sweep.masses for sweep in self.sweeps if sweep.masses is not None])

    def masses(self) -> list[Reals]:
        """For each step, the probability of each of its values."""
        return np.split(self.weights[self._logs > -np.inf] @ self._table, self._starts[1:])

    def masses_by_sweep(self) -> list[tuple[float, list[Reals]]]:
        """Each living sweep's share of Z, and its own `masses`."""
        shares = self.weights[self._logs > -np.inf].tolist()
        return [(share, np.split(row, self._starts[1:])) for share, row in zip(shares, self._table, strict=True)]

    @cached_property
    def effective_size(self) -> float:
        """How many independent samples would give the worst-known variable's marginal as precisely."""
        if self.exact or not self.alive:
            return math.inf if self.exact else 0.0
        weights = self.weights[self._logs > -np.inf]
        if effective_size(weights) < _FEW_SWEEPS:
            return effective_size(weights)
        mean = weights @ self._table
        variance = spread_of_mean(self._table, weights) ** 2
        pearson = np.add.reduceat(variance / np.maximum(mean, 1e-300), self._starts)
        freedom = np.maximum(np.add.reduceat((mean > 1e-3).astype(int), self._starts) - 1, 1)
        return 1 / max(float((pearson / freedom).max()), 1e-12)
