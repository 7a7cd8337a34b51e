"""The best solution of each example's model, which is all that a max-margin fit asks of the engines."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.random import SeedSequence

from xcd.backends.protocol import Backend
from xcd.compiler.build import Builder
from xcd.compiler.evaluate import Assignments
from xcd.compiler.model import GroundModel, Term, Theta
from xcd.dsl.errors import DataError, OutOfBudget, Unsupported
from xcd.engines.base import Best, Report, Settings
from xcd.engines.choose import choose
from xcd.engines.shared.executor import InProcess
from xcd.engines.shared.optimum import Optimiser
from xcd.engines.shared.reports import merged
from xcd.learning.cases import Cases
from xcd.learning.expectations import Expectations, substream

# In nominal seconds.
_PLAIN_WORK = 0.5
# What a variable, a rule or a term of a lowered model may take, with a wide allowance.
_BYTES_A_PART = 20_000


class Rival(NamedTuple):
    """A solution beside an example: a sparse row of its features, its fixed score, and how many variables differ."""

    features: Any
    fixed: float
    distance: int


class _Question(NamedTuple):
    case: int
    model: GroundModel
    example: Assignments
    seed: SeedSequence


class Decisions(Expectations):
    """It has no engine for a part, since each question has a score of its own.

    Under `auto`, thousands of small questions cannot each pay for a race. So CBC makes a short plain search, for as
    long as that settles them.
    """

    def __init__(self, cases: Cases, engine: str, settings: Settings) -> None:
        super().__init__(cases.parts, settings, None)
        self.report, self.asked = Report(engine, "estimate", "no best solution was asked for yet"), True
        self._cases, self._engine = cases, engine
        self._tries_plain = engine == settings.backend == "auto"
        self._optimisers: dict[int, Optimiser] = {}
        self._met: dict[tuple[int, tuple[int, ...]], Rival] = {}
        distinct = (dict.fromkeys(map(tuple, () if part.rows is None else part.rows.tolist())) for part in cases.parts)
        self._examples = [row for rows in distinct for row in rows]
        if len(self._examples) != len(cases.context):
            raise DataError("the margin rule needs every variable's value in each example, and some are missing")

    def rivals(self, cases: Sequence[int], theta: Theta, margin: float, seed: SeedSequence) -> list[Rival]:
        """For each case, the solution of the highest score plus `margin` times its distance from the example."""
        executor, models = self.settings.executor, [self.parts[self._cases.context[at]].model for at in cases]
        questions = [
            _Question(at, model, np.array(self._examples[at], dtype=model.dtype), substream(seed, at))
            for at, model in zip(cases, models, strict=True)
        ]
        search = _Search(
            self._engine,
            replace(self.settings, executor=InProcess()),
            np.append(theta, margin),
            self._tries_plain,
            self._optimisers if isinstance(executor, InProcess) else {},
        )
        rivals = []
        for question, (best, was_plain) in zip(questions, executor.map(search, questions), strict=True):
            self._tries_plain &= was_plain
            report = replace(best.report, details={})
            self.report = merged([self.report, report]) if self.oracle_calls else report
            self.oracle_calls += 1
            rivals.append(self._rival(question, best.row))
        return rivals

    def _rival(self, question: _Question, row: Assignments) -> Rival:
        at, model, key = question.case, question.model, (question.case, tuple(row.tolist()))
        if key[1] == self._examples[at]:
            return Rival(self._cases.features[[at]], float(self._cases.fixed[at]), 0)
        if key not in self._met:
            fixed_only = replace(model, terms=tuple(term for term in model.terms if term.slot is None))
            fixed = float(fixed_only.score(row[None, :], model.start)[0])
            self._met[key] = Rival(model.features(row[None, :]), fixed, int((row != question.example).sum()))
        return self._met[key]


@dataclass(frozen=True)
class _Search:
    """The last of `theta` is the margin. `optimisers` keeps the cases' lowered models for the next pass."""

    engine: str
    settings: Settings
    theta: Theta
    tries_plain: bool
    optimisers: dict[int, Optimiser]

    def __call__(self, question: _Question) -> tuple[Best, bool]:
        """The best solution, and whether the plain search found it."""
        settings, theta = self.settings, self.theta
        settings.budget.check_time()
        if self.tries_plain:
            with suppress(OutOfBudget, Unsupported):
                short = replace(settings, budget=replace(settings.budget, work=_PLAIN_WORK))
                if (best := self._optimiser(question, "cbc").best(theta, short)).optimal:
                    return best, True
        elif self.engine in ("auto", "xor") and settings.backend != "auto":
            return self._optimiser(question, settings.backend).best(theta, settings), False
        return choose(self.engine, _with_distance(question), settings, "map", theta).best(theta, question.seed), False

    def _optimiser(self, question: _Question, backend: str | Backend) -> Optimiser:
        optimiser = self.optimisers.get(question.case) or Optimiser(_with_distance(question), backend)
        size = len(question.model.variables) + len(question.model.constraints) + len(question.model.terms)
        if len(self.optimisers) * size * _BYTES_A_PART < self.settings.budget.memory:
            self.optimisers[question.case] = optimiser
        return optimiser


def _with_distance(question: _Question) -> GroundModel:
    """The model with one more param, whose feature is the number of variables that differ from the example."""
    model, builder = question.model, Builder()
    pairs = zip(model.variables, question.example.tolist(), strict=True)
    differ = (builder.negation(builder.equals(variable, value)) for variable, value in pairs)
    terms = (Term((), np.array(1.0), np.array(len(model.start)), test) for test in differ if test.hi)
    return replace(model, terms=(*model.terms, *terms), start=np.append(model.start, 0.0))
