"""Any solver that PuLP knows."""

from __future__ import annotations

import inspect
import math
import time
import warnings

import numpy as np
import pulp

from xcd.backends.solver import MilpProblem, Outcome
from xcd.compiler.milp.libraries import pulp_problem

_TRUSTED_SHARE = 0.95


def solvers() -> list[str]:
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        return sorted(pulp.listSolvers(onlyAvailable=True))


def solve(problem: MilpProblem, solver: str) -> Outcome:
    objective = np.zeros(len(problem.program.columns)) if problem.objective is None else problem.objective
    posed, columns = pulp_problem(problem.program, objective)
    kind = getattr(pulp, solver)
    options: dict[str, object] = {"msg": False}
    seconds = problem.seconds
    if math.isfinite(seconds):
        # GLPK takes whole seconds.
        options["timeLimit"] = seconds = max(1, math.floor(seconds)) if solver == "GLPK_CMD" else seconds
    if "gapRel" in inspect.signature(kind).parameters:
        options["gapRel"] = 0
    if issubclass(kind, pulp.COIN_CMD) and problem.hashed:
        options["options"] = ["cuts off", "heuristics off", "strong 0"]
    started = time.monotonic()
    posed.solve(kind(**options))
    # PuLP reports some unfinished searches as finished.
    finished = time.monotonic() - started < _TRUSTED_SHARE * seconds
    if finished and posed.status == pulp.LpStatusInfeasible:
        return Outcome("exhausted")
    if posed.sol_status not in (pulp.LpSolutionOptimal, pulp.LpSolutionIntegerFeasible):
        return Outcome("stopped")
    point = np.array([column.value() or 0.0 for column in columns], dtype=np.float64)
    return Outcome("solved" if finished and posed.sol_status == pulp.LpSolutionOptimal else "stopped", [point])
