"""The Jacobson-Matthews chain on Latin squares."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from xcd.compiler import nodes as n
from xcd.compiler.domain import Domain
from xcd.compiler.globals.alldifferent import AllDifferent
from xcd.engines.mcmc.chain_model import ChainModel, Move, Rows, Weights
from xcd.engines.mcmc.circuit import Circuit, State
from xcd.engines.mcmc.grids import grids
from xcd.engines.mcmc.propagate import assign, decide, gain, settle, write
from xcd.engines.shared.jit import below, helper, inlined, kernel, uniform


class _Square(NamedTuple):
    variables: NDArray[np.int64]
    values: NDArray[np.float64]
    # `cube[row, column, symbol]` sums to 1 along every line; an improper square has one entry of -1.
    cube: NDArray[np.int8]
    # The cells that an excursion has touched, and for each cell whether it is among them.
    touched: NDArray[np.int64]
    listed: NDArray[np.int8]


@inlined
def _one_of(line: Any, skip: int) -> int:
    """The place of a line's first 1, or with `skip` its second."""
    at = 0
    while line[at] != 1 or skip:
        skip -= line[at] == 1
        at += 1
    return at


@helper
def _excursion(square: _Square, totals: Any) -> int:
    """Move the cube from a proper square to the next proper one, and return how many cells that touched."""
    cube, size = square.cube, len(square.values)
    row, column = below(totals, size), below(totals, size)
    symbol = (_one_of(cube[row, column], 0) + 1 + below(totals, size - 1)) % size
    count, choices = 0, 1
    while True:
        other_row = _one_of(cube[:, column, symbol], below(totals, choices))
        other_column = _one_of(cube[row, :, symbol], below(totals, choices))
        other_symbol = _one_of(cube[row, column], below(totals, choices))
        for r in row, other_row:
            for c in column, other_column:
                sign = 1 if (r == row) == (c == column) else -1
                cube[r, c, symbol] += sign
                cube[r, c, other_symbol] -= sign
                if not square.listed[r * size + c]:
                    square.listed[r * size + c], square.touched[count] = 1, r * size + c
                    count += 1
        totals.work += 4 + size // 4
        row, column, symbol, choices = other_row, other_column, other_symbol, 2
        if cube[row, column, symbol] >= 0:
            return count


@inlined
def _read(square: _Square, state: State, cell: int) -> None:
    size = len(square.values)
    for symbol in range(size):
        square.cube[cell // size, cell % size, symbol] = (
            square.values[symbol] == state.cells[square.variables[cell]].value
        )


@kernel
def _walk(circuit: Circuit, state: State, square: _Square, beta: float, penalty: float, thin: int, out: Rows) -> None:
    totals, size = state.totals[0], len(square.values)
    for cell in range(size * size):
        _read(square, state, cell)
    for draw in range(len(out)):
        for _ in range(thin):
            # A step is a whole excursion: that is symmetric, where the first proper square after t moves is not.
            count = 0 if uniform(totals) < 0.1 else _excursion(square, totals)
            for at in range(count):
                cell = square.touched[at]
                square.listed[cell] = 0
                symbol = _one_of(square.cube[cell // size, cell % size], 0)
                assign(circuit, state, square.variables[cell], square.values[symbol])
            settle(circuit, state)
            if not decide(circuit, state, gain(totals, beta, penalty)):
                for at in range(count):
                    _read(square, state, square.touched[at])
        write(state, out[draw])


class LatinSquare(Move):
    walk = staticmethod(_walk)

    def __init__(self, problem: ChainModel, lines: list[n.Node], cells: list[int], values: Domain) -> None:
        narrow = problem.narrower(cells, values)
        wiring = problem.wiring(cells, built_in=lines, held=narrow)
        super().__init__("Jacobson-Matthews moves", cells, wiring, lines, not narrow)
        self._values = values.values().astype(np.float64)

    def own(self, weights: Weights) -> _Square:
        size = len(self._values)
        cube, listed = np.zeros((size,) * 3, dtype=np.int8), np.zeros(size * size, dtype=np.int8)
        return _Square(np.array(self.variables), self._values, cube, np.zeros(size * size, dtype=np.int64), listed)

    def scatter(self, rows: Rows, rng: np.random.Generator) -> None:
        """Overwrite the square in each row with a cyclic one whose rows, columns and symbols are shuffled."""
        size = len(self._values)
        for row in rows:
            cyclic = (rng.permutation(size)[:, None] + rng.permutation(size)) % size
            row[self.variables] = rng.permutation(self._values)[cyclic].ravel()


def latin_squares(problem: ChainModel) -> list[LatinSquare]:
    """A move for each grid of variables over n values whose n rows and n columns are all `alldifferent`."""
    variables = problem.model.variables

    def values(cells: list[int]) -> Domain:
        return Domain.union(part for cell in cells for part in variables[cell].domain.intervals)

    lines: dict[n.Node, list[int]] = {
        rule: problem.scope[rule]
        for rule in problem.rules
        if isinstance(rule, AllDifferent) and all(isinstance(arg, n.Var) for arg in rule.args)
    }
    found = grids({rule: cells for rule, cells in lines.items() if values(cells).size == len(cells)})
    squares = [(rules, cells, values(cells)) for rules, cells in found]
    return [LatinSquare(problem, *square) for square in squares if square[2].size ** 2 == len(square[1])]
