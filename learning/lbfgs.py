"""L-BFGS on the true likelihood. It gets near the top quickly, but cannot tell how near."""

from __future__ import annotations

from typing import Any

import numpy as np

from xcd.compiler.model import Theta
from xcd.learning.likelihood import Likelihood, record
from xcd.learning.segments import Floats
from xcd.learning.tracker import Tracker

_STALE_SCALE = 10


def climb(likelihood: Likelihood, tracker: Tracker, last_step: int, tolerance: float) -> None:
    """Steps from the tracker's params until little is gained, or up to the step numbered `last_step`."""
    scale, limits = _scale(likelihood, tracker.theta), likelihood.objective.limits
    if np.array_equal(limits.lower, limits.upper):
        return
    while tracker.history[-1].step < last_step and not tracker.out_of_patience:
        _run(likelihood, tracker, scale, last_step - tracker.history[-1].step, tolerance)
        # A slope that is flat in units far too small proves nothing, so go on in those that suit the place reached.
        earlier, scale = scale, _scale(likelihood, tracker.theta)
        if (scale <= _STALE_SCALE * earlier).all():
            return


def _run(likelihood: Likelihood, tracker: Tracker, scale: Floats, steps: int, tolerance: float) -> None:
    """One run of SciPy's minimiser, with the params in units of `scale`."""
    from scipy.optimize import Bounds, minimize

    l1, limits = likelihood.objective.options.l1, likelihood.objective.limits
    lower, upper = limits.lower / scale, limits.upper / scale

    # With an L1 penalty each param is a difference of two that are never negative, which makes the penalty linear.
    def params(scaled: Floats) -> Theta:
        scaled = np.subtract(*np.split(scaled, 2)) if l1 else scaled
        # A param at its bound must not be rounded off it.
        return np.select([scaled <= lower, scaled >= upper], [limits.lower, limits.upper], limits.clip(scale * scaled))

    def loss(scaled: Floats) -> tuple[float, Floats]:
        point = likelihood.at(params(scaled))
        value, slope = -point.smooth_value, -scale * point.smooth_slope
        if not l1:
            return value, slope
        price = l1 * np.tile(scale, 2)
        return float(value + price @ scaled), np.concatenate([slope, -slope]) + price

    def after_step(intermediate_result: Any) -> None:
        record(likelihood.at(params(intermediate_result.x)), tracker)
        if tracker.out_of_patience:
            raise StopIteration

    start = tracker.theta / scale
    bounds = Bounds(lower, upper) if limits else None
    if l1:
        bounds = Bounds(np.maximum(np.concatenate([lower, -upper]), 0), np.maximum(np.concatenate([upper, -lower]), 0))
    minimize(
        loss,
        np.maximum(np.concatenate([start, -start]), 0) if l1 else start,
        jac=True,
        method="L-BFGS-B",
        bounds=bounds,
        callback=after_step,
        options={"maxiter": steps, "maxcor": 30, "ftol": tolerance / 100, "gtol": tolerance**0.5 / 10},
    )


def _scale(likelihood: Likelihood, theta: Theta) -> Floats:
    """Units for the params in which the curvature is near 1."""
    return np.asarray((likelihood.at(theta).spread + likelihood.objective.options.l2) ** -0.5)
