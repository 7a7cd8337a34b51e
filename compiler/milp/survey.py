"""What is learnt about a model before it is lowered, so that each part gets its tightest encoding."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Sequence

from xcd.compiler import nodes as n
from xcd.compiler.globals.base import Global
from xcd.compiler.model import GroundModel
from xcd.compiler.nodes import Node, Var, walk
from xcd.compiler.structure.recognise import structure_of
from xcd.compiler.structure.rows import Structure

# Up to these many values, a variable that is compared or that is in an `alldifferent` gets an indicator for each.
_FEW_VALUES = 32
MANY_VALUES = 256

Group = tuple[Node, ...]


def size_of(node: Node) -> int:
    return node.domain.size if isinstance(node, Var) else node.width


class Survey:
    """`one_hot` and `binary` are the variables to write as indicators and as digits.

    `narrow_support` has the variables of each node that reads at most two. `pairings` has, for a product of two
    Booleans, the groups summing to 1 that they are in, where most products between those groups occur.
    """

    def __init__(self, model: GroundModel, bits: Sequence[Node]) -> None:
        roots = [constraint.node for constraint in model.constraints]
        structure = structure_of(model)
        nodes = walk([*roots, *bits, *(node for term in model.terms for node in term.nodes)])
        self.narrow_support: dict[Node, tuple[Var, ...]] = {}
        self.one_hot = {key for term in model.terms for key in term.keys}
        self.binary: set[Node] = set()
        for node in nodes:
            self._note(node)
        self._distinct: dict[Node, set[Node]] = {}
        for rule in structure.all_different:
            for arg in rule.node.args:
                self._distinct.setdefault(arg, set()).add(rule.node)
        self.pairings = _pairings(structure, nodes)

    def differ(self, a: Node, b: Node) -> bool:
        """Whether a constraint keeps the two apart."""
        return a is not b and not self._distinct.get(a, set()).isdisjoint(self._distinct.get(b, ()))

    def _note(self, node: Node) -> None:
        if isinstance(node, Var):
            self.narrow_support[node] = (node,)
        elif all(arg in self.narrow_support for arg in node.args):
            read = {variable for arg in node.args for variable in self.narrow_support[arg]}
            if len(read) <= 2:
                self.narrow_support[node] = tuple(sorted(read, key=lambda variable: variable.index))
        match node:
            case n.Lookup():
                self.one_hot.update(node.args)
            case n.Select():
                self.one_hot.add(node.args[0])
            case Global() if node.by_value:
                self.one_hot.update(arg for arg in node.args if size_of(arg) <= MANY_VALUES)
            case n.Within() if size_of(node.args[0]) <= _FEW_VALUES:
                self.one_hot.add(node.args[0])
            case n.Bit():
                self.binary.update(self.narrow_support.get(node, ()))


def _pairings(structure: Structure, nodes: Sequence[Node]) -> dict[Node, tuple[Group, Group]]:
    groups: dict[Node, list[Group]] = {}
    for row in structure.cardinalities:
        if row.allowed.intervals == ((1, 1),):
            group = tuple(map(structure.literals.node, row.literals))
            for member in group if all(isinstance(member, Var) for member in group) else ():
                groups.setdefault(member, []).append(group)
    options = {
        node: [(a, b) for a, b in itertools.product(*(groups.get(arg, ()) for arg in node.args)) if a is not b]
        for node in nodes
        if isinstance(node, n.And) and len(node.args) == 2
    }
    uses = Counter(pair for pairs in options.values() for pair in pairs)
    busiest = {node: max(pairs, key=uses.__getitem__) for node, pairs in options.items() if pairs}
    return {node: (a, b) for node, (a, b) in busiest.items() if 3 * uses[a, b] >= len(a) * len(b)}
