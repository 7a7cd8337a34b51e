"""The depth-first walk of branch and bound, compiled. It can be stopped after any step and go on."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

from xcd.compiler.jit import inlined, kernel
from xcd.compiler.tables.gains import gains, locate

_STEPS_A_SLICE = 1 << 20


class Codes(NamedTuple):
    """Where the bits of each value are, as a cell of `Checks.flips`.

    For bits with tables, `index` finds the cell. For a rank, it lies that far after the depth's entry in
    `rank_cells`, which is -1 where there is none. Sets of values are masks: `rivals` finds in `taken` what each rival
    takes, and each slot has the values that lie `below` its own.
    """

    index: Any
    rank_cells: Any
    rivals: Any
    taken: Any
    below: Any


class Checks(NamedTuple):
    """XORs in echelon form, a bit of a word each. A cell of `flips` has those that its bits turn over.

    The XORs at `ending[starts[depth] : starts[depth + 1]]` read nothing below that depth, and come in ascending order.
    An assignment that breaks one must score above its entry in `ceilings`.
    """

    codes: Any
    flips: Any
    starts: Any
    ending: Any
    ceilings: Any


class Stack(NamedTuple):
    """`values` is the path. Each value of each depth has a slot, from `firsts[depth] + 1` on; slot 0 is above them all.

    A slot has the bound on the score, which is minus infinity once it has been tried; the floor that the score must
    pass; and the XORs that are broken so far. `cursors` are the first values that may be untried.
    """

    firsts: Any
    values: Any
    cursors: Any
    bounds: Any
    floors: Any
    broken: Any
    path_bounds: Any


@inlined
def _expand(incoming: Any, outgoing: Any, pool: Any, checks: Any, stack: Any, depth: int) -> None:
    first, size = stack.firsts[depth] + 1, stack.firsts[depth + 1] - stack.firsts[depth]
    parent = stack.firsts[depth - 1] + 1 + stack.values[depth - 1] if depth else 0
    codes, taken = checks.codes, 0
    at = codes.rivals.starts[depth]
    while at < codes.rivals.starts[depth + 1]:
        cell, _, at = locate(codes.rivals.records, at, stack.values)
        taken |= codes.taken[cell]
    gains(incoming, outgoing, pool, depth, stack.values, stack.bounds, first, size)
    for slot in range(first, first + size):
        stack.bounds[slot] += stack.path_bounds[depth]
        stack.floors[slot] = stack.floors[parent]
        if stack.bounds[slot] > stack.floors[slot]:
            for word in range(stack.broken.shape[1]):
                stack.broken[slot, word] = stack.broken[parent, word]
            _hash(checks, stack, depth, slot, slot - first, taken)
    stack.cursors[depth] = 0


@inlined
def _hash(checks: Any, stack: Any, depth: int, slot: int, value: int, taken: int) -> None:
    """Adds a value's bits to the XORs, and raises its floor to the ceiling of the first that it breaks."""
    codes, broken = checks.codes, stack.broken
    at = codes.index.starts[depth]
    while at < codes.index.starts[depth + 1]:
        cell, step, at = locate(codes.index.records, at, stack.values)
        for word in range(broken.shape[1]):
            broken[slot, word] ^= checks.flips[cell + value * step, word]
    cell = codes.rank_cells[depth]
    if cell >= 0:
        left = codes.below[slot] & ~taken
        while left:
            left &= left - 1
            cell += 1
        for word in range(broken.shape[1]):
            broken[slot, word] ^= checks.flips[cell, word]
    for place in range(checks.starts[depth], checks.starts[depth + 1]):
        row = checks.ending[place]
        if broken[slot, row >> 6] >> (row & 63) & 1:
            stack.floors[slot] = max(stack.floors[slot], checks.ceilings[row])
            return


@inlined
def _next_value(stack: Any, depth: int, least: float, best_first: bool) -> int:
    """An untried value whose bound passes its floor and `least`, or -1."""
    first, chosen = stack.firsts[depth] + 1, -1
    for value in range(stack.cursors[depth], stack.firsts[depth + 1] - stack.firsts[depth]):
        if stack.bounds[first + value] > max(least, stack.floors[first + value]):
            if not best_first:
                stack.cursors[depth] = value + 1
                return value
            chosen, least = value, stack.bounds[first + value]
    return chosen


@kernel
def walk(
    incoming: Any,
    outgoing: Any,
    pool: Any,
    checks: Any,
    stack: Any,
    depth: int,
    least: float,
    best_first: bool,
    rise: float,
    last_told: int,
    leaves: Any,
) -> tuple[int, int, int]:
    """Goes on by expanding `depth`. Gives the depth to go on at, or -1 at the end; the leaves found; and the steps.

    Unless `rise` is NaN, each leaf must pass the last by that much. Of the leaves that agree down to `last_told`, only
    the first is given.
    """
    found, steps, depths = 0, 0, len(stack.values)
    while steps < _STEPS_A_SLICE and found < len(leaves):
        if depth == depths:
            for at in range(depths):
                leaves[found, at] = stack.values[at]
            found += 1
            if not math.isnan(rise):
                least = stack.path_bounds[depth] + rise
            depth = last_told
        else:
            _expand(incoming, outgoing, pool, checks, stack, depth)
            steps += 4 + stack.firsts[depth + 1] - stack.firsts[depth]
        value = _next_value(stack, depth, least, best_first)
        while value < 0:
            depth -= 1
            if depth < 0:
                return depth, found, steps
            value = _next_value(stack, depth, least, best_first)
        slot = stack.firsts[depth] + 1 + value
        stack.values[depth] = value
        stack.path_bounds[depth + 1] = stack.bounds[slot]
        stack.bounds[slot] = -math.inf
        depth += 1
    return depth, found, steps
