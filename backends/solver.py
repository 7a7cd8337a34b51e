"""What a MILP solver must do to become an oracle."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from xcd.compiler.milp.matrix import Matrix, as_matrix
from xcd.compiler.milp.program import Program


@dataclass(frozen=True)
class MilpProblem:
    """Maximise `objective` over `program`, or with None find any point, within `seconds` (perhaps infinite).

    `wanted` is how many points the caller could use; one is always enough. `hashed` says that the rows hold random
    parities, on which cuts and heuristics are wasted. A solver may ignore the rest: `work` is a cap in nominal seconds,
    to be counted in its own units, and `start` has the values of some columns at a known point.
    """

    program: Program
    objective: NDArray[np.float64] | None
    seconds: float
    wanted: int = 1
    hashed: bool = False
    work: float = math.inf
    start: Mapping[int, int] = field(default_factory=dict)

    @property
    def matrix(self) -> Matrix:
        """The rows and columns as arrays."""
        return as_matrix(self.program)


@dataclass(frozen=True)
class Outcome:
    """When "solved", the last point is optimal; when "exhausted", there are no others; "stopped" proves nothing.

    `exact` says that the solver works in integers, so that its proofs hold at any width. When "stopped", a
    `bound` is a value that the objective is proven not to exceed.
    """

    status: Literal["solved", "exhausted", "stopped"]
    points: Sequence[NDArray[np.float64]] = ()
    exact: bool = False
    bound: float | None = None


Solver = Callable[[MilpProblem], Outcome]
# The name by which the first plug-ins know it.
Problem = MilpProblem
