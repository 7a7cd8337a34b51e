"""Distributions of nodes from weighted rows."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from xcd.compiler.domain import Domain
from xcd.compiler.evaluate import Assignments, Column, Evaluator
from xcd.compiler.nodes import Node
from xcd.engines.base import Distribution, Marginals, Report

# A distribution over more integers than this is reported in bins.
MOST_VALUES = 4096
_BINS = 256


def normalised(log_weights: NDArray[np.float64]) -> NDArray[np.float64]:
    weights = np.exp(log_weights - log_weights.max())
    return np.asarray(weights / weights.sum())


def log_total(log_weights: NDArray[np.float64]) -> float:
    top = float(log_weights.max(initial=-math.inf))
    return top if top == -math.inf else top + math.log(np.exp(log_weights - top).sum())


def effective_size(weights: NDArray[np.float64]) -> float:
    """Kish's effective number of samples."""
    return float(weights.sum() ** 2 / (weights**2).sum())


def bins(lo: int, hi: int) -> list[tuple[int, int]]:
    """The inclusive ranges in which a distribution over very many integers from `lo` to `hi` is reported.

    They are cut at the multiples of a power of two, so those of a narrower distribution each lie within one of these.
    """
    step = _bin_width(lo, hi)
    return [(max(start, lo), min(start + step - 1, hi)) for start in range(lo - lo % step, hi + 1, step)]


def _bin_width(lo: int, hi: int) -> int:
    step = 1 << ((hi - lo) // _BINS).bit_length()
    return step if hi // step - lo // step < _BINS else 2 * step


def _in_bins(runs: Sequence[tuple[int, int, float]]) -> Distribution:
    """Each inclusive run's share is even over the run, unless the run lies within one bin."""
    least, most = min(lo for lo, _, _ in runs), max(hi for _, hi, _ in runs)
    spans, step = bins(least, most), _bin_width(least, most)
    shares = [0.0] * len(spans)
    for lo, hi, share in runs:
        for at in range(lo // step - least // step, hi // step - least // step + 1):
            first, last = spans[at]
            shares[at] += share * ((min(hi, last) - max(lo, first) + 1) / (hi - lo + 1))
    return {span: share for span, share in zip(spans, shares, strict=True) if share > 0}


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
        result = _in_bins([(value, value, share) for value, share in pairs])
    return result


def rebinned(shares: Distribution) -> Distribution:
    """A mixture of distributions in order, and in bins if any of them was or there are very many values."""
    binned = any(isinstance(value, tuple) for value in shares)
    if not binned and (len(shares) <= MOST_VALUES or isinstance(next(iter(shares)), float)):
        return dict(sorted(shares.items()))
    return _in_bins([(*_span(value), share) for value, share in shares.items()])


def _span(value: float | tuple[int, int]) -> tuple[int, int]:
    return value if isinstance(value, tuple) else (int(value), int(value))


def spread_evenly(classes: Sequence[tuple[Domain, float]]) -> Distribution:
    """The distribution that splits each set's share evenly among its members."""
    sized = [(members, share, members.size) for members, share in classes if share > 0]
    runs = sorted((lo, hi, share, size) for members, share, size in sized for lo, hi in members.intervals)
    if sum(hi - lo + 1 for lo, hi, _, _ in runs) <= MOST_VALUES:
        return {value: share / size for lo, hi, share, size in runs for value in range(lo, hi + 1)}
    return _in_bins([(lo, hi, share * ((hi - lo + 1) / size)) for lo, hi, share, size in runs])


def tally(nodes: Sequence[Node], rows: Assignments, weights: NDArray[np.float64]) -> list[Distribution]:
    """Each node's distribution over `rows`, whose `weights` sum to 1."""
    wanted = set(nodes)
    found = {node: distribution(column, weights) for node, column in Evaluator(nodes).stream(rows) if node in wanted}
    return [found[node] for node in nodes]


def tally_with_errors(
    nodes: Sequence[Node], groups: Sequence[Assignments]
) -> tuple[list[Distribution], list[Distribution]]:
    """Each node's distribution over all the rows, and its standard errors by batch means.

    The groups, such as chains or long stretches of them, must be nearly independent of each other.
    """
    sizes = np.array([len(group) for group in groups])
    rows, group = np.asfortranarray(np.concatenate(groups)), np.arange(len(groups)).repeat(sizes)
    weights = np.full(len(rows), 1 / len(rows))
    wanted, found = set(nodes), {}
    for node, column in Evaluator(nodes).stream(rows):
        if node in wanted:
            shares = distribution(column, weights)
            cells = group * len(shares) + _places(shares, column)
            counts = np.bincount(cells, minlength=len(groups) * len(shares)).reshape(len(groups), -1)
            spread = spread_of_mean(counts / sizes[:, None], sizes / len(rows))
            # A few groups may agree by luck, and chains are hardly ever better than independent draws.
            least = binomial_errors(shares, len(rows))
            found[node] = shares, {key: max(least[key], own) for key, own in zip(shares, spread.tolist(), strict=True)}
    return [found[node][0] for node in nodes], [found[node][1] for node in nodes]


def spread_of_mean(estimates: NDArray[np.float64], weights: NDArray[np.float64]) -> NDArray[np.float64]:
    """The standard error of a weighted mean of independent rows of estimates. The `weights` sum to 1."""
    deviations = estimates - weights @ estimates
    # A heavy row pulls the mean towards itself, which hides that much of its own error.
    return np.asarray(np.sqrt((weights**2 / np.maximum(1 - weights, 1e-12)) @ deviations**2))


def binomial_errors(shares: Distribution, draws: float) -> Distribution:
    """The standard errors of shares of independent draws. One that was seen every time is still in doubt by a draw."""
    draws = max(draws, 1.0)
    return {key: min(math.sqrt(max(share * (1 - share), 1 / draws) / draws), 0.5) for key, share in shares.items()}


def from_draws(distributions: Sequence[Distribution], draws: float, report: Report) -> Marginals:
    """Shares that are as good as those of so many independent draws."""
    return Marginals(distributions, report, [binomial_errors(shares, draws) for shares in distributions])


def _places(shares: Distribution, values: Column) -> NDArray[np.intp]:
    """Where each of the values that made a distribution stands in it."""
    if values.dtype.kind == "f":
        distinct, which = np.unique(values, return_inverse=True)
        places = {key: place for place, key in enumerate(shares)}
        return np.asarray(np.array([places[float(f"{value:.12g}")] for value in distinct.tolist()])[which])
    lows = np.array([key[0] if isinstance(key, tuple) else key for key in shares], dtype=values.dtype)
    return np.asarray(np.searchsorted(lows, values, side="right") - 1)
