"""Recombination: two neighbouring districts are merged, and split anew at an edge of a random spanning tree.

A tree is drawn for the present split too, so that the acceptance ratio is exact. With t the number of spanning trees of
a district and m that of a tree's balanced cuts, it is the model's ratio times t(A) t(B) m(new) / t(A') t(B') m(old).
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from xcd.engines.mcmc.circuit import record
from xcd.engines.shared.jit import below, helper

# A unit's neighbours are `links[first:last]`. Of the two districts, `side` is 0 or 1, and -1 outside them.
UNIT = record("variable first last district side parent in_tree children place moved_from stamp", "below_a below_b")


class Map(NamedTuple):
    """A graph of units in districts, and scratch."""

    units: NDArray[Any]
    links: NDArray[np.int64]
    edges: NDArray[np.int64]
    # By district and unit: the value that puts it there, or NaN if none does; and what it adds to the district's size.
    values: NDArray[np.float64]
    weights: NDArray[np.float64]
    # The least and the greatest size of each district.
    bounds: NDArray[np.float64]
    penalties: NDArray[np.float64]
    pair_share: float
    # Each district's size now, and whether it is in one piece.
    sizes: NDArray[np.float64]
    whole: NDArray[np.bool_]
    members: NDArray[np.int64]
    order: NDArray[np.int64]
    cuts: NDArray[np.int64]
    matrix: NDArray[np.float64]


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
def fits(own: Map, district: int, size: float) -> bool:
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
        if fits(own, a, unit.below_a) and fits(own, b, root.below_b - unit.below_b):
            own.cuts[found] = 2 * own.order[at]
            found += 1
        if fits(own, b, unit.below_b) and fits(own, a, root.below_a - unit.below_a):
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
def recombine(own: Map, totals: Any, count: int, first: int, second: int) -> float:
    """Puts the new split in the units' sides, and returns the log of the proposal's ratio; minus infinity for none."""
    units = own.units
    a, b = units[first].district, units[second].district
    _grow_tree(own, totals, count, first, second)
    old_cuts = _balanced_cuts(own, count, a, b)
    if not (fits(own, a, units[first].below_a - units[second].below_a) and fits(own, b, units[second].below_b)):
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
