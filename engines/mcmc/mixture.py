"""How much of the work each move gets."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from xcd.compiler.budget import Budget
from xcd.engines.mcmc.chain_model import Move, Rows, Weights
from xcd.engines.mcmc.walker import Leg, Walker, new_seed

# For pairs of rows, how far apart they are in each of some respects.
Distances = Callable[[Rows, Rows], NDArray[np.float64]]

# Python's part in a call of a compiled loop, in gates.
_CALL_WORK = 1500
_FIRST_TRIAL, _LONGEST_TRIAL = 2e3, 5e6
# A trial is judged once the best move has gone this share of the way to an independent draw.
_FAR = 0.25
_WORTHWHILE = 0.2
_LEAST_SHARE = 0.02


class Mixture(NamedTuple):
    """Move m takes `shares[m]` of the steps, `batches[m]` or more at a time. A step costs about `step_work`."""

    moves: Sequence[Move]
    shares: NDArray[np.float64]
    batches: Sequence[float]
    step_work: float
    turn: float

    @property
    def sweep(self) -> float:
        """About how many steps give every variable a chance to change, by the quickest move."""
        sweeps = [move.sweep / share for move, share in zip(self.moves, self.shares.tolist(), strict=True)]
        return float(max(4.0, min(sweeps, default=0)))

    @property
    def least_thin(self) -> float:
        """With fewer steps between draws, no move might get its turn."""
        waits = [batch / share for batch, share in zip(self.batches, self.shares.tolist(), strict=True)]
        return float(min(waits)) if len(waits) > 1 else 1.0

    def walker(self, weights: Weights, budget: Budget) -> Walker:
        return Walker(self.moves, weights, budget, self.batches, self.turn)


class Trial:
    """Runs each of some moves alone, from the same solutions."""

    def __init__(
        self, moves: Sequence[Move], weights: Weights, rows: Rows, beta: float, rng: np.random.Generator, budget: Budget
    ) -> None:
        self._moves, self._rows, self._beta, self._rng = moves, rows, beta, rng
        self._walkers = [Walker([move], weights, budget) for move in moves]
        self._loads = np.array([walker.loading_work(rows[0]) for walker in self._walkers], dtype=np.float64)
        self._costs, self.work = np.ones(len(moves)), 0
        for number in range(len(moves)):
            steps = 2
            while self._run(number, steps, rows[:1])[1] < 4 * (self._loads[number] + _CALL_WORK) and steps < 1e6:
                steps *= 4

    def _run(self, number: int, steps: int, rows: Rows) -> tuple[Rows, float]:
        trace = self._walkers[number](Leg(rows, new_seed(self._rng), [steps], 1, self._beta))
        self._costs[number], self.work = max(1.0, trace.step_work / (steps * len(rows))), self.work + trace.work
        return trace.ends, trace.step_work

    def by_size(self) -> Mixture:
        """Work in proportion to each move's variables, which suits moves that share none."""
        return self._mixture(np.array([len(move.variables) for move in self._moves], dtype=np.float64))

    def by_progress(self, distances: Distances, needed: Sequence[Move]) -> Mixture:
        """Work for each move that, in some respect, gets nearly as far as the best one. The `needed` all get some."""
        rows, work = self._rows, max(_FIRST_TRIAL, self._loads.max())
        apart = distances(rows, np.roll(rows, 1, axis=0))
        merit, unjudged = np.zeros(len(self._moves)), np.ones(len(apart), dtype=bool)
        while unjudged.any():
            ends = [self._run(number, math.ceil(work / cost), rows)[0] for number, cost in enumerate(self._costs)]
            # A step may cost more than the trial allows.
            progress = np.array([distances(rows, end) for end in ends]) * np.minimum(1, work / self._costs)[:, None]
            best = progress.max(axis=0)
            is_last = work >= max(_LONGEST_TRIAL / (len(rows) * len(self._moves)), 4 * self._loads.max())
            judged = unjudged & ((best >= _FAR * apart) | is_last)
            merit = np.maximum(merit, (progress / np.maximum(best, 1e-300))[:, judged].max(axis=1, initial=0))
            unjudged, work = unjudged & ~judged, 4 * work
        floor = _LEAST_SHARE * max(merit.sum(), 1) * np.array([move in needed for move in self._moves])
        return self._mixture(np.maximum(np.where(merit >= _WORTHWHILE, merit, 0), floor))

    def _mixture(self, work: NDArray[np.float64]) -> Mixture:
        used = np.flatnonzero(work)
        costs, overheads = self._costs[used], self._loads[used] + _CALL_WORK
        shares = work[used] / costs / (work[used] / costs).sum()
        step_work = float(shares @ costs) or 1.0
        batches = np.ceil(2 * overheads / costs).tolist()
        turn = 4 * overheads.max(initial=1) / step_work
        return Mixture([self._moves[number] for number in used.tolist()], shares, batches, step_work, turn)
