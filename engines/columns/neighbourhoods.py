"""Regions around a solution that are small enough to search."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from xcd.engines.columns.cells import Cells, Indices, Mask

_FIRST_SHARE, _GROWTH = 0.3, 1.12


class Neighbourhoods:
    """They free some of the parts, or a stretch of every part, by turns. Their sizes follow how hard they prove."""

    def __init__(self, cells: Cells, groups: Sequence[list[int]], rng: np.random.Generator) -> None:
        self._cells, self._rng, self._parts = cells, rng, len(groups)
        self._part = np.empty(len(cells.starts) - 1, dtype=np.intp)
        self._place = np.empty(len(self._part))
        for at, members in enumerate(groups):
            self._part[members], self._place[members] = at, np.arange(len(members)) / len(members)
        self._shares, self._kind = [_FIRST_SHARE, _FIRST_SHARE], 0

    def around(self, taken: Indices) -> Mask:
        """The cells of the next region."""
        self._kind = 1 - self._kind
        share = self._shares[self._kind]
        if self._kind:
            free = self._rng.permutation(self._parts)[self._part] < max(share * self._parts, 2)
        else:
            free = (self._place - self._rng.random()) % 1 < share
        allowed = np.append(free[self._cells.variable], True)
        allowed[taken] = True
        return allowed

    def ended(self, exhausted: bool) -> None:
        self._shares[self._kind] = min(self._shares[self._kind] * (_GROWTH if exhausted else 1 / _GROWTH), 1.0)
