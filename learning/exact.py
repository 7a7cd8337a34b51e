"""The rule for exact engines: L-BFGS to get near the top, then Newton steps until it is shown to be reached."""

from __future__ import annotations

import numpy as np

from xcd.learning import lbfgs
from xcd.learning.decrement import NewtonStep, newton_step, way_off_a_saddle
from xcd.learning.expectations import Expectations
from xcd.learning.lasso import solve_lasso
from xcd.learning.likelihood import Likelihood, Point, record
from xcd.learning.objective import Objective
from xcd.learning.rule import Ending, Rule
from xcd.learning.segments import Floats
from xcd.learning.tracker import Tracker

_STEPS = 2000
# The objective is within this many nats of its maximum at the end.
_TOLERANCE = 1e-8
# After this many Newton steps in a row that gain nothing to speak of, rounding has the last word.
_MOST_IDLE_STEPS = 12
_MOST_RESCALINGS = 40


def _fit(objective: Objective, source: Expectations, tracker: Tracker) -> Ending:
    options, likelihood, details = objective.options, Likelihood(objective, source), {}
    last_step, tolerance = options.steps or _STEPS, options.tolerance or _TOLERANCE
    if not tracker.history:
        # An interior-point solver leaves no exact zeros, and calls some unbounded fits optimal, so it is only a start.
        solved = solve_lasso(objective, source.settings) if options.l1 else None
        if solved is not None:
            details["solver"] = "cvxpy"
        record(likelihood.at(tracker.theta if solved is None else objective.limits.clip(solved)), tracker)
    lbfgs.climb(likelihood, tracker, last_step, tolerance)

    point = likelihood.at(tracker.theta)
    to_beat, idle = point.value, 0
    converged = stalled = False
    while not (stalled or tracker.out_of_patience):
        newton = _newton_step(likelihood, point, tolerance)
        if newton.near_top:
            better = _off_a_saddle(likelihood, point, tolerance)
            converged = better is None
        else:
            better = _along(likelihood, point, newton.step, tolerance)
        if converged or (better is not None and tracker.history[-1].step >= last_step):
            break
        if better is not None:
            point, idle = better, idle + 1
            if point.value > to_beat + max(4 * point.rounding, tolerance):
                to_beat, idle = point.value, 0
            record(point, tracker)
            if newton.near_top:
                lbfgs.climb(likelihood, tracker, last_step, tolerance)
                point = likelihood.at(tracker.theta)
        stalled = better is None or idle > _MOST_IDLE_STEPS
    means = point.means if np.array_equal(point.theta, tracker.answer) else source.moments(tracker.answer)[1]
    return Ending(converged, means, details, stalled)


def _newton_step(likelihood: Likelihood, point: Point, tolerance: float) -> NewtonStep:
    """A param leaves a bound, or 0 under an L1 penalty, only on the side to which its slope points."""
    cornered = point.objective.at_corner(point.theta)
    free = ~cornered | (point.slope != 0)
    while True:
        newton = newton_step(likelihood, point, free, tolerance)
        wrong_side = cornered & (newton.step * point.slope < 0)
        if newton.near_top or not wrong_side.any():
            return newton
        free &= ~wrong_side


def _off_a_saddle(likelihood: Likelihood, point: Point, tolerance: float) -> Point | None:
    """A higher point near a flat one. With missing values, a symmetric start is often flat and yet no maximum."""
    if point.objective.cases.complete:
        return None
    direction = way_off_a_saddle(likelihood, point, ~point.objective.at_corner(point.theta))
    if direction is None:
        return None
    # A direction that is hardly curved is very long.
    direction = direction / max(1.0, float(np.sqrt(direction @ (point.spread * direction))))
    for length in (1, -1, 0.1, -0.1, 0.01, -0.01):
        there = likelihood.at(point.objective.limits.clip(point.theta + length * direction))
        if there.value > point.value + tolerance + point.rounding:
            return there
    return None


def _along(likelihood: Likelihood, point: Point, step: Floats, tolerance: float) -> Point | None:
    """A better point along a step, or None. A param stops at its bound, and under an L1 penalty at 0."""
    limits = point.objective.limits
    crossing, stops = limits.room(point.theta, step), limits.ahead(step)
    if point.objective.options.l1:
        inwards = (point.theta * step < 0) & (np.sign(stops) != np.sign(point.theta))
        crossing[inwards], stops[inwards] = -point.theta[inwards] / step[inwards], 0.0

    def moved(length: float) -> Point:
        return likelihood.at(np.where(crossing <= length, stops, limits.clip(point.theta + length * step)))

    length, best = 1.0, moved(1.0)
    if _is_better(best, point):
        # Where the top is at infinity, or the ridge holds the step back, a longer one gains more.
        for _ in range(_MOST_RESCALINGS):
            if length * (best.slope @ step) <= tolerance / 10:
                break
            further = moved(2 * length)
            if not _is_better(further, best):
                break
            length, best = 2 * length, further
        return best
    length = min(0.5, float(crossing.min()))
    for _ in range(_MOST_RESCALINGS):
        if _is_better(best := moved(length), point):
            return best
        length /= 3
    return None


def _is_better(there: Point, here: Point) -> bool:
    """Where rounding hides the change in value, the slopes at the two ends still tell it."""
    gain = there.value - here.value
    if not abs(gain) <= 4 * here.rounding:
        return gain > 0
    l1, slopes = here.objective.options.l1, here.smooth_slope + there.smooth_slope
    return bool(slopes @ (there.theta - here.theta) / 2 > l1 * (abs(there.theta) - abs(here.theta)).sum())


EXACT = Rule("lbfgs", "L-BFGS on the true likelihood", _fit, exact=True)
