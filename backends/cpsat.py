"""CP-SAT, which lists many points in one search."""

from __future__ import annotations

import time

import numpy as np
from numpy.typing import NDArray
from ortools.sat.python import cp_model

from xcd.backends.solver import MilpProblem, Outcome

# The solver's own measure of its work, in one nominal second.
_DETERMINISTIC_TIME = 0.7


class _Collector(cp_model.CpSolverSolutionCallback):  # type: ignore[misc]
    def __init__(self, wanted: int) -> None:
        super().__init__()
        self.points: list[NDArray[np.float64]] = []
        self._wanted = wanted

    def on_solution_callback(self) -> None:
        self.points.append(np.array(self.response_proto.solution, dtype=np.float64))
        if len(self.points) >= self._wanted:
            self.stop_search()


def solve(problem: MilpProblem) -> Outcome:
    deadline, model = time.monotonic() + problem.seconds, cp_model.CpModel()
    # Integer flows exist wherever real ones do, so every column can be an integer.
    columns = [model.new_int_var(column.lo, column.hi, "") for column in problem.program.columns]
    for row in problem.program.rows:
        model.add_linear_constraint(
            cp_model.LinearExpr.weighted_sum([columns[at] for at in row.terms], list(row.terms.values())),
            cp_model.INT_MIN if row.lo is None else row.lo,
            cp_model.INT_MAX if row.hi is None else row.hi,
        )
    for at, value in problem.start.items():
        model.add_hint(columns[at], value)
    solver = cp_model.CpSolver()
    # With more workers, enumeration loses solutions and answers depend on timing.
    solver.parameters.num_workers = 1
    solver.parameters.catch_sigint_signal = False
    solver.parameters.max_time_in_seconds = max(deadline - time.monotonic(), 1e-3)
    solver.parameters.max_deterministic_time = _DETERMINISTIC_TIME * problem.work
    if problem.objective is None:
        solver.parameters.enumerate_all_solutions = problem.wanted > 1
        solver.parameters.linearization_level = int(not problem.hashed)
        collector = _Collector(problem.wanted)
        status, points = solver.solve(model, collector), collector.points
    else:
        model.maximize(cp_model.LinearExpr.weighted_sum(columns, problem.objective.tolist()))
        solver.parameters.linearization_level = 2
        solver.parameters.absolute_gap_limit = solver.parameters.mip_wanted_precision = 1e-7
        status = solver.solve(model)
        found = status in (cp_model.OPTIMAL, cp_model.FEASIBLE)
        points = [np.array(solver.response_proto.solution, dtype=np.float64)] if found else []
        if status == cp_model.FEASIBLE:
            return Outcome("stopped", points, exact=True, bound=solver.best_objective_bound)
    if status == cp_model.MODEL_INVALID:
        raise RuntimeError(model.validate())
    cut_short = problem.objective is None and len(points) >= problem.wanted
    if cut_short or (status == cp_model.OPTIMAL and problem.objective is not None):
        return Outcome("solved", points, exact=True)
    return Outcome("exhausted" if status in (cp_model.OPTIMAL, cp_model.INFEASIBLE) else "stopped", points, exact=True)
