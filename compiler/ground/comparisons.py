"""Equality, order and membership."""

from __future__ import annotations

import operator
from collections.abc import Sequence

from xcd.compiler.build import FALSE
from xcd.compiler.domain import Domain
from xcd.compiler.ground.context import Context, common_kind
from xcd.compiler.ground.faults import Fault
from xcd.compiler.ground.rationals import as_ratio
from xcd.compiler.ground.values import (
    Array,
    FiniteSet,
    OpenRange,
    OpenSet,
    Sym,
    Value,
    Varying,
    items_of,
    kind_of,
    known,
    spelt,
    spelt_set,
)
from xcd.compiler.nodes import Node
from xcd.dsl.errors import did_you_mean

_ON_KNOWN = {"==": operator.eq, "<": operator.lt, "<=": operator.le}
_COLLECTIONS = (list, Array, FiniteSet, Varying)


def negated(context: Context, value: Value) -> Value:
    node = context.truth(value)
    return not value if known(value) else Sym(context.builder.negation(node), "bool")


def compare(context: Context, op: str, a: Value, b: Value) -> Value:
    if op in ("!=", "not in"):
        return negated(context, compare(context, "==" if op == "!=" else "in", a, b))
    if op == "in":
        return _member(context, a, b)
    if op in (">", ">="):
        return compare(context, op.replace(">", "<"), b, a)
    if type(a) is int and type(b) is int:
        return _ON_KNOWN[op](a, b)
    if op == "==" and (type(a) is tuple or type(b) is tuple):
        return _equal_tuples(context, a, b)
    if isinstance(a, _COLLECTIONS) or isinstance(b, _COLLECTIONS):
        raise Fault("only single values can be compared", "compare cell by cell: `all(a[i] == b[i] for i in ...)`")
    if op == "==" and "label" in (kind_of(a), kind_of(b)):
        common_kind([a, b], "the two sides")
        _check_labels(a, [b])
        _check_labels(b, [a])
        x, y = context.node(a), context.node(b)
    else:
        x, y = context.number(a), context.number(b)
    return _ON_KNOWN[op](a, b) if known(a) and known(b) else Sym(_related(context, op, x, y), "bool")


def _related(context: Context, op: str, a: Node, b: Node) -> Node:
    builder = context.builder
    if op == "==" and a.boolean and b.boolean:
        return builder.negation(builder.parity([a, b]))
    ratio = as_ratio(builder, builder.difference(a, b)) if a.real or b.real else (builder.difference(a, b),)
    if ratio:
        return builder.equals(ratio[0], 0) if op == "==" else builder.at_most(ratio[0], -1 if op == "<" else 0)
    context.compared_reals = True
    if op == "<":
        return builder.less(a, b)
    return builder.negation(builder.disjunction([builder.less(b, a), builder.less(a, b) if op == "==" else FALSE]))


def _check_labels(subject: Value, literals: Sequence[Value]) -> None:
    for literal in literals:
        if type(subject) is Sym and type(literal) is str and literal not in subject.labels:
            possible = sorted(subject.labels)
            cause = f"{spelt(literal)} is not one of the labels this can be: {spelt_set(possible)}"
            raise Fault(cause, did_you_mean(literal, possible))


def _joined(context: Context, every: bool, parts: Sequence[Value]) -> Value:
    if all(map(known, parts)):
        return all(parts) if every else any(parts)
    join = context.builder.conjunction if every else context.builder.disjunction
    return Sym(join(map(context.node, parts)), "bool")


def _equal_tuples(context: Context, a: Value, b: Value) -> Value:
    if type(a) is not type(b) or len(a) != len(b):
        raise Fault("a tuple can only be compared with a tuple of the same length")
    return _joined(context, True, [compare(context, "==", x, y) for x, y in zip(a, b, strict=True)])


def _member(context: Context, value: Value, collection: Value) -> Value:
    if isinstance(collection, OpenRange):
        ends = compare(context, "<=", collection.lo, value), compare(context, "<=", value, collection.hi)
        return _joined(context, True, [*ends, _whole(context, value)])
    if isinstance(collection, OpenSet):
        return _joined(context, False, [_member(context, value, part) for part in collection.parts])
    if isinstance(collection, Varying):
        return _among_present(context, value, collection)
    if not isinstance(collection, FiniteSet):
        return _joined(context, False, [compare(context, "==", value, item) for item in items_of(collection)])
    if collection.kind is None:
        return False
    if type(value) is tuple or collection.kind == "tuple":
        return _in_relation(context, value, collection)
    common_kind([value, next(run[0] for run in collection.runs if run)], "the two sides of `in`")
    if known(value):
        return value in collection.listed or (
            kind_of(value) != "label" and value % 1 == 0 and value in collection.domain
        )
    if collection.kind == "label":
        return Sym(context.builder.within(value.node, Domain.of(map(context.code, collection.members))), "bool")
    if value.node.real or collection.kind != "int":
        ranges = [OpenRange(run.start, run.stop - 1) for run in collection.runs if isinstance(run, range)]
        listed = [member for run in collection.runs if not isinstance(run, range) for member in run]
        return _member(context, value, OpenSet((*ranges, listed)))
    return Sym(context.builder.within(value.node, collection.domain), "bool")


def _among_present(context: Context, value: Value, collection: Varying) -> Value:
    builder, items = context.builder, collection.cells.values()
    if "places" not in collection.memo:
        places = collection.memo["places"] = {}
        for item, present in zip(items, collection.present, strict=True) if all(map(known, items)) else ():
            places.setdefault(item, []).append(present)
    if known(value) and collection.memo["places"]:
        compare(context, "==", value, items[0])  # It finds a label that is looked for among numbers.
        return Sym(builder.disjunction(collection.memo["places"].get(value, ())), "bool")
    tests = (_member(context, value, FiniteSet(((item,),)) if known(item) else [item]) for item in items)
    pairs = zip(collection.present, map(context.node, tests), strict=True)
    return Sym(builder.disjunction(builder.conjunction(pair) for pair in pairs), "bool")


def _whole(context: Context, value: Value) -> Value:
    if kind_of(value) != "real" or known(value):
        return kind_of(value) != "real" or value % 1 == 0
    ratio = as_ratio(context.builder, value.node)
    if ratio is None:
        raise Fault("only a rational number can be looked for in a range", "write `lo <= x <= hi`")
    return Sym(context.builder.equals(context.builder.remainder(*ratio), 0), "bool")


def _in_relation(context: Context, value: Value, relation: FiniteSet) -> Value:
    first = relation.members[0]
    if type(value) is not tuple or type(first) is not tuple or len(value) != len(first):
        raise Fault(f"the members of this set look like {spelt(first)}, and what is looked for does not")
    for part, key in zip(value, first, strict=True):
        common_kind([part, key], "the two sides of `in`")
    if known(value):
        return value in relation.listed
    # Rows that differ only in the last unknown place become one test of membership.
    *unknown, last = [at for at, part in enumerate(value) if not known(part)]
    settled = [at for at, part in enumerate(value) if known(part)]
    endings: dict[tuple[Value, ...], list[Value]] = {}
    for row in relation.members:
        if all(row[at] == value[at] for at in settled):
            endings.setdefault(tuple(row[at] for at in unknown), []).append(row[last])
    options = []
    for start, ends in endings.items():
        wanted = [*((key,) for key in start), tuple(ends)]
        tests = [
            _member(context, value[at], FiniteSet((keys,))) for at, keys in zip([*unknown, last], wanted, strict=True)
        ]
        options.append(context.node(_joined(context, True, tests)))
    return Sym(context.builder.disjunction(options), "bool")
