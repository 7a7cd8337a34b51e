"""Linear comparisons whose numbers change from step to step, such as `w[i] * x[i] <= cap[i]`.

No two steps of these are alike, so no template serves them. Their nodes are worked out as arrays, in the normal form
of `Builder.within`, and then fill a hole of the body as truth values.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np

from xcd.compiler import nodes as n
from xcd.compiler.build import FALSE, TRUE
from xcd.compiler.domain import Domain
from xcd.compiler.ground.bulk.builder import BulkBuilder
from xcd.compiler.ground.bulk.columns import Batch, Column, Integers, checked_product, checked_sum, distinct_rows
from xcd.compiler.ground.bulk.holes import Hole, Nodes, object_array, variables_in
from xcd.compiler.ground.bulk.records import records
from xcd.compiler.ground.bulk.vectorise import Vectoriser, function_called
from xcd.compiler.ground.values import Builtin, Sym
from xcd.compiler.nodes import Node
from xcd.dsl import tree

# Up to this many sets of numbers, a template for each is quicker.
FEW_CASES = 32
_FALSE, _TRUE, _POSITIVE, _NEGATED = range(4)


class _NotLinear(Exception):
    pass


class _Form(NamedTuple):
    """`(constant + coefficients . variables) / denominator`, at each step."""

    variables: list[Column]
    coefficients: list[Integers]
    constant: Integers
    denominator: int = 1

    def scaled(self, scale: Integers | int, denominator: int = 1) -> _Form:
        coefficients = [checked_product(coefficient, scale) for coefficient in self.coefficients]
        return _Form(
            self.variables, coefficients, checked_product(self.constant, scale), self.denominator * denominator
        )


def linear_test(vectoriser: Vectoriser, builder: BulkBuilder, test: tree.Comparison, holes: Batch) -> Hole | None:
    """The truth value at each step of a comparison in a cut body; None if it is not of this kind."""
    read = [column for name, column in holes.columns.items() if name in test.names_read]
    numbers = [column.codes for column in read if variables_in(column.pool) is None]
    if not numbers or len(distinct_rows(numbers, holes.count)[0]) <= FEW_CASES:
        return None
    try:
        sides = _over_one_denominator([_form(vectoriser, operand, holes) for operand in test.operands])
        rows = _rows(test.ops, sides)
        classes, nodes = _tests(builder, rows)
    except (_NotLinear, OverflowError):
        return None
    if test.ops == ("!=",):
        classes ^= 1

    def value(row: int, stand_in: Node | None) -> Sym:
        if stand_in is None:
            return Sym(TRUE if classes[row] == _TRUE else FALSE, "bool")
        return Sym(stand_in if classes[row] == _POSITIVE else builder.negation(stand_in), "bool")

    failed = np.logical_or.reduce([column.failed for column in read])
    ids = np.where((classes < _POSITIVE) | failed, 0, np.fromiter(map(id, nodes), dtype=np.int64, count=len(nodes)))
    return Hole(classes, failed, value, nodes, ids)


def _form(vectoriser: Vectoriser, expr: tree.Expr, holes: Batch) -> _Form:
    def of(part: tree.Expr) -> _Form:
        return _form(vectoriser, part, holes)

    if isinstance(expr, tree.Name) or not holes.varies(expr):
        column = vectoriser.evaluate(expr, holes)
        if column.failed.all():
            raise _NotLinear
        return _leaf(column)
    match expr:
        case tree.Unary(op="-"):
            return of(expr.operand).scaled(-1)
        case tree.Arithmetic() if set(expr.ops) <= {"+", "-"}:
            signs = [1, *(1 if op == "+" else -1 for op in expr.ops)]
            return _total([of(part).scaled(sign) for sign, part in zip(signs, expr.operands, strict=True)])
        case tree.Arithmetic() if set(expr.ops) == {"*"}:
            return functools.reduce(_product, map(of, expr.operands))
        case tree.Call(arguments=(tree.ListOf(loop=None, items=items),)) if items:
            function = function_called(expr, holes)
            if isinstance(function, Builtin) and function.name == "sum":
                return _total([of(item) for item in items])
    raise _NotLinear


def _leaf(column: Column) -> _Form:
    if column.pool is None:
        return _Form([], [], column.codes.astype(np.int64))
    variables = variables_in(column.pool)
    used, which = np.unique(variables.classes[column.codes] if variables else column.codes, return_inverse=True)
    values = [column.pool.at(code) for code in used.tolist()]
    if all(type(value) is Sym and type(value.node) is n.Var and value.kind != "label" for value in values):
        return _Form([column], [np.ones_like(column.codes)], np.zeros_like(column.codes))
    if not {int, Fraction}.issuperset(map(type, values)):
        raise _NotLinear
    common = 1
    for denominator in {value.denominator for value in values}:
        common = math.lcm(common, denominator)
        if common.bit_length() > 60:
            raise OverflowError
    numerators = np.array([value.numerator * (common // value.denominator) for value in values], dtype=np.int64)
    return _Form([], [], numerators[which], common)


def _over_one_denominator(forms: Sequence[_Form]) -> list[_Form]:
    common = math.lcm(*(form.denominator for form in forms))
    return [form.scaled(common // form.denominator, common // form.denominator) for form in forms]


def _total(forms: Sequence[_Form]) -> _Form:
    forms = _over_one_denominator(forms)
    return _Form(
        [variable for form in forms for variable in form.variables],
        [coefficient for form in forms for coefficient in form.coefficients],
        functools.reduce(checked_sum, [form.constant for form in forms]),
        forms[0].denominator,
    )


def _product(a: _Form, b: _Form) -> _Form:
    if a.variables and b.variables:
        raise _NotLinear
    form, number = (a, b) if a.variables else (b, a)
    return form.scaled(number.constant, number.denominator)


class _Rows(NamedTuple):
    """`low <= coefficients . nodes <= high`, with a row of the tables for each addend and a column for each step."""

    nodes: Nodes
    ids: Integers
    coefficients: Integers
    low: Integers
    high: Integers
    # The bounds of the sum, and whether a variable's domain has gaps.
    least: Integers
    most: Integers
    has_gaps: Integers


def _rows(ops: Sequence[str], sides: Sequence[_Form]) -> _Rows:
    if set(ops) <= {">", ">="}:
        ops, sides = [op.replace(">", "<") for op in reversed(ops)], sides[::-1]
    low: Integers | None
    if len(ops) == 1 and ops[0] in ("==", "!=", "<", "<="):
        form = _total([sides[0], sides[1].scaled(-1)])
        high = -form.constant - (ops[0] == "<")
        low = high if ops[0] in ("==", "!=") else None
    elif len(ops) == 2 and set(ops) <= {"<", "<="} and not sides[0].variables and not sides[2].variables:
        form = sides[1]
        low = checked_sum(sides[0].constant, -form.constant) + (ops[0] == "<")
        high = checked_sum(sides[2].constant, -form.constant) - (ops[1] == "<")
    else:
        raise _NotLinear
    if not form.variables:
        raise _NotLinear
    nodes, ids = [], []
    least = most = has_gaps = np.zeros_like(high)
    for column, coefficient in zip(form.variables, form.coefficients, strict=True):
        variables = variables_in(column.pool)
        assert variables is not None
        nodes.append(variables.nodes[column.codes])
        ids.append(variables.ids[column.codes])
        used, which = np.unique(variables.classes[column.codes], return_inverse=True)
        facts = [(node.lo, node.hi, len(node.domain.intervals) - 1) for node in variables.nodes[used]]
        lo, hi, gaps = np.array(facts, dtype=np.int64)[which].T
        ends = checked_product(coefficient, lo), checked_product(coefficient, hi)
        least, most = checked_sum(least, np.minimum(*ends)), checked_sum(most, np.maximum(*ends))
        has_gaps = has_gaps | gaps
    low, high = least if low is None else np.maximum(low, least), np.minimum(high, most)
    return _Rows(np.stack(nodes), np.stack(ids), np.stack(form.coefficients), low, high, least, most, has_gaps)


def _tests(builder: BulkBuilder, rows: _Rows) -> tuple[Integers, Nodes]:
    """At each step a class, and the node that a positive or negated class is of."""
    ids = np.sort(rows.ids, axis=0)
    regular = rows.coefficients.all(axis=0) & (ids[1:] != ids[:-1]).all(axis=0) & (rows.has_gaps == 0)
    classes, nodes = np.zeros(len(regular), dtype=np.int64), np.full(len(regular), None)
    classes[regular], nodes[regular] = _regular_tests(builder, _Rows(*(part[..., regular] for part in rows)))
    others = _Rows(*(part[..., ~regular] for part in rows))
    steps = zip(others.coefficients.T.tolist(), others.nodes.T, others.low.tolist(), others.high.tolist(), strict=True)
    for step, (coefficients, args, low, high) in zip(np.flatnonzero(~regular), steps, strict=True):
        node = builder.within(builder.linear(zip(coefficients, args, strict=True)), Domain.between(low, high))
        if isinstance(node, n.Const):
            classes[step] = _TRUE if node.value else _FALSE
        else:
            classes[step], nodes[step] = (_NEGATED, node.args[0]) if isinstance(node, n.Not) else (_POSITIVE, node)
    return classes, nodes


def _regular_tests(builder: BulkBuilder, rows: _Rows) -> tuple[Integers, Nodes]:
    """For sums of distinct variables without gaps, none of whose coefficients is 0."""
    scale = np.gcd.reduce(np.abs(rows.coefficients), axis=0)
    rising = rows.coefficients[0] > 0
    coefficients = rows.coefficients // np.where(rising, scale, -scale)
    lo, hi = np.where(rising, rows.least, -rows.most) // scale, np.where(rising, rows.most, -rows.least) // scale
    first, last = -(np.where(rising, -rows.low, rows.high) // scale), np.where(rising, rows.high, -rows.low) // scale
    classes = np.select([first > last, (first == lo) & (last == hi)], [_FALSE, _TRUE], _POSITIVE)
    is_open, is_truth = classes == _POSITIVE, (lo == 0) & (hi == 1)
    # A test that rules out one value is the negation of equality with it.
    all_but_one = is_open & (last - first + 1 == hi - lo) & ((last > first) | (first == lo))
    classes[all_but_one] = _NEGATED
    excluded = np.where(first == lo, hi, lo)
    first, last = np.where(all_but_one, excluded, first), np.where(all_but_one, excluded, last)

    nodes, wanted = rows.nodes[0].copy(), is_open & ~is_truth
    subjects: list[Node] = nodes[wanted].tolist()
    if len(coefficients) > 1:
        scales = _shared(coefficients[:, wanted], list)
        args = list(zip(*rows.nodes[:, wanted].tolist(), strict=True))
        bounds = lo[wanted].tolist(), hi[wanted].tolist()
        subjects = builder.make_many(n.Sum, args, *bounds, repeat(False), scales, repeat(0))
    allowed = _shared(np.stack([first, last])[:, wanted], lambda ends: records(Domain, len(ends), zip(ends)))
    tests = builder.make_many(n.Within, list(zip(subjects)), repeat(0), repeat(1), repeat(False), allowed)
    nodes[wanted] = object_array(tests)
    return classes, nodes


def _shared(table: Integers, make: Callable[[list[tuple[int, ...]]], list[Any]]) -> list[Any]:
    """An object for each column of a table. `make` is given the distinct columns, and makes one for each."""
    if not table.size:
        return []
    first, which = distinct_rows(list(table), table.shape[1])
    made = object_array(make(list(zip(*table[:, first].tolist(), strict=True))))
    return list(made[which])
