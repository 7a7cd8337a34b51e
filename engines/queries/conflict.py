"""Why a model has no solution: a minimal set of its constraints that conflict."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, replace

from xcd.backends.registry import open_oracle, resolve
from xcd.compiler.model import Constraint, GroundModel, Origin
from xcd.compiler.nodes import support
from xcd.compiler.structure.recognise import structure_of
from xcd.engines.base import Settings
from xcd.engines.shared.clash import clashing_rules

Group = Sequence[Constraint]

# A clash that is proven by a sum is not tried rule by rule if its rules times its entries come to more than this.
_MOST_TRIED = 40_000


@dataclass(frozen=True)
class Conflict:
    """If `minimal`, leaving out any one of `origins` gives the rest a solution; otherwise that is not known.

    There are no origins if the constraints do have a solution.
    """

    origins: tuple[Origin, ...]
    minimal: bool


class _Unknown(Exception):
    pass


def minimal_conflict(model: GroundModel, settings: Settings) -> Conflict:
    """Whole statements are dropped first and then single loop values, so that few statements are named."""
    search = _Search(replace(model, terms=()), settings)
    minimal = True
    try:
        clash = search.narrow_to_clash()
        if not clash and not search.conflicts([model.constraints]):
            return Conflict((), True)
        search.shrink(lambda origin: (origin.name, origin.span))
        if clash and search.work_to_shrink() > _MOST_TRIED:
            raise _Unknown
        search.shrink(lambda origin: origin)
    except _Unknown:
        minimal = False
    kept = set(search.smallest)
    return Conflict(tuple(dict.fromkeys(c.origin for c in model.constraints if c in kept)), minimal)


class _Search:
    """Junker's QuickXplain. `smallest` is the least set so far that is known to conflict."""

    def __init__(self, model: GroundModel, settings: Settings) -> None:
        self.smallest = model.constraints
        self._model, self._budget = model, settings.budget
        self._backend = resolve(settings.backend, model, "solve")
        self._by_sums = False

    def narrow_to_clash(self) -> bool:
        """Whether adding up rules proves a clash, which an oracle may be slow to see. Only those rules are kept."""
        if self._budget.seconds_left <= 0:
            return False
        structure = structure_of(self._model)
        if not (rules := clashing_rules(structure, self._budget)):
            return False
        self._by_sums = True
        # A row may have been merged from several rules on one sum, and the domains cut by rules on one variable.
        origins = {rule.origin for rule in (*rules, *structure.unary)}
        scopes = {frozenset(structure.scopes[rule]) for rule in rules}

        def takes_part(rule: Constraint) -> bool:
            return rule.origin in origins or frozenset(old.index for old in support([rule.node])) in scopes

        if self._add_up_to_clash(kept := tuple(filter(takes_part, self.smallest))):
            self.smallest = kept
        return True

    def work_to_shrink(self) -> int:
        return len(self.smallest) * structure_of(replace(self._model, constraints=self.smallest)).size

    def conflicts(self, groups: Iterable[Group]) -> bool:
        constraints = tuple(itertools.chain.from_iterable(groups))
        if self._by_sums and self._add_up_to_clash(constraints):
            verdict = "no"
        else:
            model = replace(self._model, constraints=constraints)
            verdict = open_oracle(self._backend, model).solve(self._budget).verdict
        if verdict == "unknown":
            raise _Unknown
        if verdict == "no" and len(constraints) < len(self.smallest):
            self.smallest = constraints
        return verdict == "no"

    def shrink(self, key: Callable[[Origin], Hashable]) -> None:
        groups: dict[Hashable, list[Constraint]] = {}
        for constraint in self.smallest:
            groups.setdefault(key(constraint.origin), []).append(constraint)
        self.smallest = tuple(itertools.chain.from_iterable(self._needed([], list(groups.values()), False)))

    def _add_up_to_clash(self, constraints: tuple[Constraint, ...]) -> bool:
        structure = structure_of(replace(self._model, constraints=constraints))
        return self._budget.seconds_left > 0 and bool(clashing_rules(structure, self._budget))

    def _needed(self, assumed: list[Group], candidates: list[Group], grown: bool) -> list[Group]:
        """A minimal part of `candidates` that conflicts with `assumed`, given that all of them do."""
        if grown and self.conflicts(assumed):
            return []
        if len(candidates) <= 1:
            return candidates
        first, second = candidates[: len(candidates) // 2], candidates[len(candidates) // 2 :]
        from_second = self._needed(assumed + first, second, True)
        return self._needed(assumed + from_second, first, bool(from_second)) + from_second
