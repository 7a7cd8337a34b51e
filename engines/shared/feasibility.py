"""Whether counting rules leave any solution. `auto` asks this before an engine spends long on finding out."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

from xcd.backends.registry import open_oracle
from xcd.compiler.evaluate import Assignments
from xcd.compiler.structure.recognise import structure_of
from xcd.dsl.errors import NoSolution, OutOfBudget, Unsupported
from xcd.engines.base import Task
from xcd.engines.shared.race import Cost
from xcd.engines.shared.starts import known_solutions

# Each check's own cost, to start and for each entry of the rules.
_SUMS_SECONDS = 0.3, 4e-6
_SEARCH_SECONDS = 1.0, 5e-5
_SEARCH_WORK, _LARGEST_SEARCHED = 0.3, 20_000
# An entry of a rule that is no row brings helper columns, and the first LP is beyond any limit on the work.
_HELPER_ENTRIES = 8
# A check is made before work that is expected to cost this many times as much.
_RATIO = 4
_SHARE_OF_LIMIT = 0.2


class FeasibilityChecks:
    """Two short checks, each made at most once: sums of the rules, and then an oracle's search.

    They raise `NoSolution` on proof. A solution that turns up is kept in `found`.
    """

    def __init__(self, task: Task) -> None:
        self.found: Assignments | None = None
        self._task = task

    def before(self, cost: Cost) -> None:
        """Makes the checks that are cheap beside this work. Work that is sure to end would settle the matter too."""
        expected = cost.seconds / 3 if cost.sure else cost.expected
        while expected > _RATIO * _SUMS_SECONDS[0] and self._waiting and expected > _RATIO * self._waiting[0][0]:
            # Running out of time or of work proves nothing.
            with suppress(Unsupported, OutOfBudget):
                self._waiting.pop(0)[1]()
            self._task.settings.budget.check_time()

    @cached_property
    def _waiting(self) -> list[tuple[float, Callable[[], None]]]:
        task, structure = self._task, structure_of(self._task.model)
        has_sum, rows = structure.counts or len(structure.linear), sum(map(len, structure.batches))
        if not has_sum or rows < 2 or len(known_solutions(task.model, task.settings)):
            return []
        in_rows = sum(len(batch.literals) for batch in structure.batches)
        checks = [(_SUMS_SECONDS, self._add_up)]
        # `map` goes on to an oracle anyway.
        entries = in_rows + _HELPER_ENTRIES * (structure.size - in_rows) + structure.added_entries
        if task.question != "map" and entries <= _LARGEST_SEARCHED:
            checks.append((_SEARCH_SECONDS, self._search))
        return [(start + each * structure.size, check) for (start, each), check in checks]

    def _add_up(self) -> None:
        from xcd.engines.shared.clash import clashing_rules

        if clashing_rules(structure_of(self._task.model), self._task.settings.budget):
            raise NoSolution("no assignment satisfies the constraints")

    def _search(self) -> None:
        budget = self._task.settings.budget
        budget = replace(budget.at_most(_SHARE_OF_LIMIT * budget.seconds_left), work=_SEARCH_WORK)
        answer = open_oracle("auto", replace(self._task.model, terms=())).solve(budget)
        if answer.verdict == "no":
            raise NoSolution("no assignment satisfies the constraints")
        self.found = None if answer.row is None else answer.row[None, :]
