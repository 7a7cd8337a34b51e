"""A model's score in whole units, for solvers that take no reals. Rounding is always upwards."""

from __future__ import annotations

import math
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

from xcd.compiler import nodes as n
from xcd.compiler.build import Builder
from xcd.compiler.domain import integer_dtype
from xcd.compiler.model import GroundModel, Theta
from xcd.compiler.nodes import Node
from xcd.dsl.errors import Unsupported

_LARGEST_TABLE = 4096


@dataclass(frozen=True)
class Addend:
    """`table[keys] * value`, where no `value` stands for 1."""

    keys: tuple[Node, ...]
    table: NDArray[np.float64]
    value: Node | None = None


def addends(model: GroundModel, theta: Theta) -> tuple[list[Addend], float]:
    """The score as few addends, since each is rounded by itself, and a constant. Every plain table starts at 0."""
    tables: list[tuple[tuple[Node, ...], NDArray[np.float64]]] = []
    wide: list[Addend] = []
    for term in model.terms:
        weights, value = term.weights(theta), term.value
        if not weights.any():
            continue
        if value.real:
            cause = "a `logdet`" if any(isinstance(p, n.LogDet) for p in n.walk([value])) else "a real function"
            raise Unsupported(f"the factor {term.origin} holds {cause} of too many values to be written as constraints")
        if value.lo == value.hi:
            tables.append((term.keys, np.asarray(weights * float(value.lo))))
        elif value.width <= 2 or weights.size * value.width <= _LARGEST_TABLE:
            values = np.array([float(number) for number in range(value.lo, value.hi + 1)])
            tables.append(((*term.keys, value), np.multiply.outer(weights, values)))
        else:
            wide.append(Addend(term.keys, weights, value))
    merged = _merged(tables)
    constant = math.fsum(float(table.flat[0]) for _, table in merged)
    return [Addend(keys, table - table.flat[0]) for keys, table in merged if np.ptp(table)] + wide, constant


def _merged(
    tables: list[tuple[tuple[Node, ...], NDArray[np.float64]]],
) -> list[tuple[tuple[Node, ...], NDArray[np.float64]]]:
    """The same sum, with each table added into one that reads all of its keys."""
    kept: dict[int, tuple[tuple[Node, ...], NDArray[np.float64]]] = {}
    readers: dict[Node, list[int]] = {}
    for at in sorted(range(len(tables)), key=lambda at: -len(tables[at][0])):
        keys, table = tables[at]
        hosts = min((readers.get(key, []) for key in keys), key=len, default=[])
        host = next((host for host in hosts if set(keys) <= set(kept[host][0])), None)
        if host is None:
            kept[at] = keys, table
            for key in keys:
                readers.setdefault(key, []).append(at)
        else:
            host_keys, host_table = kept[host]
            grid = np.indices(host_table.shape, sparse=True)
            kept[host] = host_keys, host_table + table[tuple(grid[host_keys.index(key)] for key in keys)]
    return [kept[at] for at in sorted(kept)]


def rounded_up(builder: Builder, addend: Addend, unit: float) -> Node:
    """An integer that is at least the addend over `unit`, and less than 2 above it."""
    origins = [key.lo for key in addend.keys]
    if addend.value is None:
        return builder.lookup(
            _integers([math.ceil(x) for x in (addend.table / unit).flat], addend), addend.keys, origins
        )
    # Fixed-point slopes, fine enough that their error over the value's whole range is under half a unit.
    reach = max(-addend.value.lo, addend.value.hi)
    scale = 1 << int(2 * reach).bit_length()
    slopes = _integers([round(Fraction(x) * scale / Fraction(unit)) for x in addend.table.ravel().tolist()], addend)
    scaled = builder.product(builder.lookup(slopes, addend.keys, origins), addend.value)
    return builder.floor_division(builder.linear([(1, scaled)], reach + scale - 1), builder.const(scale))


def _integers(entries: list[int], addend: Addend) -> NDArray[np.int64]:
    return np.array(entries, dtype=integer_dtype(min(entries), max(entries))).reshape(addend.table.shape)
