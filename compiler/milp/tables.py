"""Indicators for the cells of a table, tied to its axes by marginal-consistency rows."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from xcd.compiler.milp.gates import weighted
from xcd.compiler.milp.linear import ZERO, Linear, total
from xcd.compiler.milp.program import Program
from xcd.compiler.nodes import Node
from xcd.dsl.errors import Unsupported

# The indicator of each position that an axis can take; exactly one holds.
Choice = dict[int, Linear]
Joint = dict[tuple[int, ...], Linear]

LARGEST_TABLE = 1 << 20


def check_size(cells: int, label: str) -> None:
    if cells > LARGEST_TABLE:
        raise Unsupported(f"`{label}` needs a table of {cells:,} cells, and a MILP takes at most {LARGEST_TABLE:,}")


def joint(program: Program, axes: Sequence[Choice], cells: Sequence[tuple[int, ...]] | None = None) -> Joint:
    """Requires the axes to point at one of `cells` (by default, any), and gives each one's indicator."""
    if cells is None:
        if len(axes) == 1:
            return {(position,): indicator for position, indicator in axes[0].items()}
        check_size(math.prod(map(len, axes)), program.label)
        cells = list(itertools.product(*axes))
    if not axes:
        return dict(zip(cells, program.exactly_one(["_cell"]), strict=True))
    indicators = {cell: program.column("_cell", integer=False) for cell in cells}
    for at, axis in enumerate(axes):
        slices: dict[int, list[Linear]] = {position: [] for position in axis}
        for cell, indicator in indicators.items():
            slices[cell[at]].append(indicator)
        # The first axis makes the cells sum to 1, so one row of each other axis follows from the rest.
        for position in list(axis)[1 if at else 0 :]:
            program.equal(total(slices[position]), axis[position])
    return indicators


class Overlaps:
    """Makes tables that share two or more keys agree on those keys' joint values, which tightens the relaxation."""

    def __init__(self, program: Program) -> None:
        self._program = program
        self._latest: dict[frozenset[Node], tuple[Sequence[Node], Joint]] = {}

    def add(self, keys: Sequence[Node], cells: Joint) -> None:
        pairs = [frozenset(pair) for pair in itertools.combinations(dict.fromkeys(keys), 2)]
        neighbours = {id(table): table for pair in pairs if (table := self._latest.get(pair))}
        for other_keys, other_cells in neighbours.values():
            shared = [key for key in keys if key in other_keys]
            mine, theirs = _slices(keys, cells, shared), _slices(other_keys, other_cells, shared)
            for position in mine | theirs:
                self._program.equal(total(mine.get(position, ())), total(theirs.get(position, ())))
        self._latest |= dict.fromkeys(pairs, (keys, cells))


def _slices(keys: Sequence[Node], cells: Joint, shared: Sequence[Node]) -> dict[tuple[int, ...], list[Linear]]:
    axes = [keys.index(key) for key in shared]
    slices: dict[tuple[int, ...], list[Linear]] = {}
    for cell, indicator in cells.items():
        slices.setdefault(tuple(cell[axis] for axis in axes), []).append(indicator)
    return slices


def require_allowed(
    program: Program, axes: Sequence[Choice], allowed: NDArray[np.bool_], escaped: Linear = ZERO
) -> None:
    """Requires an allowed cell, unless `escaped` is positive. `allowed` has a place for each position on the axes.

    It lists the allowed cells, or has a row for each line that holds others, whichever is shorter.
    """
    lines = np.argwhere(~allowed.all(axis=-1))
    listed = len(axes) > 1 and not escaped.hi and allowed.sum() < len(lines)
    check_size(int(allowed.sum()) if listed else len(lines), program.label)
    if listed:
        positions = [list(axis) for axis in axes]
        cells = [tuple(axis[at] for axis, at in zip(positions, cell, strict=True)) for cell in np.argwhere(allowed)]
        joint(program, axes, cells)
        return
    indicators = [list(axis.values()) for axis in axes]
    for line in lines:
        elsewhere = [1 - axis[at] for axis, at in zip(indicators, line, strict=False)]
        ends_well = weighted(indicators[-1], allowed[tuple(line)].astype(int).tolist())
        program.at_least(total([*elsewhere, ends_well, escaped]), 1)
