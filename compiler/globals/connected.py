"""`connected`: the picked edges of a graph join all its vertices."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from xcd.compiler.build import FALSE, TRUE, Builder
from xcd.compiler.globals.base import Column, Fold, Global, LazyRows
from xcd.compiler.ground.arguments import picks_by_key
from xcd.compiler.ground.context import Context
from xcd.compiler.ground.faults import Fault
from xcd.compiler.ground.values import Builtin, Sym, Value, items_of, known, spelt
from xcd.compiler.milp.linear import Linear, total
from xcd.compiler.milp.parity import Equations
from xcd.compiler.milp.program import Program
from xcd.compiler.nodes import Node


@dataclass(eq=False, slots=True, repr=False)
class Connected(Global):
    """Whether the undirected `edges` whose arguments hold join all of the vertices `0..vertices - 1`."""

    vertices: int
    edges: tuple[tuple[int, int], ...]

    def value(self, args: Sequence[Column]) -> Column:
        from scipy.sparse import coo_array
        from scipy.sparse.csgraph import connected_components

        # Each assignment's graph is a block of one large graph.
        count, edges = len(args[0]), np.array(self.edges)
        edge, row = np.nonzero(np.stack(args))
        ends = edges[edge].T + row * self.vertices
        graph = coo_array((np.ones(len(row)), (ends[0], ends[1])), shape=(count * self.vertices,) * 2)
        component = connected_components(graph, directed=False)[1].reshape(count, self.vertices)
        return np.asarray((component == component[:, :1]).all(axis=1))

    def rebuilt(self, builder: Builder, args: Sequence[Node]) -> Node:
        return connected(builder, self.vertices, self.edges, args)

    def decomposed(self, builder: Builder) -> Node:
        """Every vertex is reached from vertex 0 within `vertices - 1` steps."""
        links: list[dict[int, list[Node]]] = [{} for _ in range(self.vertices)]
        for (a, b), pick in zip(self.edges, self.args, strict=True):
            links[a].setdefault(b, []).append(pick)
            links[b].setdefault(a, []).append(pick)
        joined = [{other: builder.disjunction(picks) for other, picks in around.items()} for around in links]
        reached: list[Node] = [TRUE, *[FALSE] * (self.vertices - 1)]
        for _ in range(self.vertices - 1):
            arrivals = [[builder.conjunction([reached[at], link]) for at, link in around.items()] for around in joined]
            reached = [builder.disjunction([here, *ways]) for here, ways in zip(reached, arrivals, strict=True)]
        return builder.conjunction(reached)

    def milp_rows(self, value_of: Callable[[Node], Linear]) -> LazyRows:
        return Network(self.vertices, self.edges, tuple(map(value_of, self.args)))

    def fold(self, when: Mapping[Any, int], required: bool, most_true: int | None) -> Fold:
        return Partition(self, when, required, tree=required and most_true is not None and most_true < self.vertices)

    def neighbourhoods(self) -> Sequence[Sequence[Node]]:
        around: dict[int, list[Node]] = {}
        for edge, pick in zip(self.edges, self.args, strict=True):
            for vertex in edge:
                around.setdefault(vertex, []).append(pick)
        return list(around.values())


def connected(builder: Builder, vertices: int, edges: Sequence[tuple[int, int]], picks: Sequence[Node]) -> Node:
    usable = [(edge, pick) for edge, pick in zip(edges, picks, strict=True) if pick.hi and edge[0] != edge[1]]
    if vertices <= 1 or not usable:
        return TRUE if vertices <= 1 else FALSE
    kept, args = zip(*usable, strict=True)
    return builder.truth(Connected, args, vertices, kept)


def _called(context: Context, vertices: Value, edges: Value, picks: Value) -> Value:
    number = {vertex: at for at, vertex in enumerate(dict.fromkeys(items_of(vertices)))}
    pairs = items_of(edges)
    for pair in pairs:
        if type(pair) is not tuple or len(pair) != 2 or not all(known(end) and end in number for end in pair):
            raise Fault(f"each edge must be a pair of the vertices, but one is {spelt(pair)}")
    numbered = [(number[a], number[b]) for a, b in pairs]
    return Sym(connected(context.builder, len(number), numbered, picks_by_key(context, picks, pairs)), "bool")


FUNCTIONS = [Builtin("connected", _called, 3, 3)]


@dataclass(frozen=True)
class Network:
    """The `edges` whose `picks` hold must join the vertices `0..vertices - 1`."""

    vertices: int
    edges: tuple[tuple[int, int], ...]
    picks: tuple[Linear, ...]

    def add_all(self, program: Program) -> None:
        """Vertex 0 sends one unit to each other vertex. Where there is a cycle, one solution has many flows."""
        links: dict[tuple[int, int], list[Linear]] = {}
        for (a, b), pick in zip(self.edges, self.picks, strict=True):
            links.setdefault((min(a, b), max(a, b)), []).append(pick)
        most = self.vertices - 1
        inflows: list[list[Linear]] = [[] for _ in range(self.vertices)]
        for (a, b), picks in links.items():
            flow = program.column("_flow", -most if a else 0, most, integer=False)
            program.at_most(flow, most * total(picks))
            program.at_least(flow, -most * total(picks))
            inflows[a].append(-flow)
            inflows[b].append(flow)
        for inflow in inflows[1:]:
            program.equal(total(inflow), 1)

    def add_cuts(self, program: Program, point: list[int], equations: Equations) -> bool:
        """Requires an edge out of each component of `point`. False if it is connected."""
        from scipy.cluster.hierarchy import DisjointSet

        components = DisjointSet(range(self.vertices))
        for edge, pick in zip(self.edges, self.picks, strict=True):
            if pick.at(point):
                components.merge(*edge)
        if components.n_subsets == 1:
            return False
        for inside in components.subsets():
            ends = zip(self.edges, self.picks, strict=True)
            crossing = total(pick for (a, b), pick in ends if (a in inside) != (b in inside))
            # A tour that leaves a set also returns to it, and the degree rows prove that.
            program.at_least(crossing, 2 if equations.prove_even(crossing) else 1)
        return True


class Partition(Fold):
    """How the vertices that still have edges to come are joined.

    The running value is a byte string: a mark that is 0 once a piece is cut off, then each open vertex's piece.
    A piece is named by the place of its first open vertex, so that equal partitions are equal strings.
    """

    def __init__(self, node: Connected, when: Mapping[Any, int], required: bool, tree: bool) -> None:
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

    def advance(self, step: int, before: Column | None, columns: Mapping[Any, Column], places: Column) -> Column:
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
