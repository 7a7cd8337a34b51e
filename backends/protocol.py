"""What every NP oracle does. An oracle answers yes, no or unknown, and a time-out is always unknown."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

import numpy as np
from numpy.typing import NDArray

from xcd.compiler.budget import Budget
from xcd.compiler.evaluate import Assignments
from xcd.compiler.model import GroundModel, Theta
from xcd.compiler.nodes import Node

Verdict = Literal["yes", "no", "unknown"]


@dataclass(frozen=True)
class Parities:
    """The rows `matrix @ bits == odd` over GF(2), on an oracle's `bits`."""

    matrix: NDArray[np.bool_]
    odd: NDArray[np.bool_]


@dataclass(frozen=True)
class Answer:
    """`row` is a valid assignment. From `optimise`, "yes" means proven best; "unknown" may carry the best seen.

    It may also carry a `bound`, above which it is proven that no solution scores.
    """

    verdict: Verdict
    row: Assignments | None = None
    bound: float | None = None


@dataclass(frozen=True)
class Cell:
    """Valid assignments that differ on the bits. "complete" promises that the cell holds no other."""

    rows: Assignments
    status: Literal["complete", "overflow", "unknown"]


class Oracle(Protocol):
    """A model lowered once for one solver. Every row it returns has passed the evaluator.

    Ctrl-C raises `KeyboardInterrupt` and leaves no solver running. An answer depends on the question alone, not on
    earlier questions, though a cell's rows may come in any order, and any of them may show that it overflows.
    """

    calls: int

    def solve(self, budget: Budget) -> Answer:
        """Any solution."""

    def optimise(self, theta: Theta, budget: Budget) -> Answer:
        """A solution of the highest score."""

    def list_cell(self, parities: Parities, limit: int, budget: Budget) -> Cell:
        """The solutions that satisfy `parities`; "overflow", with `limit + 1` rows, if there are more than `limit`."""


class Backend(Protocol):
    def __call__(self, model: GroundModel, bits: Sequence[Node] = ()) -> Oracle:
        """Lower `model`, or raise `Unsupported`. Cells are hashed, and told apart, on the truth values `bits`."""
