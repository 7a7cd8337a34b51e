"""A structured max-margin fit, by cutting planes (Tsochantaridis and others, 2005).

Each example should outscore every other solution by a margin for each variable in which the two differ. The fit
minimises the mean shortfall against the worst such rival, plus the penalties. It keeps the rivals that it has met, and
solves the quadratic program of those.

Fixed factors set the units of the score, in which no margin is known to be right. So they are multiplied by one more
unknown, the `gain`, and the params are divided by it afterwards.
"""

from __future__ import annotations

import math
import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from xcd.compiler.model import Theta
from xcd.dsl.errors import Unsupported
from xcd.learning.decisions import Decisions, Rival
from xcd.learning.expectations import Expectations, substream
from xcd.learning.objective import Objective
from xcd.learning.rule import Ending, Rule
from xcd.learning.segments import Floats, sum_rows
from xcd.learning.tracker import Tracker

DEFAULT_L2 = 0.001
_PASSES = 100
# The fit ends when new rivals add less than this share to the objective.
_TOLERANCE = 0.01
# The program is solved again after each batch of examples, and a pass has about so many.
_LEAST_BATCH, _BATCHES = 10, 8
_LEAST_GAIN = 1e-4


class _CuttingPlanes:
    """`theta` and `gain` solve the program of the rivals so far, and `slack` has each case's shortfall there."""

    def __init__(self, objective: Objective, source: Decisions, theta: Theta, gain: float) -> None:
        self._objective, self._source = objective, source
        self.theta, self.gain, self.slack = theta, gain, np.zeros(len(objective.train))
        self._owners: list[int] = []
        self._leads: list[Rival] = []

    @property
    def value(self) -> float:
        options, weights = self._objective.options, self.gain * self.theta
        penalty = options.l2 / 2 * (weights @ weights) + options.l1 * abs(weights).sum()
        return float(self._objective.train @ self.slack + penalty)

    def add_rivals(self, batch: Sequence[int], step: int) -> float:
        """Gives by how much they raise the objective at the present params."""
        cases, raised = self._objective.cases, 0.0
        rivals = self._source.rivals(batch, self.theta, 1 / self.gain, substream(self._objective.seed, step))
        for at, rival in zip(batch, rivals, strict=True):
            lead = Rival(rival.features - cases.features[[at]], rival.fixed - cases.fixed[at], rival.distance)
            shortfall = lead.distance + self.gain * (float((lead.features @ self.theta)[0]) + lead.fixed)
            if shortfall > self.slack[at] + 1e-6:
                self._owners.append(at)
                self._leads.append(lead)
                raised += self._objective.train[at] * (shortfall - self.slack[at])
        return raised

    def solve(self) -> None:
        import cvxpy as cp
        from scipy.sparse import vstack

        objective, options, limits = self._objective, self._objective.options, self._objective.limits
        features = vstack([lead.features for lead in self._leads], format="csr")
        fixed, distance = np.array([(lead.fixed, lead.distance) for lead in self._leads]).T
        # Cases that have no rival yet would only make the penalties look larger.
        met, owner = np.unique(self._owners, return_inverse=True)
        weights, slack = cp.Variable(len(self.theta)), cp.Variable(len(met), nonneg=True)
        # It is measured so that the fixed factors are about as large as a feature.
        unit = float(abs(fixed).max())
        gain = cp.Variable() / unit if unit else cp.Constant(1.0)
        rules = [slack[owner] >= distance + features @ weights + gain * fixed, gain * (unit or 1) >= _LEAST_GAIN]
        for sign, bounds in (1, limits.lower), (-1, limits.upper):
            if len(bounded := np.flatnonzero(np.isfinite(bounds))):
                rules.append(sign * (weights[bounded] - gain * bounds[bounded]) >= 0)
        cost = objective.train[met] @ slack + options.l2 / 2 * cp.sum_squares(weights)
        program = cp.Problem(cp.Minimize(cost + options.l1 * cp.norm1(weights) if options.l1 else cost), rules)
        with suppress(cp.SolverError), warnings.catch_warnings(action="ignore"):
            program.solve(solver=cp.CLARABEL, time_limit=max(self._source.settings.budget.seconds_left, 0.01))
        if program.status not in (cp.OPTIMAL, cp.OPTIMAL_INACCURATE):
            self._source.settings.budget.check_time()
            raise Unsupported("the margin rule's quadratic program failed; give the features like sizes, or raise l2")
        self.gain = float(gain.value)
        self.theta = _settled(weights.value / self.gain, objective)
        self.slack[met] = slack.value


def _settled(theta: Theta, objective: Objective) -> Theta:
    """An interior-point solver ends just short of a zero or of a bound."""
    near = 1e-6 * float(abs(theta).max())
    theta = np.where(abs(theta) < near, 0.0, theta) if objective.options.l1 else theta
    return objective.limits.settled(theta, near)


def _fit(objective: Objective, source: Expectations, tracker: Tracker) -> Ending:
    assert isinstance(source, Decisions)
    options, is_resumed = objective.options, bool(tracker.history)
    planes = _CuttingPlanes(objective, source, tracker.theta, float(tracker.memory.get("gain", 1.0)))
    if not is_resumed:
        tracker.record(planes.theta, None, None, np.zeros(1), gain=planes.gain)
    cases = np.random.default_rng(0).permutation(np.flatnonzero(objective.train)).tolist()
    size, converged = options.batch or max(_LEAST_BATCH, math.ceil(len(cases) / _BATCHES)), False
    while not converged and len(tracker.history) <= (options.steps or _PASSES) and not tracker.out_of_patience:
        raised = 0.0
        # A checkpoint has no rivals, so its params stand until there is one for each example again.
        for batch in _batches(cases, len(cases) if is_resumed else size):
            if more := planes.add_rivals(batch, len(tracker.history)):
                planes.solve()
                raised, tracker.theta = raised + more, planes.theta
        is_resumed, converged = False, raised <= (options.tolerance or _TOLERANCE) * planes.value
        held_out = (
            None if objective.held_out is None else _tried(objective, source, planes.theta, objective.held_out)[0]
        )
        tracker.record(planes.theta, None, held_out, np.array([raised]), gain=planes.gain)
    reproduced, means = _tried(objective, source, tracker.answer, objective.train)
    return Ending(converged, means, {"reproduced": reproduced})


def _batches(cases: Sequence[int], size: int) -> Iterator[Sequence[int]]:
    return (cases[start : start + size] for start in range(0, len(cases), size))


def _tried(objective: Objective, source: Decisions, theta: Theta, shares: Floats) -> tuple[float, Any]:
    """The share of some examples that are reproduced, and the features of each part's best solution.

    A solution counts as the example if no factor can tell the two apart.
    """
    from scipy.sparse import vstack

    cases, used = objective.cases, np.flatnonzero(shares)
    # Examples with the same data have the same best solution.
    parts, first, place = np.unique(cases.context[used], return_index=True, return_inverse=True)
    best = source.rivals(used[first].tolist(), theta, 0.0, substream(objective.seed, 0))
    features, fixed = vstack([one.features for one in best], format="csr"), np.array([one.fixed for one in best])
    apart = abs(features[place] - cases.features[used]).sum(axis=1) + abs(fixed[place] - cases.fixed[used])
    alike = apart <= 1e-10 * (abs(cases.features[used]).sum(axis=1) + abs(cases.fixed[used]))
    means = sum_rows(features, np.ones(len(parts)), parts, len(cases.parts)).toarray()
    return round(float(shares[used] @ alike), 12), means


MARGIN = Rule("margin", "a max-margin fit by cutting planes", _fit, by_decisions=True)
