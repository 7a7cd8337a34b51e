"""How large a set is: a rough search for the number of XORs, then cells that prove an interval."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from statistics import median

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from xcd.compiler.evaluate import Assignments
from xcd.dsl.errors import UsageError
from xcd.engines.shared.executor import Executor
from xcd.engines.xor.cells import Cells, Listed, Request, Spent, fresh_key, requests
from xcd.engines.xor.proofs import Median

Acceptance = Callable[[Assignments], NDArray[np.float64]]

_SEARCH_LIMIT = 24
_SEARCH_ENOUGH = 7
_LARGEST_CELL = 512
# The shares of delta: for the search's lower bound, for all rough rounds, and for the first round at the goal.
# Later rounds share the rest.
SEARCH_SHARE, _ROUGH_SHARE, _FIRST_SHARE = 0.05, 0.02, 0.8
# A looser goal would ask for cells that are mostly empty.
_LOOSEST_RATIO = 8.0
_MOST_MEMBERS = 1e12


@dataclass(frozen=True)
class Guess:
    """Unproven: the set's size in bits, and the mean acceptance of its members."""

    bits: float
    acceptance: float = 1.0


@dataclass(frozen=True)
class Measure:
    """In bits: the set's total acceptance and its size. Each is true within its ratio, but for a chance of delta.

    `coverage` is how many times the round listed a member, on average.
    """

    weight: float
    weight_ratio: float
    size: float
    size_ratio: float
    xors: int
    coverage: float


def search(hasher: Cells, rng: Generator, spent: Spent) -> Iterator[tuple[int, Listed]]:
    """Nested cells with their numbers of XORs, closing in on one of a handful of solutions."""
    key, bits = fresh_key(rng), hasher.width
    too_few, enough = 0, bits + 1
    xors = max(1, bits - 4)
    while too_few < xors < enough:
        cell = spent.note(hasher(Request(key, xors, _SEARCH_LIMIT)), hasher.budget)
        yield xors, cell
        size = len(cell.rows)
        if cell.status == "overflow":
            too_few = xors
        elif size >= _SEARCH_ENOUGH:
            return
        else:
            enough = xors
        if cell.status == "complete" and size:
            xors = max(too_few + 1, xors - round(math.log2(12 / size)))
        elif too_few < bits - 10 < enough:
            # Nearly as many XORs as bits leave little to search, and dense sets end here.
            xors = bits - 10
        else:
            # Few XORs are cheap too, and each overflow is a lower bound in case time runs out.
            xors = min(max(16, 2 * too_few), (too_few + enough) // 2)


def guess_from(found: list[tuple[int, Listed]]) -> tuple[Guess, Assignments]:
    """The size that a search suggests, and the members of its fullest complete cell."""
    complete = [(xors, cell) for xors, cell in found if cell.status == "complete" and len(cell.rows)]
    if not complete:
        xors = max((xors for xors, cell in found if cell.status == "overflow"), default=0)
        return Guess(xors + math.log2(_SEARCH_LIMIT)), found[0][1].rows[:0]
    xors, cell = min(complete, key=lambda entry: entry[0])
    return Guess(xors + math.log2(len(cell.rows))), cell.rows


def cell_limit(size: float) -> int:
    """Room enough that a cell of about this size hardly ever overflows."""
    return math.ceil(4 * size + 32)


def measure(
    hasher: Cells,
    acceptance: Acceptance,
    guess: Guess,
    goal: tuple[float, float],
    executor: Executor,
    rng: Generator,
    spent: Spent,
) -> Iterator[Measure]:
    """Rounds of fresh cells, until one proves the goal's ratio. All hold together but for the goal's delta."""
    ratio, delta = min(goal[0], _LOOSEST_RATIO), goal[1]
    if ratio == 1 or Median.cheapest(delta).weight_needed(ratio) > _MOST_MEMBERS:
        raise UsageError(
            f"for so small an epsilon, hashing would list over {_MOST_MEMBERS:.0e} solutions;"
            " use a larger one, or `--engine exact`"
        )
    for aim, share in _rounds(ratio):
        rule = Median.cheapest(delta * share)
        wanted = 1.4 * rule.weight_needed(aim) / guess.acceptance
        xors = max(1, math.floor(guess.bits - math.log2(min(wanted, _LARGEST_CELL / 2))))
        size = 2 ** (guess.bits - xors)
        each, limit = math.ceil(wanted / size), cell_limit(size)
        weights, sizes = [0.0] * rule.groups, [0] * rule.groups
        tasks = itertools.islice(requests(rng, xors, limit), each * rule.groups)
        for number, cell in enumerate(executor.map(hasher, tasks)):
            if spent.note(cell, hasher.budget).status == "overflow":
                guess = Guess(xors + math.log2(2 * limit), guess.acceptance)
                break
            weights[number // each] += float(acceptance(cell.rows).sum())
            sizes[number // each] += len(cell.rows)
        else:
            weight, members, scale = median(weights), median(sizes), xors - math.log2(each)
            if weight > 0:
                bits = math.log2(weight) + scale, math.log2(members) + scale
                yield Measure(bits[0], rule.ratio(weight), bits[1], rule.ratio(members), xors, rule.groups * 2**-scale)
                if rule.ratio(weight) <= ratio:
                    return
            seen = max(sum(sizes), 1)
            accepted = max(sum(weights) / seen, guess.acceptance / 16) if any(sizes) else guess.acceptance
            guess = Guess(math.log2(seen / rule.groups) + scale, accepted)


def _rounds(ratio: float) -> Iterator[tuple[float, float]]:
    """What each round aims at, and its share of delta. Rough ones leave an interval in case time runs out."""
    error, share = 1.0, _ROUGH_SHARE / 2
    while error > 8 * (ratio - 1):
        yield 1 + error, share
        error, share = error / 4, share / 2
    yield ratio, _FIRST_SHARE
    for attempt in itertools.count(1):
        yield ratio, (1 - SEARCH_SHARE - _ROUGH_SHARE - _FIRST_SHARE) / 2**attempt
