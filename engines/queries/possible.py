"""Whether a model still has a solution under some conditions, asked many times over."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cached_property
from importlib.util import find_spec
from typing import TYPE_CHECKING

from numpy.random import SeedSequence

from xcd.compiler.budget import Budget
from xcd.compiler.build import FALSE
from xcd.compiler.determinants import AboveRank
from xcd.compiler.model import GroundModel, Theta
from xcd.compiler.nodes import Node
from xcd.compiler.pipeline import Presolved, presolve
from xcd.compiler.structure.recognise import structure_of
from xcd.dsl.errors import NoSolution, OutOfBudget, Unsupported
from xcd.engines.base import Settings
from xcd.engines.choose import choose
from xcd.engines.shared.executor import InProcess

if TYPE_CHECKING:
    from xcd.backends.cms_session import Session
    from xcd.compiler.cnf.lower import Cnf

# A model with more entries than this is written as clauses only once it has had so many questions.
_QUICKLY_LOWERED, _FIRST_QUESTIONS = 20_000, 4
# What a SAT solver may spend before presolve is tried, whose bounds see through sums; and after.
_FEW_CONFLICTS, _MOST_CONFLICTS = 100, 5000
# One question gets this long, or so many times what the first solution took, and no more than a share of a time limit.
_SECONDS, _TIMES_THE_FIRST, _SHARE_OF_LIMIT = 30.0, 10, 0.25


class Prover:
    """A SAT solver that keeps what it learns answers most questions, and the engines of `map` the rest.

    Making one raises `NoSolution` if the model has none at all. One of weight 0 under `theta` is no solution.
    """

    def __init__(self, model: GroundModel, settings: Settings, theta: Theta) -> None:
        # Only a real term can be minus infinity: what a table forbids stands among the constraints.
        vanishing = tuple(term for term in model.terms if term.value.real)
        self._model, self._theta = replace(model, terms=vanishing, draws=()), theta
        self._settings = replace(settings, backend="auto", executor=InProcess())
        structure = structure_of(self._model)
        self._asked, self._entries = 0, structure.size + structure.added_entries
        self._open: ExitStack | None = None
        self._session: Session | None = None
        began = time.time()
        verdict = self._quickly([])
        if verdict is None:
            self._find(self._model, settings.budget)
        elif not verdict:
            raise NoSolution("no assignment satisfies the constraints")
        self._seconds = max(_SECONDS, _TIMES_THE_FIRST * (time.time() - began))

    @contextmanager
    def asking(self) -> Iterator[None]:
        """The questions of this block share one solver."""
        if self._open is not None:
            yield
            return
        with ExitStack() as self._open:
            try:
                yield
            finally:
                self._open = self._session = None

    def is_possible(self, conditions: Sequence[Node]) -> bool | None:
        """None if that could not be settled."""
        if FALSE in conditions:
            return False
        self._asked += 1
        budget = self._settings.budget
        budget.check_time()
        if (verdict := self._quickly(conditions)) is not None:
            return verdict
        try:
            limited = budget.at_most(min(self._seconds, _SHARE_OF_LIMIT * budget.seconds_left))
            self._find(self._model.requiring(conditions, "a condition"), limited)
        except (NoSolution, AboveRank):
            return False
        except (OutOfBudget, Unsupported):
            budget.check_time()
            return None
        return True

    def _find(self, model: GroundModel, budget: Budget) -> None:
        settings, theta, seed = replace(self._settings, budget=budget), self._theta, SeedSequence(0)
        try:
            if model.terms:
                next(choose("auto", model, settings, "sample", theta, 1).sample(theta, 1, seed))
            else:
                choose("auto", model, settings, "map", theta).best(theta, seed)
        except OutOfBudget as stop:
            raise OutOfBudget(str(stop)) from None

    def _quickly(self, conditions: Sequence[Node]) -> bool | None:
        if self._asked <= _FIRST_QUESTIONS and self._entries > _QUICKLY_LOWERED:
            return None
        if (verdict := self._by_clauses(conditions, _FEW_CONFLICTS)) is not None or self._clauses is None:
            return verdict
        try:
            presolve(self._model.requiring(conditions, "a condition"), self._settings.budget, merge=False)
        except NoSolution:
            return False
        return self._by_clauses(conditions, _MOST_CONFLICTS)

    def _by_clauses(self, conditions: Sequence[Node], conflicts: int) -> bool | None:
        from xcd.backends.cms_session import open_session

        if self._clauses is None:
            return None
        presolved, cnf = self._clauses
        try:
            assumed = [cnf.literal(node) for node in presolved.image(conditions)]
        except Unsupported:
            return None
        with self.asking():
            assert self._open is not None
            if self._session is None:
                self._session = self._open.enter_context(open_session(cnf.formula, self._settings.budget))
            self._session.catch_up()
            return self._session.solve(assumed, conflicts)[0]

    @cached_property
    def _clauses(self) -> tuple[Presolved, Cnf] | None:
        if self._model.terms or not find_spec("pycryptosat"):
            return None
        from xcd.compiler.cnf.lower import lower

        presolved = presolve(self._model, self._settings.budget, merge=False)
        try:
            return presolved, lower(presolved.model)
        except Unsupported:
            return None
