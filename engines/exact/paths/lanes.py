"""Few arcs that lead from each row of a table to just the columns of its runs.

A lane is a line of nodes that heads towards a pivot column, with an exit at each column on its way. A run that ends at
the pivot is then one arc, onto the lane: the same sharing as a prefix sum. Any other run is cut in two at a pivot, so
nothing is ever subtracted. Runs share a lane only if their conditions agree.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from xcd.compiler.budget import Budget
from xcd.compiler.evaluate import Column
from xcd.engines.exact.paths.runs import Places, Runs
from xcd.engines.exact.paths.scores import check_size

# A run of at most this length gets an arc to each of its columns.
_SHORT_RUN = 3
# Runs with a common end get a lane to it if that has at most this many exits for each of them.
_EXITS_A_RUN = 8
# An arc takes this many times its final room while a step is laid out.
_ROOM_TO_SORT = 3


class Arcs(NamedTuple):
    """Arcs between nodes that are numbered rows first, then the nodes of lanes, then columns.

    `row` and `column` are a pair of values that some path through the arc joins.
    """

    tail: Places
    head: Places
    row: Places
    column: Places


class _Entries(NamedTuple):
    """Runs that end at their `pivot`, and have `length` columns on its `side`: -1 before it, or 1 from it on."""

    row: Places
    kind: Places
    pivot: Places
    side: Places
    length: Places


def arcs_of(runs: Runs, rows: int, order: Places, budget: Budget) -> tuple[Arcs, int]:
    """The arcs, sorted by head, and the number of nodes in lanes. The runs have the columns in this `order`."""
    is_short = runs.stop - runs.start <= _SHORT_RUN
    short, entries = runs.chosen(is_short), _cut_at_pivots(runs.chosen(~is_short))

    # A lane has a node for each length at which it is entered, the longest first.
    lane = _numbered([entries.kind, entries.pivot, entries.side], len(entries.row))
    node = _numbered([lane, -entries.length], len(lane))
    _, entry_of_node = np.unique(node, return_index=True)
    row, _, pivot, side, length = (field[entry_of_node] for field in entries)
    first_column = rows + len(entry_of_node)

    (onward,) = np.nonzero(lane[entry_of_node][1:] == lane[entry_of_node][:-1])
    exits = length.copy()
    exits[onward] -= length[onward + 1]
    check_size(_ROOM_TO_SORT * int(exits.sum() + (short.stop - short.start).sum()), 0, budget)
    leaving, passed = _spread(exits)
    exit_column = order[_column(pivot[leaving], side[leaving], length[leaving] - passed)]
    next_to_pivot = order[_column(pivot, side, np.ones_like(side))]

    run, along = _spread(short.stop - short.start)
    direct_column = order[short.start[run] + along]
    groups = [
        Arcs(entries.row, rows + node, entries.row, next_to_pivot[node]),
        Arcs(rows + onward, rows + onward + 1, row[onward], next_to_pivot[onward]),
        Arcs(rows + leaving, first_column + exit_column, row[leaving], exit_column),
        Arcs(short.row[run], first_column + direct_column, short.row[run], direct_column),
    ]
    arcs = Arcs(*map(np.concatenate, zip(*groups, strict=True)))
    by_head = np.argsort(arcs.head, kind="stable")
    return Arcs(*(field[by_head] for field in arcs)), len(entry_of_node)


def _cut_at_pivots(runs: Runs) -> _Entries:
    kind = _numbered(runs.values, len(runs.row))
    # The roundest number in a run, in binary, is a pivot that many runs share: no column is on more than log2 lanes.
    last = runs.stop - 1
    low_bits = np.frexp(runs.start ^ last)[1] - 1
    pivot = last >> low_bits << low_bits
    for end in runs.start, runs.stop:
        group = _numbered([kind, end], len(kind))
        longest = np.zeros(len(kind), dtype=np.intp)
        np.maximum.at(longest, group, runs.stop - runs.start)
        pivot = np.where(longest[group] <= _EXITS_A_RUN * (np.bincount(group)[group] - 1), end, pivot)
    side = np.repeat([-1, 1], len(kind))
    length = np.concatenate([pivot - runs.start, runs.stop - pivot])
    both = _Entries(np.tile(runs.row, 2), np.tile(kind, 2), np.tile(pivot, 2), side, length)
    return _Entries(*(field[length > 0] for field in both))


def _column(pivot: Places, side: Places, distance: Places) -> Places:
    return np.where(side < 0, pivot - distance, pivot + distance - 1)


def _numbered(columns: Sequence[Column], count: int) -> Places:
    """The rank of each row of these columns among the distinct ones."""
    rank = np.zeros(count, dtype=np.intp)
    for column in columns:
        rank = np.unique(rank * count + np.unique(column, return_inverse=True)[1], return_inverse=True)[1]
    return rank


def _spread(counts: Places) -> tuple[Places, Places]:
    """Each index i, `counts[i]` times over, and beside it 0, 1, 2 and so on."""
    index = np.repeat(np.arange(len(counts)), counts)
    return index, np.arange(len(index)) - (np.cumsum(counts) - counts)[index]
