"""The order of the variables along a chain, and which nodes are shifted copies of each other."""

from __future__ import annotations

import hashlib
from collections.abc import Hashable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from xcd.compiler.nodes import Node, Var, walk
from xcd.dsl.errors import Unsupported

_NO_CHAIN = "the constraints and factors do not join the variables in a chain"


def chain_order(variables: Sequence[Var], groups: Iterable[Sequence[Node]]) -> list[Var]:
    """The variables in an order such that each group of nodes reads one of them, or two that are neighbours."""
    reads: dict[Node, frozenset[int]] = {}
    neighbours: list[set[int]] = [set() for _ in variables]

    def read_by(nodes: Sequence[Node]) -> frozenset[int]:
        found = frozenset().union(*[reads[node] for node in nodes])
        if len(found) > 2:
            raise Unsupported(_NO_CHAIN)
        return found

    for group in groups:
        for node in walk(group, reads.__contains__):
            if node not in reads:
                reads[node] = frozenset([node.index]) if isinstance(node, Var) else read_by(node.args)
        if len(pair := read_by(group)) == 2:
            for index in pair:
                neighbours[index] |= pair - {index}
                if len(neighbours[index]) > 2:
                    raise Unsupported(_NO_CHAIN)

    order: dict[int, Var] = {}
    for end in range(len(variables)):
        ahead = {end} if len(neighbours[end]) < 2 and end not in order else set()
        while ahead:
            index = ahead.pop()
            order[index] = variables[index]
            ahead = {other for other in neighbours[index] if other not in order}
    if len(order) < len(variables):
        raise Unsupported("the constraints and factors join the variables in a ring")
    return list(order.values())


class Form(NamedTuple):
    """A `number` that shifted copies share, and the positions in the chain that this copy reads: none, one or two."""

    number: int
    positions: tuple[int, ...]


class Forms:
    """Numbers nodes by what they compute from their place in a chain, so that each is worked out only once."""

    def __init__(self, order: Sequence[Var]) -> None:
        self._numbers: dict[Hashable, int] = {}
        self._digests: dict[int, tuple[NDArray[Any], Hashable]] = {}
        self._forms: dict[Node, Form] = {
            variable: Form(self._number(variable.domain), (position,)) for position, variable in enumerate(order)
        }

    def of(self, node: Node) -> Form:
        if node not in self._forms:
            for part in walk([node], self._forms.__contains__):
                if part not in self._forms:
                    self._forms[part] = self.together(part.args, self._head(part))
        return self._forms[node]

    def together(self, nodes: Sequence[Node], head: Hashable = None) -> Form:
        """The form of some nodes as one, under a `head` that says what is done with them."""
        forms = [self.of(node) for node in nodes]
        positions = tuple(sorted({position for form in forms for position in form.positions}))
        shifted = [(form.number, bool(form.positions) and form.positions[0] - positions[0]) for form in forms]
        return Form(self._number((head, *shifted)), positions)

    def digest(self, table: NDArray[Any]) -> Hashable:
        """What tables with the same content share."""
        if id(table) not in self._digests:
            content = tuple(table.flat) if table.dtype == object else hashlib.sha256(table.tobytes()).digest()
            # The table is kept, so that its `id` is not given to another.
            self._digests[id(table)] = table, self._number((table.shape, table.dtype, content))
        return self._digests[id(table)][1]

    def _head(self, node: Node) -> tuple[Any, ...]:
        """A node's kind and fields, without its arguments."""
        names: tuple[str, ...] = type(node).__match_args__
        fields = [getattr(node, name) for name in names[1:]]
        return type(node), *[self.digest(field) if isinstance(field, np.ndarray) else field for field in fields]

    def _number(self, key: Hashable) -> int:
        return self._numbers.setdefault(key, len(self._numbers))
