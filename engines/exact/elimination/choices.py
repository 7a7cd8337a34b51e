"""Drawing from many small distributions at once."""

from __future__ import annotations

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from xcd.compiler.tables.axes import Table

# A guide table has a slot for each value of a random byte.
SLOTS = 256


class Choices:
    """Each row of `weights` is a distribution over places. A row of zeros must never be asked for.

    With `guided`, a random byte settles most draws by one look-up. That pays once a row is asked for many times.
    """

    def __init__(self, weights: Table, guided: bool) -> None:
        self._length = weights.shape[1]
        self._cumulative = np.cumsum(weights, axis=1)
        self._guide = self._guide_table() if guided else None

    def draw(self, rows: NDArray[np.intp], random: Generator) -> Table:
        """A place from each of these rows."""
        if self._guide is None:
            return self._search(rows, 1 - random.random(len(rows)))
        slots = np.frombuffer(random.bytes(len(rows)), dtype=np.uint8)
        cells = rows * SLOTS
        cells += slots
        places = self._guide.take(cells)
        unsettled = np.flatnonzero(places == self._length)
        shares = (slots[unsettled] + (1 - random.random(len(unsettled)))) / SLOTS
        places[unsettled] = self._search(rows[unsettled], shares)
        return places

    def _search(self, rows: NDArray[np.intp], shares: Table) -> Table:
        """The first places that reach these shares of their rows. No share is zero, so no such place weighs zero."""
        cumulative, length = self._cumulative.ravel(), self._length
        first = rows * length
        target = shares * cumulative.take(first + (length - 1))
        places = np.zeros(len(rows), dtype=np.intp)
        for power in reversed(range((length - 1).bit_length())):
            probe = np.minimum(places + ((1 << power) - 1), length - 1)
            places += (cumulative.take(first + probe) < target) << power
        return places

    def _guide_table(self) -> Table:
        """The place that all of a slot falls in, or the rows' length where it falls in several."""
        totals = self._cumulative[:, -1:]
        ends = self._cumulative / np.where(totals > 0, totals, 1.0) * SLOTS
        ends[:, -1] = SLOTS
        # Each place has the slots that it touches first, and of those the last may be shared with the next places.
        slots = np.ceil(ends).astype(np.intp)
        places = np.arange(self._length, dtype=np.min_scalar_type(self._length))
        guide = np.repeat(np.tile(places, len(ends)), np.diff(slots, axis=1, prepend=0).ravel())
        rows, shared = np.nonzero(slots != ends)
        guide[rows * SLOTS + slots[rows, shared] - 1] = self._length
        return guide
