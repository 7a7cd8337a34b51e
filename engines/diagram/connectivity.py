"""`connected`, one edge at a time: a state holds how the vertices that still have edges to come are joined."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from xcd.compiler import nodes as n
from xcd.compiler.evaluate import Column
from xcd.engines.diagram.folds import Columns, Fold


class Joined(Fold):
    """The running value is a byte string: a mark that is 0 once a piece is cut off, then each open vertex's piece.

    A piece is named by the place of its first open vertex, so that equal partitions are equal strings.
    """

    def __init__(self, node: n.Connected, required: bool, when: Mapping[Any, int]) -> None:
        self.node = None if required else node
        self.size = None
        self._edges: dict[int, list[tuple[int, int]]] = {}
        self.reads = {}
        first = min(when[arg] for arg in node.args if arg.lo != arg.hi)
        timed = sorted(zip(node.args, node.edges, strict=True), key=lambda pair: when[pair[0]])
        closing = {}
        for arg, edge in timed:
            step = max(when[arg], first)
            self.reads.setdefault(step, []).append(arg)
            self._edges.setdefault(step, []).append(edge)
            closing.update(dict.fromkeys(edge, step))
        self._last = max(self.reads)
        self._coverable = len(closing) == node.vertices
        # For each step: the vertices in play, the open ones of the step before first, and which of them stay open.
        self._frames: dict[int, tuple[dict[int, int], list[int]]] = {}
        waiting: list[int] = []
        for step, edges in self._edges.items():
            present = list(dict.fromkeys([*waiting, *(vertex for edge in edges for vertex in edge)]))
            waiting = [vertex for vertex in present if closing[vertex] > step]
            place = {vertex: at for at, vertex in enumerate(present)}
            self._frames[step] = place, [place[vertex] for vertex in waiting]
        self._dtype = np.min_scalar_type(node.vertices)

    def holds(self, running: Column) -> Column:
        return np.asarray(self._table(running)[:, 0] != 0 if running.dtype.kind == "V" else running != 0)

    def advance(self, step: int, before: Column | None, columns: Columns, places: Column) -> Column:
        place, staying = self._frames[step]
        count = len(places)
        pieces = np.tile(np.arange(len(place), dtype=self._dtype), (count, 1))
        alive = np.full(count, self._coverable)
        if before is not None:
            old = self._table(before)
            alive, pieces[:, : old.shape[1] - 1] = old[:, 0] != 0, old[:, 1:]
        for (a, b), pick in zip(self._edges[step], self.reads[step], strict=True):
            absorbed = (pieces == pieces[:, [place[b]]]) & (columns[pick] != 0)[:, None]
            pieces = np.where(absorbed, pieces[:, [place[a]]], pieces)
        if step == self._last:
            return np.asarray(alive & (pieces == pieces[:, :1]).all(axis=1), dtype=np.int64)
        rows = np.arange(count)[:, None]
        names = np.full(pieces.shape, len(place), dtype=self._dtype)
        for at in reversed(range(len(staying))):
            names[rows[:, 0], pieces[:, staying[at]]] = at
        renamed = names[rows, pieces]
        # A piece with no open vertex can never join those that the later edges touch.
        alive &= (renamed < len(place)).all(axis=1)
        after = np.ones((count, len(staying) + 1), dtype=self._dtype)
        after[:, 1:] = renamed[:, staying]
        after[~alive] = 0
        return after.view(f"V{after.shape[1] * after.itemsize}")[:, 0]

    def _table(self, running: Column) -> Column:
        return running.view(self._dtype).reshape(len(running), running.itemsize // self._dtype.itemsize)
