"""The best solution and the tightest bound that several engines have come to."""

from __future__ import annotations

import math
from dataclasses import replace

from xcd.compiler.evaluate import Assignments
from xcd.engines.base import Best, Report, Task
from xcd.engines.shared.starts import best_known

# Scores this close are tied. A solver's proof holds to the second, and so may fall short of a solution by that.
_TIE, _SOLVER_TOLERANCE = 1e-9, 1e-6
# Doubles up to this size are closer together than a tie.
_LARGEST_SHARP = 2.0**22


class Incumbent:
    """It starts from the task's best known solution. `finder` and `prover` are the engines that did best at each."""

    def __init__(self, task: Task) -> None:
        self.finder: str | None = None
        self.prover: str | None = None
        self._task, self._unweighted = task, task.model.unweighted(task.theta)
        self._found: Best | None = None
        self._proof: Best | None = None
        self._score, self._bound = -math.inf, math.inf
        if (start := best_known(task.model, task.settings, task.theta)) is not None:
            self._found = Best(start, False, Report("auto", "estimate", "the solution that it started from"))
            self._score = self._score_of(start)

    @property
    def proven(self) -> bool:
        meets_bound = self._bound <= self._score + _TIE and abs(self._score) < _LARGEST_SHARP
        return self._found is not None and (self._unweighted or self._found.optimal or meets_bound)

    @property
    def best(self) -> Best | None:
        found = self._found
        if found is None or found.optimal:
            return found
        method = found.report.method
        if self._proof is not None and self._proof.report.method != method:
            method += f"; the bound is from the {self.prover} engine"
        if self.proven:
            method += "; with no factors, every solution is best" if self._unweighted else "; it meets the bound"
            return Best(found.row, True, replace(found.report, guarantee="exact", method=method))
        return Best(found.row, False, replace(found.report, method=method), self._bound if self._proof else None)

    def offer(self, found: Best) -> None:
        if (score := self._score_of(found.row)) == -math.inf:
            return
        tolerance = _SOLVER_TOLERANCE * max(abs(score) / _LARGEST_SHARP, 1)
        if score > self._score + _TIE:
            self.finder = found.report.engine
        if score > self._score + _TIE or (self.finder is None and score >= self._score):
            self._found, self._score = found, score
        if found.optimal and self._found and score >= self._score - tolerance:
            self._found = replace(found, row=found.row if score >= self._score else self._found.row)
        elif found.bound is not None and found.bound < self._bound:
            self._proof, self._bound, self.prover = found, found.bound, found.report.engine
        if self._bound < self._score - tolerance:
            # A solution is checked and a solver's bound is not, so it is the bound that is wrong.
            self._proof, self._bound, self.prover = None, math.inf, None

    def _score_of(self, row: Assignments) -> float:
        return float(self._task.model.score(row[None, :], self._task.theta)[0])
