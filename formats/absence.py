"""Cells that can be absent: which are, in whole assignments and in examples."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from xcd.compiler.evaluate import Assignments, evaluate
from xcd.compiler.model import Block, GroundModel
from xcd.compiler.nodes import Node, Var, filler_of, support
from xcd.compiler.shapes import Key
from xcd.dsl.errors import DataError

Mask = NDArray[np.bool_]


def absent_cells(block: Block, rows: Assignments) -> Mask:
    """A row for each assignment, and a column for each cell."""
    if not block.present:
        return np.zeros((len(rows), len(block.nodes)), dtype=bool)
    return np.asarray(np.stack(evaluate(block.present, rows), axis=1) == 0)


def cut_to_length(block: Block, nested: Sequence[Any], rows: Assignments) -> list[Any]:
    """A block's nested lists or objects for each assignment, without the indices past an end that variables decide."""
    columns = [column.tolist() for column in evaluate(list(block.ends.values()), rows)]
    cut = []
    for branch, values in zip(nested, zip(*columns, strict=True), strict=True):
        cut.append(_cut(block, branch, (), dict(zip(block.ends, values, strict=True))))
    return cut


def _cut(block: Block, branch: Any, cell: tuple[Key, ...], ends: dict[tuple[Key, ...], int]) -> Any:
    axes, end = block.shape.axes, ends.get(cell)
    keys: Sequence[Any] = list(branch) if isinstance(branch, dict) else axes[len(cell)]
    if end is not None:
        keys = range(keys.start, min(keys.stop, end + 1)) if isinstance(keys, range) else [k for k in keys if k <= end]
    is_last = len(cell) + 1 == len(axes)
    if isinstance(branch, dict):
        return {key: branch[key] if is_last else _cut(block, branch[key], (*cell, key), ends) for key in keys}
    if is_last:
        return branch[: len(keys)]
    return [_cut(block, below, (*cell, key), ends) for key, below in zip(keys, branch, strict=False)]


def settle_absence(
    block: Block, rows: Assignments, observed: Mask, left_off: Mask, place: Callable[[int, int], str]
) -> None:
    """Marks as observed each cell of a block that the observed variables show to be absent.

    `left_off` are the cells past the end of a list as it was written. `place` names an example's cell.
    """
    columns = [cast(Var, node).index for node in block.nodes]
    decided = np.stack([_is_decided(present, observed) for present in block.present], axis=1)
    absent = absent_cells(block, rows)
    for example, cell in np.argwhere(decided & absent & observed[:, columns])[:1].tolist():
        raise DataError(f"{place(example, cell)} has a value, but the other variables make this cell absent")
    for example, cell in np.argwhere(decided & ~absent & left_off)[:1].tolist():
        cause = "is there, but the list ends before it; write null for a value that is not known"
        raise DataError(f"{place(example, cell)} {cause}")
    fillers: Assignments = np.array([filler_of(node) for node in block.nodes], dtype=rows.dtype)
    rows[:, columns] = np.where(decided & absent, fillers, rows[:, columns])
    observed[:, columns] |= decided & absent


def implied_presence(model: GroundModel, seen: Mask) -> list[Node]:
    """What an example says of its unobserved variables: that each cell with a value is there."""
    implied = []
    for block in model.declared.values() if not seen.all() else ():
        for node, present in zip(block.nodes, block.present, strict=False):
            if seen[cast(Var, node).index] and not _is_decided(present, seen[None, :])[0]:
                implied.append(present)
    return implied


def _is_decided(present: Node, observed: Mask) -> Mask:
    return np.asarray(observed[:, [variable.index for variable in support([present])]].all(axis=1))
