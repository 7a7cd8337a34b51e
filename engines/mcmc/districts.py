"""Recombination: two neighbouring districts are merged, and split anew at an edge of a random spanning tree.

A tree is drawn for the present split too, so that the acceptance ratio is exact. With t the number of spanning trees of
a district and m that of a tree's balanced cuts, it is the model's ratio times t(A) t(B) m(new) / t(A') t(B') m(old).
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from xcd.compiler.globals.contiguous import Contiguous
from xcd.compiler.structure.recognise import structure_of
from xcd.compiler.structure.rows import Structure
from xcd.compiler.structure.totals import linear_rows, totals_over
from xcd.engines.mcmc.chain_model import ChainModel, Move, Rows, Weights
from xcd.engines.mcmc.circuit import Circuit, State, record
from xcd.engines.mcmc.propagate import assign, decide, gain, settle, write
from xcd.engines.shared.jit import below, helper, kernel, uniform

# Counting trees takes a dense matrix over the units of a district.
_MOST_UNITS = 2000
# The share of steps in which the two districts only exchange their names.
_RENAMING = 0.1
# A unit's neighbours are `links[first:last]`. Of the two districts, `side` is 0 or 1, and -1 outside them.
_UNIT = record("variable first last district side parent in_tree children place", "below_a below_b")


class Map(NamedTuple):
    units: NDArray[Any]
    links: NDArray[np.int64]
    edges: NDArray[np.int64]
    # By district and unit: the value that puts it there, or NaN if none does; and what it adds to the district's size.
    values: NDArray[np.float64]
    weights: NDArray[np.float64]
    # The least and the greatest size of each district.
    bounds: NDArray[np.float64]
    members: NDArray[np.int64]
    order: NDArray[np.int64]
    cuts: NDArray[np.int64]
    matrix: NDArray[np.float64]


@helper
def _gather(own: Map, a: int, b: int) -> int:
    """Lists the units of two districts, and returns how many they are."""
    count = 0
    for at in range(len(own.units)):
        unit = own.units[at]
        unit.side = 0 if unit.district == a else 1 if unit.district == b else -1
        if unit.side >= 0:
            own.members[count] = at
            count += 1
    return count


@helper
def _are_whole(own: Map, count: int, first: int, second: int) -> bool:
    """Whether each side is in one piece with its unit among these two."""
    for at in range(count):
        own.units[own.members[at]].in_tree = 0
    own.order[0], own.order[1], reached, done = first, second, 2, 0
    own.units[first].in_tree = 1
    own.units[second].in_tree = 1
    while done < reached:
        unit = own.units[own.order[done]]
        done += 1
        for link in range(unit.first, unit.last):
            other = own.units[own.links[link]]
            if other.side == unit.side and not other.in_tree:
                other.in_tree, own.order[reached] = 1, own.links[link]
                reached += 1
    return reached == count


@helper
def _grow_tree(own: Map, totals: Any, count: int, root: int, second_root: int) -> None:
    """Wilson's uniform spanning tree. With a second root, each side has its own, and an edge joins the two roots."""
    units = own.units
    for at in range(count):
        units[own.members[at]].in_tree = 0
    units[root].in_tree, units[root].parent = 1, -1
    if second_root >= 0:
        units[second_root].in_tree, units[second_root].parent = 1, root
    for at in range(count):
        here = own.members[at]
        while not units[here].in_tree:
            unit = units[here]
            there = own.links[unit.first + below(totals, unit.last - unit.first)]
            totals.work += 1
            if units[there].side == unit.side or (second_root < 0 and units[there].side >= 0):
                unit.parent, here = there, there
        here = own.members[at]
        while not units[here].in_tree:
            units[here].in_tree = 1
            here = units[here].parent


@helper
def _fits(own: Map, district: int, size: float) -> bool:
    return bool(own.bounds[district, 0] <= size and size <= own.bounds[district, 1])


@helper
def _balanced_cuts(own: Map, count: int, a: int, b: int) -> int:
    """Lists each as twice the unit below the cut, plus the side that its subtree would be. `order` goes upwards."""
    units, ready, done, found = own.units, 0, 0, 0
    for at in range(count):
        unit = units[own.members[at]]
        unit.children, unit.below_a, unit.below_b = 0, own.weights[a, own.members[at]], own.weights[b, own.members[at]]
    for at in range(count):
        if units[own.members[at]].parent >= 0:
            units[units[own.members[at]].parent].children += 1
    for at in range(count):
        if not units[own.members[at]].children:
            own.order[ready] = own.members[at]
            ready += 1
    while done < count - 1:
        unit = units[own.order[done]]
        parent = units[unit.parent]
        parent.below_a += unit.below_a
        parent.below_b += unit.below_b
        parent.children -= 1
        if not parent.children:
            own.order[ready] = unit.parent
            ready += 1
        done += 1
    root = units[own.order[count - 1]]
    for at in range(count - 1):
        unit = units[own.order[at]]
        if _fits(own, a, unit.below_a) and _fits(own, b, root.below_b - unit.below_b):
            own.cuts[found] = 2 * own.order[at]
            found += 1
        if _fits(own, b, unit.below_b) and _fits(own, a, root.below_a - unit.below_a):
            own.cuts[found] = 2 * own.order[at] + 1
            found += 1
    return found


@helper
def _log_trees(own: Map, totals: Any, count: int, side: int) -> float:
    """Of one side, by Kirchhoff's theorem: the determinant of its Laplacian without the first unit."""
    units, matrix, size = own.units, own.matrix, -1
    for at in range(count):
        if units[own.members[at]].side == side:
            units[own.members[at]].place = size
            size += 1
    matrix[:size, :size] = 0.0
    for at in range(count):
        unit = units[own.members[at]]
        if unit.side == side and unit.place >= 0:
            for link in range(unit.first, unit.last):
                other = units[own.links[link]]
                if other.side == side:
                    matrix[unit.place, unit.place] += 1.0
                    if other.place >= 0:
                        matrix[unit.place, other.place] = -1.0
    log_trees = 0.0
    for pivot in range(size):
        log_trees += math.log(matrix[pivot, pivot])
        for row in range(pivot + 1, size):
            if matrix[pivot, row] != 0:
                scale = matrix[pivot, row] / matrix[pivot, pivot]
                for column in range(row, size):
                    matrix[row, column] -= scale * matrix[pivot, column]
                totals.work += 1 + (size - row) // 16
    totals.work += size * size // 16
    return log_trees


@helper
def _recombine(own: Map, totals: Any, count: int, first: int, second: int) -> float:
    """Puts the new split in the units' sides, and returns the log of the proposal's ratio; minus infinity for none."""
    units = own.units
    a, b = units[first].district, units[second].district
    if not _are_whole(own, count, first, second):
        return -math.inf
    _grow_tree(own, totals, count, first, second)
    old_cuts = _balanced_cuts(own, count, a, b)
    if not (_fits(own, a, units[first].below_a - units[second].below_a) and _fits(own, b, units[second].below_b)):
        return -math.inf
    _grow_tree(own, totals, count, first, -1)
    new_cuts = _balanced_cuts(own, count, a, b)
    if not new_cuts:
        return -math.inf
    log_ratio = math.log(new_cuts / old_cuts) + _log_trees(own, totals, count, 0) + _log_trees(own, totals, count, 1)
    cut = own.cuts[below(totals, new_cuts)]
    units[first].side = 1 - cut % 2
    for at in range(count - 2, -1, -1):
        unit = units[own.order[at]]
        unit.side = cut % 2 if own.order[at] == cut // 2 else units[unit.parent].side
    return log_ratio - _log_trees(own, totals, count, 0) - _log_trees(own, totals, count, 1)


@helper
def _step(circuit: Circuit, state: State, own: Map, beta: float, penalty: float) -> None:
    """Two districts are picked by an edge between them, which cancels the length of their border from the ratio."""
    totals, units, edge = state.totals[0], own.units, below(state.totals[0], len(own.edges))
    first, second = own.edges[edge, 0], own.edges[edge, 1]
    a, b = units[first].district, units[second].district
    totals.work += 1
    if a == b or min(a, b) < 0:
        return
    count, log_ratio = _gather(own, a, b), 0.0
    totals.work += 3 * count + len(units) // 4
    if uniform(totals) < _RENAMING:
        for at in range(count):
            units[own.members[at]].side = 1 - units[own.members[at]].side
    else:
        log_ratio = _recombine(own, totals, count, first, second)
    if log_ratio == -math.inf:
        return
    for at in range(count):
        if math.isnan(own.values[b if units[own.members[at]].side else a, own.members[at]]):
            return
    for at in range(count):
        unit = units[own.members[at]]
        if unit.variable >= 0:
            assign(circuit, state, unit.variable, own.values[b if unit.side else a, own.members[at]])
    settle(circuit, state)
    if decide(circuit, state, log_ratio + gain(totals, beta, penalty)):
        for at in range(count):
            units[own.members[at]].district = b if units[own.members[at]].side else a


@kernel
def _walk(circuit: Circuit, state: State, own: Map, beta: float, penalty: float, thin: int, out: Rows) -> None:
    for at in range(len(own.units)):
        unit = own.units[at]
        unit.district = -1
        for district in range(len(own.values)):
            value = own.values[district, at]
            if value == (state.cells[unit.variable].value if unit.variable >= 0 else 0.0):
                unit.district = district
    for draw in range(len(out)):
        for _ in range(thin):
            _step(circuit, state, own, beta, penalty)
        write(state, out[draw])


class Recombination(Move):
    walk = staticmethod(_walk)

    def __init__(self, problem: ChainModel, regions: Sequence[Contiguous], variables: list[int], values: Rows) -> None:
        moved = sorted(index for index in variables if index >= 0)
        super().__init__("recombination of districts", moved, problem.wiring(moved), (), False)
        around = regions[0].neighbours()
        self._units = np.zeros(len(around), _UNIT)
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
        tables = self._links, self._edges, self._values, self._weights, self._bounds
        return Map(self._units.copy(), *tables, members, order, cuts, np.zeros((count, count)))


def recombinations(problem: ChainModel) -> Iterator[Recombination]:
    """A move for each map: regions on one graph, in which each unit's variable says which of them it is in."""
    structure = structure_of(problem.model)
    maps: dict[tuple[Any, ...], list[Contiguous]] = {}
    for rule in problem.rules:
        if isinstance(rule, Contiguous) and rule.edges and len(rule.args) <= _MOST_UNITS:
            maps.setdefault((len(rule.args), rule.edges), []).append(rule)
    for regions in maps.values():
        if len(regions) > 1 and (found := _placings(structure, regions)):
            yield Recombination(problem, regions, *found)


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
