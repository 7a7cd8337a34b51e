"""Free a few slices of the arrays, list their completions, and pick one by weight.

This one move is the curveball on two rows, a cycle switch in a design, and a Kempe exchange between two values. Which
atoms are freed, and the work of listing them, are the same from every completion. So it is a heat bath, and a list that
runs too long may be dropped.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from xcd.engines.mcmc.axes import Axis
from xcd.engines.mcmc.chain_model import Move, Rows, Weights
from xcd.engines.mcmc.circuit import Circuit, State, record
from xcd.engines.mcmc.completions import Search, add_atom, add_entry, add_row, clear, new_search, next_completion
from xcd.engines.mcmc.propagate import assign, keep, settle, write
from xcd.engines.mcmc.relaxed import Relaxed
from xcd.engines.mcmc.rows import RowArrays
from xcd.engines.mcmc.sites import Sites, rank_of
from xcd.engines.shared.jit import below, helper, inlined, kernel, uniform

_MOST_WORK = 200_000
_NEIGHBOURS = 0.3
# Under the current `stamp`, an atom, a row or a site is in the search, as number `local`.
_ATOM = record("holds stamp local")
_ROW = record("total stamp local")
_FREED = record("atom chosen")


class _Own(NamedTuple):
    sites: Sites
    linear: RowArrays
    has_circuit: bool
    # Slice i is the sites `members[ends[i]:ends[i + 1]]`, and those that have `values[i]` if there are any.
    ends: NDArray[np.int64]
    members: NDArray[np.int64]
    values: NDArray[np.float64]
    picks: NDArray[np.int64]
    atoms: NDArray[Any]
    rows: NDArray[Any]
    freed: NDArray[Any]
    search: Search


@helper
def _read(own: _Own, state: State) -> None:
    linear = own.linear
    for number in range(len(linear.atoms)):
        atom = linear.atoms[number]
        if atom.site >= 0:
            own.atoms[number].holds = state.cells[own.sites.sites[atom.site].variable].value == atom.value
    for row in own.rows:
        row.total = 0
    for number in range(len(linear.atoms)):
        atom = linear.atoms[number]
        if atom.site < 0:
            own.atoms[number].holds = 1
            for link in linear.links[atom.links : atom.links_end]:
                own.atoms[number].holds &= own.atoms[link.atom].holds == link.holds
        for entry in linear.entries[atom.entries : atom.entries_end if own.atoms[number].holds else 0]:
            own.rows[entry.row].total += entry.coefficient
    state.totals[0].work += (len(linear.atoms) + len(linear.links)) // 4


@inlined
def _pick_slices(own: _Own, totals: Any) -> None:
    count, neighbours = len(own.ends) - 1, uniform(totals) < _NEIGHBOURS
    at = 0
    while at < len(own.picks):
        own.picks[at] = (own.picks[at - 1] + 1) % count if at and neighbours else below(totals, count)
        fresh = True
        for earlier in own.picks[:at]:
            fresh &= earlier != own.picks[at]
        at += fresh


@inlined
def _is_picked(own: _Own, value: float) -> bool:
    found = False
    for pick in own.picks:
        found |= own.values[pick] == value
    return found


@helper
def _free_site(own: _Own, number: int, current: int, whole: bool, stamp: int) -> None:
    """Free all a site's atoms, or those of the picked values. Just one of them is to hold."""
    first = own.linear.first_atoms[number]
    if first >= 0 and own.atoms[first + current].stamp != stamp:
        row = add_row(own.search, 1, 1)
        for atom in range(first, first + own.sites.sites[number].size):
            if whole or _is_picked(own, own.linear.atoms[atom].value):
                local = add_atom(own.search)
                own.atoms[atom].stamp, own.atoms[atom].local, own.freed[local].atom = stamp, local, atom
                add_entry(own.search, local, row, 1)


@inlined
def _free_conjunction(own: _Own, number: int, stamp: int) -> None:
    """Unless a part that stays makes it fail. Two rows tie it to its free parts."""
    atom, search, free, negated = own.linear.atoms[number], own.search, 0, 0
    own.atoms[number].stamp = stamp
    for link in own.linear.links[atom.links : atom.links_end]:
        if own.atoms[link.atom].stamp == stamp:
            free, negated = free + 1, negated + 1 - link.holds
        elif own.atoms[link.atom].holds != link.holds:
            return
    local = add_atom(search)
    own.freed[local].atom = number
    only_if, always_if = add_row(search, -negated, free), add_row(search, -1 - free, free - 1 - negated)
    add_entry(search, local, only_if, -free)
    add_entry(search, local, always_if, -1)
    for link in own.linear.links[atom.links : atom.links_end]:
        if own.atoms[link.atom].stamp == stamp:
            add_entry(search, own.atoms[link.atom].local, only_if, 2 * link.holds - 1)
            add_entry(search, own.atoms[link.atom].local, always_if, 2 * link.holds - 1)


@helper
def _pose(own: _Own, state: State) -> None:
    """Set up the search over the picked slices."""
    totals, linear, search, sites = state.totals[0], own.linear, own.search, own.sites
    totals.stamp -= 1
    stamp = totals.stamp
    clear(search)
    for pick in own.picks:
        for number in own.members[own.ends[pick] : own.ends[pick + 1]]:
            site = sites.sites[number]
            _free_site(own, number, rank_of(sites, site, state.cells[site.variable].value), True, stamp)
    for number in range(len(sites.sites) if len(own.values) else 0):
        site = sites.sites[number]
        if site.size > 2 and _is_picked(own, state.cells[site.variable].value):
            _free_site(own, number, rank_of(sites, site, state.cells[site.variable].value), False, stamp)
    for local in range(search.sizes[0].atoms):
        atom = linear.atoms[own.freed[local].atom]
        totals.work += (atom.links_end - atom.links) // 3
        for link in linear.links[atom.links : atom.links_end]:
            if own.atoms[link.atom].stamp != stamp:
                _free_conjunction(own, link.atom, stamp)
    for local in range(search.sizes[0].atoms):
        atom, holds = linear.atoms[own.freed[local].atom], own.atoms[own.freed[local].atom].holds
        for entry in linear.entries[atom.entries : atom.entries_end]:
            row, bounds = own.rows[entry.row], linear.rows[entry.row]
            if row.stamp != stamp:
                row.stamp, row.local = stamp, add_row(search, bounds.lo - row.total, bounds.hi - row.total)
            search.rows[row.local].lo += holds * entry.coefficient
            search.rows[row.local].hi += holds * entry.coefficient
            add_entry(search, local, row.local, entry.coefficient)
    totals.work += 8 + search.sizes[0].entries // 2 + (len(sites.sites) // 4 if len(own.values) else 0)


@helper
def _show(circuit: Circuit, state: State, own: _Own, chosen: bool) -> float:
    """Give the circuit the search's completion, or the chosen one. Returns the change of score."""
    for local in range(own.search.sizes[0].atoms):
        atom = own.linear.atoms[own.freed[local].atom]
        if atom.site >= 0 and (own.freed[local].chosen if chosen else own.search.atoms[local].status):
            assign(circuit, state, own.sites.sites[atom.site].variable, atom.value)
    settle(circuit, state)
    change: float = state.totals[0].score
    keep(circuit, state)
    return change


@helper
def _redraw(circuit: Circuit, state: State, own: _Own, beta: float) -> None:
    totals, search, sizes = state.totals[0], own.search, own.search.sizes[0]
    score, top, mass, is_first = 0.0, -math.inf, 0.0, True
    while next_completion(search, is_first, _MOST_WORK):
        is_first = False
        sizes.work += sizes.atoms if own.has_circuit else 4
        score += beta * _show(circuit, state, own, False) if own.has_circuit else 0.0
        if totals.soft == 0:
            if score > top:
                mass, top = mass * math.exp(top - score), score
            weight = math.exp(score - top)
            mass += weight
            for local in range(sizes.atoms if uniform(totals) * mass < weight else 0):
                own.freed[local].chosen = search.atoms[local].status
    totals.work += sizes.work // 5
    for freed in own.freed[: sizes.atoms]:
        atom, now = own.linear.atoms[freed.atom], own.atoms[freed.atom]
        if sizes.work > _MOST_WORK:
            freed.chosen = now.holds
        for entry in own.linear.entries[atom.entries : atom.entries_end if freed.chosen != now.holds else 0]:
            own.rows[entry.row].total += entry.coefficient * (freed.chosen - now.holds)
        now.holds = freed.chosen
    _show(circuit, state, own, True)


@kernel
def _walk(circuit: Circuit, state: State, own: _Own, beta: float, _penalty: float, thin: int, out: Rows) -> None:
    _read(own, state)
    for draw in range(len(out)):
        for _ in range(thin):
            _pick_slices(own, state.totals[0])
            _pose(own, state)
            _redraw(circuit, state, own, beta)
        write(state, out[draw])


class Slices(Move):
    """Frees `width` slices of an axis, under the rows of the relaxed chain. From a valid assignment only."""

    walk = staticmethod(_walk)

    def __init__(self, relaxed: Relaxed, axis: Axis, width: int) -> None:
        super().__init__("slices", relaxed.variables, relaxed.wiring, (), False)
        self._sites, self._linear, self._width = relaxed.sites, relaxed.linear, width
        site_of = {index: site for site, index in enumerate(relaxed.variables)}
        self._ends = np.cumsum([0, *map(len, axis.members)])
        self._members = np.array([site_of[index] for members in axis.members for index in members], dtype=np.int64)
        self._values = np.array(axis.values or [], dtype=np.float64)

    @property
    def sweep(self) -> int:
        return len(self._ends) - 1

    def own(self, weights: Weights) -> _Own:
        linear, count = self._linear, len(self._linear.atoms)
        search = new_search(count, len(linear.entries) + len(linear.links) + 2 * count, len(linear.rows) + 2 * count)
        scratch = np.zeros(count, _ATOM), np.zeros(len(linear.rows), _ROW), np.zeros(count, _FREED)
        picks, has_circuit = np.zeros(self._width, dtype=np.int64), bool(len(self.wiring.wires))
        return _Own(self._sites, linear, has_circuit, self._ends, self._members, self._values, picks, *scratch, search)
