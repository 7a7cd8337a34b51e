"""`connected(V, E)`: the members of `V` that are present are joined by the edges among them."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from xcd.compiler.build import FALSE, TRUE, Builder
from xcd.compiler.globals.base import Column, Fold, Global, LazyRows, Total
from xcd.compiler.globals.frontier import Frame, by_step, frames, packed, unpacked
from xcd.compiler.milp.linear import Linear, total
from xcd.compiler.milp.parity import Equations
from xcd.compiler.milp.program import Program
from xcd.compiler.nodes import Node

Edges = tuple[tuple[int, int], ...]

_DEAD, _GROWING, _FINISHED = range(3)
# Beyond these, finding how far apart the open vertices are costs more than it saves.
_MOST_VERTICES, _MOST_OPEN = 2000, 24


@dataclass(eq=False, slots=True, repr=False)
class Contiguous(Global):
    """Whether the vertices whose arguments hold are all in one piece, or are none. No two `edges` are alike."""

    edges: Edges

    def value(self, args: Sequence[Column]) -> Column:
        members = np.stack(args, axis=1) != 0
        piece = _pieces(members, self.edges)
        first = np.take_along_axis(piece, members.argmax(axis=1)[:, None], axis=1)
        return np.asarray(((piece == first) | ~members).all(axis=1))

    def rebuilt(self, builder: Builder, args: Sequence[Node]) -> Node:
        return contiguous(builder, args, self.edges)

    def decomposed(self, builder: Builder) -> Node:
        """Every member is reached from the first."""
        reached: list[Node] = []
        earlier: Node = FALSE
        for member in self.args:
            reached.append(builder.conjunction([member, builder.negation(earlier)]))
            # As a sum, each of these reads just the one before it.
            earlier = builder.at_least(builder.total([earlier, member]), 1)
        around = self.neighbours()
        for _ in range(len(self.args) - 1):
            for vertex, member in enumerate(self.args):
                ways = builder.disjunction(reached[other] for other in (vertex, *around[vertex]))
                reached[vertex] = builder.conjunction([member, ways])
        return builder.conjunction(map(builder.implication, self.args, reached))

    @property
    def added_entries(self) -> int:
        return len(self.args) * (3 * len(self.args) + 2 * len(self.edges))

    def milp_rows(self, value_of: Callable[[Node], Linear]) -> LazyRows:
        return Region(self.edges, tuple(map(value_of, self.args)))

    def fold(self, when: Mapping[Any, int], required: bool, totals: Sequence[Total]) -> Fold:
        size = next((one for one in totals if min(one.weights) >= 0 and sum(one.weights) < 2**53), None)
        return Pieces(self, when, required, size)

    def neighbourhoods(self) -> Sequence[Sequence[Node]]:
        return [[self.args[a], self.args[b]] for a, b in self.edges]

    def neighbours(self) -> list[list[int]]:
        around: list[list[int]] = [[] for _ in self.args]
        for a, b in self.edges:
            around[a].append(b)
            around[b].append(a)
        return around


def contiguous(builder: Builder, members: Sequence[Node], edges: Sequence[tuple[int, int]]) -> Node:
    """Vertices that cannot be members stay, so that the regions of one map share their graph."""
    distinct = tuple(dict.fromkeys((min(edge), max(edge)) for edge in edges if edge[0] != edge[1]))
    if sum(member.hi for member in members) <= 1:
        return TRUE
    if all(member.lo == member.hi for member in members):
        inside = np.array([[member.lo for member in members]], dtype=bool)
        return TRUE if len(set(_pieces(inside, distinct)[inside].tolist())) == 1 else FALSE
    return builder.truth(Contiguous, members, distinct)


def _pieces(members: Column, edges: Edges) -> Column:
    """For each row of members, a number for each vertex's piece."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    ends = np.array(edges, dtype=np.intp).reshape(-1, 2)
    row, edge = np.nonzero(members[:, ends[:, 0]] & members[:, ends[:, 1]])
    graph = coo_array((np.ones(len(row)), tuple(ends[edge].T + row * members.shape[1])), shape=(members.size,) * 2)
    return np.asarray(connected_components(graph, directed=False)[1].reshape(members.shape))


@dataclass(frozen=True)
class Region:
    """The vertices whose `members` hold must be in one piece."""

    edges: Edges
    members: tuple[Linear, ...]

    def add_all(self, program: Program) -> None:
        """The first member sends one unit to each member, through members alone."""
        most = len(self.members)
        inflows: list[list[Linear]] = [[] for _ in self.members]
        for a, b in self.edges:
            flow = program.column("_flow", -most, most, integer=False)
            for end in a, b:
                program.at_most(flow, most * self.members[end])
                program.at_least(flow, -most * self.members[end])
            inflows[a].append(-flow)
            inflows[b].append(flow)
        earlier = total([])
        for member, inflow in zip(self.members, inflows, strict=True):
            # What a vertex lacks it must supply itself, which it may only if none before it is a member.
            program.at_most(member - total(inflow) + most * earlier, most)
            program.at_most(member - total(inflow), most * member)
            so_far = program.column("_flow", 0, 1, integer=False)
            program.at_least(so_far, earlier)
            program.at_least(so_far, member)
            earlier = so_far

    def add_cuts(self, program: Program, point: list[int], equations: Equations) -> bool:
        """If members of two pieces of `point` are both in, so is some vertex that borders the first."""
        inside = np.array([[bool(member.at(point)) for member in self.members]])
        piece = np.where(inside, _pieces(inside, self.edges), -1)[0].tolist()
        leaders = {number: vertex for vertex, number in enumerate(piece) if number >= 0}
        if len(leaders) <= 1:
            return False
        for number, vertex in leaders.items():
            ends = (edge for edge in self.edges if (piece[edge[0]] == number) != (piece[edge[1]] == number))
            border = total(self.members[at] for at in {end for edge in ends for end in edge if piece[end] != number})
            for other in set(leaders.values()) - {vertex}:
                program.at_least(border, self.members[vertex] + self.members[other] - 1)
        return True


class Pieces(Fold):
    """Which of the vertices that still have neighbours to come are members, and how those are joined.

    The running value is a byte string: whether the region is dead, growing or finished; its size so far, if a rule
    bounds that; and each open vertex's piece. A piece is named by its first open vertex, from 1, and 0 is no member.
    """

    def __init__(self, node: Contiguous, when: Mapping[Any, int], required: bool, size: Total | None) -> None:
        self.node, self.size = None if required else node, None
        self._args, self._around, self._total = node.args, node.neighbours(), size
        self._arriving = by_step(node.args, when)
        self.reads = {step: [node.args[at] for at in vertices] for step, vertices in self._arriving.items()}
        self._arrival = {vertex: step for step, vertices in self._arriving.items() for vertex in vertices}
        closing = {v: max(self._arrival[other] for other in (v, *self._around[v])) for v in self._arrival}
        self._frames = frames(self._arriving, closing)
        self._last = max(self._arriving)
        self._dtype = np.min_scalar_type(max(len(node.args), sum(size.weights) if size else 0) + 2)
        self._gaps: dict[int, Column] = {}
        self.columns = 2 + max(len(frame.place) for frame in self._frames.values()) // 3

    def holds(self, running: Column) -> Column:
        return np.asarray((unpacked(running, self._dtype)[:, 0] if running.dtype.kind == "V" else running) != _DEAD)

    def advance(self, step: int, before: Column | None, columns: Mapping[Any, Column], places: Column) -> Column:
        frame = self._frames[step]
        table = np.zeros((2 + len(frame.place), len(places)), dtype=self._dtype)
        table[0] = _GROWING
        if before is not None:
            table[: 2 + frame.known] = unpacked(before, self._dtype)[:, : 2 + frame.known].T
        state, size, pieces = table[0], table[1], table[2:]
        alive = state != _DEAD
        for vertex in self._arriving[step]:
            member = columns[self._args[vertex]] != 0
            alive &= ~member | (state == _GROWING)
            size += member * self._dtype.type(self._total.weights[vertex] if self._total else 0)
            self._join(pieces, frame.place[vertex], member, [frame.place.get(v, -1) for v in self._around[vertex]])
        names = _renamed(pieces[frame.staying])
        in_play, going_on = _count(pieces), _count(names)
        # A piece with no open vertex can never join another.
        ends = in_play > going_on
        alive &= ~ends | (in_play == 1)
        if self._total:
            alive &= ~ends | self._total.allowed.mask(size.astype(np.int64))
            alive &= size + self._least_to_join(step, frame, names, going_on > 1) <= self._total.allowed.hi
        if step == self._last:
            return np.asarray(alive, dtype=np.int64)
        state[ends], size[ends] = _FINISHED, 0
        return packed((np.vstack([state, size, names]) * alive).T)

    @staticmethod
    def _join(pieces: Column, at: int, member: Column, neighbours: Sequence[int]) -> None:
        pieces[at] = member * pieces.dtype.type(at + 1)
        for other in neighbours:
            if 0 <= other < at:
                # The higher name gives way, so that a piece keeps the name of its first vertex.
                lower, higher = np.minimum(pieces[at], pieces[other]), np.maximum(pieces[at], pieces[other])
                pieces -= (pieces == higher) * ((higher - lower) * (lower > 0))

    def _least_to_join(self, step: int, frame: Frame, names: Column, is_split: Column) -> Column:
        """What the size must still grow by, for the piece that is furthest from the others to reach one."""
        least, split = np.zeros(len(is_split)), np.flatnonzero(is_split)
        if not len(split) or len(self._args) > _MOST_VERTICES or len(names) > _MOST_OPEN:
            return least
        if step not in self._gaps:
            self._gaps[step] = self._gaps_after(step, [list(frame.place)[at] for at in frame.staying])
        own, nearest = names[:, split], np.full((len(names) + 1, len(split)), np.inf)
        every = np.arange(len(split))
        for name, gaps in zip(own, self._gaps[step], strict=True):
            gap = np.where((own != name) & (own > 0), gaps[:, None], np.inf).min(axis=0)
            nearest[name, every] = np.minimum(nearest[name, every], gap)
        is_first = own == np.arange(1, len(own) + 1)[:, None]
        least[split] = np.where(is_first, nearest[1:], 0).max(axis=0)
        return least

    def _gaps_after(self, step: int, vertices: list[int]) -> Column:
        """For each two open vertices, the least weight of the vertices to come on a way between them."""
        from scipy.sparse import csr_array
        from scipy.sparse.csgraph import dijkstra

        assert self._total
        to_come = [self._arrival[vertex] > step for vertex in range(len(self._args))]
        steps = [(a, b) for a, around in enumerate(self._around) for b in around if to_come[a] or to_come[b]]
        steps = [(a, b) for a, b in steps if self._args[b].hi]
        weights = np.array([self._total.weights[b] * to_come[b] for _, b in steps], dtype=np.float64)
        ends = np.array(steps, dtype=np.int32).reshape(-1, 2).T
        graph = csr_array((weights, tuple(ends)), shape=(len(to_come),) * 2)
        return np.asarray(dijkstra(graph, indices=vertices)[:, vertices])


def _renamed(pieces: Column) -> Column:
    names = np.zeros_like(pieces)
    for at in reversed(range(len(pieces))):
        names[at:][(pieces[at:] == pieces[at]) & (pieces[at] > 0)] = at + 1
    return names


def _count(pieces: Column) -> Column:
    return np.asarray((pieces == np.arange(1, len(pieces) + 1, dtype=pieces.dtype)[:, None]).sum(axis=0))
