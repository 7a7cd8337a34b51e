"""How much work an exact method may do, in its own units, so that giving up never hangs on the clock."""

from __future__ import annotations

from dataclasses import dataclass

# What one core does in a second, roughly.
_CELLS, _EDGES, _STEPS, _ROWS = 2.5e8, 4e6, 1e6, 2e5


@dataclass(frozen=True)
class Effort:
    """With `total_only`, nothing but a count will be asked, which needs less memory."""

    seconds: float = 12.0
    total_only: bool = False

    @staticmethod
    def of_cells(cells: float) -> Effort:
        return Effort(cells / _CELLS)

    @property
    def cells(self) -> float:
        return self.seconds * _CELLS

    @property
    def edges(self) -> int:
        return int(self.seconds * _EDGES)

    @property
    def steps(self) -> float:
        return self.seconds * _STEPS

    @property
    def rows(self) -> int:
        return int(self.seconds * _ROWS)


USUAL = Effort()
