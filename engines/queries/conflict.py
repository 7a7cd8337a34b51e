"""Why a model has no solution: a minimal set of its constraints that conflict."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, replace

from xcd.backends.registry import open_oracle, resolve
from xcd.compiler.model import Constraint, GroundModel, Origin
from xcd.engines.base import Settings

Group = Sequence[Constraint]


@dataclass(frozen=True)
class Conflict:
    """If `minimal`, leaving out any one of `origins` gives the rest a solution; otherwise time ran out first.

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
        if not search.conflicts([model.constraints]):
            return Conflict((), True)
        search.shrink(lambda origin: (origin.name, origin.span))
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

    def conflicts(self, groups: Iterable[Group]) -> bool:
        constraints = tuple(itertools.chain.from_iterable(groups))
        verdict = open_oracle(self._backend, replace(self._model, constraints=constraints)).solve(self._budget).verdict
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

    def _needed(self, assumed: list[Group], candidates: list[Group], grown: bool) -> list[Group]:
        """A minimal part of `candidates` that conflicts with `assumed`, given that all of them do."""
        if grown and self.conflicts(assumed):
            return []
        if len(candidates) <= 1:
            return candidates
        first, second = candidates[: len(candidates) // 2], candidates[len(candidates) // 2 :]
        from_second = self._needed(assumed + first, second, True)
        return self._needed(assumed + from_second, first, bool(from_second)) + from_second
