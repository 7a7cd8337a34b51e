"""Samples from cells."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from xcd.compiler.evaluate import Assignments
from xcd.engines.base import Settings
from xcd.engines.xor.cells import Spent, requests
from xcd.engines.xor.measure import Measure, cell_limit, measure
from xcd.engines.xor.proofs import overflow_chance, room_for
from xcd.engines.xor.space import Hashed

_SLOTTED_CELL = 16
# A MILP solver's cells weigh from 1 up to this power of two.
_MOST_DOUBLINGS = 5
# Finding a member takes about this share of the time of proving that there is no other.
_SHORTER = 0.5
_OVERFLOW = 0.03
_OVERFLOW_OF_LIMIT = 0.005
# A solver that lists a cell in one search gains by large cells. A MILP solver starts afresh for each solution.
_LISTS_IN_ONE_SEARCH = ("cms", "cpsat", "bnb")


@dataclass(frozen=True)
class HashingPlan:
    """Cells of `xors` rows are listed up to `limit`. With `slots`, each gives one sample at most."""

    xors: int
    limit: int
    slots: float | None
    # Each solution's probability is right within this factor.
    factor: float


def plan(space: Hashed, count: int, settings: Settings, rng: Generator, spent: Spent) -> HashingPlan:
    """The factor needs an upper bound on the mean cell. A tighter one saves slots, so more samples pay for one."""
    ratio = 6 if settings.reuse_cells else max(1.3, 1 + 1.5 / count**0.25)
    goal = ratio, settings.delta / 2
    rounds = measure(space.hasher, space.embedding.acceptance, space.guess, goal, settings.executor, rng, spent)
    found = deque(rounds, maxlen=1)[0]
    if settings.reuse_cells:
        xors = max(1, round(found.size - math.log2(_whole_cell_size(space, count * 2 ** (found.size - found.weight)))))
    elif space.hasher.backend in _LISTS_IN_ONE_SEARCH:
        xors = max(1, round(found.weight - math.log2(_SLOTTED_CELL)))
    else:
        choices = [max(1, round(found.weight) - doublings) for doublings in range(_MOST_DOUBLINGS + 1)]
        xors = min(choices, key=lambda xors: _calls_a_sample(found, xors, count))
    size, weight = 2 ** (found.size - xors) * found.size_ratio, 2 ** (found.weight - xors) * found.weight_ratio
    limit = math.ceil(room_for(size, _OVERFLOW_OF_LIMIT))
    if settings.reuse_cells:
        return HashingPlan(xors, limit, None, 1 / (1 - overflow_chance(size, limit)))
    if found.size == found.weight:
        limit = math.ceil(room_for(size, _OVERFLOW))
        return HashingPlan(xors, limit, limit, 1 / (1 - overflow_chance(size, limit)))
    return HashingPlan(xors, limit, room_for(weight, _OVERFLOW) + 1, 1 / (1 - _OVERFLOW - overflow_chance(size, limit)))


def _calls_a_sample(found: Measure, xors: int, count: int) -> float:
    """Of a MILP solver: one to end each cell, and a shorter one for each member that was in no earlier cell.

    Larger cells waste fewer slots, so they pay once the samples are many beside the solutions.
    """
    weight, size = 2 ** (found.weight - xors), 2 ** (found.size - xors)
    cells = (room_for(weight * found.weight_ratio, _OVERFLOW) + 1) / weight
    times_met = count * cells * 2.0 ** -min(xors, 99)
    new = -math.expm1(-times_met) / times_met * math.exp(-found.coverage)
    return cells * (1 + _SHORTER * size * new)


def _whole_cell_size(space: Hashed, members: float) -> float:
    """Large, since that is cheaper for each member, but so that several cells share the work."""
    backend = space.hasher.backend
    return min(max(members / 4, 16), 4096 if backend == "bnb" else 512 if backend in _LISTS_IN_ONE_SEARCH else 32)


def accepted(
    space: Hashed, chosen: HashingPlan, settings: Settings, rng: Generator, spent: Spent
) -> Iterator[Assignments]:
    """The samples of one cell after another, without end."""
    for cell in settings.executor.map(space.hasher, requests(rng, chosen.xors, chosen.limit)):
        if spent.note(cell, settings.budget, needed=False).status != "complete":
            spent.overflowed += cell.status == "overflow"
            continue
        rows, chances = space.embedding.solutions(cell.rows), space.embedding.acceptance(cell.rows)
        if chosen.slots is None:
            yield rows[rng.random(len(rows)) < chances]
        elif chances.sum() > chosen.slots:
            spent.overflowed += 1
        else:
            # Each member owns as much of the slots as its acceptance, so its chance does not hang on its neighbours.
            at = int(np.searchsorted(np.cumsum(chances), rng.random() * chosen.slots, side="right"))
            yield rows[at : at + 1]


def weighted_cells(
    space: Hashed, count: int, settings: Settings, rng: Generator, spent: Spent
) -> Iterator[tuple[int, Assignments, NDArray[np.float64]]]:
    """Whole cells worth `count` samples, each with its XORs and weights. A bad guess is mended along the way."""
    size = _whole_cell_size(space, count)
    xors = max(1, round(space.guess.bits - math.log2(size)))
    total = squares = 0.0
    while True:
        members = 0
        for number, cell in enumerate(settings.executor.map(space.hasher, requests(rng, xors, cell_limit(size))), 1):
            members += len(cell.rows)
            if spent.note(cell, settings.budget, needed=False).status == "complete":
                weights = space.embedding.acceptance(cell.rows)
                total, squares = total + float(weights.sum()), squares + float(weights @ weights)
                yield xors, space.embedding.solutions(cell.rows), weights
                if squares and total**2 >= count * squares:
                    return
            spent.overflowed += cell.status == "overflow"
            if cell.status == "overflow" and members > 2 * size * number:
                xors += 2
                break
            if xors > 1 and 4 * (members + 2) < size * number:
                xors = max(1, xors - round(math.log2(size * number / (members + 2))))
                break
