"""Recognises a unit flow through an acyclic network, such as `alignment_path`, from its conservation rows."""

from __future__ import annotations

import graphlib
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from xcd.compiler import nodes as n
from xcd.compiler.budget import Budget
from xcd.compiler.evaluate import Column, Evaluator
from xcd.compiler.model import GroundModel
from xcd.compiler.nodes import Node, support
from xcd.dsl.errors import Unsupported
from xcd.engines.exact.path_scores import Entries, ScoredPaths
from xcd.engines.exact.paths import Network

# The sign of each variable in a row, and the row's right-hand side.
Row = tuple[dict[int, int], int]

_BYTES_A_TURN = 160
_NO_FLOW = "the constraints are not the rows of one path through an acyclic network"


def flow_paths(model: GroundModel, budget: Budget) -> ScoredPaths:
    """Each variable is an edge. Other constraints, and terms, may each read the edges that meet at one junction."""
    if any((variable.lo, variable.hi) != (0, 1) for variable in model.variables):
        raise Unsupported(_NO_FLOW)
    rows: list[Row] = []
    absent: set[int] = set()
    required: list[int] = []
    others: list[Node] = []
    for node in model.required:
        if isinstance(node, n.Var):
            required.append(node.index)
        elif (row := _row(node)) is None:
            others.append(node)
        elif row[1] == 0 and len(set(row[0].values())) == 1:
            absent.update(row[0])
        else:
            rows.append(row)
    edges = [index for index in range(len(model.variables)) if index not in absent]
    turns = _Turns(*_junctions(rows, edges), budget)
    closed = [turns.avoiding(index) for index in required]
    for node in others:
        budget.check_time()
        arcs, (holds,) = turns.evaluate([node])
        if not holds[-1]:
            raise Unsupported(_NO_FLOW)
        closed.append(arcs[holds[:-1] == 0])
    entries = Entries(len(model.start))
    for term in model.terms:
        budget.check_time()
        if term.value.real:
            raise Unsupported(f"the factor {term.origin} is not a table")
        if not term.keys and isinstance(term.value, n.Var):
            entries.add(turns.entering(term.value.index), term, (), 1.0)
            continue
        arcs, (*keys, value) = turns.evaluate(term.nodes)
        value = value.astype(np.float64)
        entries.add(np.append(arcs, 0), term, keys, value)
        # Every path takes arc 0, so the term as it stands away from the junction is taken back from the turns.
        entries.add(arcs, term, [key[-1:].repeat(len(arcs)) for key in keys], -value[-1])
    network = turns.network
    return ScoredPaths(network, entries.matrix(len(network.tails)), np.concatenate([np.zeros(0, np.intp), *closed]))


def _row(node: Node) -> Row | None:
    """An equation between variables with coefficients of 1 and -1, in the forms that the builder gives it."""
    negated = isinstance(node, n.Not)
    inner = node.args[0] if negated else node
    if isinstance(inner, n.Var):
        return {inner.index: 1}, 0
    args: Sequence[Node]
    signs: Sequence[int]
    if isinstance(inner, n.Xor) and len(inner.args) == 2:
        args, signs, total = inner.args, (1, -1 if negated else 1), int(not negated)
    elif isinstance(node, n.Within) and node.allowed.size == 1 and isinstance(node.args[0], n.Sum):
        args, signs, total = node.args[0].args, node.args[0].coefficients, node.allowed.lo - node.args[0].constant
    else:
        return None
    row = {arg.index: sign for arg, sign in zip(args, signs, strict=True) if isinstance(arg, n.Var) and abs(sign) == 1}
    return (row, total) if len(row) == len(args) else None


def _junctions(rows: list[Row], edges: list[int]) -> tuple[dict[int, tuple[int, int]], int, int]:
    """Each edge's two junctions, then the source and the sink; junctions are numbered in topological order."""
    rows_of: dict[int, list[int]] = {edge: [] for edge in edges}
    for at, (signs, _) in enumerate(rows):
        for edge in signs.keys() & rows_of.keys():
            rows_of[edge].append(at)
    if not all(1 <= len(found) <= 2 for found in rows_of.values()):
        raise Unsupported(_NO_FLOW)
    flips = _orientation(rows, rows_of)
    # One more junction, whose row is minus the sum of the others, takes the loose end of an edge in only one row.
    gains = [flip * total for flip, (_, total) in zip(flips, rows, strict=True)]
    gains.append(-sum(gains))
    if sorted(gain for gain in gains if gain) != [-1, 1]:
        raise Unsupported(_NO_FLOW)
    ends: dict[int, tuple[int, int]] = {}
    before: dict[int, list[int]] = {at: [] for at in range(len(gains))}
    for edge, found in rows_of.items():
        one, other = (*found, len(rows))[:2]
        tail, head = ends[edge] = (other, one) if flips[one] * rows[one][0][edge] > 0 else (one, other)
        before[head].append(tail)
    try:
        rank = {junction: at for at, junction in enumerate(graphlib.TopologicalSorter(before).static_order())}
    except graphlib.CycleError:
        raise Unsupported("the flow network has a cycle") from None
    return {edge: (rank[a], rank[b]) for edge, (a, b) in ends.items()}, rank[gains.index(-1)], rank[gains.index(1)]


def _orientation(rows: list[Row], rows_of: dict[int, list[int]]) -> list[int]:
    """A sign for each row, under which an edge that leaves one junction enters the other."""
    flips = [0] * len(rows)
    for root in range(len(rows)):
        stack = [] if flips[root] else [root]
        flips[root] = flips[root] or 1
        while stack:
            at = stack.pop()
            for edge, sign in rows[at][0].items():
                for other in rows_of.get(edge, ()):
                    wanted = -flips[at] * sign * rows[other][0][edge]
                    if not flips[other]:
                        flips[other] = wanted
                        stack.append(other)
                    elif other != at and flips[other] != wanted:
                        raise Unsupported(_NO_FLOW)
    return flips


class _Turns:
    """The network whose nodes are the edges, and whose arcs are the turns from one edge to the next at a junction.

    Node 1 stands for an edge into the source, the last node for one out of the sink, and arc 0 runs from node 0 to 1.
    """

    def __init__(self, ends: dict[int, tuple[int, int]], source: int, sink: int, budget: Budget) -> None:
        self._ends = ends
        order = sorted(ends, key=ends.__getitem__)
        self._node = {edge: at for at, edge in enumerate(order, 2)}
        arriving: dict[int, list[int]] = {source: [1]}
        for edge in order:
            arriving.setdefault(ends[edge][1], []).append(self._node[edge])
        self._leaves_from = np.array([-1, -1, *(ends[edge][0] for edge in order), sink])
        self._arrives_at = np.array([-1, source, *(ends[edge][1] for edge in order), np.iinfo(np.int32).max])
        tails = [[], [0], *(arriving.get(junction, []) for junction in self._leaves_from[2:].tolist())]
        first = np.cumsum([0, *map(len, tails)])
        if first[-1] * _BYTES_A_TURN > budget.memory:
            raise Unsupported("the flow network has too many pairs of consecutive edges for the memory limit")
        variable = np.array([-1, -1, *order, -1], dtype=np.int32)
        flat = np.array([tail for group in tails for tail in group], dtype=np.int32)
        self.network = Network(first.astype(np.int32), flat, variable, np.ones_like(variable))
        self._heads = np.repeat(np.arange(len(tails)), np.diff(first))
        self._junction = self._leaves_from[self._heads]
        self._by_junction = np.argsort(self._junction, kind="stable")
        self._sorted_junctions = self._junction[self._by_junction]

    def entering(self, edge: int) -> NDArray[np.intp]:
        node = self._node.get(edge, 0)
        return np.arange(self.network.first[node], self.network.first[node + 1])

    def avoiding(self, edge: int) -> NDArray[np.intp]:
        """Arcs of which a path takes one just if it misses `edge`."""
        if edge not in self._ends:
            return np.zeros(1, dtype=np.intp)
        # Every path has exactly one edge that spans the cut behind this edge's tail.
        cut = self._ends[edge][0]
        spanning = (self._leaves_from <= cut) & (cut < self._arrives_at)
        spanning[self._node[edge]] = False
        return np.flatnonzero(spanning[self._heads])

    def evaluate(self, nodes: Sequence[Node]) -> tuple[NDArray[np.intp], list[Column]]:
        """The turns at the junction that `nodes` read, with their values in each turn and, last, away from it."""
        variables = support(nodes)
        touched = [set(self._ends[variable.index]) for variable in variables if variable.index in self._ends]
        shared = set.intersection(*touched) if touched else {-2}
        if not shared:
            raise Unsupported("a constraint or factor reads edges of the flow network that do not meet")
        lo, hi = np.searchsorted(self._sorted_junctions, [min(shared), min(shared) + 1])
        arcs = self._by_junction[lo:hi]
        taken = self.network.variable[np.stack([self.network.tails[arcs], self._heads[arcs]])]
        columns: dict[Node, Column] = {v: np.append((taken == v.index).any(axis=0), False) for v in variables}
        return arcs, Evaluator(nodes).given(columns, len(arcs) + 1)
