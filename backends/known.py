"""The solutions that an oracle has come upon, which are tested against each new hash before a solver is called."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from xcd.backends.protocol import Parities
from xcd.compiler.evaluate import Assignments, Evaluator
from xcd.compiler.model import GroundModel
from xcd.compiler.nodes import Node

# Solutions by the truths of their bits.
Members = dict[tuple[int, ...], Assignments]

# Beyond this many, a cell is too unlikely to hold one of them again.
_MOST_KNOWN, _MOST_ENTRIES = 1 << 12, 1 << 20
_GUESSED_ENTRIES = 1 << 15


class KnownSolutions:
    """`whole` says that it is proven that there are no others."""

    def __init__(self, model: GroundModel, bits: Sequence[Node]) -> None:
        self._model, self._width, self._evaluate_bits = model, len(bits), Evaluator(bits)
        self._room = min(_MOST_KNOWN, _MOST_ENTRIES // (len(model.variables) + len(bits) + 1))
        self._lows: Assignments = np.array([variable.lo for variable in model.variables], dtype=model.dtype)
        self._rows: Assignments = np.zeros((0, len(model.variables)), dtype=model.dtype)
        self._truths = np.zeros((0, len(bits)), dtype=np.int64)
        self._seen: set[tuple[int, ...]] = set()
        self._random = np.random.default_rng(0)
        self._met_again = 0
        self.whole = False

    def in_cell(self, parities: Parities) -> Members:
        return _inside(self._rows, self._truths, parities)

    def meet(self, rows: Assignments, parities: Parities) -> Members:
        """Those of the rows that are solutions in the cell. Solutions outside it are remembered too."""
        rows = rows[self._model.valid(rows)]
        truths = np.array(self._evaluate_bits(rows), dtype=np.int64).reshape(self._width, len(rows)).T
        if len(self._rows) < self._room:
            places = {key: at for at, key in enumerate(map(tuple, truths.tolist())) if key not in self._seen}
            new = list(places.values())
            self._seen.update(places)
            self._rows = np.concatenate([self._rows, rows[new]])
            self._truths = np.concatenate([self._truths, truths[new]])
            if new:
                self._met_again = 0
        return _inside(rows, truths, parities)

    def guess(self, parities: Parities) -> Members:
        """Tries XORs of three known solutions for as long as that finds new ones, as it does in a set with symmetries.

        A batch costs a small part of a solver's call. Gives the solutions that it met in the cell.
        """
        found, before = Members(), 2
        while before < len(self._rows) < self._room:
            before = len(self._rows)
            picks = self._random.integers(before, size=(3, _GUESSED_ENTRIES // (len(self._lows) + 1)))
            found |= self.meet(np.bitwise_xor.reduce(self._rows[picks] - self._lows) + self._lows, parities)
        return found

    def seem_whole(self, members: int) -> bool:
        """Given a cell's known members: whether so many came in a row that one search may prove that all are known."""
        if self.whole or len(self._rows) >= self._room:
            return False
        if 2 * self._met_again > len(self._rows):
            self._met_again = 0
            return True
        self._met_again += members
        return False


def _inside(rows: Assignments, truths: NDArray[np.int64], parities: Parities) -> Members:
    inside = (truths @ parities.matrix.T % 2 == parities.odd).all(axis=1)
    return dict(zip(map(tuple, truths[inside].tolist()), rows[inside], strict=True))
