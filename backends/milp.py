"""The oracle around any MILP solver. It rechecks each point exactly, and excludes a false one."""

from __future__ import annotations

import itertools
import math
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple, SupportsFloat

import numpy as np
from numpy.typing import NDArray

from xcd.backends.affine_hull import AffineHull
from xcd.backends.bit_scaling import Costs, Phase, is_resolvable, value_at
from xcd.backends.known import KnownSolutions, Members
from xcd.backends.protocol import Answer, Cell, Parities
from xcd.backends.solver import MilpProblem, Outcome, Solver
from xcd.compiler.budget import Budget
from xcd.compiler.domain import Domain
from xcd.compiler.evaluate import Assignments
from xcd.compiler.milp import gates
from xcd.compiler.milp.linear import total
from xcd.compiler.milp.lower import Milp, lower
from xcd.compiler.milp.parity import Equations, add_parities
from xcd.compiler.milp.program import LARGEST_COST, UNIT, WIDEST_TRUSTED, Program
from xcd.compiler.model import GroundModel, Theta
from xcd.compiler.nodes import Node
from xcd.dsl.errors import OutOfBudget, Unsupported

# Solvers' tolerances are absolute, so the objective's largest coefficient is brought up to this power of two.
_LEAST_EXPONENT = 10
# A solver's bound is raised by its tolerance, in the units of that objective.
_BOUND_MARGIN = 1e-6
# Each doubles the guesses that a new member brings.
_KNOWN_IN_HULL = 8


class _Found(NamedTuple):
    """An answer, and the value of every column at its row."""

    answer: Answer
    point: Sequence[int] = ()


class MilpOracle:
    """An `Oracle` made of a MILP solver. The model is lowered for each kind of question when that is first asked."""

    def __init__(self, solver: Solver, model: GroundModel, bits: Sequence[Node] = ()) -> None:
        self.calls = 0
        self._solver, self._model, self._bits = solver, model, bits
        self._known = KnownSolutions(model, bits)
        self._lowered: dict[str, Milp] = {}

    def solve(self, budget: Budget) -> Answer:
        return self._answer(None, budget)

    def optimise(self, theta: Theta, budget: Budget, start: Assignments | None = None) -> Answer:
        """The solver is told of the solution `start`, and may or may not use it."""
        return self._answer(None if self._model.unweighted(theta) else theta, budget, start)

    def list_cell(self, parities: Parities, limit: int, budget: Budget) -> Cell:
        # Whoever asks for any one member wants a new one, and under a projection a row would show what came before.
        known = self._known if limit and not self._model.projected else KnownSolutions(self._model, self._bits)
        found: Members = {}
        try:
            budget.check_time()
            if known.seem_whole(len(known.in_cell(parities))):
                none, everything = Parities(parities.matrix[:0], parities.odd[:0]), Members()
                known.whole = self._complete(everything, none, None, known, budget)
            complete = self._complete(found, parities, limit, known, budget)
        except OutOfBudget:
            complete = False
        rows: Assignments = np.array(list(found.values()), dtype=self._model.dtype).reshape(
            len(found), len(self._model.variables)
        )
        if len(rows) > limit:
            return Cell(rows[: limit + 1], "overflow")
        return Cell(rows, "complete" if complete else "unknown")

    def _complete(
        self, found: Members, parities: Parities, limit: int | None, known: KnownSolutions, budget: Budget
    ) -> bool:
        """Fills in a cell until it passes the limit, which None puts at the known members. True if it is complete."""
        found |= known.in_cell(parities)
        # Cuts and heuristics are as idle on a long list of excluded points as on parities.
        hashed = len(parities.odd) > 0 or limit is None
        limit = len(found) if limit is None else limit
        if known.whole or len(found) > limit:
            return known.whole
        milp = self._lower("cells", budget)
        program = milp.program.copy()
        add_parities(program, milp.bits, parities.matrix, parities.odd)
        status, hull, excluded = "solved", AffineHull(self._model), 0
        for row in itertools.islice(found.values(), _KNOWN_IN_HULL):
            hull.extend(row)
        while status == "solved" and len(found) <= limit:
            for bits in itertools.islice(found, excluded, None):
                program.at_least(total(1 - b if on else b for b, on in zip(milp.bits, bits, strict=True)), 1)
            excluded = len(found)
            outcome = self._call(MilpProblem(program, None, 0, limit + 1 - len(found), hashed), budget)
            status, decoded = outcome.status, list(_decoded(milp, outcome))
            for point, row in decoded:
                members = known.meet(row[None, :], parities)
                if not members:
                    _exclude(program, milp, point)
                elif len(decoded) == 1:
                    members |= known.meet(hull.extend(row), parities) | known.guess(parities)
                found |= members
        return status == "exhausted"

    def _answer(self, theta: Theta | None, budget: Budget, start: Assignments | None = None) -> Answer:
        try:
            milp = self._lower("solve" if theta is None else "optimise", budget)
            program = milp.program.copy()
            if theta is None:
                return self._search(milp, program, {}, budget).answer
            objective = milp.objective(theta)
            constant, objective[UNIT] = float(objective[UNIT]), 0
            if abs(objective).max() <= LARGEST_COST:
                found = self._search(milp, program, dict(enumerate(objective.tolist())), budget, start).answer
                return found if found.bound is None else replace(found, bound=found.bound + constant)
            costs = milp.exact_objective(theta)
            costs.pop(UNIT, None)
            return self._search_in_phases(milp, program, costs, budget)
        except OutOfBudget:
            return Answer("unknown")

    def _search(
        self,
        milp: Milp,
        program: Program,
        costs: Mapping[int, SupportsFloat],
        budget: Budget,
        start: Assignments | None = None,
    ) -> _Found:
        """The best point that is a solution, or with no `costs` any. Rows that cut off false points join `program`."""
        equations = Equations(program) if milp.networks else None
        hint = {} if start is None else milp.encode(start)
        while True:
            objective, scale = _scaled(costs, len(program.columns)) if costs else (None, 1.0)
            outcome = self._call(MilpProblem(program, objective, 0, start=hint), budget)
            stopped = outcome.status == "stopped"
            bound = (outcome.bound + _BOUND_MARGIN) / scale if stopped and outcome.bound is not None else None
            if not outcome.points:
                return _Found(Answer("no" if outcome.status == "exhausted" else "unknown", None, bound))
            *_, (point, row) = _decoded(milp, outcome)
            if self._model.valid(row[None, :])[0]:
                return _Found(Answer("unknown" if stopped and costs else "yes", row, bound), point)
            if stopped and (budget.work < math.inf or budget.seconds_left <= 0):
                return _Found(Answer("unknown", None, bound))
            cut = [network.add_cuts(program, point, equations) for network in milp.networks if equations]
            if not any(cut):
                if stopped:
                    return _Found(Answer("unknown", None, bound))
                _exclude(program, milp, point)

    def _search_in_phases(self, milp: Milp, program: Program, costs: Costs, budget: Budget) -> Answer:
        """The best solution under costs that are too large for one search."""
        seen: list[_Found] = []
        left, proven = costs, True
        while left:
            phase = None if is_resolvable(left) else Phase(left)
            try:
                found = self._search(milp, program, left if phase is None else phase.leading, budget)
            except (OutOfBudget, Unsupported):
                if not seen:
                    raise
                found = _Found(Answer("unknown"))
            if found.answer.row is None:
                if not seen:
                    return replace(found.answer, bound=None)
                proven = False
                break
            seen.append(found)
            # The next phase rests on the helper columns too, which the evaluator does not see.
            proven = proven and found.answer.verdict == "yes" and program.holds_at(found.point)
            left = {} if phase is None else phase.narrow(program, found.point)
        best = max(seen, key=lambda found: value_at(costs, found.point))
        return Answer("yes" if proven else "unknown", best.answer.row)

    def _lower(self, purpose: str, budget: Budget) -> Milp:
        if purpose not in self._lowered:
            model = self._model if purpose == "optimise" else replace(self._model, terms=())
            bits = self._bits if purpose == "cells" else ()
            self._lowered[purpose] = lower(model, bits, budget, flows=purpose != "optimise")
        return self._lowered[purpose]

    def _call(self, problem: MilpProblem, budget: Budget) -> Outcome:
        budget.check_time()
        self.calls += 1
        seconds = max(budget.seconds_left, 1e-3)
        outcome = self._solver(replace(problem, seconds=seconds, work=budget.work))
        # A solver that is cut short can mistake that for a proof.
        if budget.seconds_left < 0.05 * seconds:
            outcome = replace(outcome, status="stopped")
        if outcome.exact or problem.program.widest <= WIDEST_TRUSTED:
            return outcome
        if outcome.status == "exhausted":
            raise Unsupported(
                f"this model has numbers of {problem.program.widest.bit_length()} bits, on which a floating-point "
                "solver's proof that there is no other solution can be false; use `--backend cms` or `cpsat`"
            )
        return outcome if problem.objective is None else replace(outcome, status="stopped", bound=None)


def _scaled(costs: Mapping[int, SupportsFloat], columns: int) -> tuple[NDArray[np.float64], float]:
    """The objective for a solver, and what the costs were multiplied by."""
    objective = np.zeros(columns)
    objective[list(costs)] = [float(cost) for cost in costs.values()]
    shift = max(_LEAST_EXPONENT - math.frexp(np.abs(objective).max())[1], 0)
    return np.ldexp(objective, shift), 2.0 ** min(shift, sys.float_info.max_exp - 1)


def _decoded(milp: Milp, outcome: Outcome) -> Iterator[tuple[list[int], Assignments]]:
    for values in outcome.points:
        point = np.rint(values).astype(np.int64).tolist()
        yield point, milp.decode(point)


def _exclude(program: Program, milp: Milp, point: list[int]) -> None:
    """Cuts off one assignment of the model's variables."""
    columns = dict.fromkeys(column for value in milp.variables for column in value.terms)
    same = [gates.within(program, program.expression({at: 1}), Domain.of([point[at]])) for at in columns]
    program.at_most(total(same), len(same) - 1)
