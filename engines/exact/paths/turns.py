"""A flow as the network whose nodes are its edges, and whose arcs are the turns from one edge to the next."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from xcd.compiler.budget import Budget
from xcd.compiler.evaluate import Column, Evaluator, as_floats, positions
from xcd.compiler.model import GroundModel, Term
from xcd.compiler.nodes import Node, Var, support
from xcd.dsl.errors import Unsupported
from xcd.engines.exact.paths.runs import Places
from xcd.engines.exact.paths.scores import Cancellation, Ledger, Network, path_graph
from xcd.engines.shared.sum_product import Lists

# The node that every path starts from.
_START = np.zeros(1, dtype=np.intp)


class Edge(NamedTuple):
    tail: int
    head: int


class Junctions(NamedTuple):
    """The edge of each variable that can be true, between junctions that are numbered in topological order.

    An edge with a negative key stands for no variable.
    """

    edges: dict[int, Edge]
    source: int
    sink: int

    def meeting(self, variables: Sequence[Var]) -> int | None:
        """A junction that the edges of all these variables touch, or None if they have no edges."""
        touched = [set(self.edges[variable.index]) for variable in variables if variable.index in self.edges]
        if not touched:
            return None
        shared = set.intersection(*touched)
        if not shared:
            raise Unsupported("a constraint or factor reads edges of the flow network that do not meet")
        return min(shared)


class _Local(NamedTuple):
    """Some nodes' values in each of the `turns` at a junction, and on a path that passes it by."""

    junction: int | None
    turns: Places
    turning: list[Column]
    away: list[Column]


class _Turns:
    """Node 1 stands for an edge into the source, and the last node for one out of the sink."""

    def __init__(self, junctions: Junctions) -> None:
        self._junctions, edges = junctions, junctions.edges
        order = sorted(edges, key=edges.__getitem__)
        self.node_of = {index: node for node, index in enumerate(order, 2)}
        arriving: dict[int, list[int]] = {junctions.source: [1]}
        for index in order:
            arriving.setdefault(edges[index].head, []).append(self.node_of[index])
        self._leaves = np.array([-1, -1, *(edges[index].tail for index in order), junctions.sink])
        self._arrives = np.array([-1, junctions.source, *(edges[index].head for index in order), np.iinfo(int).max])
        tails = [[], [0], *(arriving.get(junction, []) for junction in self._leaves[2:].tolist())]
        arcs = Lists.of(list(map(len, tails)), [tail for group in tails for tail in group])
        variable = np.array([-1, -1, *order, -1])
        self.graph = path_graph(arcs, variable, np.ones_like(variable))
        heads = arcs.owners()
        self._taken = variable[np.stack([arcs.members, heads])]
        self._by_junction = np.argsort(self._leaves[heads], kind="stable")
        self._sorted_junctions = self._leaves[heads][self._by_junction]

    def passing(self, junction: int | None) -> Places:
        """Nodes of which a path holds one if it does not turn at `junction`, and otherwise none."""
        if junction is None:
            return _START
        return np.flatnonzero((self._leaves < junction) & (junction < self._arrives))

    def evaluate(self, nodes: Sequence[Node]) -> _Local:
        variables = support(nodes)
        junction = self._junctions.meeting(variables)
        lo, hi = (0, 0) if junction is None else np.searchsorted(self._sorted_junctions, [junction, junction + 1])
        arcs = self._by_junction[lo:hi]
        taken = self._taken[:, arcs]
        given: dict[Node, Column] = {v: np.append((taken == v.index).any(axis=0), False) for v in variables}
        columns = Evaluator(nodes).given(given, len(arcs) + 1)
        return _Local(junction, self.graph.node_count + arcs, [c[:-1] for c in columns], [c[-1:] for c in columns])


def network_of_turns(
    model: GroundModel, junctions: Junctions, rules: Sequence[Node], cancellation: Cancellation, budget: Budget
) -> Network:
    turns = _Turns(junctions)
    ledger = Ledger(turns.graph, len(model.start))
    for rule in rules:
        budget.check_time()
        local = turns.evaluate([rule])
        ledger.closed[local.turns[local.turning[0] == 0]] = True
        if not local.away[0][0]:
            ledger.closed[turns.passing(local.junction)] = True
    for term in model.terms:
        budget.check_time()
        if term.keys or not isinstance(term.value, Var):
            _add_at_junction(term, turns, ledger, cancellation)
        elif term.value.index in turns.node_of:
            ledger.add(term, np.array([turns.node_of[term.value.index]]), (), np.ones(1))
    return ledger.network()


def _add_at_junction(term: Term, turns: _Turns, ledger: Ledger, cancellation: Cancellation) -> None:
    def add(events: Places, columns: Sequence[Column], sign: int = 1) -> None:
        *keys, value = (column if len(column) == len(events) else column.repeat(len(events)) for column in columns)
        ledger.add(term, events, positions(term.keys, keys), sign * as_floats(value))

    local = turns.evaluate(term.nodes)
    add(local.turns, local.turning)
    size = abs(as_floats(local.away[-1])[0])
    if not size or not term.coefficient[positions(term.keys, local.away[:-1])].any():
        return
    if cancellation.allows(term, size):
        # Far fewer entries than a cut across the network has: every path pays, and those that turn here get it back.
        add(_START, local.away)
        add(local.turns, local.away, -1)
    else:
        add(turns.passing(local.junction), local.away)
