"""Sums over rows that each belong to one of several segments."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]


def shares_within(log_weights: Floats, segment: Indices, count: int) -> tuple[Floats, Floats]:
    """Each row's share of its segment's weight, and the log of each segment's weight."""
    top = np.full(count, -np.inf)
    np.maximum.at(top, segment, log_weights)
    weights = np.exp(log_weights - top[segment])
    totals = np.bincount(segment, weights, count)
    with np.errstate(divide="ignore"):
        return weights / totals[segment], top + np.log(totals)


def sum_rows(matrix: Any, weights: Floats, segment: Indices, count: int) -> Any:
    """The weighted sum of each segment's rows of a sparse matrix."""
    from scipy.sparse import csr_array

    return csr_array((weights, (segment, np.arange(len(segment)))), shape=(count, len(segment))) @ matrix
