"""The Newton step and decrement, which say how far below the top a fit is, whatever the features' correlations.

For a gradient g and a curvature H, the step is H^-1 g and the squared decrement is g . H^-1 g: between once and twice
the gain that is left. Engines give no H, so it is measured along conjugate directions by differences of the gradient.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from xcd.learning.likelihood import EPSILON, Likelihood, Point
from xcd.learning.segments import Floats

# This share of each param's own curvature is added to H, since features that add up to a constant make it singular.
_RIDGE = 1e-14
# A gain that only the ridge holds back may be far larger than it looks, so it must be under this many nats.
_MOST_HELD_BACK = 1e-8
_RARE, _LONGEST_PROBE = 1e-4, 1e-2
_MOST_DIRECTIONS = 1000
_DIRECTIONS_AT_A_SADDLE = 8
_TRIES = 8


@dataclass(frozen=True)
class NewtonStep:
    """`near_top` says that the squared decrement is shown to be within the tolerance, rounding included."""

    step: Floats
    near_top: bool


class _Direction(NamedTuple):
    """A change of the params, and H times it. Their product is `sign`: 1, or -1 where it curves upwards."""

    change: Floats
    image: Floats
    sign: float


def newton_step(likelihood: Likelihood, point: Point, free: NDArray[np.bool_], tolerance: float) -> NewtonStep:
    """The step in the `free` params, by conjugate gradients. The others are held by the L1 penalty or by a bound."""
    curvature, l1 = _Curvature(likelihood, point), point.objective.options.l1
    # Rounding may have hidden a slope of this size, so it is counted as if it were there.
    doubt = EPSILON * point.sizes * np.random.default_rng(0).uniform(-1, 1, len(free))
    residual = np.where(free, point.slope + doubt, 0.0)
    step, image, decrement = np.zeros(len(free)), np.zeros(len(free)), point.rounding**2
    first = curvature.guess_gain(residual)
    while True:
        # After the step, the slope of a param that is held may have grown to free it.
        excess = np.where(free, 0.0, point.objective.with_l1(point.theta, point.smooth_slope - image))
        unexplained = curvature.most_gain(residual)
        if decrement + unexplained + curvature.most_gain(excess) <= tolerance:
            held_back = step @ (curvature.ridge * step) + unexplained * (not point.objective.options.l2)
            if held_back <= _MOST_HELD_BACK:
                return NewtonStep(step, True)
        # Far from the top, a rough step will do.
        rough = decrement > tolerance and curvature.guess_gain(residual) <= first * min(1e-4, tolerance / decrement)
        # The L1 penalty ends a step where a param reaches 0, so there is no use in refining it beyond.
        blocked = l1 > 0 and decrement > tolerance and (point.theta * (point.theta + step) < 0).any()
        if rough or blocked or unexplained <= min(tolerance, _MOST_HELD_BACK) / 100:
            return NewtonStep(step, False)
        found = curvature.explore(residual)
        if found is None:
            return NewtonStep(step, False)
        amount = float(found.change @ residual)
        # Where the objective curves upwards, the step still goes uphill.
        step, image, decrement = step + amount * found.change, image + amount * found.image, decrement + amount**2
        residual = np.where(free, residual - found.sign * amount * found.image, 0.0)


def way_off_a_saddle(likelihood: Likelihood, point: Point, free: NDArray[np.bool_]) -> Floats | None:
    """A direction in which the objective curves upwards, if a short search finds one."""
    curvature = _Curvature(likelihood, point)
    residual = free * np.sqrt(point.spread) * np.random.default_rng(0).normal(size=len(free))
    for _ in range(min(_DIRECTIONS_AT_A_SADDLE, int(free.sum()))):
        found = curvature.explore(residual)
        if found is None:
            break
        if found.sign < 0:
            return found.change
        residual = free * (residual - (found.change @ residual) * found.image)
    return None


class _Curvature:
    """What is known of H at a point: its products with some directions, which are orthonormal under it."""

    def __init__(self, likelihood: Likelihood, point: Point) -> None:
        self._likelihood, self._point = likelihood, point
        l2, params = point.objective.options.l2, len(point.theta)
        units = point.objective.cases.units
        self.ridge = _RIDGE * np.maximum(point.spread, units**2)
        self._rare_units = np.where(point.spread < _RARE * units**2, units, 0.0)
        self._least, self._diagonal = l2 + self.ridge, l2 + self.ridge + point.spread
        room = likelihood.source.settings.budget.memory // (4 * point.theta.nbytes)
        self._changes, self._images = np.empty((2, min(2 * params, _MOST_DIRECTIONS, room), params))
        self._signs, self._count = np.empty(len(self._changes)), 0

    def most_gain(self, slope: Floats) -> float:
        """A bound on slope . H^-1 slope."""
        return float(slope @ (slope / self._least))

    def guess_gain(self, slope: Floats) -> float:
        return float(slope @ (slope / self._diagonal))

    def explore(self, slope: Floats) -> _Direction | None:
        """A new direction that goes up `slope`, or None if there is no room for one or rounding hides its curvature."""
        if self._count == len(self._changes):
            return None
        changes, images, signs = (known[: self._count] for known in (self._changes, self._images, self._signs))
        change = slope / self._diagonal
        change = change - (signs * (images @ change)) @ changes
        guess = float(change @ (self._diagonal * change))
        for _ in range(_TRIES):
            if not 0 < guess < math.inf:
                break
            change = change / math.sqrt(guess)
            image = self._times(change)
            # What is left in it of the earlier directions can be far more curved than the new one.
            overlap = signs * (changes @ image)
            change, image = change - overlap @ changes, image - overlap @ images
            found = float(change @ image)
            if 1e-3 <= abs(found) <= 100 and overlap @ overlap <= abs(found):
                length = math.sqrt(abs(found))
                direction = _Direction(change / length, image / length, math.copysign(1, found))
                self._changes[self._count], self._images[self._count], self._signs[self._count] = direction
                self._count += 1
                return direction
            guess = max(abs(found), float(change @ (self._least * change)))
        return None

    def _times(self, change: Floats) -> Floats:
        """H times a change whose curvature is about 1, by a difference that is short but well above rounding."""
        point = self._point
        noise = point.rounding + EPSILON * float(abs(change) @ point.sizes)
        length = min(10 * math.sqrt(noise), 0.1)
        # A rare event's param can move far for little gain, but its curvature changes on the way.
        length /= max(1.0, length * float(abs(change * self._rare_units).max()) / _LONGEST_PROBE)
        beside = self._likelihood.at(point.theta + length * change)
        return (point.smooth_slope - beside.smooth_slope) / length + self.ridge * change
