"""`alldifferent`: no two arguments are equal."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from xcd.compiler.build import FALSE, TRUE, Builder
from xcd.compiler.domain import Domain
from xcd.compiler.globals.base import Column, Global
from xcd.compiler.ground.arguments import gathered_entries
from xcd.compiler.ground.arithmetic import logic
from xcd.compiler.ground.comparisons import compare
from xcd.compiler.ground.context import Context, common_kind
from xcd.compiler.ground.presence import truth_value
from xcd.compiler.ground.values import Builtin, Entry, Sym, Value, known
from xcd.compiler.nodes import Node, domain_of
from xcd.dsl.errors import Unsupported

_MOST_PAIRS = 2_000_000
_MOST_COUNTED_VALUES = 256


@dataclass(eq=False, slots=True, repr=False)
class AllDifferent(Global):
    """Of two or more integers, constants among them perhaps."""

    by_value: ClassVar[bool] = True
    distinct: ClassVar[bool] = True

    def value(self, args: Sequence[Column]) -> Column:
        lo, hi = min(arg.lo for arg in self.args), max(arg.hi for arg in self.args)
        if hi - lo < 63 and args[0].dtype != object:
            taken = functools.reduce(np.bitwise_or, (1 << (arg - lo) for arg in args))
            return np.asarray(np.bitwise_count(taken) == len(args))
        ordered = np.sort(np.stack(args, axis=1), axis=1)
        return np.asarray((ordered[:, 1:] != ordered[:, :-1]).all(axis=1))

    def rebuilt(self, builder: Builder, args: Sequence[Node]) -> Node:
        return all_different(builder, args)

    def decomposed(self, builder: Builder) -> Node:
        if math.comb(len(self.args), 2) > _MOST_PAIRS:
            what = f"an `alldifferent` of {len(self.args):,} values"
            raise Unsupported(f"{what} is too long to be written as pairs; the limit is {_MOST_PAIRS:,} pairs")
        pairs = itertools.combinations(self.args, 2)
        return builder.conjunction(builder.negation(builder.equals(builder.difference(a, b), 0)) for a, b in pairs)

    def linearised(self, builder: Builder) -> Node:
        """Each value is taken at most once; exactly once, if there are no more values than arguments."""
        if any(domain_of(arg).size > _MOST_COUNTED_VALUES for arg in self.args):
            return self.decomposed(builder)
        takers: dict[int, list[Node]] = {}
        for arg in self.args:
            for value in domain_of(arg):
                takers.setdefault(value, []).append(builder.equals(arg, value))
        times = Domain.between(int(len(takers) <= len(self.args)), 1)
        return builder.conjunction(builder.within(builder.total(tests), times) for tests in takers.values())

    def implied_on(self, builder: Builder, known: Callable[[Node], bool]) -> Node:
        return all_different(builder, [arg for arg in self.args if known(arg)])


def all_different(builder: Builder, args: Sequence[Node]) -> Node:
    fixed = [arg.lo for arg in args if arg.lo == arg.hi]
    if len(set(args)) < len(args) or len(set(fixed)) < len(fixed):
        return FALSE
    if args and max(arg.hi for arg in args) - min(arg.lo for arg in args) + 1 < len(args):
        return FALSE
    least = min((arg.lo for arg in args if arg.lo < arg.hi), default=math.inf)
    args = [arg for arg in args if arg.hi >= least]
    return builder.truth(AllDifferent, args) if len(args) > 1 else TRUE


def _called(context: Context, *arguments: Value) -> Value:
    builder, found = context.builder, gathered_entries(context, arguments)
    values = [item.value if type(item) is Entry else item for item in found]
    present = [item.present if type(item) is Entry else TRUE for item in found]
    if any(type(value) is tuple for value in values) or common_kind(values, "the values") == "real":
        pairs = ((a, b) for a in range(len(values)) for b in range(a))
        tests = ([compare(context, "!=", values[a], values[b]), present[a], present[b]] for a, b in pairs)
        either = ([differ, *(truth_value(builder.negation(node)) for node in both)] for differ, *both in tests)
        return logic(context, "and", [logic(context, "or", options) for options in either])
    nodes = [context.node(value) for value in values]
    # Each absent member stands aside, at a value of its own.
    spare = itertools.count(min((node.lo for node in nodes), default=0) - 1, -1)
    for at, there in enumerate(present):
        if there is not TRUE:
            nodes[at] = builder.choice(there, nodes[at], builder.const(next(spare)))
    node = all_different(builder, nodes)
    return node is not FALSE if all(map(known, found)) else Sym(node, "bool")


FUNCTIONS = [Builtin("alldifferent", _called, 1, math.inf)]
