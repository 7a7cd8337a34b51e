"""What is learnt about a model before it is lowered, so that each part gets its tightest encoding."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Iterator, Sequence

from xcd.compiler import nodes as n
from xcd.compiler.model import GroundModel
from xcd.compiler.nodes import Node, Var, walk

# Up to these many values, a variable that is compared or that is in an `alldifferent` gets an indicator for each.
_FEW_VALUES = 32
MANY_VALUES = 256

Group = tuple[Node, ...]


def demands(root: Node) -> Iterator[tuple[Node, bool]]:
    """The truth values that a constraint fixes, once its conjunctions and negations are opened."""
    stack = [(root, True)]
    while stack:
        node, holds = stack.pop()
        if isinstance(node, n.Not):
            stack.append((node.args[0], not holds))
        elif isinstance(node, n.And if holds else n.Or):
            stack.extend((arg, holds) for arg in reversed(node.args))
        else:
            yield node, holds


def size_of(node: Node) -> int:
    return node.domain.size if isinstance(node, Var) else node.width


class Survey:
    """`one_hot` and `binary` are the variables to write as indicators and as digits.

    `narrow_support` has the variables of each node that reads at most two. `pairings` has, for a product of two
    Booleans, the groups summing to 1 that they are in, where most products between those groups occur.
    """

    def __init__(self, model: GroundModel, bits: Sequence[Node]) -> None:
        roots = [constraint.node for constraint in model.constraints]
        required = [node for root in roots for node, holds in demands(root) if holds]
        nodes = walk([*roots, *bits, *(node for term in model.terms for node in term.nodes)])
        self.narrow_support: dict[Node, tuple[Var, ...]] = {}
        self.one_hot = {key for term in model.terms for key in term.keys}
        self.binary: set[Node] = set()
        for node in nodes:
            self._note(node)
        self._distinct: dict[Node, set[Node]] = {}
        for node in required:
            for arg in node.args if isinstance(node, n.AllDifferent) else ():
                self._distinct.setdefault(arg, set()).add(node)
        self.pairings = _pairings(required, nodes)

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
            case n.AllDifferent():
                self.one_hot.update(arg for arg in node.args if size_of(arg) <= MANY_VALUES)
            case n.Within() if size_of(node.args[0]) <= _FEW_VALUES:
                self.one_hot.add(node.args[0])
            case n.Bit():
                self.binary.update(self.narrow_support.get(node, ()))


def _sums_to_one(node: Node) -> bool:
    if not isinstance(node, n.Within) or node.allowed.intervals != ((1, 1),):
        return False
    total = node.args[0]
    plain = isinstance(total, n.Sum) and total.constant == 0 and set(total.coefficients) == {1}
    return plain and all(isinstance(arg, Var) and arg.boolean for arg in total.args)


def _pairings(required: Sequence[Node], nodes: Sequence[Node]) -> dict[Node, tuple[Group, Group]]:
    groups: dict[Node, list[Group]] = {}
    for node in filter(_sums_to_one, required):
        for member in node.args[0].args:
            groups.setdefault(member, []).append(node.args[0].args)
    options = {
        node: [(a, b) for a, b in itertools.product(*(groups.get(arg, ()) for arg in node.args)) if a is not b]
        for node in nodes
        if isinstance(node, n.And) and len(node.args) == 2
    }
    uses = Counter(pair for pairs in options.values() for pair in pairs)
    busiest = {node: max(pairs, key=uses.__getitem__) for node, pairs in options.items() if pairs}
    return {node: (a, b) for node, (a, b) in busiest.items() if 3 * uses[a, b] >= len(a) * len(b)}
