"""Bounds on linear expressions, some of which hold only under a condition.

They are gathered before any is written, since bounds on the same expression make each other's big-M smaller, and
those under the cases of one choice are a single row: the convex hull.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from xcd.compiler.milp.linear import Linear, combine, number, total
from xcd.compiler.milp.program import Program

# Truth values, any of which lifts a requirement.
Escapes = tuple[Linear, ...]


class _Bound(NamedTuple):
    lo: int
    hi: int
    label: str


class _Case(NamedTuple):
    """That a column has this value."""

    column: int
    value: int


@dataclass(slots=True)
class _Range:
    """`by_choice` has the bounds under the cases of each choice, by its first column. `escapable` has any others."""

    value: Linear
    always: _Bound
    by_choice: dict[int, dict[_Case, _Bound]] = field(default_factory=dict)
    escapable: list[tuple[_Bound, Linear]] = field(default_factory=list)


class Ranges:
    def __init__(self, program: Program) -> None:
        self._program = program
        self._ranges: dict[Hashable, _Range] = {}

    def add(self, value: Linear, lo: int, hi: int, unless: Escapes) -> None:
        """Requires `lo <= value <= hi`. The expression is not a constant."""
        sign, shift = 1 if value.terms[min(value.terms)] > 0 else -1, value.constant
        value = value - shift if sign > 0 else shift - value
        lo, hi = (lo - shift, hi - shift) if sign > 0 else (shift - hi, shift - lo)
        bound = _Bound(lo, hi, self._program.label)
        fresh = _Range(value, _Bound(value.lo, value.hi, bound.label))
        own = self._ranges.setdefault(frozenset(value.terms.items()), fresh)
        if not unless:
            own.always = _both(bound, own.always)
        elif len(unless) == 1 and (cases := self._cases(unless[0])):
            known = own.by_choice.setdefault(cases[0], {})
            for case in cases[1]:
                known[case] = _both(known.get(case, bound), bound)
        else:
            own.escapable.append((bound, total(unless)))

    def simplified(self, unless: Escapes) -> Escapes:
        """Without those that never hold, and with one for `x != 3 or x == 5`."""
        if len(unless) < 2 or not any(escape.constant for escape in unless):
            return tuple([escape for escape in unless if escape.hi > 0])
        kept: list[Linear] = []
        by_choice: dict[int, list[Linear]] = {}
        for escape in unless:
            if not escape.fixed and (members := self._choice_of(escape)):
                by_choice.setdefault(members[0], []).append(escape)
            elif escape.hi > 0:
                kept.append(escape)
        for own in by_choice.values():
            negation = next((escape for escape in own if escape.constant), None)
            if negation is None or len(own) == 1:
                kept += own
            else:
                failing = [column for column in negation.terms if all(_fails(escape, column) for escape in own)]
                kept.append((1 - self._program.expression(dict.fromkeys(failing, 1))).known_within(0, 1))
        return tuple(kept)

    def write(self) -> None:
        for own in self._ranges.values():
            value, always = own.value, own.always
            floors: list[tuple[Linear, str]] = []
            ceilings: list[tuple[Linear, str]] = []
            for first, cases in own.by_choice.items():
                size = len(self._program.choices[first]) if first in self._program.choices else 2
                self._hull(always, size, cases, floors, ceilings)
            # A hull's row implies the bound that always holds.
            floors = floors or [(number(always.lo), always.label)]
            ceilings = ceilings or [(number(always.hi), always.label)]
            for (lo, hi, label), escaped in own.escapable:
                floors += [((always.lo - lo) * escaped + lo, label)] if lo > always.lo else []
                ceilings += [((always.hi - hi) * escaped + hi, label)] if hi < always.hi else []
            self._write_between(value, floors, ceilings)

    def _choice_of(self, escape: Linear) -> Sequence[int]:
        """The columns of the choice that settles a truth value, if one does."""
        choices = self._program.choices
        members = choices.get(next(iter(escape.terms)), ())
        return members if all(choices.get(column) is members for column in escape.terms) else ()

    def _cases(self, escape: Linear) -> tuple[int, list[_Case]] | None:
        """The choice or the lone column that settles a truth value, and its cases in which that is false."""
        if members := self._choice_of(escape):
            tried = escape.terms if escape.constant else members
            return members[0], [_Case(column, 1) for column in tried if _fails(escape, column)]
        first = next(iter(escape.terms))
        column = self._program.columns[first]
        if len(escape.terms) > 1 or (column.lo, column.hi) != (0, 1):
            return None
        return first, [_Case(first, value) for value in (0, 1) if not escape.constant + escape.terms[first] * value]

    def _hull(
        self,
        always: _Bound,
        size: int,
        cases: dict[_Case, _Bound],
        floors: list[tuple[Linear, str]],
        ceilings: list[tuple[Linear, str]],
    ) -> None:
        program, possible = self._program, []
        for case, bound in cases.items():
            column = program.expression({case.column: 1})
            indicator, bound = column if case.value else 1 - column, _both(bound, always)
            if bound.lo <= bound.hi:
                possible.append((indicator, bound))
            else:
                program.label, size = bound.label, size - 1
                program.at_most(indicator, 0)
        if not possible:
            return
        lows, highs = [bound.lo for _, bound in possible], [bound.hi for _, bound in possible]
        lo, hi = (min(lows), max(highs)) if len(possible) == size else (always.lo, always.hi)
        if raised := [bound.label for _, bound in possible if bound.lo > always.lo]:
            floors.append((combine(((bound.lo - lo, on) for on, bound in possible), lo), raised[0]))
        if lowered := [bound.label for _, bound in possible if bound.hi < always.hi]:
            ceilings.append((combine(((bound.hi - hi, on) for on, bound in possible), hi), lowered[0]))

    def _write_between(
        self, value: Linear, floors: Sequence[tuple[Linear, str]], ceilings: Sequence[tuple[Linear, str]]
    ) -> None:
        program = self._program
        if _is_nothing(floors[0][0] - ceilings[0][0], program):
            program.label = floors[0][1]
            program.equal(value, floors[0][0])
            floors, ceilings = floors[1:], ceilings[1:]
        for floor, label in floors:
            program.label = label
            program.at_least(value, floor)
        for ceiling, label in ceilings:
            program.label = label
            program.at_most(value, ceiling)


def _fails(escape: Linear, chosen: int) -> bool:
    """Whether a truth value is false where this is the one column of its choice that is 1."""
    return not escape.constant + escape.terms.get(chosen, 0)


def _both(first: _Bound, second: _Bound) -> _Bound:
    return _Bound(max(first.lo, second.lo), min(first.hi, second.hi), first.label)


def _is_nothing(gap: Linear, program: Program) -> bool:
    """Whether it is 0, perhaps because the indicators of a choice sum to 1."""
    if not gap.terms:
        return not gap.constant
    members = program.choices.get(next(iter(gap.terms)), ())
    return len(members) == len(gap.terms) and all(gap.terms.get(column) == -gap.constant for column in members)
