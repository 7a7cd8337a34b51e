"""Finds a unit flow through an acyclic network, such as `alignment_path`, in a model's conservation rows."""

from __future__ import annotations

import graphlib
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from xcd.compiler import nodes as n
from xcd.compiler.budget import Budget
from xcd.compiler.model import GroundModel
from xcd.compiler.nodes import Node, support
from xcd.dsl.errors import Unsupported
from xcd.engines.exact.paths.scores import Cancellation, Network, check_size
from xcd.engines.exact.paths.turns import Edge, Junctions, network_of_turns
from xcd.engines.shared.race import Cost
from xcd.engines.shared.sum_product import seconds_to_pass

# The sign of each variable in a row, and the row's right-hand side.
Row = tuple[dict[int, int], int]

_SECONDS_A_TURN, _SECONDS_AN_EDGE_TERM, _SECONDS_A_JUNCTION_TERM = 3e-7, 1e-5, 1e-4
_NO_FLOW = "the constraints are not the rows of one path through an acyclic network"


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
        plain = sum(not term.keys and isinstance(term.value, n.Var) for term in self.model.terms)
        others = len(self.model.terms) - plain + len(self.rules)
        scoring = plain * _SECONDS_AN_EDGE_TERM + others * _SECONDS_A_JUNCTION_TERM
        yield Cost(turns * _SECONDS_A_TURN + scoring + seconds_to_pass(turns), sure=True)

    def network(self, budget: Budget) -> Network:
        return network_of_turns(self.model, self.junctions, self.rules, self.cancellation, budget)


def find_flow(model: GroundModel, cancellation: Cancellation, budget: Budget) -> Flow:
    """Raises `Unsupported` unless the model is a unit flow."""
    if any((variable.lo, variable.hi) != (0, 1) for variable in model.variables):
        raise Unsupported(_NO_FLOW)
    rows: list[Row] = []
    absent: set[int] = set()
    rules: list[Node] = []
    for node in model.required:
        if isinstance(node, n.Var) or (row := _row(node)) is None:
            rules.append(node)
        elif row[1] == 0 and len(set(row[0].values())) == 1:
            absent.update(row[0])
        else:
            rows.append(row)
    junctions = _junctions(rows, [index for index in range(len(model.variables)) if index not in absent])
    for nodes in [[rule] for rule in rules] + [term.nodes for term in model.terms]:
        budget.check_time()
        if len(nodes) > 1 or nodes[0].args:
            junctions.meeting(support(nodes))
    return Flow(model, junctions, rules, cancellation)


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


def _junctions(rows: list[Row], edges: list[int]) -> Junctions:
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
    ranked = {edge: Edge(rank[tail], rank[head]) for edge, (tail, head) in ends.items()}
    return Junctions(ranked, rank[gains.index(-1)], rank[gains.index(1)])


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
