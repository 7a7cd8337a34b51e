"""A node's values, or ranges of them, as the leaves of a diagram."""

from __future__ import annotations

from typing import NamedTuple

from xcd.compiler.domain import Domain
from xcd.compiler.nodes import Node, Var
from xcd.engines.exact.bdd.blast import Blaster
from xcd.engines.exact.bdd.circuit import Circuit, Function
from xcd.engines.exact.bdd.graph import Graph
from xcd.engines.shared.tally import MOST_VALUES, bins

Label = int | float | tuple[int, int]


class Classes(NamedTuple):
    """Every solution ends at the leaf of `graph` whose label is, or holds, its value."""

    labels: list[Label]
    graph: Graph


def classes(node: Node, solutions: Function, blaster: Blaster, circuit: Circuit) -> Classes:
    conditions = blaster.table(node, solutions) if node.real else _conditions(node, solutions, blaster, circuit)
    leaves = [circuit.true]
    for level in circuit.levels[circuit.depth :][: (len(conditions) - 1).bit_length()]:
        leaves = [leaf & bit for bit in (~level, level) for leaf in leaves]
    root = leaves[0]
    for condition, leaf in reversed(list(zip(conditions.values(), leaves, strict=False))):
        root = condition.ite(leaf, root)
        circuit.spend(1)
    return Classes(list(conditions), Graph.of(circuit, root, leaves[: len(conditions)]))


def _conditions(node: Node, solutions: Function, blaster: Blaster, circuit: Circuit) -> dict[Label, Function]:
    """A solution's label is the first whose condition holds."""
    word = blaster.words([node], solutions)[0]
    narrow = isinstance(node, Var) and node.width <= MOST_VALUES
    care = blaster.in_domain(node) if isinstance(node, Var) and narrow else blaster.projected(solutions, [node])
    if (values := circuit.cases(word, care, MOST_VALUES)) is not None:
        return {value: values[value] for value in sorted(values)}
    lo, hi = circuit.extreme(word, care, largest=False), circuit.extreme(word, care, largest=True)
    linear, least = circuit.linear([(1, word)]), -1 << len(word)
    return {(first, last): circuit.within(linear, Domain.between(least, last)) for first, last in bins(lo, hi)}
