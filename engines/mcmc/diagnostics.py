"""Whether chains agree, and how many independent samples their draws are worth.

A series is an array of quantities by chains by draws.
"""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from xcd.compiler.budget import Budget

Series = NDArray[np.floating]

# The paper calls a run mixed at this PSRF.
MIXED = 1.05
_CELLS_AT_ONCE = 1 << 18


@dataclass(frozen=True)
class Diagnosis:
    """Each measure at its worst. `efficiency` is effective size over draws, and quantity `worst` has the least."""

    r_hat: float = 1.0
    psrf: float = 1.0
    efficiency: float = 1.0
    worst: int = 0

    @property
    def agreed(self) -> bool:
        return max(self.r_hat, self.psrf) <= MIXED


def psrf(series: Series) -> NDArray[np.float64]:
    """Gelman and Rubin's potential scale reduction factor: infinite if chains stay apart, 1 for a constant."""
    draws = series.shape[-1]
    within, between = series.var(axis=-1, ddof=1).mean(axis=-1), series.mean(axis=-1).var(axis=-1, ddof=1)
    with np.errstate(all="ignore"):
        return np.where(np.ptp(series, axis=(-2, -1)) > 0, np.sqrt((draws - 1) / draws + between / within), 1.0)


def _varying(series: Series, budget: Budget) -> Iterator[tuple[NDArray[np.intp], NDArray[np.float64]]]:
    """The quantities that are not constant, a few at a time, with their numbers."""
    varying = np.flatnonzero(np.ptp(series, axis=(1, 2)))
    size = max(1, _CELLS_AT_ONCE // (series.shape[1] * series.shape[2]))
    for start in range(0, len(varying), size):
        budget.check_time()
        yield varying[start : start + size], series[varying[start : start + size]].astype(np.float64)


def rough_delays(series: Series) -> NDArray[np.float64]:
    """Each quantity's autocorrelation time in draws: quick, and never much too long.

    Lag 1 shows a slow walk. The spread of the chains' means shows a quick one that stays in a corner.
    """
    draws, variance = series.shape[2], np.maximum(series.var(axis=(1, 2)), 1e-300)
    movement = (np.diff(series) ** 2).mean(axis=(1, 2)) / variance
    apart = series.mean(axis=2).var(axis=1) / variance
    # A few chains give that spread only within a factor of three.
    delays = np.maximum(4 / np.maximum(movement, 1e-9) - 1, draws * apart / np.maximum(3 * (1 - apart), 1e-9))
    return np.asarray(np.where(np.ptp(series, axis=(1, 2)) > 0, np.maximum(delays, 1), 1.0))


def diagnose(series: Series, budget: Budget) -> Diagnosis:
    """Rank-normalised split R-hat and bulk effective size (Vehtari and others, 2021), beside the PSRF."""
    from arviz_stats.base import array_stats

    r_hat, factor, efficiency = np.ones((3, len(series)))
    for numbers, part in _varying(series, budget):
        factor[numbers] = psrf(part)
        ends = part.min(axis=(1, 2), keepdims=True), part.max(axis=(1, 2), keepdims=True)
        # Ranking a quantity of two values only rescales it, and takes most of the time.
        binary = ((part == ends[0]) | (part == ends[1])).all(axis=(1, 2))
        for chosen, reduction, size in (binary, "split", "mean"), (~binary, "rank", "bulk"):
            if chosen.any():
                with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
                    r_hat[numbers[chosen]] = array_stats.rhat(part[chosen], method=reduction)
                    efficiency[numbers[chosen]] = array_stats.ess(part[chosen], method=size) / part[0].size
    # Rounding leaves chains that never move a tiny variance of ranks.
    r_hat[r_hat > 1e9] = np.inf
    worst = int(np.argmax(factor) if np.isinf(factor).any() else np.nanargmin(efficiency))
    return Diagnosis(float(np.nanmax([*r_hat, 1])), float(factor.max()), float(np.nanmin([*efficiency, 1])), worst)


def against_shuffled(series: Series, diagnosis: Diagnosis, rng: np.random.Generator, budget: Budget) -> float:
    """The efficiency relative to the same draws in random order.

    The least of many noisy estimates lies well under 1 even for independent draws, and no thinning would raise it.
    """
    shuffled = series.reshape(len(series), -1)[:, rng.permutation(series[0].size)].reshape(series.shape)
    return min(1.0, diagnosis.efficiency / diagnose(shuffled, budget).efficiency)
