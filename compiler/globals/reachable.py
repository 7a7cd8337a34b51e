"""`reachable`: a path of picked, directed edges leads from one vertex to another."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from xcd.compiler.build import FALSE, TRUE, Builder
from xcd.compiler.globals.base import Column, Fold, Global, LazyRows, Total
from xcd.compiler.globals.frontier import Frame, by_step, frames, numbered_edges, packed, unpacked
from xcd.compiler.ground.arguments import picks_by_key
from xcd.compiler.ground.comparisons import compare
from xcd.compiler.ground.context import Context
from xcd.compiler.ground.faults import Fault
from xcd.compiler.ground.values import Builtin, FiniteSet, Sym, Value, items_of, known, spelt
from xcd.compiler.milp.linear import Linear, total
from xcd.compiler.milp.parity import Equations
from xcd.compiler.milp.program import Program
from xcd.compiler.nodes import Node

Edges = tuple[tuple[int, int], ...]

_START, _END = 0, 1
_MOST_OPEN = 64
_WORD = np.dtype(np.uint64)


@dataclass(eq=False, slots=True, repr=False)
class Reachable(Global):
    """Whether the directed `edges` whose arguments hold lead from vertex 0 to vertex 1."""

    edges: Edges

    def value(self, args: Sequence[Column]) -> Column:
        return np.asarray(_reached(self.edges, np.stack(args, axis=1) != 0)[:, _END])

    def rebuilt(self, builder: Builder, args: Sequence[Node]) -> Node:
        return reachable(builder, self.edges, args)

    def decomposed(self, builder: Builder) -> Node:
        """The end is reached within as many steps as there are other vertices."""
        into: dict[int, list[tuple[int, Node]]] = {}
        for (a, b), pick in zip(self.edges, self.args, strict=True):
            into.setdefault(b, []).append((a, pick))
        reached: dict[int, Node] = {_START: TRUE}
        for _ in into:
            for vertex, ways in into.items():
                reached[vertex] = builder.disjunction(builder.conjunction([reached.get(a, FALSE), p]) for a, p in ways)
        return reached[_END]

    @property
    def added_entries(self) -> int:
        return 3 * len({head for _, head in self.edges}) * len(self.edges)

    def milp_rows(self, value_of: Callable[[Node], Linear]) -> LazyRows:
        return Route(self.edges, tuple(map(value_of, self.args)))

    def fold(self, when: Mapping[Any, int], required: bool, totals: Sequence[Total]) -> Fold | None:
        fold = Closure(self, when, required)
        return fold if fold.width <= _MOST_OPEN else None

    def neighbourhoods(self) -> Sequence[Sequence[Node]]:
        around: dict[int, list[Node]] = {}
        for (a, b), pick in zip(self.edges, self.args, strict=True):
            around.setdefault(a, []).append(pick)
            around.setdefault(b, []).append(pick)
        return list(around.values())


def reachable(builder: Builder, edges: Sequence[tuple[int, int]], picks: Sequence[Node]) -> Node:
    usable = [(e, p) for e, p in zip(edges, picks, strict=True) if p.hi and e[1] not in (e[0], _START) and e[0] != _END]
    if not usable:
        return FALSE
    kept, args = zip(*usable, strict=True)
    surely, perhaps = _reached(kept, np.array([[arg.lo, arg.hi] for arg in args], dtype=bool).T)[:, _END]
    return builder.const(int(surely)) if surely == perhaps else builder.truth(Reachable, args, kept)


def _reached(edges: Edges, picks: Column) -> Column:
    """For each row of picks, which vertices the start reaches."""
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import breadth_first_order

    # Each row's graph is a block of one large graph, in which a last vertex leads to every start.
    vertices = max(_END, *map(max, edges)) + 1
    row, edge = np.nonzero(picks)
    tails, heads = np.array(edges)[edge].T + row * vertices
    root, starts = len(picks) * vertices, np.arange(len(picks)) * vertices + _START
    tails, heads = np.append(tails, np.full(len(starts), root)), np.append(heads, starts)
    graph = csr_array((np.ones(len(tails)), (tails.astype(np.int32), heads.astype(np.int32))), shape=(root + 1,) * 2)
    reached = np.zeros(root + 1, dtype=bool)
    reached[breadth_first_order(graph, root, return_predecessors=False)] = True
    return reached[:-1].reshape(len(picks), vertices)


def _called(context: Context, vertices: Value, edges: Value, picks: Value, start: Value, end: Value) -> Value:
    members, pairs = list(dict.fromkeys(items_of(vertices))), items_of(edges)
    # Two more vertices lead to whichever is the start, and from whichever is the end.
    number = {vertex: at for at, vertex in enumerate(members, 2)}
    links, nodes = numbered_edges(pairs, number), picks_by_key(context, picks, pairs)
    for terminal, value in (_START, start), (_END, end):
        if known(value) and value not in number:
            raise Fault(f"{spelt(value)} is not one of the vertices")
        for vertex in [value] if known(value) else members:
            links.append((_START, number[vertex]) if terminal == _START else (number[vertex], _END))
            nodes.append(context.node(compare(context, "in", value, FiniteSet(((vertex,),)))))
    joined = reachable(context.builder, links, nodes)
    return Sym(context.builder.disjunction([joined, context.node(compare(context, "==", start, end))]), "bool")


FUNCTIONS = [Builtin("reachable", _called, 5, 5)]


@dataclass(frozen=True)
class Route:
    """The `edges` whose `picks` hold must lead from the start to the end."""

    edges: Edges
    picks: tuple[Linear, ...]

    def add_all(self, program: Program) -> None:
        """One unit flows from the start to the end."""
        inflows: dict[int, list[Linear]] = {}
        for (a, b), pick in zip(self.edges, self.picks, strict=True):
            flow = program.column("_flow", 0, 1, integer=False)
            program.at_most(flow, pick)
            inflows.setdefault(a, []).append(-flow)
            inflows.setdefault(b, []).append(flow)
        for vertex, inflow in inflows.items():
            if vertex != _START:
                program.equal(total(inflow), int(vertex == _END))

    def add_cuts(self, program: Program, point: list[int], equations: Equations) -> bool:
        """Requires an edge out of what `point` reaches. False if that is the end."""
        reached = _reached(self.edges, np.array([[bool(pick.at(point)) for pick in self.picks]]))[0]
        if reached[_END]:
            return False
        leaving = (pick for (a, b), pick in zip(self.edges, self.picks, strict=True) if reached[a] and not reached[b])
        program.at_least(total(leaving), 1)
        return True


class Closure(Fold):
    """What each vertex that still has edges to come reaches, as a mask over those vertices.

    The start and the end are always open, and first. Once the end is reached, the start's mask is all that is left.
    """

    def __init__(self, node: Reachable, when: Mapping[Any, int], required: bool) -> None:
        self.node, self.size = None if required else node, None
        arriving = by_step(node.args, when)
        self.reads = {step: [node.args[at] for at in own] for step, own in arriving.items()}
        self._edges = {step: [node.edges[at] for at in own] for step, own in arriving.items()}
        touched = {step: [_START, _END, *(end for edge in own for end in edge)] for step, own in self._edges.items()}
        closing: dict[int, float] = {vertex: step for step, vertices in touched.items() for vertex in vertices}
        self._frames = frames(touched, closing | {_START: math.inf, _END: math.inf})
        self._last = max(arriving)
        self._last_start = max(step for step, own in self._edges.items() if any(a == _START for a, _ in own))
        self.width = max(len(frame.place) for frame in self._frames.values())
        self.columns = 4 + 2 * self.width

    def holds(self, running: Column) -> Column:
        return np.asarray((unpacked(running, _WORD)[:, _START] if running.dtype.kind == "V" else running) != 0)

    def advance(self, step: int, before: Column | None, columns: Mapping[Any, Column], places: Column) -> Column:
        frame = self._frames[step]
        own = np.uint64(1) << np.arange(len(frame.place), dtype=np.uint64)[:, None]
        masks = own.repeat(len(places), axis=1)
        if before is not None:
            masks[: frame.known] |= unpacked(before, _WORD).T
        for (a, b), pick in zip(self._edges[step], self.reads[step], strict=True):
            masks |= (masks >> np.uint64(frame.place[a]) & (columns[pick] != 0)) * masks[frame.place[b]]
        arrives = masks >> np.uint64(_END) & np.uint64(1) != 0
        if step == self._last:
            return np.asarray(arrives[_START], dtype=np.int64)
        return packed(self._plainest(masks & ~own, arrives, frame, step).T)

    def _plainest(self, masks: Column, arrives: Column, frame: Frame, step: int) -> Column:
        """The masks of the vertices that stay, without what can no longer matter."""
        places = np.arange(len(masks), dtype=np.uint64)[:, None]
        is_reached = masks[_START] >> places & np.uint64(1) != 0
        masks[1:] = np.where(is_reached[1:], 0, masks[1:] & ~masks[_START])
        masks[arrives] = 1 << _END
        masks[_END] = 0
        after = np.zeros((len(frame.staying), masks.shape[1]), dtype=np.uint64)
        for new, old in enumerate(frame.staying):
            after |= (masks[frame.staying] >> np.uint64(old) & np.uint64(1)) << np.uint64(new)
        if step < self._last_start:
            after[_START] |= ~arrives[_START]
        after[1:] *= ~arrives[_START] & (after[_START] != 0)
        return after
