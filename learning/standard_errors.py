"""Each learned weight's standard error, from the Fisher information, or the reason why it has none."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from xcd.compiler.model import GroundModel, Theta
from xcd.dsl.errors import OutOfBudget, Unsupported
from xcd.learning.expectations import Expectations
from xcd.learning.information import Information, TooCostly, measure, scores_product
from xcd.learning.objective import Objective
from xcd.learning.pool import PooledSamples
from xcd.learning.segments import Floats

Mask = NDArray[np.bool_]

_RELATIVE = "only relative: it can shift together with other weights and give the same model"
_UNDETERMINED = "the examples cannot determine it"
_UNIFORM = "its feature is the same in every example"
_BOUND = "it is held at a bound"
_FEW_SAMPLES = "there were too few samples to tell"
_COSTLY = "it would cost too much time or memory beside the fit"

# In units in which each feature's variance is 1, a direction with less variance than this is flat.
_FLAT = 1e-7
# A quantity must be so many times its rounding error to count.
_CLEAR = 30
# A direction is hidden if the missing values leave less than this share of its information.
_LEAST_SHARE = 1e-4
_LEAST_SAMPLES, _SAMPLES_A_DIRECTION = 50, 10
_MOST_NAMED = 5


@dataclass(frozen=True)
class WeightErrors:
    """`values` is NaN where there is no error, and `notes` says why, or how to read the one that there is.

    `pull` is about how far the L2 penalty has moved each weight that has an error.
    """

    values: Floats
    notes: Sequence[str | None]
    pull: Floats
    # The number of examples that they rest on.
    count: float = math.nan

    @staticmethod
    def none(params: int, reason: str) -> WeightErrors:
        return WeightErrors(np.full(params, np.nan), [reason] * params, np.zeros(params))


def weight_errors(
    objective: Objective, source: Expectations, theta: Theta, means: Floats, pool: PooledSamples | None
) -> WeightErrors:
    """Of a fit at its maximum. `pool` has the samples that it was found by, if any. A spent budget only costs these."""
    budget = source.settings.budget
    try:
        information = measure(objective, source, theta, means, pool)
        scores = None if objective.cases.complete else scores_product(objective, theta, means, budget)
        return _errors(objective, theta, means, pool, information, scores)
    except (TooCostly, OutOfBudget, Unsupported):
        return WeightErrors.none(len(theta), _COSTLY)


def moved_by_penalty(errors: WeightErrors, names: Sequence[str], l2: float) -> Iterator[str]:
    """One warning, if the default penalty has moved any weight by more than its error."""
    ratios = np.nan_to_num(abs(errors.pull) / errors.values)
    moved = np.argsort(-ratios.round(6), kind="stable")[: np.count_nonzero(ratios > 1)]
    if len(moved):
        listed = ", ".join(f"`{names[at]}`" for at in moved[:_MOST_NAMED])
        listed += f" and {len(moved) - _MOST_NAMED:,} more" if len(moved) > _MOST_NAMED else ""
        yield (
            f"the default penalty has moved {listed} by more than {'its' if len(moved) == 1 else 'their'} standard "
            f"error; give a smaller `--l2` (`l2=` in Python), or `--l2 {l2:g}` to keep this one"
        )


def _errors(
    objective: Objective,
    theta: Theta,
    means: Floats,
    pool: PooledSamples | None,
    information: Information,
    scores: Floats | None,
) -> WeightErrors:
    variances, held = np.diag(information.complete), objective.limits.reached(theta)
    varies, uniform = variances > _CLEAR * information.blur, _uniform(objective, theta, means)
    live = varies & ~held
    # The floor keeps an event that all but never happens from magnifying the rounding errors.
    scale = np.sqrt(np.maximum(variances, 1e-4 * objective.cases.units**2))
    whitening, flat, rounding = _directions(information, scale, live)
    rank = whitening.shape[1]
    if information.samples < max(_LEAST_SAMPLES, _SAMPLES_A_DIRECTION * rank):
        return WeightErrors.none(len(theta), _FEW_SAMPLES)

    # The flat directions, had they a variance just too small to see, would add noticeably to these weights' errors.
    shifts = (flat**2).sum(axis=1) > rounding / 100 * ((whitening * scale[:, None]) ** 2).sum(axis=1)
    flat = flat * shifts[:, None]
    lost = _wholly_flat(objective.cases.model, flat, live)
    is_sampled, rare = information.samples < math.inf, information.rare
    if is_sampled and _examples_vary(objective, theta, means, flat / scale[:, None]):
        rare = rare | shifts
    # A shift is pinned by the weights that are well determined, so that the others' errors do not leak into theirs.
    sound = live & ~(lost | uniform | rare)
    whitening = _pinned(whitening, flat, scale, live)
    spread = _pinned(whitening, flat, scale, sound)
    lost |= sound & (np.linalg.norm(spread, axis=1) * scale < 1e-4)

    inverse = np.eye(rank)
    if scores is not None:
        least = max(
            _LEAST_SHARE,
            rounding * float(((whitening * scale[:, None]) ** 2).sum(axis=0).max(initial=0)),
            3 * math.sqrt(rank / information.samples),
        )
        kept, shown = (whitening.T @ matrix @ whitening for matrix in (information.observed, scores))
        inverse, hidden = _despite_missing_values(kept, shown, least)
        lost |= ((spread @ hidden) ** 2).sum(axis=1) > _LEAST_SHARE / 100 * (spread**2).sum(axis=1)

    # This takes a change of the gradient to the change of the weights that makes up for it.
    response = spread @ inverse @ whitening.T
    variance = ((spread @ inverse) * spread).sum(axis=1) / objective.count
    # The fit ends a little short of the maximum, and a sampled one finds the maximum of its samples.
    variance += (response @ objective.smooth_slope(theta, means)) ** 2
    if pool is not None:
        if_independent = ((spread @ inverse) ** 2).sum(axis=1) / information.samples
        halves = pool.gradient_errors(objective.cases.part_shares(objective.train), pool.reweigh(theta)[0])
        variance += np.maximum(if_independent, ((response @ halves.T) ** 2).mean(axis=1))

    reasons = [
        (held, _BOUND),
        (~varies & ~uniform & is_sampled, _FEW_SAMPLES),
        (~varies, _UNDETERMINED),
        (uniform, _UNIFORM),
        (rare, _FEW_SAMPLES),
        (lost & is_sampled & (scores is not None), f"{_UNDETERMINED}, or {_FEW_SAMPLES}"),
        (lost, _UNDETERMINED),
        (shifts, _RELATIVE),
    ]
    notes = [next((reason for applies, reason in reasons if applies[at]), None) for at in range(len(theta))]
    values = np.where(sound & ~lost, np.sqrt(abs(variance)), np.nan)
    return WeightErrors(values, notes, response @ (objective.options.l2 * theta), objective.count)


def _uniform(objective: Objective, theta: Theta, means: Floats) -> Mask:
    """The features that are never seen, or never differ between examples. Their best weight may well be infinite."""
    observed = objective.cases.observed(theta, means)[np.flatnonzero(objective.train)]
    highest, lowest = (extreme(axis=0).toarray().ravel() for extreme in (observed.max, observed.min))
    return np.asarray((highest - lowest <= 1e-12 * abs(highest)) & ((objective.count > 1) | (highest == 0)))


def _examples_vary(objective: Objective, theta: Theta, means: Floats, flat: Floats) -> bool:
    """Whether the samples lack something: an example differs from them along a direction in which they are flat."""
    cases, direction = objective.cases, flat @ np.random.default_rng(0).normal(size=flat.shape[1])
    apart = cases.observed(theta, means) @ direction - (means @ direction)[cases.context]
    return bool(abs(apart[objective.train > 0]).max() > 0.05)


def _directions(information: Information, scale: Floats, live: Mask) -> tuple[Floats, Floats, float]:
    """Changes of the `live` params, as columns, and the variance below which one is flat.

    The first have variance 1 and no covariance. The second are flat, and orthonormal in units of 1 / `scale`.
    """
    block, units = np.ix_(live, live), np.outer(scale[live], scale[live])
    rounding = max(_FLAT, _CLEAR * float(np.linalg.norm(information.asymmetry[block] / units, axis=0).max(initial=0)))
    variances, of_live = np.linalg.eigh(information.complete[block] / units)
    directions, curved = np.zeros((len(live), len(variances))), variances > rounding
    directions[live] = of_live
    return directions[:, curved] / np.sqrt(variances[curved]) / scale[:, None], directions[:, ~curved], rounding


def _span(columns: Floats) -> Floats:
    """An orthonormal basis of a part of some orthonormal columns, less what is only rounding."""
    basis, lengths, _ = np.linalg.svd(columns, full_matrices=False)
    return np.asarray(basis[:, lengths > 1e-5])


def _wholly_flat(model: GroundModel, flat: Floats, live: Mask) -> Mask:
    """The cells of the params that can take any values at all, if other params make up for it."""
    lost = np.zeros(len(live), dtype=bool)
    for param in model.params.values():
        cells = slice(param.offset, param.offset + param.shape.size)
        lost[cells] = _span(flat[cells]).shape[1] == live[cells].sum()
    return lost


def _pinned(changes: Floats, flat: Floats, scale: Floats, among: Mask) -> Floats:
    """Changes of some params, each shifted along the flat directions to its least norm, as the L2 penalty does."""
    basis = np.linalg.qr(_span(flat[among]) / scale[among, None])[0]
    pinned = np.zeros_like(changes)
    pinned[among] = changes[among] - basis @ (basis.T @ changes[among])
    return pinned


def _despite_missing_values(kept: Floats, shown: Floats, least: float) -> tuple[Floats, Floats]:
    """The inverse of the observed information `kept`, and the directions that it leaves out because they are hidden.

    Complete examples would have the identity for their information. A penalised fit is curved even along a ridge of
    equally likely weights, so a direction in which no example's gradient is `shown` must keep most of its information.
    """
    sizes, directions = np.linalg.eigh(shown)
    unshown = directions[:, sizes <= least**2]
    shares, turned = np.linalg.eigh(unshown.T @ kept @ unshown)
    ridges = unshown @ turned[:, shares < 0.5]
    rest = np.hstack([directions[:, sizes > least**2], unshown @ turned[:, shares >= 0.5]])
    shares, turned = np.linalg.eigh(rest.T @ kept @ rest)
    known = rest @ turned[:, shares > least]
    return known / shares[shares > least] @ known.T, np.hstack([ridges, rest @ turned[:, shares <= least]])
