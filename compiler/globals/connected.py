"""`connected`: the picked edges of a graph join all its vertices. `contiguous.py` has vertices that can be absent."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from xcd.compiler.build import FALSE, TRUE, Builder
from xcd.compiler.globals.base import Column, Fold, Global, LazyRows, Total
from xcd.compiler.globals.contiguous import contiguous
from xcd.compiler.globals.frontier import by_step, frames, numbered_edges, packed, unpacked
from xcd.compiler.ground.arguments import picks_by_key
from xcd.compiler.ground.context import Context, common_kind
from xcd.compiler.ground.faults import Fault
from xcd.compiler.ground.presence import can_vary, entries
from xcd.compiler.ground.values import Builtin, Sym, Value, known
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

    def fold(self, when: Mapping[Any, int], required: bool, totals: Sequence[Total]) -> Fold:
        is_tree = any(set(total.weights) == {1} and total.allowed.hi < self.vertices for total in totals)
        return Partition(self, when, required, tree=required and is_tree)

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


def _called(context: Context, vertices: Value, edges: Value, picks: Value | None = None) -> Value:
    builder, links = context.builder, entries(context, edges)
    ways: dict[Value, list[Node]] = {}
    for entry in entries(context, vertices):
        if not known(entry.value):
            raise Fault("the vertices must be known from the data", "choose among them: `{v for v in V where ...}`")
        ways.setdefault(entry.value, []).append(entry.present)
    pairs, picked = [link.value for link in links], [link.present for link in links]
    if picks is not None:
        picked = [builder.conjunction(both) for both in zip(picked, picks_by_key(context, picks, pairs), strict=True)]
    if picks is None or can_vary(vertices) or getattr(edges, "columns", None):
        # The edges may be those of a larger graph. A declared relation has had its ends checked for slips.
        ends = (end for pair in pairs if type(pair) is tuple for end in pair if known(end))
        ways |= {end: [] for end in ends if end not in ways}
        common_kind([vertex for vertex in ways if type(vertex) is not tuple], "the vertices and the edges' ends")
    numbered = numbered_edges(pairs, {vertex: at for at, vertex in enumerate(ways)})
    members = [builder.disjunction(present) for present in ways.values()]
    if all(member is TRUE for member in members) and any(pick is not TRUE for pick in picked):
        return Sym(connected(builder, len(members), numbered, picked), "bool")
    joins = [edge for edge, pick in zip(numbered, picked, strict=True) if pick is TRUE]
    for (a, b), pick in zip(numbered, picked, strict=True):
        if pick.lo < pick.hi:  # An edge that is picked is one more member, between its ends.
            joins += [(a, len(members)), (b, len(members))]
            members.append(builder.conjunction([pick, members[a], members[b]]))
    return Sym(contiguous(builder, members, joins), "bool")


FUNCTIONS = [Builtin("connected", _called, 2, 3)]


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
        arriving = by_step(node.args, when)
        self.reads = {step: [node.args[at] for at in own] for step, own in arriving.items()}
        self._edges = {step: [node.edges[at] for at in own] for step, own in arriving.items()}
        touched = {step: [vertex for edge in edges for vertex in edge] for step, edges in self._edges.items()}
        closing = {vertex: step for step, vertices in touched.items() for vertex in vertices}
        self._last = max(self.reads)
        self._coverable = len(closing) == node.vertices
        self._frames = frames(touched, closing)
        self._dtype = np.min_scalar_type(node.vertices)
        self.columns = 4 + 2 * max(len(frame.place) for frame in self._frames.values())

    def holds(self, running: Column) -> Column:
        return np.asarray(unpacked(running, self._dtype)[:, 0] != 0 if running.dtype.kind == "V" else running != 0)

    def advance(self, step: int, before: Column | None, columns: Mapping[Any, Column], places: Column) -> Column:
        place, known, staying = self._frames[step]
        count = len(places)
        pieces = np.arange(len(place), dtype=self._dtype)[:, None].repeat(count, axis=1)
        alive = np.full(count, self._coverable)
        if before is not None:
            old = unpacked(before, self._dtype)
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
        return packed(np.vstack([alive, names * alive]).T)
