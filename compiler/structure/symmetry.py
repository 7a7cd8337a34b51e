"""Values that are only names: those of colours or districts, which can be exchanged without changing the model."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from xcd.compiler import nodes as n
from xcd.compiler.domain import Domain
from xcd.compiler.globals.base import Global
from xcd.compiler.model import GroundModel, Term
from xcd.compiler.nodes import Node, Var, walk
from xcd.compiler.structure.recognise import structure_of

_FEWEST_VALUES, _MOST_VALUES = 3, 32


class Interchangeable(NamedTuple):
    """Any one permutation of the `values`, made in all these `variables` at once, keeps each solution's score."""

    variables: Sequence[Var]
    values: range


class _ReadAsNumber(Exception):
    pass


def interchangeable(model: GroundModel, kept: Sequence[Node] = ()) -> Interchangeable | None:
    """Of the variables with the commonest domain. Each node in `kept` that is no variable must keep its value too."""
    domains = Counter(old.domain for old in model.variables if _FEWEST_VALUES <= old.domain.size <= _MOST_VALUES)
    if not domains or len((domain := domains.most_common(1)[0][0]).intervals) > 1:
        return None
    found = Interchangeable([old for old in model.variables if old.domain == domain], range(domain.lo, domain.hi + 1))
    forms, places = _Forms(model, found, [node for node in kept if not isinstance(node, Var)]), list(range(domain.size))
    try:
        # These two give every permutation.
        same, swapped, turned = (forms.under(order) for order in (places, [1, 0, *places[2:]], [*places[1:], 0]))
    except _ReadAsNumber:
        return None
    return found if same == swapped == turned else None


class _Forms:
    """Numbers for nodes under a permutation of the values. Nodes with one number have one value."""

    def __init__(self, model: GroundModel, names: Interchangeable, kept: Sequence[Node]) -> None:
        self._rules, self._terms, self._kept = (
            [rule.node for rule in structure_of(model).constraints],
            model.terms,
            kept,
        )
        self._named, self._first = set[Node](names.variables), names.values.start
        self._nodes = walk([*self._rules, *(node for term in model.terms for node in term.nodes), *kept])
        self._numbers: dict[object, int] = {}
        self._order: list[int] = []
        self._of: dict[Node, int] = {}

    def under(self, order: list[int]) -> tuple[set[int], Counter[Hashable], list[int]]:
        """The rules, the terms and the kept nodes, with the value at place `order[k]` read as that at place `k`."""
        if any(map(self._is_gap, self._kept)):
            raise _ReadAsNumber
        self._order, self._of = order, {}
        for node in self._nodes:
            self._of[node] = self._numbers.setdefault(self._form(node), len(self._numbers))
        terms = Counter(map(self._term, self._terms))
        return {self._of[rule] for rule in self._rules}, terms, [self._of[node] for node in self._kept]

    def _term(self, term: Term) -> Hashable:
        if term.value in self._named or any(map(self._is_gap, term.nodes)):
            raise _ReadAsNumber
        tables = (self._table(table, term.keys) for table in (term.coefficient, term.slot, term.counts))
        return *tables, *(self._of[node] for node in term.nodes)

    def _table(self, table: NDArray[Any] | None, keys: Sequence[Node]) -> Hashable:
        if table is None:
            return None
        for axis, key in enumerate(keys):
            table = table.take(self._order, axis) if key in self._named else table
        return tuple(table.ravel().tolist()) if table.dtype == object else (table.dtype.str, table.tobytes())

    def _form(self, node: Node) -> object:
        args = tuple(self._of[arg] for arg in node.args)
        if isinstance(node, Var):
            return node.index
        if isinstance(node, n.Lookup) and not any(map(self._is_gap, node.args)):
            return n.Lookup, args, self._table(node.table, node.args)
        if isinstance(node, n.Within) and node.args[0] in self._named:
            values = (self._first + at for at, old in enumerate(self._order) if self._first + old in node.allowed)
            return n.Within, args, Domain.of(values)
        if isinstance(node, n.Within) and self._is_gap(node.args[0]) and node.allowed.intervals == ((0, 0),):
            return "equal", frozenset(self._of[arg] for arg in node.args[0].args)
        if isinstance(node, Global) and node.distinct and self._named.issuperset(node.args):
            return type(node), frozenset(args)
        if any(map(self._is_gap, node.args)) or not (self._is_gap(node) or self._named.isdisjoint(node.args)):
            raise _ReadAsNumber
        if isinstance(node, n.Sum):
            return n.Sum, tuple(sorted(zip(args, node.coefficients, strict=True))), node.constant
        if isinstance(node, n.And | n.Or | n.Xor | n.Max | n.Product):
            return type(node), tuple(sorted(args))
        details = (getattr(node, name) for name in type(node).__slots__)
        return type(node), args, *(id(one) if isinstance(one, np.ndarray) else one for one in details)

    def _is_gap(self, node: Node) -> bool:
        """Whether a node is one named variable less another, which says only whether they are equal."""
        if not isinstance(node, n.Sum) or node.constant or not self._named.issuperset(node.args):
            return False
        return sorted(node.coefficients) == [-1, 1]
