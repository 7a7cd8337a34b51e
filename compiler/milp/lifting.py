"""Rows that say more together than apart.

If a switch turns off everything that a capacity row adds up, the capacity is multiplied by that switch. The integer
points stay the same, and the relaxation gets far tighter.
"""

from __future__ import annotations

import itertools
from typing import NamedTuple

from xcd.compiler.milp.linear import Row
from xcd.compiler.milp.program import WIDEST, Program

# How many of a column's switches are tried for each of its rows.
_MOST_TRIED = 16


class _Switch(NamedTuple):
    """A 0/1 column, and the value at which it is on."""

    column: int
    on: int


class _Link(NamedTuple):
    """The row at `place` says that a column is at most `most` if a switch is on, and 0 if it is off."""

    place: int
    most: int


Links = dict[int, dict[_Switch, _Link]]


def lift_rows(program: Program) -> None:
    """Lifts the capacity rows, and drops the rows of two columns that a longer one then implies."""
    links, rows = _links(program), program.rows
    implied: set[int] = set()
    lifted: set[int] = set()
    for place, row in enumerate(rows if links else ()):
        if len(row.terms) < 2 or (row.lo is None) == (row.hi is None) or place in implied:
            continue
        terms, hi = _as_ceiling(row)
        is_packing = min(terms.values()) == hi > 0 and not any(program.columns[column].lo for column in terms)
        if is_packing and len(terms) > 2:
            implied.update(_conflicts_within(terms, links))
        if not (switch := _common_switch(terms, links, is_packing)):
            continue
        own = terms.pop(switch.column, 0)
        capacity, spare = (hi - own, hi) if switch.on else (hi, hi - own)
        if len(terms) > 1 and min(terms.values()) > 0 and 0 < capacity <= WIDEST and spare >= 0:
            scale, hi = (-capacity, 0) if switch.on else (capacity, capacity)
            rows[place] = Row(row.name, {**terms, switch.column: scale}, None, hi)
            lifted.add(place)
            each = ((links[column][switch], weight) for column, weight in terms.items())
            implied.update(link.place for link, weight in each if capacity <= weight * link.most)
    rows[:] = [row for place, row in enumerate(rows) if place not in implied or place in lifted]


def _as_ceiling(row: Row) -> tuple[dict[int, int], int]:
    """A row that has one side, as a copy of its terms and their upper bound."""
    if row.hi is not None:
        return dict(row.terms), row.hi
    return {column: -scale for column, scale in row.terms.items()}, -(row.lo or 0)


def _links(program: Program) -> Links:
    links: Links = {}
    for place, row in enumerate(program.rows):
        if len(row.terms) != 2 or (row.lo is None) == (row.hi is None):
            continue
        terms, hi = _as_ceiling(row)
        for (column, scale), (other, weight) in itertools.permutations(terms.items()):
            switch = program.columns[other]
            is_binary = (switch.lo, switch.hi, switch.integer) == (0, 1, True)
            if is_binary and scale == 1 and not program.columns[column].lo and hi == max(weight, 0):
                links.setdefault(column, {})[_Switch(other, int(weight < 0))] = _Link(place, abs(weight))
    # A column's conflicts, which may be many, come last.
    return {column: dict(sorted(own.items(), key=lambda pair: -pair[0].on)) for column, own in links.items()}


def _common_switch(terms: dict[int, int], links: Links, is_packing: bool) -> _Switch | None:
    """One that turns off every column of a row but itself.

    Conflicts are not grown into cliques: that can take many entries, and solvers do it themselves.
    """
    # At most one of two columns is the switch, and of just two neither is.
    for column in itertools.islice(terms, 2 if len(terms) > 2 else 1):
        for switch in itertools.islice(links.get(column, ()), _MOST_TRIED):
            if (switch.on or not is_packing) and all(
                at == switch.column or switch in links.get(at, ()) for at in terms
            ):
                return switch
    return None


def _conflicts_within(terms: dict[int, int], links: Links) -> list[int]:
    """The places of the rows `x + y <= 1` whose columns are both in a row that allows one of many."""
    pairs = ((switch, link) for column in terms for switch, link in links.get(column, {}).items())
    return [link.place for switch, link in pairs if not switch.on and link.most == 1 and switch.column in terms]
