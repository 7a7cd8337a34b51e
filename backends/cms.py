"""CryptoMiniSat, the oracle with native XOR clauses."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from xcd.backends.cms_session import Session, open_session
from xcd.backends.protocol import Answer, Cell, Parities
from xcd.compiler.budget import Budget
from xcd.compiler.build import Builder
from xcd.compiler.cnf.lower import Cnf, lower
from xcd.compiler.evaluate import Assignments, evaluate
from xcd.compiler.model import GroundModel, Theta
from xcd.compiler.nodes import Node
from xcd.compiler.passes.rounding import Addend, addends, rounded_up
from xcd.dsl.errors import Unsupported, XcdError

# Scores closer than this count as equal.
_TOLERANCE = 1e-9
_COARSE_STEPS = 400
# Doubles up to this size are closer together than the tolerance.
_LARGEST_SUMMED = 2.0**20


class CmsOracle:
    """Each question gets a new solver, so no answer depends on an earlier one."""

    def __init__(self, model: GroundModel, bits: Sequence[Node] = ()) -> None:
        self.calls = 0
        self._model = model
        self._cnf = lower(model, bits)

    def solve(self, budget: Budget) -> Answer:
        with open_session(self._cnf.formula, budget, local_search=not self._cnf.formula.xors) as session:
            return self._ask(session, self._cnf)

    def optimise(self, theta: Theta, budget: Budget) -> Answer:
        parts = _exact_addends(self._model, theta)
        if not parts:
            return self.solve(budget)
        cnf, objective = lower(self._model), _Objective(parts)
        with open_session(cnf.formula, budget, local_search=not cnf.formula.xors) as session:
            answer = self._ask(session, cnf)
            if answer.row is None:
                return answer
            # The step doubles while it succeeds, so that a wide score is not climbed one unit at a time.
            best, step = answer.row, 1
            value, ceiling = objective.value(best), objective.fine.hi
            while value < ceiling:
                goal = min(value + step, ceiling)
                answer = self._ask(session, cnf, objective.reaches(cnf, goal))
                if answer.row is not None:
                    best, value, step = answer.row, objective.value(answer.row), 2 * step
                elif answer.verdict == "unknown":
                    return Answer("unknown", best)
                else:
                    ceiling, step = goal - 1, 1
            return Answer("yes", best)

    def list_cell(self, parities: Parities, limit: int, budget: Budget) -> Cell:
        cnf = self._cnf
        found: list[Any] = []
        status: Literal["complete", "overflow", "unknown"] = "overflow"
        literals = np.array(cnf.bits, dtype=np.int64)
        variables = sorted({abs(literal) for literal in cnf.bits} | {cnf.formula.true})
        with open_session(cnf.formula, budget) as session:
            for row, odd in zip(parities.matrix, parities.odd.tolist(), strict=True):
                members, odd = cnf.formula.plain_xor(literals[row].tolist(), odd)
                session.solver.add_xor_clause(members or [cnf.formula.true], odd if members else not odd)
            while len(found) <= limit:
                self.calls += 1
                exists, truths = session.solve()
                if not exists:
                    status = "unknown" if exists is None else "complete"
                    break
                found.append(truths[1 : cnf.spelled + 1])
                session.solver.add_clause([-variable if truths[variable] else variable for variable in variables])
        return Cell(self._checked(cnf, found), status)

    def _ask(self, session: Session, cnf: Cnf, assumptions: Sequence[int] = ()) -> Answer:
        self.calls += 1
        session.catch_up()
        exists, truths = session.solve(assumptions)
        if not exists:
            return Answer("unknown" if exists is None else "no")
        return Answer("yes", self._checked(cnf, [truths[1 : cnf.spelled + 1]])[0])

    def _checked(self, cnf: Cnf, found: Sequence[Any]) -> Assignments:
        rows = cnf.decode(np.array(found, dtype=bool).reshape(len(found), cnf.spelled))
        if not self._model.valid(rows).all():
            raise XcdError("CryptoMiniSat gave an assignment that breaks a constraint; try another `--backend`")
        return rows


def _exact_addends(model: GroundModel, theta: Theta) -> list[Addend]:
    """The score less a constant. Only small terms are added up as doubles; a large one stays a product."""
    small, large = [], []
    for term in model.terms:
        weights, value = term.weights(theta), term.value
        if value.real or not weights.any():
            small.append(term)
        elif not np.isfinite(weights).all():
            raise Unsupported(f"a weight of the factor {term.origin} is too large for a double")
        elif max(-value.lo, value.hi) <= _LARGEST_SUMMED / max(float(abs(weights).max()), 1.0):
            small.append(term)
        else:
            large.append(Addend(term.keys, np.asarray(weights), value))
    return addends(replace(model, terms=tuple(small)), theta)[0] + large


class _Objective:
    """The score in fine units, which decide, and in coarse ones, on which the solver can propagate bounds."""

    def __init__(self, parts: Sequence[Addend]) -> None:
        builder = Builder()
        whole = all((part.table == np.round(part.table)).all() for part in parts)
        unit = 1.0 if whole else 2.0 ** math.floor(math.log2(_TOLERANCE / len(parts)))
        self.fine = builder.total(rounded_up(builder, part, unit) for part in parts)
        self._ratio = 1 << (int(self.fine.width) // _COARSE_STEPS).bit_length()
        self._coarse = builder.total(rounded_up(builder, part, unit * self._ratio) for part in parts)
        # A slope's rounding can put a fine value above a coarse one.
        self._slack = 2 * sum(part.value is not None for part in parts)

    def value(self, row: Assignments) -> int:
        return int(evaluate([self.fine], row[None, :])[0][0])

    def reaches(self, cnf: Cnf, goal: int) -> list[int]:
        coarse_goal = -((self._slack - goal) // self._ratio)
        return [cnf.integer(self._coarse).at_least(coarse_goal), cnf.integer(self.fine).at_least(goal)]
