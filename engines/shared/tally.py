"""Distributions of nodes from weighted rows."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from xcd.compiler.evaluate import Assignments, Column, Evaluator
from xcd.compiler.nodes import Node
from xcd.engines.base import Distribution

# A distribution over more integers than this is reported in bins.
MOST_VALUES = 4096
_BINS = 256


def normalised(log_weights: NDArray[np.float64]) -> NDArray[np.float64]:
    weights = np.exp(log_weights - log_weights.max())
    return np.asarray(weights / weights.sum())


def effective_size(weights: NDArray[np.float64]) -> float:
    """Kish's effective number of samples."""
    return float(weights.sum() ** 2 / (weights**2).sum())


def distribution(values: Column, weights: NDArray[np.float64]) -> Distribution:
    """The total weight of each distinct value, in bins if there are very many."""
    distinct, which = np.unique(values, return_inverse=True)
    mass = np.bincount(which, weights, len(distinct))
    pairs = [(value, share) for value, share in zip(distinct.tolist(), mass.tolist(), strict=True) if share > 0]
    result: Distribution = {}
    if values.dtype.kind == "f":
        for value, share in pairs:
            # Equal reals reached by different sums differ in their last digits.
            rounded = float(f"{value:.12g}")
            result[rounded] = result.get(rounded, 0.0) + share
    elif len(pairs) <= MOST_VALUES:
        result.update(pairs)
    else:
        lo, hi = pairs[0][0], pairs[-1][0]
        step = (hi - lo) // _BINS + 1
        for value, share in pairs:
            start = value - (value - lo) % step
            span = (start, min(start + step - 1, hi))
            result[span] = result.get(span, 0.0) + share
    return result


def tally(nodes: Sequence[Node], rows: Assignments, weights: NDArray[np.float64]) -> list[Distribution]:
    """Each node's distribution over `rows`, whose `weights` sum to 1."""
    wanted = set(nodes)
    found = {node: distribution(column, weights) for node, column in Evaluator(nodes).stream(rows) if node in wanted}
    return [found[node] for node in nodes]
