"""The LP that mixes each part's known paths so that the sums score best."""

from __future__ import annotations

import math
from typing import NamedTuple

import highspy
import numpy as np
from scipy.sparse import csr_array, hstack

from xcd.compiler.budget import Budget
from xcd.dsl.errors import OutOfBudget, Unsupported
from xcd.engines.columns.cells import Indices, Mask, Reals
from xcd.engines.columns.pricing import Paths
from xcd.engines.columns.ties import Ties

# Paths for each row: with more than the first, the least promising are dropped down to the second.
_MOST_PATHS, _KEPT_PATHS = 5, 3
_SECONDS_A_SOLVE, _SECONDS_A_PIVOT_AND_ENTRY = 1.2e-3, 3e-9
_PRIMAL, _DUAL = 4, 1


class Mix(NamedTuple):
    """The LP's optimum. A path raises it if its worth under `prices` is above its part's threshold."""

    value: float
    shares: Reals
    prices: Reals
    thresholds: Reals


class Master:
    """A row for each sum, and one for each part. A sum's score is a column for each stretch between its corners.

    A sum may leave its allowed range at a `penalty` for each unit, so the LP always has a solution.
    """

    def __init__(self, ties: Ties, parts: int, unit: float, penalty: float) -> None:
        self.paths: Paths | None = None
        self.work = 0.0
        self._ties, self._parts, self._unit = ties, parts, unit
        self._highs = highs = highspy.Highs()
        for option, value in {"output_flag": False, "presolve": "off", "simplex_scale_strategy": 0}.items():
            highs.setOptionValue(option, value)
        sides = np.array([corners[0] for corners in ties.corners] + [1] * parts, dtype=np.float64)
        highs.addRows(len(sides), sides, sides, 0, np.zeros(len(sides), np.int32), np.zeros(0, np.int32), np.zeros(0))
        self._constant = 0.0
        for row, (scores, corners) in enumerate(zip(ties.scores, ties.corners, strict=True)):
            self._constant += scores[corners[0]]
            lengths = np.diff(corners)
            stretches = [
                (slope, length, -1) for slope, length in zip(np.diff(scores[corners]) / lengths, lengths, strict=True)
            ]
            stretches += [(-penalty, math.inf, 1)] * bool(corners[0] > 0)
            stretches += [(-penalty, math.inf, -1)] * bool(corners[-1] < len(scores) - 1)
            for slope, length, sign in stretches:
                highs.addCol(-slope / unit, 0, length, 1, np.array([row], np.int32), np.array([sign], np.float64))
        self._first_path = highs.getNumCol()
        self._rows = len(sides)
        self._usable: Mask = np.zeros(0, dtype=bool)
        self._strategy = _DUAL

    def add(self, paths: Paths) -> None:
        count, length = paths.cells.shape
        taken = (np.ones(count * length), paths.cells.ravel(), np.arange(count + 1) * length)
        sums = csr_array(taken, shape=(count, self._ties.matrix.shape[0])) @ self._ties.matrix
        own = csr_array((np.ones(count), paths.parts, np.arange(count + 1)), shape=(count, self._parts))
        columns = hstack([sums, own], format="csr")
        costs, lo, hi = -paths.scores / self._unit, np.zeros(count), np.full(count, math.inf)
        self._highs.addCols(count, costs, lo, hi, columns.nnz, columns.indptr[:-1], columns.indices, columns.data)
        self.paths = paths if self.paths is None else self.paths.followed_by(paths)

    def restrict(self, allowed: Mask) -> None:
        """Shuts out the paths that take any other cell."""
        if self.paths is None:
            return
        usable = np.asarray(allowed[self.paths.cells].all(axis=1))
        columns = self._first_path + np.arange(len(usable), dtype=np.int32)
        self._highs.changeColsBounds(len(columns), columns, np.zeros(len(columns)), np.where(usable, math.inf, 0.0))
        self._usable = usable
        self._strategy = _DUAL

    def solve(self, budget: Budget) -> Mix:
        highs = self._highs
        budget.check_time()
        highs.setOptionValue("time_limit", highs.getRunTime() + max(budget.seconds_left, 1e-3))
        highs.setOptionValue("simplex_strategy", self._strategy)
        highs.run()
        if highs.getModelStatus() not in (highspy.HighsModelStatus.kOptimal, highspy.HighsModelStatus.kTimeLimit):
            highs.clearSolver()
            highs.run()
        if highs.getModelStatus() == highspy.HighsModelStatus.kTimeLimit:
            raise OutOfBudget("the time limit was reached")
        if highs.getModelStatus() != highspy.HighsModelStatus.kOptimal:
            raise Unsupported(
                f"HiGHS failed on the LP of column generation: {highs.modelStatusToString(highs.getModelStatus())}"
            )
        self._strategy = _PRIMAL
        pivots = highs.getInfo().simplex_iteration_count
        self.work += _SECONDS_A_SOLVE + _SECONDS_A_PIVOT_AND_ENTRY * (pivots + 10) * highs.getNumNz()
        solution, value = highs.getSolution(), self._constant - highs.getObjectiveValue() * self._unit
        duals = np.array(solution.row_dual) * self._unit
        shares = np.array(solution.col_value[self._first_path :])
        shares = shares[self._prune(np.array(solution.col_dual[self._first_path :]))]
        return Mix(value, shares, duals[: len(self._ties)], -duals[len(self._ties) :])

    def _prune(self, reduced_costs: Reals) -> Indices:
        """Drops paths if there are many, and gives those that stay."""
        assert self.paths is not None
        if len(reduced_costs) <= _MOST_PATHS * self._rows:
            return np.arange(len(reduced_costs))
        reduced_costs[np.flatnonzero(~self._usable)] = math.inf
        basic = self._highs.getBasicVariables()[1] - self._first_path
        reduced_costs[basic[basic >= 0]] = -math.inf
        order = reduced_costs.argsort(kind="stable")
        kept, dropped = np.sort(order[: _KEPT_PATHS * self._rows]), np.sort(order[_KEPT_PATHS * self._rows :])
        self._highs.deleteCols(len(dropped), (self._first_path + dropped).astype(np.int32))
        self.paths = self.paths.only(kept)
        self._usable = self._usable[kept[kept < len(self._usable)]]
        return kept
