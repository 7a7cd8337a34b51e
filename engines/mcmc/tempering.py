"""Parallel tempering: a chain is replicas at several temperatures, and neighbours swap. Only the coldest is kept."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from xcd.engines.mcmc.circuit import Wiring
from xcd.engines.mcmc.propagate import measure
from xcd.engines.mcmc.walker import Leg, Trace, Walker

# Neighbours this many standard deviations of the score apart swap about four times in ten.
_SPACING = 1.2


def next_beta(beta: float, scores: NDArray[np.float64]) -> float:
    """The inverse temperature of the next hotter replica, from the scores at this one by chain and draw."""
    spread = float(np.sqrt(scores.var(axis=1).mean()))
    return max(beta - _SPACING / max(spread, 1e-300), 0.6 * beta)


def swap_neighbours(
    betas: NDArray[np.float64], scores: NDArray[np.float64], first: int, noise: NDArray[np.float64]
) -> list[int]:
    """The replica that each temperature has after every other pair, from `first` on, was offered a swap.

    The `noise` is exponential. Even and odd pairs take turns, which carries a replica on in one direction.
    """
    order = list(range(len(betas)))
    for at in range(first, len(betas) - 1, 2):
        if (betas[at] - betas[at + 1]) * (scores[at] - scores[at + 1]) < noise[at]:
            order[at], order[at + 1] = at + 1, at
    return order


@dataclass
class Ladder:
    """Walks a leg whose rows are one chain's replicas, the coldest first. `terms` is the circuit of the score."""

    walker: Walker
    terms: Wiring
    betas: Sequence[float]

    def __call__(self, leg: Leg) -> Trace:
        rng, walker = np.random.default_rng(leg.seed), self.walker
        circuit, state = self.terms.circuit(walker.weights), self.terms.state()
        rows, betas = leg.rows.copy(), leg.beta * np.array(self.betas)
        owed, turns, first = walker.begin(rng, len(rows)), walker.turns(leg), int(rng.integers(2))
        draws, (scores, distances) = np.empty((1, leg.draws, rows.shape[1])), np.zeros((2, len(rows)))
        for draw in range(leg.draws):
            for _ in range(turns):
                for at, beta in enumerate(betas.tolist()):
                    walker.take_turn(rows[at : at + 1], owed[at], leg, turns, beta)
                measure(circuit, state, rows, scores, distances)
                rows, first = rows[swap_neighbours(betas, scores, first, rng.exponential(size=len(rows)))], 1 - first
            draws[0, draw] = rows[0]
        return walker.trace(draws, rows, leg)
