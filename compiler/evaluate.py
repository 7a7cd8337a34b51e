"""The plain evaluator: node values for many assignments at once. Every lowering and engine is held against it."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from xcd.compiler import nodes as n
from xcd.compiler.bounds import LARGE, to_float
from xcd.compiler.determinants import log_determinants
from xcd.compiler.domain import integer_dtype
from xcd.compiler.globals.base import Global
from xcd.compiler.nodes import Node, walk

# One row an assignment and one column a variable: any signed integer type, or `object` beyond 62 bits.
Assignments = NDArray[Any]
Column = NDArray[Any]


class Evaluator:
    """A fixed order of work for some roots, which frees each value after its last use."""

    def __init__(self, roots: Sequence[Node], stop: Callable[[Node], bool] | None = None) -> None:
        self._roots = roots
        self._order = walk(roots, stop)
        self._last_use = {arg: node for node in self._order if not (stop and stop(node)) for arg in node.args}

    def stream(self, rows: Assignments) -> Iterator[tuple[Node, Column]]:
        """Every node under the roots with its values, arguments first."""
        return self._run(len(rows), lambda node: rows[:, node.index] if isinstance(node, n.Var) else None)

    def __call__(self, rows: Assignments) -> list[Column]:
        """The roots' values: int64 or Python integers, or float64 for a real node."""
        return self._collect(self.stream(rows))

    def given(self, leaves: Mapping[Node, Column], count: int) -> list[Column]:
        """The roots' values from `count` values of each node at which the walk stopped."""
        return self._collect(self._run(count, leaves.get))

    def _collect(self, stream: Iterator[tuple[Node, Column]]) -> list[Column]:
        wanted = set(self._roots)
        found = {node: column for node, column in stream if node in wanted}
        return [found[root] for root in self._roots]

    def _run(self, count: int, known: Callable[[Node], Column | None]) -> Iterator[tuple[Node, Column]]:
        live: dict[Node, Column] = {}
        for node in self._order:
            column = known(node)
            if column is None:
                column = compute(node, [live[arg] for arg in node.args], count)
                for arg in node.args:
                    if self._last_use[arg] is node:
                        live.pop(arg, None)
            else:
                column = np.ascontiguousarray(column, dtype=dtype_of(node))
            if node in self._last_use:
                live[node] = column
            yield node, column


def evaluate(roots: Sequence[Node], rows: Assignments) -> list[Column]:
    return Evaluator(roots)(rows)


def grid(axes: Sequence[Column]) -> list[Column]:
    """Every combination of one value from each axis, the last changing fastest."""
    return [mesh.ravel() for mesh in np.meshgrid(*axes, indexing="ij")]


def tabulate(roots: Sequence[Node], leaves: Sequence[Node], axes: Sequence[Column]) -> list[NDArray[Any]]:
    """Each root as a table over `leaves`, which take the values of `axes` and must cut it off from other variables."""
    shape = tuple(len(axis) for axis in axes)
    columns = dict(zip(leaves, grid(axes), strict=True))
    values = Evaluator(roots, columns.__contains__).given(columns, int(np.prod(shape)))
    return [column.reshape(shape) for column in values]


def dtype_of(node: Node) -> type:
    return np.float64 if node.real else integer_dtype(node.lo, node.hi)


def positions(keys: Sequence[Node], columns: Sequence[Column]) -> tuple[Column, ...]:
    """Where the keys' values point in a table whose axes start at the keys' lower bounds."""
    return tuple((column - key.lo).astype(np.intp, copy=False) for key, column in zip(keys, columns, strict=True))


def as_floats(values: Column) -> Column:
    """Doubles, with infinities for Python's numbers beyond their range."""
    return np.asarray(np.frompyfunc(to_float, 1, 1)(values) if values.dtype == object else values, dtype=np.float64)


def guarded_product(a: Any, b: Any) -> Column:
    """A floating-point product in which zero times an infinity is zero."""
    with np.errstate(all="ignore"):
        return np.where((a == 0) | (b == 0), 0.0, a * b)


def compute(node: Node, args: Sequence[Column], count: int) -> Column:
    """One node's `count` values from its arguments' values."""
    dtype = dtype_of(node)
    if isinstance(node, n.Const):
        return np.full(count, node.lo, dtype=dtype)
    if isinstance(node, n.Lookup):
        values = node.table[positions(node.args, args)]
        return as_floats(values) if node.real else np.asarray(values, dtype=dtype)
    if isinstance(node, n.Select):
        options: Column = np.stack([as_floats(a) if node.real else a.astype(dtype, copy=False) for a in args[1:]])
        return np.asarray(options[positions(node.args[:1], args[:1])[0], np.arange(count)])
    if node.real and isinstance(node, n.Sum) and _may_cancel(node):
        return _cancelling_sum(node, args)
    if node.real or isinstance(node, n.Less):
        with np.errstate(all="ignore"):
            return _real(node, [as_floats(arg) for arg in args]).astype(dtype, copy=False)
    # int64 wraps, so a result that fits is right even where a partial sum did not.
    wide = dtype is object or any(arg.dtype == object for arg in args)
    if isinstance(node, n.Sum):
        wide = wide or max(map(abs, (*node.coefficients, node.constant))) >= 2**62
    return _integer(node, [arg.astype(object) for arg in args] if wide else args).astype(dtype, copy=False)


def _may_cancel(node: n.Sum) -> bool:
    """Whether a real sum has a large integer argument, and something that could take most of it away."""
    large = [arg for arg in node.args if not arg.real and max(-arg.lo, arg.hi) > LARGE]
    if not large or (len(large) == 1 and not node.constant):
        return False
    return all(abs(number) < math.inf for number in (*node.coefficients, node.constant))


def _cancelling_sum(node: n.Sum, args: Sequence[Column]) -> Column:
    """The integer arguments and the constant are added exactly, and rounded once."""
    addends = list(zip(map(Fraction, node.coefficients), node.args, args, strict=True))
    constant = Fraction(node.constant)
    if len(addends) == 1 and addends[0][0]:
        # Measured from the integer where the sum is nearest to zero, nothing cancels.
        scale, arg, column = addends[0]
        pivot = min(max(round(-constant / scale), arg.lo), arg.hi)
        with np.errstate(all="ignore"):
            return to_float(scale) * as_floats(column - pivot) + to_float(constant + scale * pivot)
    common = math.lcm(constant.denominator, *(c.denominator for c, arg, _ in addends if not arg.real))
    whole = sum(int(c * common) * column.astype(object) for c, arg, column in addends if not arg.real)
    ratios = np.asarray(np.frompyfunc(Fraction, 2, 1)(whole + int(constant * common), common))
    with np.errstate(all="ignore"):
        return sum((to_float(c) * column for c, arg, column in addends if arg.real), as_floats(ratios))


def _integer(node: Node, args: Sequence[Column]) -> Column:
    result: Column
    match node:
        case n.Within():
            result = node.allowed.mask(args[0])
        case n.Sum():
            result = args[0] * node.coefficients[0] + node.constant
            for coefficient, arg in zip(node.coefficients[1:], args[1:], strict=True):
                result += arg if coefficient == 1 else arg * coefficient
        case n.Not():
            result = 1 - args[0]
        case n.And():
            result = functools.reduce(np.bitwise_and, args)
        case n.Or():
            result = functools.reduce(np.bitwise_or, args)
        case n.Xor():
            result = functools.reduce(np.bitwise_xor, args)
        case n.Product():
            result = args[0] * args[1]
        case n.FloorDiv():
            result = args[0] // args[1]
        case n.Mod():
            result = args[0] % args[1]
        case n.Bit():
            result = args[0] >> (node.position if args[0].dtype == object else min(node.position, 63)) & 1
        case n.Max():
            result = functools.reduce(np.maximum, args)
        case Global():
            result = node.value(args)
        case _:
            raise TypeError(f"{node!r} is not an integer operation")
    return result


def _real(node: Node, args: Sequence[Column]) -> Column:
    result: Column
    match node:
        case n.Sum():
            result = np.full(len(args[0]), to_float(node.constant))
            for coefficient, arg in zip(node.coefficients, args, strict=True):
                result += to_float(coefficient) * arg
        case n.Product():
            result = guarded_product(args[0], args[1])
        case n.Max():
            result = functools.reduce(np.maximum, args)
        case n.Quotient():
            result = args[0] / np.where(args[1] == 0, 1.0, args[1])
        case n.Apply():
            result = getattr(np, node.function)(np.maximum(args[0], 0) if node.function in ("log", "sqrt") else args[0])
        case n.Less():
            result = args[0] < args[1]
        case n.LogDet():
            result = log_determinants(node.kernel, np.stack(args, axis=1) != 0)
        case _:
            raise TypeError(f"{node!r} is not a real operation")
    return result
