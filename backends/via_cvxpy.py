"""Any MILP solver that CVXPY knows."""

from __future__ import annotations

import math
from typing import Any

import cvxpy
import numpy as np
from cvxpy.reductions.solvers.defines import INSTALLED_MI_SOLVERS

from xcd.backends.solver import MilpProblem, Outcome
from xcd.compiler.milp.libraries import cvxpy_problem

# CVXPY has no common option for the gap, and most solvers call a point optimal while some gap is left.
_NO_GAP: dict[str, dict[str, Any]] = {
    "CPLEX": {"cplex_params": {"mip.tolerances.mipgap": 0.0}},
    "GLPK_MI": {},
    "GUROBI": {"MIPGap": 0.0},
    "HIGHS": {"mip_rel_gap": 0.0},
    "MOSEK": {"mosek_params": {"MSK_DPAR_MIO_TOL_REL_GAP": 0.0}},
    "SCIP": {},
    "SCIPY": {"scipy_options": {"mip_rel_gap": 0.0}},
}
_TIME_LIMIT = {"GUROBI": "TimeLimit", "HIGHS": "time_limit"}


def solvers() -> list[str]:
    return sorted(INSTALLED_MI_SOLVERS)


def solve(problem: MilpProblem, solver: str) -> Outcome:
    objective = np.zeros(len(problem.program.columns)) if problem.objective is None else problem.objective
    posed, columns = cvxpy_problem(problem.program, objective)
    limit = {_TIME_LIMIT[solver]: problem.seconds} if solver in _TIME_LIMIT and math.isfinite(problem.seconds) else {}
    posed.solve(solver=solver, **_NO_GAP.get(solver, {}), **limit)
    if posed.status in (cvxpy.INFEASIBLE, cvxpy.settings.INFEASIBLE_OR_UNBOUNDED):
        return Outcome("exhausted")
    proven = posed.status == cvxpy.OPTIMAL and (problem.objective is None or solver in _NO_GAP)
    return Outcome("solved" if proven else "stopped", [] if columns.value is None else [columns.value])
