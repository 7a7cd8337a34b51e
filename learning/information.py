"""The Fisher information of an example at the fitted params, from exact moments or from samples.

What is affordable is decided by counts of work and not by the clock, so that a seed gives the same bytes.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.random import SeedSequence
from numpy.typing import NDArray

from xcd.compiler.budget import Budget
from xcd.compiler.model import Theta
from xcd.learning.expectations import Expectations
from xcd.learning.likelihood import Likelihood
from xcd.learning.objective import Objective
from xcd.learning.pool import BLOCKS, PooledSamples
from xcd.learning.segments import Floats, Indices, sum_rows

_MOST_PARAMS = 500
_MATRICES_HELD = 24
_MOST_PRODUCTS = 2e10
_CELLS_AT_ONCE = 1 << 19
_FEW_PARAMS = 16
_FEW_ASSIGNMENTS, _ASSIGNMENTS_A_CALL = 3e7, 1e4
# Where differences cost too much, an exact engine draws samples.
_SAMPLES_A_PARAM, _LEAST_SAMPLES, _MOST_SAMPLES, _LEAST_A_PART = 100, 4000, 20_000, 8
_MOST_SAMPLED_CELLS, _BYTES_A_CELL = 8e6, 48
# A feature's variance is known once so many samples, in effect, contribute to it.
_LEAST_SUPPORT = 20


class TooCostly(Exception):
    """The information would take noticeable time or memory beside the fit."""


@dataclass(frozen=True)
class Information:
    """`complete` is the features' covariance, and `observed` is what is left of it where values are missing.

    `blur` bounds the rounding error of each feature's variance, and `asymmetry` shows that of the whole matrix.
    `samples` is the effective number that it was estimated from, and `rare` features vary in too few of them.
    """

    complete: Floats
    observed: Floats
    blur: Floats
    asymmetry: Floats
    rare: NDArray[np.bool_]
    samples: float = math.inf


def measure(
    objective: Objective, source: Expectations, theta: Theta, means: Floats, pool: PooledSamples | None
) -> Information:
    """`pool` has the samples of a fit that drew some; any other fit must be an exact one."""
    params, budget = len(theta), source.settings.budget
    if params > _MOST_PARAMS or _MATRICES_HELD * params * theta.nbytes > budget.memory:
        raise TooCostly
    if pool is not None:
        return _from_samples(objective, theta, means, pool, budget)
    if _differences_are_cheap(source, params):
        return _by_differences(objective, source, theta)
    return _from_samples(objective, theta, means, _exact_samples(objective, source, theta), budget)


def scores_product(objective: Objective, theta: Theta, means: Floats, budget: Budget) -> Floats:
    """The mean outer product of the examples' gradients. It is flat wherever no example's likelihood changes."""
    cases, weights = objective.cases, objective.train
    if cases.leader is None:
        return _scatter(cases.observed(theta, means), weights, means, cases.context, budget)
    totals, scores = _scores_of_mixtures(objective, theta, means)[1:]
    return _scatter(scores, totals, np.zeros((1, len(theta))), np.zeros(len(totals), dtype=np.intp), budget)


def _differences_are_cheap(source: Expectations, params: int) -> bool:
    """They ask the engines once for each param. The fit may have asked as often, or even listing may be quick."""
    if params <= max(_FEW_PARAMS, source.evaluations):
        return True
    left = _FEW_ASSIGNMENTS / params
    for part in source.parts:
        bits = sum(math.log2(variable.domain.size) for variable in part.model.variables)
        left -= _ASSIGNMENTS_A_CALL + 2 ** min(bits, 64)
        if left < 0:
            return False
    return True


def _by_differences(objective: Objective, source: Expectations, theta: Theta) -> Information:
    """The covariance is the derivative of the expected features, and the observed information that of the gradient."""
    likelihood, cases = Likelihood(objective, source), objective.cases
    here = likelihood.at(theta)
    contexts = np.bincount(cases.context, here.objective.train, len(cases.parts))
    gradient = cases.gradient(theta, here.means, here.objective.train)
    # Steps of this size balance rounding against the change in curvature, which is swift for a rare event.
    steps = 3 * np.sqrt(here.rounding / np.maximum(here.spread, cases.units**2 / 100))
    complete, observed = np.empty((2, len(theta), len(theta)))
    for at, step in enumerate(steps):
        moved = theta.copy()
        moved[at] += step
        there = likelihood.at(moved)
        complete[at] = contexts @ (there.means - here.means) / step
        if cases.complete:
            observed[at] = complete[at]
        else:
            observed[at] = (gradient - cases.gradient(moved, there.means, there.objective.train)) / step
    blur, none = here.rounding * here.sizes / steps, np.zeros(len(theta), dtype=bool)
    return Information((complete + complete.T) / 2, (observed + observed.T) / 2, blur, observed - observed.T, none)


def _exact_samples(objective: Objective, source: Expectations, theta: Theta) -> PooledSamples:
    shares = abs(objective.cases.part_shares(objective.train))
    widths = np.array([len(part.model.variables) + len(part.model.terms) for part in source.parts])
    cells = min(_MOST_SAMPLED_CELLS, source.settings.budget.memory / _BYTES_A_CELL)
    wanted = min(max(_SAMPLES_A_PARAM * len(theta), _LEAST_SAMPLES), _MOST_SAMPLES)
    affordable = (cells - _LEAST_A_PART * widths.sum()) / max(shares @ widths, 1)
    if affordable < wanted / 4:
        raise TooCostly
    counts = [max(_LEAST_A_PART, math.ceil(min(wanted, affordable) * share)) for share in shares]
    pool = PooledSamples(source.parts)
    # An exact fit is the same under any seed, and so are its errors.
    pool.add(theta, [draws for draws in source.draw(theta, counts, SeedSequence(0)) if draws], counts)
    return pool


def _from_samples(
    objective: Objective, theta: Theta, means: Floats, pool: PooledSamples, budget: Budget
) -> Information:
    cases, train = objective.cases, objective.train
    weights = pool.reweigh(theta)[0]
    centres, is_drawn = pool.means(weights), pool.block < BLOCKS
    shares = cases.part_shares(train)[pool.part] * weights
    # Bessel's correction, which matters where each of many parts has few samples.
    mass = shares / np.maximum(1 - np.bincount(pool.part, is_drawn * weights**2), 0.1)[pool.part]
    complete = _scatter(pool.features, np.maximum(mass, 0), centres, pool.part, budget)
    observed = complete - _scatter(pool.features, np.maximum(-mass, 0), centres, pool.part, budget)
    if not cases.complete:
        posterior = cases.posterior(theta)
        open_rows = train[cases.owner] * posterior * (np.bincount(cases.owner)[cases.owner] > 1)
        observed -= _scatter(cases.features, open_rows, cases.observed(theta, means), cases.owner, budget)
    if cases.leader is not None:
        of_ways, _, of_examples = _scores_of_mixtures(objective, theta, means)
        observed -= _scatter(of_ways, train, of_examples, cases.leader, budget)

    # A mean of fourth powers is the variance of a variance.
    doubt = np.zeros(len(theta))
    for rows, apart in _deviations(pool.features, np.flatnonzero(is_drawn & (mass > 0)), centres, pool.part, budget):
        doubt += mass[rows] ** 2 @ np.square(apart * apart)
    rare = _LEAST_SUPPORT * doubt > np.diag(complete) ** 2
    blur = 1e-24 * (abs(shares) @ pool.features.power(2))
    noise = float(shares[is_drawn] @ shares[is_drawn])
    return Information(complete, observed, blur, np.zeros_like(complete), rare, 1 / noise if noise else math.inf)


def _scores_of_mixtures(objective: Objective, theta: Theta, means: Floats) -> tuple[Any, Floats, Any]:
    """Each case's gradient; and at each leader, its example's weight and gradient."""
    from scipy.sparse import csr_array

    cases, weights = objective.cases, objective.train
    assert cases.leader is not None
    scores = cases.observed(theta, means) - csr_array(means)[cases.context]
    totals = np.bincount(cases.leader, weights, len(weights)).astype(np.float64)
    posterior = weights / np.maximum(totals[cases.leader], 1e-300)
    return scores, totals, sum_rows(scores, posterior, cases.leader, len(weights))


def _scatter(features: Any, weights: Floats, centres: Any, segment: Indices, budget: Budget) -> Floats:
    """The weighted sum of the outer products of sparse rows, each less the centre of its segment."""
    used, params = np.flatnonzero(weights), features.shape[1]
    if len(used) * params**2 > _MOST_PRODUCTS:
        raise TooCostly
    total = np.zeros((params, params))
    for rows, apart in _deviations(features, used, centres, segment, budget):
        apart *= np.sqrt(weights[rows, None])
        total += apart.T @ apart
    return total


def _deviations(
    features: Any, used: Indices, centres: Any, segment: Indices, budget: Budget
) -> Iterator[tuple[Indices, Floats]]:
    """Some rows at a time, dense and centred. Centring afterwards would lose a large feature's small spread."""
    size = max(min(_CELLS_AT_ONCE, budget.memory // 64) // features.shape[1], 1)
    for start in range(0, len(used), size):
        budget.check_time()
        rows = used[start : start + size]
        yield rows, np.asarray(features[rows].toarray() - centres[segment[rows]])
