"""An oracle's bits and the XORs on them, in the form that the walk of branch and bound reads."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from xcd.backends.bnb_walk import Checks, Codes
from xcd.backends.protocol import Parities
from xcd.compiler.cnf.codes import Rank
from xcd.compiler.nodes import Var
from xcd.compiler.tables.buckets import MiniBuckets, Placed


def tabled(count: int, ranks: Sequence[Rank]) -> list[int]:
    """The places of the bits that are no digits of a rank."""
    digits = {rank.first + digit for rank in ranks for digit in range(rank.length)}
    return [at for at in range(count) if at not in digits]


class Bits:
    """The bits that are `tabled` are the queries of the plan's graph. `depths` says where each bit becomes known."""

    def __init__(self, plan: MiniBuckets, count: int, ranks: Sequence[Rank]) -> None:
        graph, self._plan = plan.graph, plan
        self.depths = np.zeros(count, dtype=np.intp)
        # For each bit, the cells in which it is set.
        self._cells: dict[int, NDArray[np.intp]] = {}
        offsets = {scope: graph.offsets[scope] for scope in ((), *map(graph.scope, graph.queries))}
        for at, use in zip(tabled(count, ranks), graph.queries, strict=True):
            self.depths[at] = max(map(plan.depths.__getitem__, graph.scope(use)), default=0)
            self._cells[at] = offsets[graph.scope(use)] + np.flatnonzero(graph.table(use)[0])
        self._size = graph.cells
        self._codes = self._with_ranks(plan.by_depth(offsets), ranks)

    def checks(self, parities: Parities, ceilings: NDArray[np.float64]) -> Checks:
        places = np.argsort(self.depths, kind="stable")
        # The right side counts as a bit of depth 0 that is always set.
        rows, kept = _echelon(np.column_stack([parities.odd, parities.matrix[:, places]]))
        ends = np.append(0, self.depths[places])[rows.shape[1] - 1 - rows[:, ::-1].argmax(axis=1)]
        padded = np.zeros((rows.shape[1], -(-len(rows) // 64) * 64), dtype=bool)
        padded[:, : len(rows)] = rows.T
        columns = np.packbits(padded, axis=1, bitorder="little").view("<i8")
        flips = np.zeros((self._size, columns.shape[1]), dtype=np.int64)
        flips[self._plan.graph.offsets[()]] = columns[0]
        for place, column in zip(places.tolist(), columns[1:], strict=True):
            flips[self._cells[place]] ^= column
        ending = np.argsort(ends, kind="stable")
        starts = np.searchsorted(ends[ending], np.arange(len(self._plan.sizes) + 1))
        return Checks(self._codes, flips, starts, ending, ceilings[kept])

    def _with_ranks(self, tables: Sequence[Sequence[Placed]], ranks: Sequence[Rank]) -> Codes:
        plan, graph = self._plan, self._plan.graph
        firsts = 1 + np.cumsum([0, *plan.sizes])
        rank_cells, below = np.full(len(plan.sizes), -1), np.zeros(firsts[-1], dtype=np.int64)
        rivals: list[list[Placed]] = [[] for _ in plan.sizes]
        taken: list[int] = []
        for rank in ranks:
            depth, masks = plan.depths[rank.variable.index], {v: 1 << at for at, v in enumerate(rank.variable.domain)}
            values = graph.values(rank.variable.index).tolist()
            below[firsts[depth] : firsts[depth + 1]] = [masks[value] - 1 for value in values]
            for rival in rank.rivals:
                at = plan.depths.get(rival.index, 0) if isinstance(rival, Var) else 0
                rivals[depth].append(Placed((at,), len(taken)))
                values = graph.values(rival.index).tolist() if isinstance(rival, Var) else [rival.lo]
                taken += [masks.get(value, 0) for value in values]
            for digit in range(rank.length):
                self.depths[rank.first + digit] = depth
                self._cells[rank.first + digit] = self._size + np.flatnonzero(np.arange(len(masks)) >> digit & 1)
            rank_cells[depth], self._size = self._size, self._size + len(masks)
        return Codes(plan.index(tables), rank_cells, plan.index(rivals), np.array(taken, dtype=np.int64), below)


def _echelon(rows: NDArray[np.bool_]) -> tuple[NDArray[np.bool_], list[int]]:
    """Each row plus earlier ones, so that all end at different places; and the numbers of those that do not vanish.

    An assignment thus breaks the same row first, before and after.
    """
    packed = np.packbits(rows, axis=1, bitorder="little")
    by_end: dict[int, int] = {}
    kept = []
    for number, row in enumerate(packed):
        mask = int.from_bytes(row.tobytes(), "little")
        while mask.bit_length() in by_end:
            mask ^= by_end[mask.bit_length()]
        if mask:
            by_end[mask.bit_length()] = mask
            packed[number] = np.frombuffer(mask.to_bytes(len(row), "little"), dtype=np.uint8)
            kept.append(number)
    return np.unpackbits(packed[kept], axis=1, count=rows.shape[1], bitorder="little").astype(bool), kept
