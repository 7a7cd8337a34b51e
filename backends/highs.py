"""HiGHS."""

from __future__ import annotations

import itertools
import math
from typing import Any

import highspy
import numpy as np

from xcd.backends.solver import MilpProblem, Outcome

_IDLE_ON_PARITIES = (
    "mip_allow_cut_separation_at_nodes",
    "mip_allow_restart",
    "mip_detect_symmetry",
    "mip_heuristic_run_feasibility_jump",
    "mip_heuristic_run_rens",
    "mip_heuristic_run_rins",
    "mip_heuristic_run_root_reduced_cost",
)
_HASHED = {"presolve": "off", "mip_pscost_minreliable": 0, **dict.fromkeys(_IDLE_ON_PARITIES, False)}
_SECONDS_A_STEP, _SECONDS_A_STEP_AND_ENTRY = 5e-4, 6e-6


def solve(problem: MilpProblem) -> Outcome:
    arrays = problem.matrix
    highs = highspy.Highs()
    options = {"output_flag": False, "threads": 1, "mip_rel_gap": 0.0, "time_limit": problem.seconds}
    for option, value in (options | (_HASHED if problem.hashed else {})).items():
        highs.setOptionValue(option, value)
    count = len(arrays.lo)
    every = np.arange(count, dtype=np.int32)
    highs.addVars(count, arrays.lo, arrays.hi)
    highs.changeColsIntegrality(count, every, arrays.integer.astype(np.uint8))
    highs.addRows(
        len(arrays.row_lo),
        arrays.row_lo,
        arrays.row_hi,
        len(arrays.values),
        arrays.starts[:-1],
        arrays.indices,
        arrays.values,
    )
    if problem.objective is not None:
        highs.changeColsCost(count, every, -problem.objective)
    if problem.start:
        columns, values = np.array(list(problem.start), np.int32), np.array(list(problem.start.values()), np.float64)
        highs.setSolution(len(columns), columns, values)
    if problem.work < math.inf:
        _stop_after(highs, problem.work / (_SECONDS_A_STEP + _SECONDS_A_STEP_AND_ENTRY * len(arrays.values)))
    highs.run()
    status = highs.getModelStatus()
    if status in (highspy.HighsModelStatus.kInfeasible, highspy.HighsModelStatus.kUnboundedOrInfeasible):
        return Outcome("exhausted")
    stopped = status in (highspy.HighsModelStatus.kTimeLimit, highspy.HighsModelStatus.kInterrupt)
    if not stopped and status != highspy.HighsModelStatus.kOptimal:
        raise RuntimeError(highs.modelStatusToString(status))
    solution = highs.getSolution()
    points = [np.array(solution.col_value)] if solution.value_valid else []
    if not stopped:
        return Outcome("solved", points)
    # With no integer column it ran no search, and has no bound.
    bound = -highs.getInfo().mip_dual_bound if problem.objective is not None and arrays.integer.any() else math.inf
    return Outcome("stopped", points, bound=bound if math.isfinite(bound) else None)


def _stop_after(highs: highspy.Highs, steps: float) -> None:
    """A step ends whenever HiGHS asks whether to stop. A limit on nodes would leave the root's cuts unbounded."""
    taken = itertools.count()

    def check(event: Any) -> None:
        if next(taken) > steps:
            event.interrupt()

    highs.cbMipInterrupt.subscribe(check)
