"""Running one chain for a while. The result depends on the task alone, so chains can run anywhere."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from xcd.compiler.budget import Budget
from xcd.dsl.errors import DataError
from xcd.engines.mcmc.chain_model import Move, Rows, Weights
from xcd.engines.mcmc.circuit import Wiring
from xcd.engines.mcmc.propagate import load, measure

# Work is counted in gates, of which a core does about fifty million a second.
_WORK_A_CALL = 1e7
_FIRST_CALL_STEPS = 1 << 10
_SHORTEST_TURN = 128


@dataclass(frozen=True)
class Leg:
    """From each of `rows`, take `draws` draws, with `steps[m]` steps of move m before each."""

    rows: Rows
    seed: int
    steps: Sequence[int]
    draws: int = 1
    beta: float = 1.0
    penalty: float = math.inf


@dataclass(frozen=True)
class Trace:
    """`draws[start, draw]` is a row. `work[m]` is what move m spent."""

    draws: Rows
    work: NDArray[np.int64]


def new_seed(rng: np.random.Generator) -> int:
    return int(rng.integers(2**63))


class _Runner:
    """One move with its scratch, called in slices short enough for time limits and Ctrl-C."""

    def __init__(self, move: Move, weights: Weights, budget: Budget) -> None:
        self._walk, self._budget = move.walk, budget
        self._circuit, self._state = move.wiring.circuit(weights), move.wiring.state()
        self._own = move.own(weights)
        self._work = self._state.totals["work"]

    def reset(self, seed: int) -> None:
        totals = self._state.totals
        totals["random"], totals["work"], totals["faults"], self._slice = seed, 0, 0, _FIRST_CALL_STEPS

    def run(self, row: Rows, thin: int, leg: Leg, out: Rows) -> None:
        done, owed = 0, thin
        while done < len(out):
            self._budget.check_time()
            steps = min(owed, self._slice)
            draws = min(len(out) - done, max(1, self._slice // thin)) if steps == thin else 1
            before = self._work[0]
            load(self._circuit, self._state, row)
            self._walk(self._circuit, self._state, self._own, leg.beta, leg.penalty, steps, out[done : done + draws])
            affordable = steps * draws * _WORK_A_CALL // (self._work[0] - before)
            self._slice = max(1, int(min(affordable, max(self._slice, 8 * steps * draws))))
            row, owed = out[done + draws - 1], owed - steps
            if not owed:
                done, owed = done + draws, thin

    def spent(self, leg: Leg) -> int:
        if self._state.totals["faults"][0] and leg.penalty == math.inf:
            raise DataError("a factor gives a score of plus infinity")
        return int(self._work[0])


@dataclass
class Walker:
    moves: Sequence[Move]
    weights: Weights
    budget: Budget

    @cached_property
    def _runners(self) -> list[_Runner]:
        return [_Runner(move, self.weights, self.budget) for move in self.moves]

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_runners"}

    def __call__(self, leg: Leg) -> Trace:
        for runner, seed in zip(
            self._runners, np.random.default_rng(leg.seed).integers(2**63, size=len(self.moves)), strict=True
        ):
            runner.reset(seed)
        # One move may wait on another, so more steps must also mean more turns.
        turns = math.ceil(sum(leg.steps) / max(_SHORTEST_TURN, 4 * sum(move.sweep for move in self.moves)))
        draws = np.empty((len(leg.rows), leg.draws, leg.rows.shape[1]))
        for row, out in zip(leg.rows, draws, strict=True):
            if len(self.moves) == 1:
                self._runners[0].run(row, leg.steps[0], leg, out)
                continue
            for draw in range(leg.draws):
                out[draw] = out[draw - 1] if draw else row
                for runner, steps in list(zip(self._runners, leg.steps, strict=True)) * turns:
                    runner.run(out[draw], -(-steps // turns), leg, out[draw : draw + 1])
        return Trace(draws, np.array([runner.spent(leg) for runner in self._runners], dtype=np.int64))


def measured(wiring: Wiring, weights: Weights, rows: Rows, budget: Budget) -> tuple[Rows, Rows]:
    """Each row's score, and its distance from a solution of non-zero weight."""
    scores, distances = np.zeros((2, len(rows)))
    circuit, state = wiring.circuit(weights), wiring.state()
    done, size = 0, 1
    while done < len(rows):
        budget.check_time()
        part = slice(done, done + size)
        measure(circuit, state, np.ascontiguousarray(rows[part], dtype=np.float64), scores[part], distances[part])
        done += size
        size = max(1, int(_WORK_A_CALL * done / max(1, state.totals["work"][0])))
    return scores, distances
