"""Running one chain for a while. The result depends on the task alone, so chains can run anywhere."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from xcd.compiler.budget import Budget
from xcd.dsl.errors import DataError
from xcd.engines.mcmc.chain_model import Move, Rows, Weights
from xcd.engines.mcmc.circuit import Wiring
from xcd.engines.mcmc.propagate import load, measure

# Work is counted in gates, of which a core does about fifty million a second.
_WORK_A_CALL = 1e7
_FIRST_CALL_STEPS = 64
_SHORTEST_TURN = 128


@dataclass(frozen=True)
class Leg:
    """From each of `rows`, take `draws` draws, with `steps[m]` steps of move m before each, on average."""

    rows: Rows
    seed: int
    steps: Sequence[float]
    draws: int = 1
    beta: float = 1.0
    penalty: float = math.inf


@dataclass(frozen=True)
class Trace:
    """`draws[start, draw]` is a row, and the walk can go on from `ends`. `step_work` is `work` less that of loading."""

    draws: Rows
    ends: Rows
    work: int
    step_work: int


def new_seed(rng: np.random.Generator) -> int:
    return int(rng.integers(2**63))


class _Runner:
    """One move with its scratch, called in slices short enough for time limits and Ctrl-C."""

    def __init__(self, move: Move, weights: Weights, budget: Budget) -> None:
        self._walk, self._budget = move.walk, budget
        self._circuit, self._state = move.wiring.circuit(weights), move.wiring.state()
        self._own = move.own(weights)
        self._work = self._state.totals["work"]
        self.loading = self.calls = 0

    def reset(self, seed: int) -> None:
        totals = self._state.totals
        totals["random"], totals["work"], totals["faults"], self._slice, self.calls = seed, 0, 0, _FIRST_CALL_STEPS, 0

    def measure_loading(self, row: Rows) -> None:
        self.reset(0)
        load(self._circuit, self._state, row)
        self._walk(self._circuit, self._state, self._own, 1.0, math.inf, 0, row[None, :][:0])
        self.loading = int(self._work[0])

    def run(self, row: Rows, thin: int, beta: float, penalty: float, out: Rows) -> None:
        done, owed = 0, thin
        while done < len(out):
            self._budget.check_time()
            steps = min(owed, self._slice)
            draws = min(len(out) - done, max(1, self._slice // thin)) if steps == thin else 1
            before = self._work[0]
            load(self._circuit, self._state, row)
            self._walk(self._circuit, self._state, self._own, beta, penalty, steps, out[done : done + draws])
            affordable = steps * draws * _WORK_A_CALL // (self._work[0] - before)
            self._slice = max(1, int(min(affordable, max(self._slice, 8 * steps * draws))))
            row, owed, self.calls = out[done + draws - 1], owed - steps, self.calls + 1
            if not owed:
                done, owed = done + draws, thin

    def spent(self, penalty: float) -> int:
        if self._state.totals["faults"][0] and penalty == math.inf:
            raise DataError("a factor gives a score of plus infinity")
        return int(self._work[0])


@dataclass
class Walker:
    """The moves take turns of about `turn` steps in all. Move m waits until it is owed `batches[m]` steps."""

    moves: Sequence[Move]
    weights: Weights
    budget: Budget
    batches: Sequence[float] = ()
    turn: float = 0.0

    @cached_property
    def _runners(self) -> list[_Runner]:
        return [_Runner(move, self.weights, self.budget) for move in self.moves]

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_runners"}

    def loading_work(self, row: Rows) -> int:
        """What it costs the moves to take up a solution."""
        for runner in self._runners:
            runner.measure_loading(row)
        return sum(runner.loading for runner in self._runners)

    def __call__(self, leg: Leg) -> Trace:
        owed = self.begin(np.random.default_rng(leg.seed), len(leg.rows))
        turns, draws = self.turns(leg), np.empty((len(leg.rows), leg.draws, leg.rows.shape[1]))
        for row, out, debts in zip(leg.rows, draws, owed, strict=True):
            if len(self.moves) == 1:
                self._runners[0].run(row, math.ceil(leg.steps[0]), leg.beta, leg.penalty, out)
                continue
            for draw in range(leg.draws):
                out[draw] = out[draw - 1] if draw else row
                for _ in range(turns):
                    self.take_turn(out[draw : draw + 1], debts, leg, turns, leg.beta)
        return self.trace(draws, draws[:, -1], leg)

    def begin(self, rng: np.random.Generator, count: int) -> list[list[float]]:
        """Start a leg. Returns the steps that each move is owed at first, for so many rows."""
        for runner in self._runners:
            runner.reset(new_seed(rng))
        owed: list[list[float]] = (rng.random((count, len(self.moves))) * (self.batches or 1)).tolist()
        return owed

    def turns(self, leg: Leg) -> int:
        """How many lie between two draws. One move may wait on another, so more steps must also mean more turns."""
        return math.ceil(sum(leg.steps) / (self.turn or max(_SHORTEST_TURN, 4 * sum(m.sweep for m in self.moves))))

    def take_turn(self, rows: Rows, owed: list[float], leg: Leg, turns: int, beta: float) -> None:
        """Move the one row in place."""
        for number, runner in enumerate(self._runners):
            owed[number] += leg.steps[number] / turns
            if owed[number] >= (self.batches[number] if self.batches else 1):
                runner.run(rows[0], int(owed[number]), beta, leg.penalty, rows)
                owed[number] %= 1

    def trace(self, draws: Rows, ends: Rows, leg: Leg) -> Trace:
        work = sum(runner.spent(leg.penalty) for runner in self._runners)
        return Trace(draws, ends, work, work - sum(runner.calls * runner.loading for runner in self._runners))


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
