"""What fills one hole of a cut body at each step, and which steps are alike there."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from xcd.compiler.ground.bulk.columns import Column, Integers, Mask, remembered
from xcd.compiler.ground.values import Array, Sym, Value, VariableCells
from xcd.compiler.nodes import Node, Var

Nodes = NDArray[np.object_]


@dataclass(frozen=True)
class Hole:
    """Steps of one class differ here only in their node, such as a variable, or in their param's slot.

    `value` gives a step's value, with a stand-in for its node if it has one. `ids` tell nodes apart; 0 is for none.
    """

    classes: Integers
    failed: Mask
    value: Callable[[int, Node | None], Value]
    nodes: Nodes | None = None
    ids: Integers | None = None
    slots: Integers | None = None


class Variables(NamedTuple):
    """For each cell of a pool: its variable or None, that one's `id` or 0, and the first cell that is like it."""

    nodes: Nodes
    ids: Integers
    classes: Integers


def hole_of(column: Column) -> Hole:
    pool, codes = column.pool, column.codes

    def value(row: int, stand_in: Node | None) -> Value:
        found = column.at(row)
        return found if stand_in is None else Sym(stand_in, found.kind, found.labels)

    if pool is not None and pool.is_param:
        return Hole(np.zeros_like(codes), column.failed, value, slots=pool.cells[codes])
    variables = variables_in(pool)
    if variables is None:
        return Hole(codes, column.failed, value)
    ids = np.where(column.failed, 0, variables.ids[codes])
    return Hole(variables.classes[codes], column.failed, value, variables.nodes[codes], ids)


def variables_in(pool: Array | None) -> Variables | None:
    if pool is None or isinstance(pool.cells, np.ndarray):
        return None
    return remembered(pool, "variables", lambda: _variables(pool))


def _variables(pool: Array) -> Variables | None:
    if isinstance(pool.cells, VariableCells):
        alike = pool.cells.variables
        return Variables(object_array(alike), np.fromiter(map(id, alike), np.int64), np.zeros(len(alike), np.int8))
    nodes: list[Var | None] = [
        cell.node if type(cell) is Sym and type(cell.node) is Var else None for cell in pool.cells
    ]
    if not any(nodes):
        return None
    first: dict[Any, int] = {}
    classes = [
        first.setdefault((node.domain.intervals, cell.kind, cell.labels), at) if node else at
        for at, (cell, node) in enumerate(zip(pool.cells, nodes, strict=True))
    ]
    return Variables(object_array(nodes), np.array([id(node) if node else 0 for node in nodes]), np.array(classes))


def object_array(nodes: Sequence[Any]) -> Nodes:
    return np.fromiter(nodes, dtype=object, count=len(nodes))
