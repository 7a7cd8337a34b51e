"""Any MILP solver that CVXPY knows."""

from __future__ import annotations

import math
import time
from typing import Any

import cvxpy
import numpy as np
from cvxpy.reductions.solvers.defines import INSTALLED_MI_SOLVERS

from xcd.backends.solver import MilpProblem, Outcome
from xcd.compiler.budget import LONGEST_SECONDS
from xcd.compiler.milp.libraries import cvxpy_problem


def _options(solver: str, seconds: float) -> dict[str, Any] | None:
    """For a search that leaves no gap and ends in time. CVXPY has no common name for either."""
    options: dict[str, dict[str, Any]] = {
        "CPLEX": {"cplex_params": {"mip.tolerances.mipgap": 0.0, "timelimit": seconds}},
        "GLPK_MI": {"tm_lim": math.ceil(1000 * seconds)},
        "GUROBI": {"MIPGap": 0.0, "TimeLimit": seconds},
        "HIGHS": {"mip_rel_gap": 0.0, "time_limit": seconds},
        "MOSEK": {"mosek_params": {"MSK_DPAR_MIO_TOL_REL_GAP": 0.0, "MSK_DPAR_OPTIMIZER_MAX_TIME": seconds}},
        "SCIP": {"scip_params": {"limits/time": seconds}},
        "SCIPY": {"scipy_options": {"mip_rel_gap": 0.0, "time_limit": seconds}},
    }
    return options.get(solver)


def solvers() -> list[str]:
    return sorted(INSTALLED_MI_SOLVERS)


def solve(problem: MilpProblem, solver: str) -> Outcome:
    deadline = time.monotonic() + problem.seconds
    objective = np.zeros(len(problem.program.columns)) if problem.objective is None else problem.objective
    posed, columns = cvxpy_problem(problem.program, objective)
    # Compiling is kept for `solve`, and comes off the solver's time.
    posed.get_problem_data(solver)
    options = _options(solver, min(max(deadline - time.monotonic(), 1e-3), LONGEST_SECONDS))
    try:
        posed.solve(solver=solver, **options or {})
    except cvxpy.SolverError:
        # Some call it an error to have found nothing in time.
        if time.monotonic() < deadline:
            raise
        return Outcome("stopped")
    if posed.status in (cvxpy.INFEASIBLE, cvxpy.settings.INFEASIBLE_OR_UNBOUNDED):
        return Outcome("exhausted")
    proven = posed.status == cvxpy.OPTIMAL and (problem.objective is None or options is not None)
    return Outcome("solved" if proven else "stopped", [] if columns.value is None else [columns.value])
