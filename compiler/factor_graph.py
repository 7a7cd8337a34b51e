"""A model as plain tables over its variables and some helpers.

Each helper is a function of the variables before it, so Z and the variables' distribution stay as they were.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from xcd.compiler import nodes as n
from xcd.compiler.build import Builder
from xcd.compiler.domain import Domain
from xcd.compiler.evaluate import Column, guarded_product, tabulate
from xcd.compiler.globals.base import Global
from xcd.compiler.model import GroundModel, Origin, Term, Theta
from xcd.compiler.nodes import Node, Var, support, variable, walk
from xcd.compiler.rewrite import rebuild
from xcd.dsl.errors import Unsupported

# An expression of more assignments than this is cut into parts, where it can be.
_SMALL_TABLE = 256
_LARGEST_TABLE = 1 << 23
_MOST_ENTRIES = 20_000_000


@dataclass(frozen=True)
class FactorGraph:
    """How many values each variable has, and for each table its variables and its log weights."""

    sizes: list[int]
    tables: list[tuple[tuple[int, ...], NDArray[np.float64]]]


def factor_graph(model: GroundModel, theta: Theta) -> FactorGraph:
    """The model's own variables come first. An axis runs through its variable's domain in ascending order."""
    maker = constraint_tables(model)
    for term in model.terms:
        maker.origin = term.origin
        maker.add(term, theta)
    return FactorGraph([member.domain.size for member in maker.variables], maker.tables())


def constraint_tables(model: GroundModel) -> TableMaker:
    """A maker that holds the tables of the constraints, and is ready for the terms."""
    if model.projection is not None:
        raise Unsupported("tables cannot express a projection: they count every variable")
    if max((member.domain.size for member in model.variables), default=0) > _LARGEST_TABLE:
        raise Unsupported(f"tables cannot hold a variable with more than {_LARGEST_TABLE:,} values")
    maker = TableMaker(model.variables)
    for constraint in model.constraints:
        maker.origin = constraint.origin
        maker.require(constraint.node)
    return maker


def _assignments(nodes: Sequence[Node]) -> int:
    return math.prod(member.domain.size for member in support(nodes))


class TableMaker:
    def __init__(self, variables: Sequence[Var]) -> None:
        self.variables = list(variables)
        self._makers: list[tuple[tuple[int, ...], Callable[[], NDArray[np.float64]]]] = []
        self.origin = Origin()
        self._builder = Builder()
        self._small: dict[Node, Node] = {}
        self._helpers: dict[Node, Node] = {}
        self._entries = 0

    def tables(self) -> list[tuple[tuple[int, ...], NDArray[np.float64]]]:
        """They are filled only now, since asking whether a model fits needs just their sizes."""
        return [(scope, make()) for scope, make in self._makers]

    def require(self, node: Node) -> None:
        if isinstance(node, Global):
            node = node.decomposed(self._builder)
        if isinstance(node, n.And):
            for part in node.args:
                self.require(part)
            return
        scope, (holds,) = self._tabulate([self._cut(node)])
        if not holds.all():
            self._emit(scope, lambda: np.where(holds != 0, 0.0, -np.inf))

    def add(self, term: Term, theta: Theta) -> None:
        weights = term.weights(theta)
        if not weights.any():
            return
        scope, at, value = self.read(term)
        self._emit(scope, lambda: guarded_product(weights[at], value))

    def read(self, term: Term) -> tuple[list[Var], tuple[Column, ...], Column]:
        """Some variables, and for each assignment of them, the place in the term's tables and the term's value."""
        scope, (*keys, value) = self._tabulate(self._fitted([self._cut(node) for node in term.nodes]))
        # Helpers are tabulated in every combination, even ones that take a key beyond its bounds.
        at = tuple(
            np.clip(k - key.lo, 0, key.width - 1).astype(np.intp) for k, key in zip(keys, term.keys, strict=True)
        )
        return scope, at, value.astype(np.float64)

    def _cut(self, root: Node) -> Node:
        """The same value, read from few variables and helpers."""
        for node in walk([root], self._small.__contains__):
            if node not in self._small:
                self._small[node] = self._joined(node, [self._small[arg] for arg in node.args]) if node.args else node
        return self._small[root]

    def _joined(self, node: Node, args: Sequence[Node]) -> Node:
        builder = self._builder
        if len(args) == 1 or _assignments(args) <= _SMALL_TABLE:
            return rebuild(builder, node, args)
        match node:
            case n.Sum():
                addends = [builder.scaled(*pair) for pair in zip(node.coefficients, args, strict=True)]
                return self._chained(builder.total, [builder.const(node.constant), *addends])
            case n.And() | n.Or() | n.Xor():
                join = {n.And: builder.conjunction, n.Or: builder.disjunction, n.Xor: builder.parity}[type(node)]
                return self._chained(lambda pair: join(builder.clamped(part, 0, 1) for part in pair), args)
            case n.Max():
                return self._chained(builder.maximum, args)
            case Global():
                return self._cut(node.decomposed(builder))
            case n.Select():
                key, *options = node.args
                gated = (builder.product(builder.equals(key, at), option) for at, option in enumerate(options, key.lo))
                return self._cut(builder.total(gated))
        return rebuild(builder, node, self._fitted(args))

    def _chained(self, join: Callable[[Sequence[Node]], Node], parts: Sequence[Node]) -> Node:
        result = parts[0]
        for part in parts[1:]:
            result = join(self._fitted([result, part]))
        return result

    def _fitted(self, nodes: Sequence[Node]) -> list[Node]:
        """The nodes, with helpers in place of the largest until one small table can hold them all."""
        fitted = list(nodes)
        for at in sorted(range(len(nodes)), key=lambda at: -_assignments([nodes[at]])):
            if _assignments(fitted) <= _SMALL_TABLE:
                break
            if not nodes[at].real and len(support([nodes[at]])) > 1:
                fitted[at] = self._helper(nodes[at])
        return fitted

    def _helper(self, node: Node) -> Node:
        if node not in self._helpers:
            scope, (values,) = self._tabulate([node])
            taken = np.unique(values)
            if len(taken) == 1:
                return self._builder.const(int(taken[0]))
            if values.size * len(taken) > _LARGEST_TABLE:  # What reads it may yet fit one table.
                return self._helpers.setdefault(node, node)
            self._check(values.size * len(taken))
            helper = self._helpers[node] = variable(len(self.variables), Domain.of(taken.tolist()))
            self.variables.append(helper)
            self._emit([*scope, helper], lambda: np.where(values[..., None] == taken, 0.0, -np.inf))
        return self._helpers[node]

    def _tabulate(self, nodes: Sequence[Node]) -> tuple[list[Var], list[Column]]:
        self._check(_assignments(nodes))
        scope = support(nodes)
        return scope, tabulate(nodes, scope, [member.domain.values() for member in scope])

    def _check(self, entries: int) -> None:
        if entries > _LARGEST_TABLE:
            raise Unsupported(f"{self.origin} needs a table of more than {_LARGEST_TABLE:,} entries")
        if self._entries + entries > _MOST_ENTRIES:
            raise Unsupported(f"the model needs more than {_MOST_ENTRIES:,} entries as tables")

    def _emit(self, scope: Sequence[Var], make: Callable[[], NDArray[np.float64]]) -> None:
        self._entries += _assignments(scope)
        self._makers.append((tuple(member.index for member in scope), make))
