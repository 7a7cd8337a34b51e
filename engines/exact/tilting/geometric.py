"""The integers from 0 up to a width, each weighted by exp(rate * value)."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from xcd.compiler.domain import integer_dtype
from xcd.compiler.evaluate import Column

Floats = NDArray[np.float64]

# The digits of a geometric number are independent. One of this many bits is well within what a double resolves.
_DIGIT = 16
_LEAST_DECAY = 1e-200


def _padded(width: int) -> tuple[int, int]:
    """How many values the top digit has, and how many bits lie below it."""
    below = max((width - 1).bit_length() - _DIGIT, 0)
    return (width - 1 >> below) + 1, below


class Geometric:
    """One for each width. The lighter end is padded to whole digits, so a rare draw lies beyond it."""

    def __init__(self, widths: Sequence[int]) -> None:
        self._widths = widths
        self._tops = np.array([float(width - 1) for width in widths])
        self._sizes = np.array([float(top << below) for top, below in map(_padded, widths)])

    def log_totals(self, rates: Floats) -> Floats:
        decays = np.maximum(abs(rates), _LEAST_DECAY)
        from_heavy_end = np.log(np.expm1(-decays * self._sizes) / np.expm1(-decays))
        return np.asarray(np.maximum(rates, 0) * self._tops + from_heavy_end)

    def means(self, rates: Floats) -> Floats:
        decays = np.maximum(abs(rates), 1e-7 / self._sizes)
        with np.errstate(over="ignore"):
            from_heavy_end = 1 / np.expm1(decays) - self._sizes / np.expm1(decays * self._sizes)
        return np.asarray(np.where(rates > 0, self._tops - from_heavy_end, from_heavy_end))

    def draw(self, which: int, rate: float, count: int, random: np.random.Generator) -> Column:
        width, decay = self._widths[which], max(abs(rate), _LEAST_DECAY)
        top, below = _padded(width)
        values: Column = _digits(top, math.ldexp(decay, below), count, random).astype(integer_dtype(0, top << below))
        while below:
            bits = min(below, _DIGIT)
            below -= bits
            values = (values << bits) + _digits(1 << bits, math.ldexp(decay, below), count, random)
        return width - 1 - values if rate > 0 else values


def _digits(size: int, decay: float, count: int, random: np.random.Generator) -> Column:
    drawn = np.log1p(random.random(count) * math.expm1(-decay * size)) / -decay
    return np.minimum(drawn.astype(np.int64), size - 1)
