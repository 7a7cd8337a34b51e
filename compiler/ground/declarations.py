"""The cells of a declaration, and the values that `set` and `data` declarations take."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from fractions import Fraction
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from xcd.compiler.build import TRUE
from xcd.compiler.ground import limits
from xcd.compiler.ground.bulk.interpreter import BulkInterpreter
from xcd.compiler.ground.data import Data
from xcd.compiler.ground.faults import Fault, located
from xcd.compiler.ground.values import (
    Array,
    FiniteSet,
    OpenRange,
    OpenSet,
    Scope,
    TypeName,
    Value,
    items_of,
    kind_of,
    known,
    noun,
    spelt,
    spelt_set,
)
from xcd.compiler.nodes import Node
from xcd.compiler.shapes import Key, Kind, Shape, cell_name
from xcd.dsl import tree
from xcd.dsl.errors import DataError, ModelError, did_you_mean

_ACCEPTED = {"bool": {"bool"}, "int": {"bool", "int"}, "real": {"bool", "int", "real"}, "label": {"label"}}
_TYPE_NOUNS = {"bool": "true or false", "int": "an integer", "real": "a number", "label": "a label"}


def reads_names(expr: tree.Expr, binders: Sequence[tree.Binder]) -> bool:
    return any(name.name in expr.names_read for binder in binders for name in binder.names)


def _require_set(expr: tree.Expr, value: Value) -> FiniteSet:
    if not isinstance(value, FiniteSet):
        hint = "write `1..n` for the integers up to n" if type(value) is int else None
        raise ModelError(expr.span, f"expected a set known from the data, but this is {noun(value)}", hint)
    return value


def keyed_set(interpreter: BulkInterpreter, expr: tree.Expr, scope: Scope, relations: bool = False) -> FiniteSet:
    """A set whose members can be indices."""
    return _keyed(_require_set(expr, interpreter.evaluate(expr, scope)), expr, relations)


def _keyed(found: FiniteSet, expr: tree.Expr, relations: bool) -> FiniteSet:
    for part in chain.from_iterable(found.written) if relations and found.kind == "tuple" else found.written:
        if type(part) not in (int, str):
            raise ModelError(expr.span, f"this set must hold integers or labels, but it holds {spelt(part)}")
    return found


class Cells(NamedTuple):
    """The cells of a variable or an output, as a `Block` has them."""

    shape: Shape
    present: tuple[Node, ...] = ()
    ends: Mapping[tuple[Key, ...], Node] = {}


def shape_of(interpreter: BulkInterpreter, loop: tree.Loop | None, scope: Scope, limit: int, what: str) -> Shape:
    """Of a declaration whose cells must all be there."""
    cells = cells_of(interpreter, loop, scope, limit, what)
    if cells.present:
        raise Fault(f"the indices of {what} must be known from the data, but these read a variable")
    return cells.shape


def cells_of(interpreter: BulkInterpreter, loop: tree.Loop | None, scope: Scope, limit: int, what: str) -> Cells:
    if loop is None:
        return Cells(Shape())
    limits.check(len(loop.binders), limits.INDICES, "indices")
    sets = [
        None if reads_names(binder.over, loop.binders[:at]) else _known_set(interpreter, binder.over, scope)
        for at, binder in enumerate(loop.binders)
    ]
    plain = [found for found in sets if found and found.kind != "tuple" and found.columns is None]
    if loop.where is None and len(plain) == len(sets):
        limits.check(int(np.prod([found.size for found in plain], dtype=object)), limit, what)
        return Cells(Shape(tuple(found.members for found in plain)))
    by_binder, optional = interpreter.items_walked(loop, scope, limit, what)
    walked = [[item if type(item) is tuple else (item,) for item in items] for items in by_binder]
    axes: list[Sequence[Key]] = []
    for binder, found, items in zip(loop.binders, sets, walked, strict=True):
        if found and (found.columns or found in plain):
            axes += found.columns or [found.members]
        else:
            columns = list(zip(*items, strict=True)) or [()] * max(1, len(binder.names))
            axes += [_axis(column, binder) for column in columns]
    limits.check(len(axes), limits.INDICES, "indices")
    cells = tuple(sum(step, ()) for step in zip(*walked, strict=True))
    if len(set(cells)) < len(cells):
        raise Fault("these indices name a cell twice")
    if not optional:
        return Cells(Shape(tuple(axes), cells))
    shape = Shape(tuple(map(_as_range, axes)))
    if shape.size != len(cells) or tuple(shape.cells()) != cells:
        shape = Shape(shape.axes, cells)
    return Cells(shape, tuple(optional.get(at, TRUE) for at in range(len(cells))), _ends(interpreter, loop, scope))


def _known_set(interpreter: BulkInterpreter, expr: tree.Expr, scope: Scope) -> FiniteSet | None:
    """None if variables decide its members."""
    value = interpreter.evaluate(expr, scope)
    return None if isinstance(value, OpenRange | OpenSet) else _keyed(_require_set(expr, value), expr, relations=True)


def _as_range(axis: Sequence[Key]) -> Sequence[Key]:
    if not axis or not isinstance(axis[0], int):
        return axis
    counting = range(axis[0], axis[0] + len(axis))
    return counting if tuple(axis) == tuple(counting) else axis


def _ends(interpreter: BulkInterpreter, loop: tree.Loop, scope: Scope) -> dict[tuple[Key, ...], Node]:
    ends: dict[tuple[Key, ...], Node] = {}

    def record(inner: Scope, items: list[Value]) -> None:
        over = interpreter.evaluate(loop.binders[len(items)].over, inner)
        if isinstance(over, OpenRange) and not known(over.hi):
            ends[tuple(chain.from_iterable(item if type(item) is tuple else [item] for item in items))] = over.hi.node

    for at in range(len(loop.binders)):
        interpreter.each(tree.Loop(loop.binders[:at], None) if at else None, scope, record)
    return ends


def _axis(keys: Sequence[Value], binder: tree.Binder) -> Sequence[Key]:
    types = set(map(type, keys))
    if types not in ({int}, {str}, set()):
        raise ModelError(binder.span, "an index must run over integers or over labels, known from the data")
    return tuple(sorted(set(keys)) if types == {int} else dict.fromkeys(keys))


def per_cell(
    interpreter: BulkInterpreter, loop: tree.Loop | None, scope: Scope, compute: Callable[[Scope], Value]
) -> list[Value]:
    values: list[Value] = []
    interpreter.each(loop, scope, lambda inner, _: values.append(compute(inner)))
    return values


def known_cells(
    interpreter: BulkInterpreter, loop: tree.Loop | None, shape: Shape, expr: tree.Expr, scope: Scope, kind: Kind
) -> list[Value]:
    """A default or start value for each cell: from an expression of the indices, a scalar, or nested lists."""

    def checked(value: Value) -> Value:
        if not known(value) and (kind_of(value) or not isinstance(value, list | tuple | Array | FiniteSet)):
            raise ModelError(expr.span, "this must be known from the data, but it reads a variable or a param")
        if kind_of(value) not in _ACCEPTED[kind]:
            raise ModelError(expr.span, f"expected {_TYPE_NOUNS[kind]}, but this is {spelt(value)}")
        if kind == "real":
            return value if isinstance(value, float) else Fraction(value)
        return int(value) if kind == "int" else value

    if loop and reads_names(expr, loop.binders):
        try:
            return [checked(value) for value in interpreter.values(expr, loop, scope)]
        except ModelError:  # Step by step, the first fault is met with the values of its indices.
            return per_cell(interpreter, loop, scope, lambda inner: checked(interpreter.evaluate(expr, inner)))
    value = interpreter.evaluate(expr, scope)
    if not shape.axes or not isinstance(value, list | Array):
        return [checked(value)] * shape.size
    with located(expr.span):
        return [checked(cell) for cell in _spread(value, shape)]


def _spread(value: Value, shape: Shape) -> Sequence[Value]:
    if isinstance(value, Array) and len(value.shape.axes) == len(shape.axes):
        found = [value.shape.position(cell) for cell in shape.cells()]
        if None not in found:
            return [value.at(position) for position in found if position is not None]
    items = items_of(value)
    if not any(isinstance(item, list | Array) for item in items):
        if len(items) != shape.size:
            raise Fault(f"expected {shape.size} values, but there are {len(items)}")
        return items
    if len(shape.axes) < 2 or shape.sparse is not None or len(items) != shape.lengths[0]:
        raise Fault(f"these {len(items)} rows do not fit the declared indices")
    return [cell for item in items for cell in _spread(item, Shape(shape.axes[1:]))]


def _titles(loop: tree.Loop | None, shape: Shape) -> list[str]:
    """What a table's columns may be headed for each index: its set, or its own name where sets do not tell."""
    binders = loop.binders if loop else ()
    sets = [binder.over.span.text for binder in binders]
    titles = []
    for binder, over in zip(binders, sets, strict=True):
        distinct = len(binder.names) < 2 and sets.count(over) == 1 and isinstance(binder.over, tree.Name)
        titles += [over] if distinct or not binder.names else [name.name for name in binder.names]
    return titles if len(titles) == len(shape.axes) else []


def _missing(name: tree.Name, what: str, example: str) -> ModelError:
    return ModelError(name.span, f"no value was given for {what}", f"give it with {example}, or add `= ...`")


def set_value(interpreter: BulkInterpreter, statement: tree.SetDeclaration, scope: Scope, data: Data) -> FiniteSet:
    name = statement.name.name
    columns = tuple(keyed_set(interpreter, column, scope).members for column in statement.columns or ()) or None
    if statement.value is None:
        if name not in data.names():
            raise _missing(statement.name, f"the set `{name}`", f"`--data FILE.json` or `--data {name}=FILE.csv`")
        titles = [column.span.text for column in statement.columns or ()]
        return FiniteSet((tuple(data.tuples(name, columns, titles) if columns else data.members(name)),), columns)
    found = keyed_set(interpreter, statement.value, scope, relations=True)
    if not columns:
        return found
    allowed = Shape(columns)
    for member in found.members:
        if type(member) is not tuple or len(member) != len(columns) or allowed.position(member) is None:
            raise ModelError(statement.value.span, f"{spelt(member)} is not a tuple of the sets that `{name}` relates")
    return FiniteSet(found.runs, columns)


def data_value(interpreter: BulkInterpreter, statement: tree.DataDeclaration, scope: Scope, data: Data) -> Value:
    name, loop = statement.name.name, statement.indices
    shape = shape_of(interpreter, loop, scope, limits.CELLS, "cells of data")
    if loop and reads_names(statement.type, loop.binders):
        allowed = per_cell(interpreter, loop, scope, lambda inner: keyed_set(interpreter, statement.type, inner))
        kind: Kind = "label" if any(found.kind == "label" for found in allowed) else "int"
    elif isinstance(declared := interpreter.evaluate(statement.type, scope), TypeName):
        allowed, kind = [], declared.kind
    else:
        found = keyed_set(interpreter, statement.type, scope)
        allowed, kind = [found] * shape.size, "label" if found.kind == "label" else "int"
    read = data.cells(name, shape, kind, _titles(loop, shape)) if name in data.names() else None
    if read is not None and read.given.all():
        cells: Any = read.values
    elif statement.default is not None:
        cells = known_cells(interpreter, loop, shape, statement.default, scope, kind)
        if read is not None:
            given = Array(name, shape, read.values)
            cells = [given.at(at) if read.given[at] else cell for at, cell in enumerate(cells)]
    elif read is not None:
        absent = next(cell for cell, there in zip(shape.cells(), read.given, strict=True) if not there)
        raise DataError(f"{data.place(name)}: there is no value for {cell_name(name, absent)}, and it has no default")
    elif shape.size:
        raise _missing(statement.name, f"`{name}`", "`--data FILE.json`" if loop else f"`-D {name}=...`")
    else:
        cells = []
    array = Array(f"`{name}`", shape, cells)
    for at, (cell, members) in enumerate(zip(shape.cells(), allowed, strict=False)):
        value = array.at(at)
        if value not in members.listed and (kind == "label" or value not in members.domain):
            shown = spelt_set(members.runs[0] if len(members.runs) == 1 else members.members)
            cause = f"{cell_name(name, cell)} is {spelt(value)}, which is not in {shown}"
            hint = did_you_mean(value, members.members) if kind == "label" else None
            if read is None or not read.given[at]:
                raise ModelError(statement.span, cause, hint)
            raise DataError(f"{data.place(name)}: {cause}" + (f"; {hint}" if hint else ""))
    return array if loop else array.at(0)
