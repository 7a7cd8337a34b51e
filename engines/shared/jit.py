"""What the engines' compiled loops need: Numba's decorators, and random numbers."""

from __future__ import annotations

from typing import Any

import numpy as np

from xcd.compiler.jit import helper, inlined, kernel, vectorised

__all__ = ["below", "helper", "inlined", "kernel", "uniform", "vectorised"]


@inlined
def uniform(totals: Any) -> float:
    """A number in [0, 1) from SplitMix64, whose state is `totals.random`."""
    totals.random += np.uint64(0x9E3779B97F4A7C15)
    bits = totals.random
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return float(np.int64((bits ^ (bits >> np.uint64(31))) >> np.uint64(11))) * 2.0**-53


@inlined
def below(totals: Any, count: int) -> int:
    return int(uniform(totals) * count)
