"""Listing every way to complete an assignment of which some atoms are free: a depth-first search over linear rows."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from xcd.engines.mcmc.circuit import record
from xcd.engines.shared.jit import inlined

FREE = 2

# The free atoms' entries are in two linked lists, by atom and by row, each of which ends at -1.
_ATOM = record("status first")
_ENTRY = record("atom row coefficient next_of_atom next_of_row")
# A row's sum can still be anything from `least` to `most`.
_ROW = record("lo hi least most largest first")
_DECISION = record("place trail_length is_last")
# The first `settled` atoms on the trail have been taken into their rows' sums.
_SIZES = record("atoms entries rows trail settled depth work")


class Search(NamedTuple):
    atoms: NDArray[Any]
    entries: NDArray[Any]
    rows: NDArray[Any]
    trail: NDArray[np.int64]
    decisions: NDArray[Any]
    sizes: NDArray[Any]


def new_search(atoms: int, entries: int, rows: int) -> Search:
    """With room for so many of each."""
    arrays = np.zeros(atoms, _ATOM), np.zeros(entries, _ENTRY), np.zeros(rows, _ROW)
    return Search(*arrays, np.zeros(atoms, np.int64), np.zeros(atoms, _DECISION), np.zeros(1, _SIZES))


@inlined
def clear(search: Search) -> None:
    sizes = search.sizes[0]
    sizes.atoms = sizes.entries = sizes.rows = sizes.trail = sizes.settled = sizes.depth = sizes.work = 0


@inlined
def add_atom(search: Search) -> int:
    sizes = search.sizes[0]
    search.atoms[sizes.atoms].status, search.atoms[sizes.atoms].first = FREE, -1
    sizes.atoms += 1
    return int(sizes.atoms - 1)


@inlined
def add_row(search: Search, lo: int, hi: int) -> int:
    sizes = search.sizes[0]
    row = search.rows[sizes.rows]
    row.lo, row.hi, row.least, row.most, row.largest, row.first = lo, hi, 0, 0, 0, -1
    sizes.rows += 1
    return int(sizes.rows - 1)


@inlined
def add_entry(search: Search, atom: int, number: int, coefficient: int) -> None:
    sizes, row = search.sizes[0], search.rows[number]
    entry = search.entries[sizes.entries]
    entry.atom, entry.row, entry.coefficient = atom, number, coefficient
    entry.next_of_atom, entry.next_of_row = search.atoms[atom].first, row.first
    search.atoms[atom].first = row.first = sizes.entries
    row.least, row.most = row.least + min(coefficient, 0), row.most + max(coefficient, 0)
    row.largest = max(row.largest, abs(coefficient))
    sizes.entries += 1


@inlined
def _set(search: Search, atom: int, holds: bool) -> None:
    search.atoms[atom].status, search.trail[search.sizes[0].trail] = holds, atom
    search.sizes[0].trail += 1


@inlined
def _force(search: Search, row: Any, room: int, high: bool) -> None:
    """Set each free atom of a row that would use more than this room to the side on which it uses none."""
    at = row.first if room < row.largest and row.least < row.most else -1
    while at >= 0:
        entry = search.entries[at]
        if abs(entry.coefficient) > room and search.atoms[entry.atom].status == FREE:
            _set(search, entry.atom, high == (entry.coefficient > 0))
        at = entry.next_of_row
        search.sizes[0].work += 1


@inlined
def _propagate(search: Search) -> bool:
    """Whether the rows can still hold."""
    sizes, possible = search.sizes[0], True
    while possible and sizes.settled < sizes.trail:
        atom = search.atoms[search.trail[sizes.settled]]
        at, sizes.settled = atom.first, sizes.settled + 1
        while at >= 0:
            entry = search.entries[at]
            row, is_high = search.rows[entry.row], atom.status == (entry.coefficient > 0)
            if is_high:
                row.least += abs(entry.coefficient)
            else:
                row.most -= abs(entry.coefficient)
            room = row.hi - row.least if is_high else row.most - row.lo
            possible &= room >= 0
            if possible:
                _force(search, row, room, not is_high)
            at = entry.next_of_atom
            sizes.work += 2
    return possible


@inlined
def _back_to(search: Search, length: int) -> None:
    sizes = search.sizes[0]
    for place in range(length, sizes.trail):
        atom = search.atoms[search.trail[place]]
        at = atom.first if place < sizes.settled else -1
        while at >= 0:
            entry = search.entries[at]
            if atom.status == (entry.coefficient > 0):
                search.rows[entry.row].least -= abs(entry.coefficient)
            else:
                search.rows[entry.row].most += abs(entry.coefficient)
            at = entry.next_of_atom
        atom.status = FREE
    sizes.trail = sizes.settled = length


@inlined
def _forget_settled_rows(search: Search) -> None:
    """Take the rows that can no longer fail out of the free atoms' lists."""
    for atom in search.atoms[: search.sizes[0].atoms]:
        at = atom.first if atom.status == FREE else -1
        atom.first = -1
        while at >= 0:
            entry, following = search.entries[at], search.entries[at].next_of_atom
            row = search.rows[entry.row]
            if row.least < row.lo or row.most > row.hi:
                entry.next_of_atom, atom.first = atom.first, at
            at = following


@inlined
def next_completion(search: Search, is_first: bool, most_work: int) -> bool:
    """Go on to the next one, if there is one and the work allows. The rows must have at least one."""
    sizes, failed = search.sizes[0], not is_first
    for row in search.rows[: sizes.rows if is_first else 0]:
        _force(search, row, row.hi - row.least, False)
        _force(search, row, row.most - row.lo, True)
    while sizes.work <= most_work:
        if failed:
            while sizes.depth and search.decisions[sizes.depth - 1].is_last:
                sizes.depth -= 1
            if not sizes.depth:
                return False
            decision = search.decisions[sizes.depth - 1]
            _back_to(search, decision.trail_length)
            decision.is_last = 1
            _set(search, decision.place, False)
        failed = not _propagate(search)
        if failed:
            continue
        if not sizes.depth:
            _forget_settled_rows(search)
        place = search.decisions[sizes.depth - 1].place if sizes.depth else 0
        while place < sizes.atoms and search.atoms[place].status != FREE:
            place += 1
        if place == sizes.atoms:
            return True
        decision = search.decisions[sizes.depth]
        decision.place, decision.trail_length, decision.is_last = place, sizes.trail, 0
        sizes.depth += 1
        _set(search, place, True)
    return False
