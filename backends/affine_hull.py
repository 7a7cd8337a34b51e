"""Guessing more of a cell's solutions from those that a solver has found.

A cell is an affine subspace, so the XOR of three of its points lies in it too. Checking thousands of such points
with the evaluator costs less than one call to a solver, which is then left to find the rest and prove the list whole.
"""

from __future__ import annotations

import numpy as np

from xcd.compiler.evaluate import Assignments
from xcd.compiler.model import GroundModel

_MOST_GUESSES = 1 << 12
_MOST_ENTRIES = 1 << 17


class AffineHull:
    """The affine hull over GF(2) of the rows found so far, each variable counted from its least value."""

    def __init__(self, model: GroundModel) -> None:
        self._lows: Assignments = np.array([variable.lo for variable in model.variables], dtype=model.dtype)
        self._first: Assignments | None = None
        self._steps: Assignments = np.zeros((1, len(self._lows)), dtype=model.dtype)

    def extend(self, row: Assignments) -> Assignments:
        """Adds a row, and gives the hull's new points: the row first. Any of them may be invalid."""
        codes = self._steps ^ (row - self._lows)
        if self._first is None:
            self._first = codes[0]
        elif len(codes) < _MOST_GUESSES and codes.size < _MOST_ENTRIES:
            self._steps = np.concatenate([self._steps, codes ^ self._first])
        return np.asarray(codes + self._lows)
