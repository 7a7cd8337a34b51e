"""The branches that a search has still to settle."""

from __future__ import annotations

import heapq
import math
from dataclasses import dataclass

from xcd.engines.columns.cells import Mask, Reals


@dataclass(eq=False)
class Branch:
    """The solutions that take only `allowed` cells. None scores above `bound`, as the `prices` show."""

    allowed: Mask
    bound: float
    prices: Reals


class Tree:
    """A dive follows the first half of each branch. The next starts from the branch of the highest bound."""

    def __init__(self, root: Branch) -> None:
        self.current: Branch | None = root
        self.divisions = 0
        self._waiting: list[tuple[float, int, Branch]] = []

    @property
    def bound(self) -> float:
        waiting = -self._waiting[0][0] if self._waiting else -math.inf
        return waiting if self.current is None else max(waiting, self.current.bound)

    def divide(self, first: Branch, second: Branch) -> None:
        self.current, self.divisions = first, self.divisions + 1
        heapq.heappush(self._waiting, (-second.bound, self.divisions, second))

    def move_on(self, goal: float) -> None:
        """Drops the current branch, and all the rest if none of them can reach the `goal`."""
        self.current = None
        if self._waiting and self.bound >= goal:
            self.current = heapq.heappop(self._waiting)[-1]
        else:
            self._waiting.clear()
