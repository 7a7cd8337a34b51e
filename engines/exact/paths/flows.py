"""Finds a unit flow through an acyclic network, such as `alignment_path`, in a model's conservation rows."""

from __future__ import annotations

import graphlib
import heapq
import itertools
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from xcd.compiler.budget import Budget
from xcd.compiler.model import GroundModel
from xcd.compiler.nodes import Node, Var, support
from xcd.compiler.structure.recognise import structure_of
from xcd.dsl.errors import Unsupported
from xcd.engines.exact.paths.scores import Cancellation, Network, check_size
from xcd.engines.exact.paths.turns import Edge, Junctions, network_of_turns
from xcd.engines.shared.race import Cost
from xcd.engines.shared.sum_product import seconds_to_pass

_SECONDS_A_TURN, _SECONDS_AN_EDGE_TERM, _SECONDS_A_JUNCTION_TERM = 3e-7, 1e-5, 1e-4
_NO_FLOW = "the constraints are not the rows of one path through an acyclic network"


class Row(NamedTuple):
    """An equation: the sum of some variables, each with a sign, is `total`."""

    signs: dict[int, int]
    total: int


@dataclass(frozen=True, eq=False)
class Flow:
    """Each variable is an edge. The other `rules`, and the terms, each read edges that meet at one junction."""

    model: GroundModel
    junctions: Junctions
    rules: list[Node]
    cancellation: Cancellation

    def costs(self, budget: Budget) -> Iterator[Cost]:
        """What the network takes to build and pass over."""
        edges = self.junctions.edges.values()
        arriving = Counter(edge.head for edge in edges)
        turns = sum(arriving[edge.tail] for edge in edges)
        check_size(2 * turns, 0, budget)
        plain = sum(not term.keys and isinstance(term.value, Var) for term in self.model.terms)
        others = len(self.model.terms) - plain + len(self.rules)
        scoring = plain * _SECONDS_AN_EDGE_TERM + others * _SECONDS_A_JUNCTION_TERM
        yield Cost(turns * _SECONDS_A_TURN + scoring + seconds_to_pass(turns), sure=True)

    def network(self, budget: Budget) -> Network:
        return network_of_turns(self.model, self.junctions, self.rules, self.cancellation, budget)


def find_flow(model: GroundModel, cancellation: Cancellation, budget: Budget) -> Flow:
    """Raises `Unsupported` unless the model is a unit flow. Its variables must be Boolean."""
    structure = structure_of(model)
    # A count of literals is a sum of variables with signs.
    equations = {
        row.constraint: Row(
            {abs(literal) - 1: 1 if literal > 0 else -1 for literal in row.literals},
            row.allowed.lo - sum(literal < 0 for literal in row.literals),
        )
        for row in structure.cardinalities
        if row.allowed.size == 1
    }
    if not equations:
        raise Unsupported(_NO_FLOW)
    rows = list(equations.values())
    readers = Counter(variable for row in rows for variable in row.signs)
    possible = [at for at, domain in enumerate(structure.domains) if 1 in domain]
    # An edge that must be taken, and has a loose end, is all that meets the junction there.
    rows += [Row({at: 1}, 1) for at in possible if 0 not in structure.domains[at] and readers[at] < 2]
    junctions = _junctions(rows, possible)
    rules = [rule.node for rule in structure.constraints if rule not in equations]
    for nodes in [[rule] for rule in rules] + [term.nodes for term in model.terms]:
        budget.check_time()
        if len(nodes) > 1 or nodes[0].args:
            junctions.meeting(support(nodes))
    return Flow(model, junctions, rules, cancellation)


def _junctions(rows: list[Row], variables: list[int]) -> Junctions:
    """The network that has a junction for each row, and an edge for each of the variables."""
    rows_of: dict[int, list[int]] = {variable: [] for variable in variables}
    for at, row in enumerate(rows):
        for variable in row.signs.keys() & rows_of.keys():
            rows_of[variable].append(at)
    if not all(1 <= len(found) <= 2 for found in rows_of.values()):
        raise Unsupported(_NO_FLOW)
    flips = _orientation(rows, rows_of)
    # One more junction, whose row is minus the sum of the others, takes the loose end of an edge in only one row.
    demands = [flip * row.total for flip, row in zip(flips, rows, strict=True)]
    demands.append(-sum(demands))
    edges = {}
    for variable, found in rows_of.items():
        one, other = (*found, len(rows))[:2]
        arrives = flips[one] * rows[one].signs[variable] > 0
        edges[variable] = Edge(other, one) if arrives else Edge(one, other)
    order = _topological_order(edges.values(), demands)
    rank = {junction: at for at, junction in enumerate(order)}
    ranked = {variable: Edge(rank[tail], rank[head]) for variable, (tail, head) in edges.items()}
    return _joined_legs(ranked, [demands[junction] for junction in order])


def _topological_order(edges: Iterable[Edge], demands: Sequence[int]) -> list[int]:
    """The junctions, each after those that lead to it, and with each source as late as can be."""
    sorter = graphlib.TopologicalSorter(dict.fromkeys(range(len(demands)), ()))
    for tail, head in edges:
        sorter.add(head, tail)
    try:
        sorter.prepare()
    except graphlib.CycleError:
        raise Unsupported("the flow network has a cycle") from None
    order: list[int] = []
    ready: list[tuple[bool, int]] = []
    while sorter.is_active():
        for junction in sorter.get_ready():
            heapq.heappush(ready, (demands[junction] < 0, junction))
        order.append(heapq.heappop(ready)[1])
        sorter.done(order[-1])
    return order


def _joined_legs(edges: dict[int, Edge], demands: Sequence[int]) -> Junctions:
    """One path from the legs between sources and sinks that take turns, as evidence on an edge leaves them.

    Nothing flows between a sink and the next source, so an edge that stands for no variable replaces all those there.
    """
    ends = [junction for junction, demand in enumerate(demands) if demand]
    if not ends or [demands[end] for end in ends] != [-1, 1] * (len(ends) // 2):
        raise Unsupported(_NO_FLOW)
    # The flow out of all junctions up to each, and how many of them are sinks or sources.
    flowing = list(itertools.accumulate(-demand for demand in demands))
    passed = list(itertools.accumulate(map(abs, demands)))
    kept = {
        variable: edge
        for variable, edge in edges.items()
        if flowing[edge.tail] and passed[edge.tail] == passed[edge.head - 1]
    }
    gaps = map(Edge, ends[1:-1:2], ends[2::2])
    return Junctions(kept | dict(zip(itertools.count(-1, -1), gaps)), ends[0], ends[-1])


def _orientation(rows: list[Row], rows_of: dict[int, list[int]]) -> list[int]:
    """A sign for each row, under which an edge that leaves one junction enters the other."""
    flips = [0] * len(rows)
    for root in range(len(rows)):
        stack = [] if flips[root] else [root]
        flips[root] = flips[root] or 1
        while stack:
            at = stack.pop()
            for edge, sign in rows[at].signs.items():
                for other in rows_of.get(edge, ()):
                    wanted = -flips[at] * sign * rows[other].signs[edge]
                    if not flips[other]:
                        flips[other] = wanted
                        stack.append(other)
                    elif other != at and flips[other] != wanted:
                        raise Unsupported(_NO_FLOW)
    return flips
