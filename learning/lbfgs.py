"""L-BFGS on the true likelihood."""

from __future__ import annotations

from typing import Any

import numpy as np

from xcd.compiler.model import Theta
from xcd.learning.expectations import Expectations
from xcd.learning.problem import Problem
from xcd.learning.segments import Floats
from xcd.learning.tracker import Ending, Tracker

_STEPS = 2000
# The objective is within about this many nats of its maximum at the end.
_TOLERANCE = 1e-8
_STALE_SCALE = 10


def record_exactly(problem: Problem, source: Expectations, tracker: Tracker, theta: Theta) -> None:
    log_z, means = source.moments(theta)
    each, plan = problem.cases.log_likelihoods(theta, log_z), problem.plan
    slope = problem.cases.gradient(theta, means, problem.train) - plan.l2 * theta
    slope = np.where(theta == 0, np.maximum(abs(slope) - plan.l1, 0), slope - plan.l1 * np.sign(theta))
    held_out = None if problem.held_out is None else float(problem.held_out @ each)
    tracker.record(theta, float(problem.train @ each), held_out, slope)


def fit_by_lbfgs(problem: Problem, source: Expectations, tracker: Tracker) -> Ending:
    if not tracker.history:
        record_exactly(problem, source, tracker, tracker.theta)
    scale = _scale(problem, source, tracker.theta)
    while True:
        converged = _descend(problem, source, tracker, scale)
        # A slope that is flat in units far too small proves nothing, so go on in those that suit the place reached.
        earlier, scale = scale, _scale(problem, source, tracker.theta)
        if tracker.out_of_patience or (scale <= _STALE_SCALE * earlier).all():
            return Ending(converged, source.moments(tracker.answer)[1])


def _descend(problem: Problem, source: Expectations, tracker: Tracker, scale: Floats) -> bool:
    """Whether L-BFGS converged, with the params in units of `scale`."""
    from scipy.optimize import Bounds, minimize

    cases, plan = problem.cases, problem.plan

    # With an L1 penalty each param is a difference of two that are never negative, which makes the penalty linear.
    def params(point: Floats) -> Theta:
        return np.asarray(scale * (np.subtract(*np.split(point, 2)) if plan.l1 else point))

    def loss(point: Floats) -> tuple[float, Floats]:
        theta = params(point)
        log_z, means = source.moments(theta)
        value = plan.l2 / 2 * theta @ theta - problem.train @ cases.log_likelihoods(theta, log_z)
        slope = scale * (plan.l2 * theta - cases.gradient(theta, means, problem.train))
        if not plan.l1:
            return float(value), slope
        price = plan.l1 * np.tile(scale, 2)
        return float(value + price @ point), np.concatenate([slope, -slope]) + price

    def after_step(intermediate_result: Any) -> None:
        record_exactly(problem, source, tracker, params(intermediate_result.x))
        if tracker.out_of_patience:
            raise StopIteration

    start = tracker.theta / scale
    steps = (plan.steps or _STEPS) - (len(tracker.history) - 1)
    tolerance = plan.tolerance or _TOLERANCE
    converged = False
    if steps > 0:
        result = minimize(
            loss,
            np.maximum(np.concatenate([start, -start]), 0) if plan.l1 else start,
            jac=True,
            method="L-BFGS-B",
            bounds=Bounds(0, np.inf) if plan.l1 else None,
            callback=after_step,
            options={"maxiter": steps, "maxcor": 30, "ftol": tolerance / 100, "gtol": tolerance**0.5 / 10},
        )
        # A line search also fails once rounding hides what is left to gain.
        converged = bool(result.success) or (result.status == 2 and abs(result.jac).max() < 1e-3)
    return converged


def _scale(problem: Problem, source: Expectations, theta: Theta) -> Floats:
    """Units for the params in which the curvature is near 1, whatever units the features have."""
    means = source.moments(theta)[1]
    scatter = problem.cases.scatter(theta, means, problem.train)
    curvature = scatter + problem.plan.l2 + np.minimum(abs(means).mean(axis=0), 1.0) / 10
    return np.asarray(np.where(curvature > 1e-12, curvature, 1.0) ** -0.5)
