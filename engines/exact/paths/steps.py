"""One step of a chain: the arcs from the values of a variable to those of the next, and the terms that they pay.

A term is written as a sum of products. Each product is paid on one side: as a path leaves its row, or as it enters its
column. What else the product reads is a condition, which a lane must not mix.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from xcd.compiler import nodes as n
from xcd.compiler.bounds import to_float
from xcd.compiler.budget import Budget
from xcd.compiler.build import Builder
from xcd.compiler.evaluate import Column, Evaluator, as_floats, positions
from xcd.compiler.model import Term
from xcd.compiler.nodes import Node, Var, support
from xcd.engines.exact.paths.lanes import arcs_of
from xcd.engines.exact.paths.runs import FEW_VALUES, PairTable, Places
from xcd.engines.shared.sum_product import Indices, Reals

_MOST_PRODUCTS = 32
_ROWS_TO_JUDGE_BY = 16


class Product(NamedTuple):
    scale: float
    parts: tuple[Node, ...]

    @property
    def size(self) -> float:
        return abs(self.scale) * math.prod(to_float(max(-part.lo, part.hi)) for part in self.parts)


class Payments(NamedTuple):
    """The nodes or arcs at which a term is not zero, with the cells that its keys point at there, and its values."""

    events: Indices
    cells: tuple[Column, ...]
    values: Reals

    @staticmethod
    def of(keys: Sequence[Node], product: Product, events: Places, variables: Mapping[Node, Column]) -> Payments:
        """`variables` has the value of each variable at each of the `events`."""
        columns = Evaluator([*keys, *product.parts]).given(variables, len(events))
        values = np.full(len(events), product.scale)
        for column in columns[len(keys) :]:
            values *= as_floats(column)
        (paid,) = values.nonzero()
        cells = positions(keys, [column[paid] for column in columns[: len(keys)]])
        return Payments(events[paid].astype(np.int32), cells, values[paid])


class Written(NamedTuple):
    """A term whose value is the sum of these products."""

    term: Term
    products: list[Product]


@dataclass(frozen=True, eq=False)
class Step:
    """Nodes are numbered from the left variable's first value: its values, the lanes, the right variable's values.

    `degrees` counts the arcs into each node after the left values, and `payments` is keyed as the terms were.
    """

    tails: Indices
    degrees: Indices
    lane_nodes: int
    payments: dict[int, list[Payments]]


class Neighbours(NamedTuple):
    """Two variables that follow each other, with the rules and terms that read both."""

    left: Var
    right: Var
    rules: Sequence[Node]
    terms: Mapping[int, Written]

    def estimated_runs(self, budget: Budget) -> float:
        """About how many runs the table of their pairs has, judged from a few rows."""
        size, table = self.left.domain.size, self._table()
        rows = np.arange(0, size, size // _ROWS_TO_JUDGE_BY + 1)
        return len(table.runs(rows, table.column_order(), budget).row) * size / len(rows)

    def lay_out(self, budget: Budget) -> Step:
        left, right, table = self.left, self.right, self._table()
        order, rows = table.column_order(), left.domain.size
        arcs, lane_nodes = arcs_of(table.runs(np.arange(rows), order, budget), rows, order, budget)

        paying = {left: np.flatnonzero(arcs.tail < rows), right: np.flatnonzero(arcs.head >= rows + lane_nodes)}
        lefts, rights = left.domain.values()[arcs.row], right.domain.values()[arcs.column]
        payments: dict[int, list[Payments]] = {number: [] for number in self.terms}
        for number, (term, products) in self.terms.items():
            for product in products:
                at = paying[self._payer(term, product)]
                payments[number].append(Payments.of(term.keys, product, at, {left: lefts[at], right: rights[at]}))
        degrees = np.bincount(arcs.head - rows, minlength=lane_nodes + right.domain.size)
        return Step(arcs.tail.astype(np.int32), degrees.astype(np.int32), lane_nodes, payments)

    def _payer(self, term: Term, product: Product) -> Var:
        read = [*_weight_nodes(term), *product.parts]
        return self.right if _widest(read, self.right) > _widest(read, self.left) else self.left

    def _table(self) -> PairTable:
        conditions: list[Node] = []
        for term, products in self.terms.values():
            for product in products:
                paid_apart: list[list[Var]] = [[], [self._payer(term, product)]]
                conditions += [
                    node for node in (*_weight_nodes(term), *product.parts) if support([node]) not in paid_apart
                ]
        return PairTable(self.left, self.right, self.rules, list(dict.fromkeys(conditions)))


def as_one_product(node: Node) -> Product:
    """A node as the product of its factors, so that those which read one variable can be paid apart."""
    if isinstance(node, n.And | n.Product) and not node.real and len(support([node])) == 2:
        return Product(1.0, tuple(part for arg in node.args for part in as_one_product(arg).parts))
    return Product(1.0, (node,))


def separated(node: Node) -> list[Product]:
    """A node as a sum of products that each read much of one variable at most: `abs(x - y)` by the sign of `x - y`."""
    whole = [as_one_product(node)]
    variables = support([node])
    if len(variables) < 2 or node.real or node.width <= FEW_VALUES:
        return whole
    products: list[Product] = []
    if isinstance(node, n.Sum):
        products.append(Product(to_float(node.constant), ()))
        for coefficient, arg in zip(node.coefficients, node.args, strict=True):
            products += [Product(to_float(coefficient) * scale, parts) for scale, parts in separated(arg)]
    elif isinstance(node, n.Product):
        for one, other in itertools.product(*map(separated, node.args)):
            products.append(Product(one.scale * other.scale, one.parts + other.parts))
    elif isinstance(node, n.Max | n.Select) and len(node.args) <= _MOST_PRODUCTS:
        for guard, option in _cases(node):
            products += [Product(scale, (guard, *parts)) for scale, parts in separated(option)]
    else:
        return whole
    reads_both = any(all(_widest(parts, variable) > FEW_VALUES for variable in variables) for _, parts in products)
    if reads_both or len(products) > _MOST_PRODUCTS:
        return whole
    return [product for product in products if product.size]


def _cases(node: n.Max | n.Select) -> list[tuple[Node, Node]]:
    """Truth values of which exactly one holds, each with the argument that the node then equals."""
    builder = Builder()
    if isinstance(node, n.Select):
        key, *options = node.args
        return [(builder.equals(key, value), option) for value, option in enumerate(options, key.lo)]
    cases = []
    for at, arg in enumerate(node.args):
        # Of equal arguments, the first counts.
        beats = [
            builder.at_least(builder.difference(arg, other), int(place < at)) for place, other in enumerate(node.args)
        ]
        cases.append((builder.conjunction(beats), arg))
    return cases


def wide_tables(term: Term) -> list[NDArray[Any]]:
    """A term's tables, if they have two long axes. Such a table is read by its content, which may have long runs."""
    if sum(key.width > FEW_VALUES for key in term.keys) < 2:
        return []
    return [term.coefficient] if term.slot is None else [term.coefficient, term.slot]


def _weight_nodes(term: Term) -> Sequence[Node]:
    """Nodes whose values settle the weight that multiplies a term's value."""
    return [n.Lookup(term.keys, -math.inf, math.inf, True, table) for table in wide_tables(term)] or term.keys


def _widest(nodes: Sequence[Node], variable: Var) -> float:
    """The most values that any of the nodes which read only `variable` can have."""
    return max([math.inf if node.real else node.width for node in nodes if support([node]) == [variable]], default=0)
