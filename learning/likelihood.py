"""The true objective at any params, from engines with exact moments."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from xcd.compiler.model import Theta
from xcd.learning.expectations import Expectations
from xcd.learning.objective import Objective
from xcd.learning.segments import Floats
from xcd.learning.tracker import Tracker

EPSILON = float(np.finfo(float).eps)


@dataclass(frozen=True)
class Point:
    """Params, with each part's log Z and expected features under them."""

    objective: Objective
    theta: Theta
    log_z: Floats
    means: Floats

    @cached_property
    def smooth_value(self) -> float:
        return self.objective.smooth_value(self.theta, self.log_z)

    @cached_property
    def smooth_slope(self) -> Floats:
        return self.objective.smooth_slope(self.theta, self.means)

    @property
    def value(self) -> float:
        return self.smooth_value - self.objective.options.l1 * float(abs(self.theta).sum())

    @cached_property
    def slope(self) -> Floats:
        return self.objective.with_l1(self.theta, self.smooth_slope)

    @cached_property
    def sizes(self) -> Floats:
        """Each feature's size in the model and in the examples, which its slope's rounding error grows with."""
        cases, train = self.objective.cases, self.objective.train
        in_model = np.bincount(cases.context, train, len(cases.parts)) @ abs(self.means)
        return np.asarray(in_model + train @ abs(cases.observed(self.theta, self.means)))

    @cached_property
    def rounding(self) -> float:
        """About how far rounding moves the value."""
        return EPSILON * float(1 + abs(self.theta) @ self.sizes + abs(self.log_z).max())

    @cached_property
    def spread(self) -> Floats:
        """A guess at the likelihood's curvature along each param, whatever units the features have. Never 0."""
        cases = self.objective.cases
        scatter = cases.scatter(self.theta, self.means, self.objective.train)
        unit = cases.units
        # An event that no example shows has no scatter to speak of, and its variance is about its mean.
        guess = scatter + unit * np.minimum(abs(self.means).mean(axis=0), unit) / 10
        return np.asarray(np.where(guess > 1e-12 * unit**2, guess, unit**2))


@dataclass(frozen=True)
class Likelihood:
    objective: Objective
    source: Expectations

    def at(self, theta: Theta) -> Point:
        log_z, means = self.source.moments(theta)
        return Point(self.objective.under(theta, log_z), theta, log_z, means)


def record(point: Point, tracker: Tracker) -> None:
    """Makes a point the fit's next step."""
    objective = point.objective
    each = objective.cases.log_likelihoods(point.theta, point.log_z)
    held_out = None if objective.held_out is None else float(objective.held_out @ each)
    tracker.record(point.theta, float(objective.train @ each), held_out, point.slope)
