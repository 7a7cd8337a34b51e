"""Cells and slices of arrays and lists, by known indices or by variables."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from xcd.compiler.domain import Domain
from xcd.compiler.ground import limits
from xcd.compiler.ground.arithmetic import selected
from xcd.compiler.ground.context import Context, common_kind, labels_of
from xcd.compiler.ground.faults import Fault
from xcd.compiler.ground.rationals import compact_table, exact
from xcd.compiler.ground.values import Array, Sym, Value, kind_of, known, noun, param_value, spelt, spelt_set
from xcd.compiler.nodes import Const, Lookup, Node, domain_of
from xcd.compiler.shapes import Key, Shape, cell_name
from xcd.dsl.errors import did_you_mean

_KEY_TYPES = frozenset({int, str})
_GUARD_HINT = "narrow the domain, or guard it with `if`, `->` or `and`; other constraints do not count"


def as_array(value: Value) -> Array:
    if isinstance(value, Array):
        return value
    if isinstance(value, list | tuple):
        return Array("the list", Shape((range(1, len(value) + 1),)), value)
    raise Fault(f"only an array or a list has indices, but this is {noun(value)}")


def index(context: Context, subject: Value, indices: Sequence[Value | None]) -> Value:
    """`subject[indices]`, where None leaves an axis open."""
    array = as_array(subject)
    if len(indices) == len(array.shape.axes) and _KEY_TYPES.issuperset(map(type, indices)):
        position = array.shape.position(cast("tuple[Key, ...]", tuple(indices)))
        if position is not None:
            return array.at(position)
    indices = [part for key in indices for part in (key if type(key) is tuple else (key,))]
    rank = len(array.shape.axes)
    if len(indices) > rank == 1 and not isinstance(subject, Array) and indices[0] is not None:
        return index(context, index(context, subject, indices[:1]), indices[1:])
    if len(indices) != rank:
        hint = "write `:` for an index that stays open" if len(indices) < rank else None
        raise Fault(f"{array.name} has {rank} {'index' if rank == 1 else 'indices'}, but {len(indices)} given", hint)
    for axis, key in enumerate(indices):
        if key is not None:
            _check_key(array, axis, key)
    if any(key is None for key in indices):
        return _slice(context, array, indices)
    if all(map(known, indices)):
        cell: Any = tuple(int(key) if type(key) is bool else key for key in indices)
        position = array.shape.position(cell)
        if position is None:
            raise Fault(f"{cell_name(array.name.strip('`'), cell)} does not exist: the declaration leaves it out")
        return array.at(position)
    return _by_variables(context, array, indices)


def _check_key(array: Array, axis: int, key: Value) -> None:
    members, kind = array.shape.axes[axis], kind_of(key)
    if kind in (None, "real"):
        hint = "`//` divides to an integer" if kind else None
        raise Fault(f"an index must be an integer or a label, but this is {noun(key)}", hint)
    if (known(key) and key not in array.shape.places[axis]) or not members:
        hint = did_you_mean(key, map(str, members)) if isinstance(key, str) else None
        raise Fault(f"the index {spelt(key)} is outside {_axis_name(array, axis)}", hint)
    if (kind == "label") != isinstance(members[0], str):
        raise Fault(f"the index is {noun(key)}, which is not in {_axis_name(array, axis)}")


def _axis_name(array: Array, axis: int) -> str:
    which = f"index set {axis + 1}" if len(array.shape.axes) > 1 else "the index set"
    return f"{spelt_set(array.shape.axes[axis])}, {which} of {array.name}"


def _slice(context: Context, array: Array, indices: Sequence[Value | None]) -> Array:
    shape = array.shape
    opened = [axis for axis, key in enumerate(indices) if key is None]
    kept = Shape(tuple(shape.axes[axis] for axis in opened))
    fixed = tuple(axis for axis, key in enumerate(indices) if key is not None and known(key))
    if shape.sparse is not None:
        found = _cells_by(array, fixed).get(tuple(indices[axis] for axis in fixed), [])
        kept = Shape(kept.axes, tuple(dict.fromkeys(tuple(cell[axis] for axis in opened) for cell in found)))
    elif len(opened) + len(fixed) == len(indices):
        cut = tuple(slice(None) if key is None else shape.places[axis][key] for axis, key in enumerate(indices))
        positions = _position_table(array)[cut].ravel()
        cells = array.cells[positions] if isinstance(array.cells, np.ndarray) else [array.cells[p] for p in positions]
        return Array(array.name, kept, cells, array.is_param)
    values = []
    for cell in kept.cells():
        filling = iter(cell)
        values.append(index(context, array, [next(filling) if key is None else key for key in indices]))
    return Array(array.name, kept, values)


def _cells_by(array: Array, axes: tuple[int, ...]) -> dict[tuple[Any, ...], list[tuple[Key, ...]]]:
    """A sparse array's cells, grouped by their keys on some axes."""
    if ("by", axes) not in array.memo:
        groups = array.memo["by", axes] = {}
        for cell in array.shape.cells():
            groups.setdefault(tuple(cell[axis] for axis in axes), []).append(cell)
    return array.memo["by", axes]  # type: ignore[no-any-return]


def _position_table(array: Array) -> NDArray[np.intp]:
    """The number of each cell, by its place on every axis; -1 where a sparse array has none."""
    if "positions" not in array.memo:
        shape = array.shape
        limits.check(Shape(shape.axes).size, limits.CELLS, "cells in a table")
        if shape.sparse is None:
            table = np.arange(shape.size).reshape(shape.lengths)
        else:
            table = np.full(shape.lengths, -1)
            for position, cell in enumerate(shape.sparse):
                table[tuple(places[key] for places, key in zip(shape.places, cell, strict=True))] = position
        array.memo["positions"] = table
    return np.asarray(array.memo["positions"])


def _axis_key(context: Context, array: Array, axis: int, index: Sym) -> tuple[Node, tuple[int, ...]]:
    """A narrow node that follows the index, and the place on the axis for each value within that node's bounds."""
    builder, node = context.builder, index.node
    if ("codes", axis) not in array.memo:
        codes = {context.code(member): place for place, member in enumerate(array.shape.axes[axis])}
        array.memo["codes", axis] = codes, Domain.of(codes)
    places, inside = array.memo["codes", axis]
    memo_key = ("along", axis, domain_of(node), index.labels)
    if memo_key in array.memo:
        return node, array.memo[memo_key]
    strays = Domain.of(map(context.code, index.labels)) - inside if index.labels else domain_of(node) - inside
    if strays and context.can(builder.within(node, strays)):
        raise Fault(f"the index can fall outside {_axis_name(array, axis)}", _GUARD_HINT)
    roomy = 4 * len(places) + 16
    if node.width > roomy:
        node = builder.clamped(node, inside.lo, inside.hi)
    if node.width > roomy:
        node = builder.linear((place, builder.equals(index.node, code)) for code, place in places.items())
        return builder.clamped(node, 0, len(places) - 1), tuple(range(min(node.width, len(places))))
    spare = next((place for code, place in places.items() if node.lo <= code <= node.hi), 0)
    along = tuple([places.get(code, spare) for code in range(node.lo, node.hi + 1)])
    if not strays and node is index.node:
        array.memo[memo_key] = along
    return node, along


def _by_variables(context: Context, array: Array, indices: Sequence[Value]) -> Value:
    builder = context.builder
    keys: list[Node] = []
    places: list[tuple[int, ...]] = []
    for axis, key in enumerate(indices):
        if known(key):
            places.append((array.shape.places[axis][key],))
        else:
            node, along = _axis_key(context, array, axis, key)
            places.append(along)
            if len(along) > 1:
                keys.append(node)
    origins, memo_key = [key.lo for key in keys], tuple(places)
    if memo_key not in array.memo:
        array.memo[memo_key] = _position_table(array)[np.ix_(*places)].squeeze()
    positions = array.memo[memo_key]
    if array.shape.sparse is not None and positions.min() < 0:
        if positions.max() < 0 or context.can(builder.lookup(positions < 0, keys, origins)):
            raise Fault(f"the index can reach a cell that the declaration of {array.name} leaves out", _GUARD_HINT)
        positions = np.where(positions < 0, positions.max(), positions)
    # Every use that covers the same cells shares one table.
    earlier = array.memo.get(("chosen", memo_key))
    if array.is_param:
        slots = array.memo["chosen", memo_key] = np.asarray(array.cells[positions]) if earlier is None else earlier
        return param_value(tuple(keys), slots)
    if earlier is not None:
        return Sym(builder.like(earlier.node, tuple(keys)), earlier.kind, earlier.labels)
    value = _chosen(context, array, keys, positions)
    if _is_table(array) and type(value) is Sym and isinstance(value.node, Lookup) and value.node.args == tuple(keys):
        array.memo["chosen", memo_key] = value
    return value


def _is_table(array: Array) -> bool:
    """Whether the data settles every cell."""
    if "known" not in array.memo:
        array.memo["known"] = isinstance(array.cells, np.ndarray) or all(map(known, array.cells))
    return bool(array.memo["known"])


def _lookup(context: Context, table: NDArray[Any], keys: Sequence[Node]) -> Node:
    node = context.builder.lookup(table, keys, [key.lo for key in keys])
    # A table of one value folds to a constant, which must go on as the decimal that was written.
    return context.builder.const(exact(node.value)) if isinstance(node, Const) and type(node.value) is float else node


def _chosen(context: Context, array: Array, keys: Sequence[Node], positions: NDArray[np.intp]) -> Value:
    if isinstance(array.cells, np.ndarray) and array.cells.dtype != object:
        return Sym(_lookup(context, np.asarray(array.cells[positions]), keys), kind_of(array.at(0)) or "real")
    options = [array.at(position) for position in positions.ravel().tolist()]
    if all(known(option) and kind_of(option) for option in options):
        kind = common_kind(options, "the values that a variable chooses between")
        cells = [option if kind_of(option) == "real" else int(context.code(option)) for option in options]
        table = compact_table(cells).reshape(positions.shape)
        return Sym(_lookup(context, table, keys), kind, labels_of(options))
    for key in reversed(keys):
        options = [selected(context, key, options[at : at + key.width]) for at in range(0, len(options), key.width)]
    return options[0]
