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

    def __init__(self, node: n.Connected, when: Mapping[Any, int], required: bool = False, tree: bool = False) -> None:
        """With `tree`, something else allows no more edges than a spanning tree has, so a cycle is fatal."""
        self._tree = tree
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
        self._known: dict[int, int] = {}
        waiting: list[int] = []
        for step, edges in self._edges.items():
            self._known[step] = len(waiting)
            present = list(dict.fromkeys([*waiting, *(vertex for edge in edges for vertex in edge)]))
            waiting = [vertex for vertex in present if closing[vertex] > step]
            place = {vertex: at for at, vertex in enumerate(present)}
            self._frames[step] = place, [place[vertex] for vertex in waiting]
        self._dtype = np.min_scalar_type(node.vertices)
        self.columns = 4 + 2 * max(len(place) for place, _ in self._frames.values())

    def holds(self, running: Column) -> Column:
        return np.asarray(self._table(running)[:, 0] != 0 if running.dtype.kind == "V" else running != 0)

    def advance(self, step: int, before: Column | None, columns: Columns, places: Column) -> Column:
        place, staying, known = *self._frames[step], self._known[step]
        count = len(places)
        pieces = np.arange(len(place), dtype=self._dtype)[:, None].repeat(count, axis=1)
        alive = np.full(count, self._coverable)
        if before is not None:
            old = self._table(before)
            alive, pieces[:known] = old[:, 0] != 0, old[:, 1 : 1 + known].T
        for (a, b), pick in zip(self._edges[step], self.reads[step], strict=True):
            # The higher name gives way, so that a piece keeps the name of its first vertex.
            higher = np.maximum(pieces[place[a]], pieces[place[b]])
            drop = (higher - np.minimum(pieces[place[a]], pieces[place[b]])) * (columns[pick] != 0)
            if self._tree:
                alive &= (drop != 0) | (columns[pick] == 0)
            pieces -= (pieces == higher) * drop
        if step == self._last:
            return np.asarray(alive & ~pieces.any(axis=0), dtype=np.int64)
        left = pieces[staying]
        names = left.copy()
        for gone in sorted(set(range(len(place))) - set(staying)):
            # A piece with no open vertex can never join those that the later edges touch.
            alive &= (left == pieces[gone]).any(axis=0)
        for at in reversed(range(len(staying)) if len(staying) < len(place) else ()):
            names[at:] += (left[at:] == left[at]) * (at - names[at:])
        a_word = 8 // self._dtype.itemsize
        after = np.zeros((count, (len(staying) // a_word + 1) * a_word), dtype=self._dtype)
        after[:, 0], after[:, 1 : 1 + len(staying)] = alive, (names * alive).T
        return after.view(f"V{after.shape[1] * after.itemsize}")[:, 0]

    def _table(self, running: Column) -> Column:
        return running.view(self._dtype).reshape(len(running), running.itemsize // self._dtype.itemsize)
