"""Literals: conditions of the form "this variable is in this set".

`x`, `not x`, `x == v`, `x + 1 == v` and `x < 3 or x > 7` are all one case.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from xcd.compiler import nodes as n
from xcd.compiler.build import Builder
from xcd.compiler.domain import Domain
from xcd.compiler.evaluate import tabulate
from xcd.compiler.nodes import Node, Var, walk

_TRUE = Domain.between(1, 1)
_MOST_TABULATED = 256


class Literals:
    """Numbers for literals, where `-k` is the negation of `k` and 0 is none.

    As in DIMACS, `i + 1` is the Boolean variable `i`. For any other variable that number stands for its value, which
    only a linear row holds. Of a set and its complement, the smaller one has the positive number.
    """

    def __init__(self, variables: Sequence[Var], builder: Builder) -> None:
        self.variables = variables
        self._builder = builder
        self._sets: list[tuple[int, Domain]] = []
        self._numbers: dict[tuple[int, Domain], int] = {}
        self._read: dict[Node, int] = {}
        self._nodes: dict[int, Node] = {}
        self._sole: dict[Node, Var | None] = {}

    def variable(self, literal: int) -> int:
        """The index of its variable."""
        at = abs(literal) - 1
        return at if at < len(self.variables) else self._sets[at - len(self.variables)][0]

    def variables_of(self, literals: NDArray[np.intp]) -> NDArray[np.intp]:
        owners = np.array([index for index, _ in self._sets], dtype=np.intp)
        return np.concatenate([np.arange(len(self.variables)), owners])[abs(literals) - 1]

    def is_value(self, number: int) -> bool:
        """Whether a number stands for a variable's value, and is no literal."""
        return 0 < number <= len(self.variables) and not is_bit(self.variables[number - 1])

    def values(self, literal: int) -> Domain:
        """The values for which it holds."""
        at = abs(literal) - 1
        values = _TRUE if at < len(self.variables) else self._sets[at - len(self.variables)][1]
        return values if literal > 0 else self.variables[self.variable(literal)].domain - values

    def node(self, literal: int) -> Node:
        if literal < 0:
            return self._builder.negation(self.node(-literal))
        variable = self.variables[self.variable(literal)]
        if literal <= len(self.variables):
            return variable
        if literal not in self._nodes:
            self._nodes[literal] = self._builder.within(variable, self.values(literal))
        return self._nodes[literal]

    def number(self, variable: Var, values: Domain) -> int:
        inside, outside = variable.domain & values, variable.domain - values
        if is_bit(variable) and inside and outside:
            return variable.index + 1 if inside.lo else -variable.index - 1
        negated = (outside.size, variable.lo in outside) < (inside.size, variable.lo in inside)
        key = variable.index, outside if negated else inside
        if key not in self._numbers:
            self._sets.append(key)
            self._numbers[key] = len(self.variables) + len(self._sets)
        return -self._numbers[key] if negated else self._numbers[key]

    def read(self, node: Node) -> int:
        """The literal that a node is, or 0."""
        if type(node) is Var and node.lo == 0 and node.hi == 1:
            return node.index + 1
        if type(node) is n.Not:
            return -self.read(node.args[0])
        if not node.boolean:
            return 0
        if node not in self._read:
            variable = self.sole_variable(node)
            values = None if variable is None else _where_true(node, variable)
            literal = self._read[node] = 0 if variable is None or values is None else self.number(variable, values)
            if literal > 0 and type(node) is n.Within and node.args[0] is variable:
                self._nodes.setdefault(literal, node)
        return self._read[node]

    def sole_variable(self, root: Node) -> Var | None:
        """The variable that a node reads, if it reads just one."""
        if isinstance(root, Var):
            return root
        sole = self._sole
        for node in walk([root], lambda node: node in sole or _reads_several(node)):
            if node.args and node not in sole:
                args = () if _reads_several(node) else node.args
                read = {arg if isinstance(arg, Var) else sole[arg] for arg in args if not isinstance(arg, n.Const)}
                sole[node] = read.pop() if len(read) == 1 else None
        return sole.get(root)


def is_bit(variable: Var) -> bool:
    return bool(variable.lo == 0 and variable.hi == 1)


def _reads_several(node: Node) -> bool:
    """A quick test that spares a walk through most long sums."""
    args = node.args
    return len(args) > 1 and type(args[0]) is Var and type(args[-1]) is Var and args[0] is not args[-1]


def _where_true(node: Node, variable: Var, depth: int = 8) -> Domain | None:
    """The values of its one variable for which a truth value holds; None if they are too many to try."""
    if node is variable:
        return _TRUE
    if isinstance(node, n.Within) and node.args[0] is variable:
        return node.allowed
    if variable.domain.size <= _MOST_TABULATED:
        values = variable.domain.values()
        return Domain.of(values[tabulate([node], [variable], [values])[0] != 0].tolist())
    if not depth or not isinstance(node, n.Not | n.And | n.Or):
        return None
    parts = [_where_true(arg, variable, depth - 1) for arg in node.args]
    known = [part for part in parts if part is not None]
    if len(known) < len(parts):
        return None
    if isinstance(node, n.Or):
        return Domain.union(interval for part in known for interval in part.intervals)
    if isinstance(node, n.Not):
        return variable.domain - known[0]
    return variable.domain - Domain.union(gap for part in known for gap in (variable.domain - part).intervals)
