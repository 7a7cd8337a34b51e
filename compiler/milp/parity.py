"""Parity rows. Every column but a flow is whole in a solution, so expressions can be reduced modulo 2."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from xcd.compiler.milp import gates
from xcd.compiler.milp.linear import Linear
from xcd.compiler.milp.program import UNIT, Program


def _mask(terms: dict[int, int], constant: int) -> int:
    """The columns with odd coefficients, as the bits of an integer. The unit column stands for the constant."""
    return sum(1 << column for column, scale in terms.items() if scale & 1) ^ (constant & 1) << UNIT


def _reduced(masks: Iterable[int]) -> list[int]:
    """The same equations over GF(2) in reduced row echelon form."""
    rows: list[int] = []
    for mask in masks:
        for row in rows:
            mask = min(mask, mask ^ row)
        if mask:
            rows = [*(min(row, row ^ mask) for row in rows), mask]
    return rows


class Equations:
    """A program's equality rows on integer columns, modulo 2."""

    def __init__(self, program: Program) -> None:
        self._by_pivot: dict[int, int] = {}
        for row in program.rows:
            if row.lo is None or row.lo != row.hi or not all(program.columns[at].integer for at in row.terms):
                continue
            if rest := self._rest(_mask(row.terms, row.lo)):
                self._by_pivot[rest.bit_length()] = rest

    def _rest(self, mask: int) -> int:
        while mask.bit_length() in self._by_pivot:
            mask ^= self._by_pivot[mask.bit_length()]
        return mask

    def prove_even(self, value: Linear) -> bool:
        return not self._rest(_mask(value.terms, value.constant))


def add_parities(program: Program, bits: Sequence[Linear], matrix: NDArray[np.bool_], odd: NDArray[np.bool_]) -> None:
    """Requires `matrix @ bits == odd` over GF(2). Row reduction keeps the cell and shortens the rows."""
    program.label = "_parity"
    masks = [_mask(bit.terms, bit.constant) for bit in bits]
    rows = (
        sum(2 << at for at in np.flatnonzero(row).tolist()) | int(side) for row, side in zip(matrix, odd, strict=True)
    )
    for row in _reduced(rows):
        mask = (row & 1) << UNIT
        for at in _members(row >> 1):
            mask ^= masks[at]
        columns = [program.expression({at: 1}) for at in _members(mask) if at != UNIT]
        side = mask >> UNIT & 1
        if all(column.lo >= 0 and column.hi <= 1 for column in columns):
            gates.require_xor(program, columns, bool(side))
        else:
            gates.require_even(program, program.expression({at: 1 for at in _members(mask) if at != UNIT}, side))


def _members(mask: int) -> list[int]:
    return [at for at, digit in enumerate(reversed(f"{mask:b}")) if digit == "1"]
