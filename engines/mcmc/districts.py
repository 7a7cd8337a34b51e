"""Moves on a map of districts that keep each in one piece: units cross a border, or two districts are drawn anew.

Flips explore the ragged plans, which are the most, and recombination gets past units too large to flip.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from xcd.compiler.globals.contiguous import Contiguous
from xcd.compiler.structure.recognise import structure_of
from xcd.compiler.structure.rows import Structure
from xcd.compiler.structure.totals import linear_rows, totals_over
from xcd.engines.mcmc.chain_model import ChainModel, Move, Rows, Weights
from xcd.engines.mcmc.circuit import Circuit, State
from xcd.engines.mcmc.propagate import assign, decide, gain, settle, write
from xcd.engines.mcmc.recombination import UNIT, Map, fits, recombine
from xcd.engines.shared.jit import below, helper, inlined, kernel, uniform

# Counting trees takes a dense matrix over the units of a district.
_MOST_UNITS = 2000
# For each unit, so many walks of flips on average come between two steps that take a pair of districts whole.
_WALKS_A_UNIT = 0.1
# The share of those in which the two only exchange their names.
_RENAMING = 0.3
# Flips that have not led back to the right sizes after so many tries are undone.
_TRIES_A_UNIT = 40
# What it costs to be out by the weight of an average unit.
_PENALTIES = (4.0, 2.0, 1.0, 0.7, 0.5)


@helper
def _reach(own: Map, totals: Any, start: int, wanted: int) -> int:
    """Walks a district from one unit, and returns how many units it meets: all, or up to the `wanted`-th marked one."""
    units, reached, done = own.units, 1, 0
    totals.stamp -= 1
    own.order[0], units[start].stamp = start, totals.stamp
    met = units[start].in_tree if wanted else 1
    while done < reached and (met < wanted or not wanted):
        unit = units[own.order[done]]
        done += 1
        for link in range(unit.first, unit.last):
            other = units[own.links[link]]
            if other.district == unit.district and other.stamp != totals.stamp:
                other.stamp, own.order[reached] = totals.stamp, own.links[link]
                reached += 1
                met += other.in_tree if wanted else 1
    totals.work += 2 * done
    return int(met)


@helper
def _move(own: Map, at: int, district: int) -> None:
    unit = own.units[at]
    own.sizes[unit.district] -= own.weights[unit.district, at]
    own.sizes[district] += own.weights[district, at]
    unit.district = district


@inlined
def _excess(own: Map, district: int, change: float) -> float:
    """How far a district would be from its bounds, after a change of its size."""
    size = own.sizes[district] + change
    return float(max(own.bounds[district, 0] - size, size - own.bounds[district, 1], 0.0))


@helper
def _flip(own: Map, totals: Any, at: int, district: int, gain: float) -> bool:
    """Moves a unit to a neighbour's district by Metropolis' rule, unless that would break or empty its own."""
    unit, home, staying, joining, start = own.units[at], own.units[at].district, 0, 0, 0
    for link in range(unit.first, unit.last):
        joining += own.units[own.links[link]].district == district
        staying += own.units[own.links[link]].district == home
    totals.work += 4
    if uniform(totals) * joining >= staying * math.exp(gain):
        return False
    for link in range(unit.first, unit.last):
        if own.units[own.links[link]].district == home:
            own.units[own.links[link]].in_tree, start = 1, own.links[link]
    _move(own, at, district)
    is_whole = _reach(own, totals, start, staying) == staying
    for link in range(unit.first, unit.last):
        own.units[own.links[link]].in_tree = 0
    if not is_whole:
        _move(own, at, home)
    return is_whole


@inlined
def _are_movable(own: Map, a: int, b: int) -> bool:
    return bool(a != b and min(a, b) >= 0 and own.whole[a] and own.whole[b])


@helper
def _propose_flips(own: Map, totals: Any) -> tuple[int, float]:
    """Flips under a penalty on the sizes, until those fit again. Lists the units that moved, with the log of the ratio.

    Seen only when the sizes fit, such a walk is symmetric, whatever the penalty. So each takes one at random.
    """
    penalty, count, excess = own.penalties[below(totals, len(own.penalties))], 0, 0.0
    for district in range(len(own.sizes)):
        if not fits(own, district, own.sizes[district]):
            return 0, 0.0
    for _ in range(_TRIES_A_UNIT * len(own.units)):
        drawn = below(totals, 2 * len(own.edges))
        at, district = own.edges[drawn // 2, drawn % 2], own.units[own.edges[drawn // 2, 1 - drawn % 2]].district
        home = own.units[at].district
        totals.work += 1
        if _are_movable(own, home, district) and not math.isnan(own.values[district, at]):
            worse = _excess(own, home, -own.weights[home, at]) + _excess(own, district, own.weights[district, at])
            worse -= _excess(own, home, 0.0) + _excess(own, district, 0.0)
            if _flip(own, totals, at, district, -penalty * worse):
                excess += worse
                if own.units[at].moved_from < 0:
                    own.units[at].moved_from, own.members[count] = home, at
                    count += 1
        if excess == 0:
            return count, 0.0
    return count, -math.inf


@helper
def _propose_pair(own: Map, totals: Any) -> tuple[int, float]:
    """Two districts are picked by an edge between them, which cancels the length of their border from the ratio."""
    units, edge, count, log_ratio = own.units, below(totals, len(own.edges)), 0, 0.0
    first, second = own.edges[edge, 0], own.edges[edge, 1]
    a, b = units[first].district, units[second].district
    if not _are_movable(own, a, b):
        return 0, 0.0
    for at in range(len(units)):
        units[at].side = 0 if units[at].district == a else 1 if units[at].district == b else -1
        if units[at].side >= 0:
            own.members[count] = at
            count += 1
    totals.work += 3 * count + len(units) // 4
    is_renaming = uniform(totals) < _RENAMING
    if not is_renaming:
        log_ratio = recombine(own, totals, count, first, second)
    for at in range(count):
        unit = units[own.members[at]]
        unit.in_tree, unit.moved_from = 0, unit.district
        _move(own, own.members[at], b if unit.side != is_renaming else a)
    return count, log_ratio


@helper
def _step(circuit: Circuit, state: State, own: Map, beta: float, penalty: float) -> None:
    totals, units = state.totals[0], own.units
    if uniform(totals) < own.pair_share:
        count, log_ratio = _propose_pair(own, totals)
    else:
        count, log_ratio = _propose_flips(own, totals)
    is_kept = log_ratio > -math.inf
    for at in range(count):
        unit = units[own.members[at]]
        is_kept = is_kept and not math.isnan(own.values[unit.district, own.members[at]])
    if is_kept and count:
        for at in range(count):
            unit = units[own.members[at]]
            if unit.variable >= 0:
                assign(circuit, state, unit.variable, own.values[unit.district, own.members[at]])
        settle(circuit, state)
        is_kept = decide(circuit, state, log_ratio + gain(totals, beta, penalty))
    for at in range(count):
        if not is_kept:
            _move(own, own.members[at], units[own.members[at]].moved_from)
        units[own.members[at]].moved_from = -1


@helper
def _read_map(state: State, own: Map) -> None:
    for at in range(len(own.units)):
        unit = own.units[at]
        unit.district, unit.moved_from, unit.in_tree = -1, -1, 0
        for district in range(len(own.values)):
            if own.values[district, at] == (state.cells[unit.variable].value if unit.variable >= 0 else 0.0):
                unit.district = district
    for district in range(len(own.values)):
        count, start, own.sizes[district] = 0, 0, 0.0
        for at in range(len(own.units)):
            if own.units[at].district == district:
                count, start = count + 1, at
                own.sizes[district] += own.weights[district, at]
        own.whole[district] = count > 0 and _reach(own, state.totals[0], start, 0) == count


@kernel
def _walk(circuit: Circuit, state: State, own: Map, beta: float, penalty: float, thin: int, out: Rows) -> None:
    _read_map(state, own)
    for draw in range(len(out)):
        for _ in range(thin):
            _step(circuit, state, own, beta, penalty)
        write(state, out[draw])


class Districts(Move):
    walk = staticmethod(_walk)

    def __init__(self, problem: ChainModel, regions: Sequence[Contiguous], variables: list[int], values: Rows) -> None:
        moved = sorted(index for index in variables if index >= 0)
        wiring = problem.wiring(moved, built_in=regions)
        super().__init__("flips and recombination of districts", moved, wiring, regions, False)
        around = regions[0].neighbours()
        self.pair_share = 1 / (2 + _WALKS_A_UNIT * len(around))
        self._units = np.zeros(len(around), UNIT)
        ends = np.cumsum([0, *map(len, around)])
        self._units["variable"], self._units["first"], self._units["last"] = variables, ends[:-1], ends[1:]
        self._links = np.array([other for others in around for other in others], dtype=np.int64)
        self._edges, self._values = np.array(regions[0].edges, dtype=np.int64), values
        self._weights, self._bounds = np.zeros(values.shape), np.zeros((len(regions), 2))
        rows = list(linear_rows(structure_of(problem.model)))
        for district, region in enumerate(regions):
            for size in totals_over(region.args, rows)[:1]:
                self._weights[district], self._bounds[district] = size.weights, (size.allowed.lo, size.allowed.hi)

    def own(self, weights: Weights) -> Map:
        count = len(self._units)
        members, order, cuts = (np.zeros(size, dtype=np.int64) for size in (count, count, 2 * count))
        penalties = np.array(_PENALTIES) / (abs(self._weights).mean() or 1.0)
        tables = self._links, self._edges, self._values, self._weights, self._bounds, penalties, self.pair_share
        sizes, whole = np.zeros(len(self._values)), np.zeros(len(self._values), dtype=bool)
        return Map(self._units.copy(), *tables, sizes, whole, members, order, cuts, np.zeros((count, count)))


def district_moves(problem: ChainModel) -> Iterator[Districts]:
    """A move for each map: regions on one graph, in which each unit's variable says which of them it is in."""
    structure = structure_of(problem.model)
    maps: dict[tuple[Any, ...], list[Contiguous]] = {}
    for rule in problem.rules:
        if isinstance(rule, Contiguous) and rule.edges and len(rule.args) <= _MOST_UNITS:
            maps.setdefault((len(rule.args), rule.edges), []).append(rule)
    for regions in maps.values():
        if len(regions) > 1 and (found := _placings(structure, regions)):
            yield Districts(problem, regions, *found)


def _placings(structure: Structure, regions: Sequence[Contiguous]) -> tuple[list[int], Rows] | None:
    """Each unit's variable, or -1 if it is fixed, and the value that puts it in each region."""
    literals, count = structure.literals, len(regions[0].args)
    variables, values = [-1] * count, np.full((len(regions), count), np.nan)
    for district, region in enumerate(regions):
        for unit, member in enumerate(region.args):
            if member.lo == member.hi:
                values[district, unit] = 0.0 if member.lo else np.nan
                continue
            literal = literals.read(member)
            if not literal or literals.values(literal).size > 1:
                return None
            index = literals.variable(literal)
            if variables[unit] not in (-1, index):
                return None
            variables[unit] = index
            if literals.values(literal) & structure.domains[index]:
                values[district, unit] = literals.values(literal).lo
    for unit, index in enumerate(variables):
        taken = values[~np.isnan(values[:, unit]), unit].tolist()
        if len(set(taken)) < len(taken) or (index >= 0 and any(region.args[unit].lo for region in regions)):
            return None
    moved = [index for index in variables if index >= 0]
    return (variables, values) if len(set(moved)) == len(moved) else None
