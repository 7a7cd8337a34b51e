"""Weighted cells with no constraint on the score: each level down, a solution must obey one more XOR.

This is the embedding's hash with the bits of the levels solved for, which suits an oracle that can bound a score.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from xcd.backends.protocol import Parities
from xcd.compiler.budget import Budget
from xcd.compiler.cnf.codes import Rank
from xcd.compiler.evaluate import Assignments
from xcd.compiler.model import GroundModel, Theta
from xcd.compiler.nodes import Node
from xcd.engines.xor.cells import Listed, Request
from xcd.engines.xor.embedding import LN2

if TYPE_CHECKING:
    from xcd.backends.bnb import BranchAndBound

# So that rounding puts no solution above the top.
_HEADROOM = 1e-6


@dataclass
class Walker:
    """A model's oracle, which serves under all params. It pickles without it, and each process opens its own."""

    model: GroundModel
    bits: Sequence[Node]
    ranks: Sequence[Rank]

    @cached_property
    def oracle(self) -> BranchAndBound:
        from xcd.backends.bnb import BranchAndBound

        return BranchAndBound(self.model, self.bits, self.ranks)

    def __reduce__(self) -> tuple[Any, ...]:
        return Walker, (self.model, self.bits, self.ranks)


@dataclass(frozen=True)
class Ladder:
    """Lists the cells of the copies, and weighs them. A solution at level i has `2 ** (levels - i)` copies.

    In a cell of m XORs, it must obey the first m - levels + i. Where that number is negative, the cell has its share of
    the copies for certain, which only lessens the variance of a cell's weight.
    """

    walker: Walker
    theta: Theta
    best_score: float
    budget: Budget
    backend = "bnb"

    @property
    def levels(self) -> int:
        """So many that all the solutions at the last level have no more copies together than the best one has."""
        return len(self.walker.bits)

    @property
    def width(self) -> int:
        return len(self.walker.bits) + self.levels

    @property
    def log_scale(self) -> float:
        """Z is this factor times the sum of `acceptance` over all copies."""
        return float(self._edges[-1])

    def __call__(self, request: Request) -> Listed:
        self.budget.check_time()
        xors, oracle, before = request.xors, self.walker.oracle, self.walker.oracle.calls
        rows: NDArray[np.bool_] = np.random.default_rng(request.key).random((xors, len(self.walker.bits) + 1)) < 0.5
        # The last row binds the last level alone, the one before it the last two, and so on.
        ceilings = np.append(np.full(xors, np.inf), self._edges[1:])[self.levels :]
        parities = Parities(rows[:, :-1], rows[:, -1])
        cell = oracle.list_weighted_cell(self.theta, parities, ceilings, request.limit, self.budget)
        members = cell.rows
        status: str = cell.status
        if xors < self.levels:
            halvings = self.levels - xors - self._level(self.walker.model.score(members, self.theta))
            copies = 1 << np.clip(halvings, 0, request.limit.bit_length())
            members = members[
                np.searchsorted(np.cumsum(copies), np.arange(min(copies.sum(), request.limit + 1)), "right")
            ]
            status = "overflow" if len(members) > request.limit else status
        return Listed(members, status, oracle.calls - before)

    def above(self, floor: float, limit: int) -> Listed:
        """The solutions that score more than this: the others are bound by an XOR that nothing obeys."""
        never = Parities(np.zeros((1, len(self.walker.bits)), dtype=bool), np.ones(1, dtype=bool))
        cell = self.walker.oracle.list_weighted_cell(self.theta, never, np.array([floor]), limit, self.budget)
        return Listed(cell.rows, cell.status, 1)

    def solutions(self, copies: Assignments) -> Assignments:
        return copies

    def acceptance(self, copies: Assignments) -> NDArray[np.float64]:
        """Each weight over the upper edge of its level."""
        scores = self.walker.model.score(copies, self.theta)
        return np.asarray(np.exp(np.minimum(scores - self._edges[self._level(scores)], 0)))

    @property
    def _edges(self) -> NDArray[np.float64]:
        """The highest score of each level."""
        return self.best_score + _HEADROOM - LN2 * np.arange(self.levels + 1)

    def _level(self, scores: NDArray[np.float64]) -> NDArray[np.intp]:
        return np.searchsorted(-self._edges[1:], -scores, side="right")
