"""Marginals from whole cells, and their errors."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from xcd.compiler.nodes import Node
from xcd.engines.base import Distribution, Draws, Marginals
from xcd.engines.shared.tally import effective_size, from_draws, normalised, tally


@dataclass(frozen=True)
class Pooled(Draws):
    """The members of independent cells. `cells` has the number of each row's, counted from 0."""

    cells: NDArray[np.intp] = field(kw_only=True)


def marginals_of(draws: Draws, nodes: Sequence[Node]) -> Marginals:
    """Solutions fall into a cell pairwise independently, so the variances of their weights add up.

    That matters in a small space, where a heavy solution is in most cells and brings hardly any error.
    """
    assert draws.log_weights is not None
    weights = normalised(draws.log_weights)
    shares, size = tally(nodes, draws.rows, weights), effective_size(weights)
    if draws.whole:
        return Marginals(shares, draws.report)
    if not isinstance(draws, Pooled) or not draws.cells.any():
        return from_draws(shares, size, draws.report)
    variances = _variances(draws, weights)
    total, errors = float(variances.sum()), list[Distribution]()
    for own, inside in zip(shares, tally(nodes, draws.rows, variances), strict=True):
        spread = {key: inside.get(key, 0) * (1 - 2 * share) + total * share**2 for key, share in own.items()}
        # A value that was seen every time is still in doubt by a draw.
        errors.append({key: min(math.sqrt(max(variance, size**-2)), 0.5) for key, variance in spread.items()})
    return Marginals(shares, draws.report, errors)


def _variances(draws: Pooled, weights: NDArray[np.float64]) -> NDArray[np.float64]:
    """The variance of each solution's total weight, judged from cell to cell, and shared out among its rows."""
    numbers: dict[tuple[int, ...], int] = {}
    solution = np.array([numbers.setdefault(tuple(row.tolist()), len(numbers)) for row in draws.rows])
    cells = int(draws.cells.max()) + 1
    meetings, meeting = np.unique(solution * cells + draws.cells, return_inverse=True)
    squares = np.bincount(meetings // cells, np.bincount(meeting, weights) ** 2)
    variances = (cells * squares - np.bincount(solution, weights) ** 2) / (cells - 1)
    # Above zero, so that no value drops out of a tally and moves its bins.
    return np.asarray(np.maximum(variances / np.bincount(solution), np.finfo(float).tiny)[solution])
