"""The L1-penalised fit of a small model, as one convex program over its listed solutions."""

from __future__ import annotations

import warnings
from dataclasses import replace

import numpy as np

from xcd.compiler.model import Theta
from xcd.dsl.errors import OutOfBudget
from xcd.engines.base import Settings
from xcd.engines.exact.listing import list_solutions
from xcd.learning.objective import Objective

# Each solution is an exponential cone, and the solver slows sharply beyond a few thousand.
_MOST_SOLUTIONS = 2048
_MOST_PARTS = 16


def solve_lasso(objective: Objective, settings: Settings) -> Theta | None:
    """The optimum to the solver's accuracy, or None if the model is not small or the solver gives up."""
    cases, options = objective.cases, objective.options
    if not cases.complete or objective.held_out is not None or len(cases.parts) > _MOST_PARTS:
        return None
    try:
        listed = [
            list_solutions(part.model, settings.budget, _MOST_SOLUTIONS // len(cases.parts)) for part in cases.parts
        ]
    except OutOfBudget:
        settings.budget.check_time()
        return None
    import cvxpy as cp

    theta = cp.Variable(len(objective.start))
    gain = (objective.train[cases.owner] @ cases.features) @ theta
    for part, rows, share in zip(cases.parts, listed, cases.part_shares(objective.train), strict=True):
        fixed_only = replace(part.model, terms=tuple(term for term in part.model.terms if term.slot is None))
        features, fixed = part.model.features(rows), fixed_only.score(rows, objective.start)
        possible = np.isfinite(fixed + features.sum(axis=1))
        gain -= share * cp.log_sum_exp(fixed[possible] + features[possible] @ theta)
    program = cp.Problem(cp.Maximize(gain - options.l1 * cp.norm1(theta) - options.l2 / 2 * cp.sum_squares(theta)))
    try:
        with warnings.catch_warnings(action="ignore"):
            program.solve(solver=cp.CLARABEL, time_limit=max(settings.budget.seconds_left, 0.01))
    except cp.SolverError:
        return None
    return np.where(abs(theta.value) < 1e-6, 0.0, theta.value) if program.status == cp.OPTIMAL else None
