"""Permutations written as a square of Booleans with one true in each row and each column."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from xcd.compiler.domain import BOOLEAN, Domain
from xcd.compiler.nodes import Node
from xcd.engines.mcmc.chain_model import ChainModel, Rows, Space, Weights
from xcd.engines.mcmc.circuit import Circuit, State
from xcd.engines.mcmc.grids import grids
from xcd.engines.mcmc.propagate import assign, decide, gain, settle, write
from xcd.engines.shared.jit import below, kernel, uniform


class _Matrix(NamedTuple):
    cells: NDArray[np.int64]
    column: NDArray[np.int64]


@kernel
def _walk(circuit: Circuit, state: State, own: _Matrix, beta: float, penalty: float, thin: int, out: Rows) -> None:
    totals, cells, column = state.totals[0], own.cells, own.column
    for row in range(len(cells)):
        for at in range(len(cells)):
            if state.cells[cells[row, at]].value:
                column[row] = at
    for draw in range(len(out)):
        for _ in range(thin):
            a, b = below(totals, len(cells)), below(totals, len(cells))
            first, last = min(a, b), max(a, b)
            # A swap is the reversal of a segment's ends alone.
            rows = range(first, last + 1, 1 if uniform(totals) < 0.1 else max(1, last - first))
            for row in rows:
                if 2 * row != first + last:
                    assign(circuit, state, cells[row, column[row]], 0.0)
                    assign(circuit, state, cells[row, column[first + last - row]], 1.0)
            settle(circuit, state)
            if decide(circuit, state, gain(totals, beta, penalty)):
                for row in rows:
                    if 2 * row < first + last:
                        column[row], column[first + last - row] = column[first + last - row], column[row]
        write(state, out[draw])


class Matching(Space):
    walk = staticmethod(_walk)

    def __init__(self, problem: ChainModel, lines: list[Node], cells: list[int]) -> None:
        narrow = problem.narrower(cells, BOOLEAN)
        wiring = problem.wiring(cells, built_in=lines, held=narrow)
        super().__init__("swaps and reversals of rows", cells, wiring, lines, not narrow)
        self._cells = np.array(cells).reshape(len(lines) // 2, -1)

    @property
    def sweep(self) -> int:
        return len(self._cells)

    def own(self, weights: Weights) -> _Matrix:
        return _Matrix(self._cells, np.zeros(len(self._cells), dtype=np.int64))

    def log_size(self) -> float:
        return math.lgamma(len(self._cells) + 1)

    def scatter(self, rows: Rows, rng: np.random.Generator) -> None:
        rows[:, self.variables] = 0
        for row in rows:
            row[self._cells[np.arange(len(self._cells)), rng.permutation(len(self._cells))]] = 1


def matchings(problem: ChainModel, taken: set[int]) -> list[Matching]:
    lines = {
        rule: sorted(items)
        for rule, (items, allowed) in problem.cardinalities.items()
        if allowed == Domain.between(1, 1) and taken.isdisjoint(items)
    }
    return [Matching(problem, rules, cells) for rules, cells in grids(lines)]
