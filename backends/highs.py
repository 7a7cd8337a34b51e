"""HiGHS."""

from __future__ import annotations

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
    highs.run()
    status = highs.getModelStatus()
    if status in (highspy.HighsModelStatus.kInfeasible, highspy.HighsModelStatus.kUnboundedOrInfeasible):
        return Outcome("exhausted")
    if status not in (highspy.HighsModelStatus.kOptimal, highspy.HighsModelStatus.kTimeLimit):
        raise RuntimeError(highs.modelStatusToString(status))
    solution = highs.getSolution()
    points = [np.array(solution.col_value)] if solution.value_valid else []
    return Outcome("solved" if status == highspy.HighsModelStatus.kOptimal else "stopped", points)
