"""What a fit maximises: the examples' mean log-likelihood, less the penalties."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from numpy.random import SeedSequence
from numpy.typing import NDArray

from xcd.compiler.model import Theta
from xcd.learning.cases import Cases
from xcd.learning.limits import Limits, limits_of
from xcd.learning.options import FitOptions
from xcd.learning.segments import Floats


@dataclass(frozen=True)
class Objective:
    """`train` and `held_out` weigh the cases, and each sums to 1. `size` is the effective number of examples.

    Wanted marginals stand for infinitely many. `repeats` is the sum of the examples' weights, if those are counts.
    `default_l2` says that the user did not choose the L2 penalty.
    """

    cases: Cases
    train: Floats
    held_out: Floats | None
    size: float
    start: Theta
    options: FitOptions
    seed: SeedSequence
    limits: Limits
    repeats: float | None = None
    default_l2: bool = False

    @property
    def count(self) -> float:
        """The number of examples that standard errors rest on."""
        return self.size if self.repeats is None else self.repeats

    def under(self, theta: Theta, log_z: Floats) -> Objective:
        """The same objective, with the weights that give its gradient there if some examples are mixtures."""
        if self.cases.leader is None:
            return self
        return replace(self, train=self.cases.shared_out(self.train, theta, log_z))

    def smooth_value(self, theta: Theta, log_z: Floats) -> float:
        """The objective without its L1 penalty, given each part's log Z."""
        return float(self.train @ self.cases.log_likelihoods(theta, log_z) - self.options.l2 / 2 * theta @ theta)

    def smooth_slope(self, theta: Theta, means: Floats) -> Floats:
        """The gradient of `smooth_value`, given each part's expected features."""
        return self.cases.gradient(theta, means, self.train) - self.options.l2 * theta

    def with_l1(self, theta: Theta, smooth_slope: Floats) -> Floats:
        """The steepest slope of the whole objective. It is 0 for a param that the L1 penalty or a bound holds."""
        l1 = self.options.l1
        at_zero = np.sign(smooth_slope) * np.maximum(abs(smooth_slope) - l1, 0)
        slope = np.where(theta == 0, at_zero, smooth_slope - l1 * np.sign(theta))
        return np.where(self.limits.blocks(theta, slope), 0.0, slope)

    def at_corner(self, theta: Theta) -> NDArray[np.bool_]:
        """Which params are where the objective is not smooth: at a bound, or at 0 under the L1 penalty."""
        return np.asarray(self.limits.reached(theta) | ((theta == 0) & bool(self.options.l1)))


def weigh(
    cases: Cases, weights: Floats, held_out: Floats | None, start: Theta, options: FitOptions, seed: SeedSequence
) -> Objective:
    """The objective of examples that each have a weight."""

    def by_case(by_example: Floats) -> Floats:
        totals = np.bincount(cases.of_example, by_example, len(cases.context))
        return np.asarray(totals / totals.sum())

    size = 1 / float(((weights / weights.sum()) ** 2).sum())
    limits, held = limits_of(cases.model, options), None if held_out is None else by_case(held_out)
    return Objective(cases, by_case(weights), held, size, limits.clip(start), options, seed, limits)
