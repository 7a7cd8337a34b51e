"""Broadcasting and summing over many short axes, at the speed of long ones.

NumPy's inner loop runs over the last axes on which all operands agree. With axes of length 2 that can be 2 cells, so
the last axes are treated as one block that an operand has either whole or not at all.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

Table = NDArray[Any]
Shape = tuple[int, ...]

_SMALL = 4096
_PRODUCT_BLOCK = 512
_SUM_BLOCK = 32


def combine(operation: Callable[[Table, Table], Table], a: Table, b: Table) -> Table:
    """`operation(a, b)` on tables with the same number of axes."""
    if a.size * b.size <= _SMALL:
        return operation(a, b)
    shape = tuple(map(max, a.shape, b.shape))
    cut = _block_start(shape, _PRODUCT_BLOCK)
    if cut == 0 or math.prod(shape) <= _SMALL:
        return operation(a, b)
    return np.asarray(operation(_blocked(a, shape, cut), _blocked(b, shape, cut)).reshape(shape))


def collapse(table: Table, shape: Shape) -> Table:
    """Sum over the axes that have length 1 in `shape`."""
    if table.shape == shape:
        return table
    if table.size <= _SMALL:
        return np.asarray(
            table.sum(axis=tuple([axis for axis, length in enumerate(shape) if length == 1]), keepdims=True)
        )
    cut = _block_start(table.shape, _SUM_BLOCK)
    block = table.shape[cut:]
    outer = 1
    runs = [(have, want) for have, want in zip(table.shape[:cut], shape[:cut], strict=True) if have > 1]
    for summed, run in itertools.groupby(runs, key=lambda pair: pair[1] == 1):
        length = math.prod([have for have, _ in run])
        if summed:
            table = table.reshape(outer, length, -1).sum(axis=1)
        else:
            outer *= length
    if block != shape[cut:]:
        if math.prod(block) > 8 * _SUM_BLOCK:
            axes = tuple([1 + axis for axis, length in enumerate(shape[cut:]) if length == 1])
            table = table.reshape(outer, *block).sum(axis=axes)
        else:
            table = table.reshape(outer, -1) @ np.eye(math.prod(shape[cut:]))[_sources(shape[cut:], block)]
    return table.reshape(shape)


def _block_start(shape: Shape, cells: int) -> int:
    cut, size = len(shape), 1
    while cut and size < cells:
        cut -= 1
        size *= shape[cut]
    return cut


def _blocked(table: Table, shape: Shape, cut: int) -> Table:
    own, block = table.shape[cut:], shape[cut:]
    flat = table.reshape(*table.shape[:cut], -1)
    if own == block or flat.shape[-1] == 1:
        return flat
    if math.prod(block) > 8 * _PRODUCT_BLOCK:
        return np.broadcast_to(table, table.shape[:cut] + block).reshape(*table.shape[:cut], -1)
    return np.take(flat, _sources(own, block), axis=-1, mode="clip")


@lru_cache(maxsize=1024)
def _sources(own: Shape, block: Shape) -> NDArray[np.intp]:
    """For each cell of `block`, the cell of a table of shape `own` that broadcasts to it."""
    return np.broadcast_to(np.arange(math.prod(own)).reshape(own), block).ravel()
