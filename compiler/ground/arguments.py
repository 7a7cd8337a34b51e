"""Reading the arguments of built-in functions."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from xcd.compiler.build import TRUE
from xcd.compiler.ground.context import Context
from xcd.compiler.ground.faults import Fault
from xcd.compiler.ground.indexing import index
from xcd.compiler.ground.presence import can_vary, entries, flattened_entries
from xcd.compiler.ground.values import Array, FiniteSet, Value, flattened, items_of, noun
from xcd.compiler.nodes import Node


def gathered(arguments: Sequence[Value]) -> list[Value]:
    """The items of one collection, or the arguments themselves."""
    return list(flattened(items_of(arguments[0]) if len(arguments) == 1 else arguments))


def gathered_entries(context: Context, arguments: Sequence[Value]) -> list[Value]:
    """As `gathered`, with an `Entry` for each item that can be absent."""
    if not (len(arguments) == 1 and can_vary(arguments[0])):
        with suppress(Fault):
            return gathered(arguments)
    found = entries(context, arguments[0] if len(arguments) == 1 else list(arguments))
    return [entry.value if entry.present is TRUE else entry for entry in flattened_entries(context, found)]


def known_integer(value: Value, role: str) -> int:
    if type(value) is not int:
        raise Fault(f"{role} must be an integer known from the data, but it is {noun(value)}")
    return value


def length(value: Value) -> int:
    if isinstance(value, FiniteSet):
        return value.size
    return value.shape.size if isinstance(value, Array) else len(items_of(value))


def picks_by_key(context: Context, picks: Value, keys: Sequence[Any]) -> list[Node]:
    """A truth value for each key: by key from an array that has those keys, else in order."""
    if isinstance(picks, Array) and set(picks.shape.cells()) >= {k if type(k) is tuple else (k,) for k in keys}:
        values = [index(context, picks, [key]) for key in keys]
    else:
        values = list(items_of(picks))
    if len(values) != len(keys) or length(picks) != len(keys):
        raise Fault(f"expected {len(keys)} truth values to pick with, but there are {length(picks)}")
    return [context.truth(value) for value in values]
