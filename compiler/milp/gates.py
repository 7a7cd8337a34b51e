"""Non-linear operations on linear expressions. Each helper column has one value for each value of the operands."""

from __future__ import annotations

from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Iterable, Sequence

from xcd.compiler.domain import Domain, Intervals
from xcd.compiler.milp.linear import ONE, ZERO, Linear, combine, number, total
from xcd.compiler.milp.program import WIDEST, Program


def conjunction(program: Program, truths: Iterable[Linear]) -> Linear:
    return _all_hold(program, truths, lambda: program.column("_and"))


def _all_hold(program: Program, truths: Iterable[Linear], new_helper: Callable[[], Linear]) -> Linear:
    parts = [truth for truth in truths if truth.lo < 1]
    if any(part.hi < 1 for part in parts):
        return ZERO
    if len(parts) < 2:
        return parts[0] if parts else ONE
    every = new_helper()
    for part in parts:
        program.at_most(every, part)
    program.at_least(every, total(parts) - (len(parts) - 1))
    return every


def disjunction(program: Program, truths: Iterable[Linear]) -> Linear:
    return 1 - _all_hold(program, (1 - truth for truth in truths), lambda: 1 - program.column("_or"))


def which_interval(
    program: Program, value: Linear, intervals: Sequence[tuple[int, int]], name: str = "_in"
) -> list[Linear]:
    """Requires `value` to lie in one of the ascending intervals, and gives their indicators."""
    chosen = program.exactly_one([name] * len(intervals))
    if intervals:
        _in_chosen_interval(program, value, intervals, chosen)
    return chosen


def _in_chosen_interval(
    program: Program, value: Linear, intervals: Sequence[tuple[int, int]], chosen: Sequence[Linear]
) -> None:
    """The convex hull."""
    floor = weighted(chosen, [lo for lo, _ in intervals])
    if all(lo == hi for lo, hi in intervals):
        program.equal(value, floor)
    else:
        program.at_least(value, floor)
        program.at_most(value, weighted(chosen, [hi for _, hi in intervals]))


def weighted(indicators: Sequence[Linear], values: Sequence[int]) -> Linear:
    """The value whose indicator holds; exactly one does. The commonest value needs no terms."""
    counts = Counter(values)
    base = min(counts, key=lambda value: (-counts[value], value), default=0)
    parts = ((value - base, indicator) for value, indicator in zip(values, indicators, strict=True) if value != base)
    return combine(parts, base).known_within(min(counts, default=0), max(counts, default=0))


def stretches(allowed: Domain, possible: Domain) -> Intervals:
    """The allowed values as the fewest intervals, which may take in values that are not possible."""
    inside = (allowed & possible).intervals
    if len(possible.intervals) == 1:
        return inside
    barred = [lo for lo, _ in (possible - allowed).intervals]
    merged: dict[int, tuple[int, int]] = {}
    for lo, hi in inside:
        place = bisect_right(barred, lo)
        merged[place] = merged.get(place, (lo, hi))[0], hi
    return tuple(merged.values())


def within(program: Program, value: Linear, allowed: Domain, possible: Domain | None = None) -> Linear:
    """Whether `value`, which is known to be `possible`, is `allowed`. Each interval but one takes a column."""
    possible = possible or Domain.between(value.lo, value.hi)
    inside, outside = stretches(allowed, possible), stretches(possible - allowed, possible)
    if not inside or not outside:
        return ONE if inside else ZERO
    flipped = len(inside) < len(outside)
    marked, rest = (outside, inside) if flipped else (inside, outside)
    marks = [program.column("_in") for _ in (*marked, *rest[1:])]
    program.at_most(total(marks), 1)
    _in_chosen_interval(program, value, [*marked, *rest[1:], rest[0]], [*marks, 1 - total(marks)])
    truth = total(marks[: len(marked)]).known_within(0, 1)
    return 1 - truth if flipped else truth


def gated(program: Program, truth: Linear, value: Linear) -> Linear:
    """`value` where `truth` holds, else 0."""
    if truth.fixed or value.fixed:
        return truth.lo * value if truth.fixed else value.lo * truth
    if value.hi - value.lo > WIDEST and list(value.terms.values()) != [1]:
        parts = [(scale, gated(program, truth, program.expression({at: 1}))) for at, scale in value.terms.items()]
        return combine([*parts, (value.constant, truth)]).known_within(min(value.lo, 0), max(value.hi, 0))
    excess = value - value.lo
    kept = program.integer("_product", 0, excess.hi)
    program.at_most(kept, excess.hi * truth)
    program.at_most(kept, excess)
    program.at_least(kept, excess - excess.hi * (1 - truth))
    return (kept + value.lo * truth).known_within(min(value.lo, 0), max(value.hi, 0))


class Digits:
    """The binary digits of an expression in two's complement, each written when first asked for."""

    def __init__(self, program: Program, value: Linear) -> None:
        self._program, self._rest = program, value
        self._digits: list[Linear] = []

    def __getitem__(self, position: int) -> Linear:
        while len(self._digits) <= position:
            self._rest, digit = self._program.shifted(self._rest, 2)
            if len(digit.terms) > 1:
                named = self._program.column("_bit")
                self._program.equal(named, digit)
                digit = named
            self._digits.append(digit)
        return self._digits[position]


def product(program: Program, a: Linear, b: Linear) -> Linear:
    """Long multiplication by the digits of the narrower operand."""
    a, b = sorted([a, b], key=lambda operand: operand.hi - operand.lo)
    digits = Digits(program, a - a.lo)
    parts = [(1 << at, gated(program, digits[at], b)) for at in range((a.hi - a.lo).bit_length())]
    corners = [x * y for x in (a.lo, a.hi) for y in (b.lo, b.hi)]
    return combine([*parts, (a.lo, b)]).known_within(min(corners), max(corners))


def division(program: Program, a: Linear, b: Linear) -> tuple[Linear, Linear]:
    """`divmod(a, b)` for a positive `b`."""
    corners = [x // y for x in (a.lo, a.hi) for y in (b.lo, b.hi)]
    quotient = program.integer("_quotient", min(corners), max(corners))
    remainder = a - product(program, quotient, b)
    program.at_least(remainder, 0)
    program.at_most(remainder, b - 1)
    return quotient, remainder.known_within(0, b.hi - 1)


def maximum(program: Program, values: Sequence[Linear], least: int) -> Linear:
    """The largest value, which is known to be no less than `least`."""
    floor = max(values, key=lambda value: (value.lo, value.hi))
    rivals = [value for value in values if value is not floor and value.hi > floor.lo]
    if not rivals:
        return floor
    largest = program.integer("_max", max(floor.lo, least), max(value.hi for value in values))
    if len(rivals) == 1:
        ahead = program.column("_top")
        leads = [(rivals[0], floor, ahead), (floor, rivals[0], 1 - ahead)]
        # A tie goes to the rival, so that the indicator has one value.
        program.at_least(largest, rivals[0] + 1 - ahead)
        program.at_least(largest, floor)
        for value, other, top in leads:
            lead = other - value
            most = min(lead.hi, program.expression(lead.terms, lead.constant).hi)
            program.at_most(largest, value + max(most, 0) * (1 - top))
        return largest
    tops = [program.column("_top") for _ in range(len(rivals) + 1)]
    for value, top in zip([floor, *rivals], tops, strict=True):
        program.at_least(largest, value + 1 - top)
        program.at_most(largest, value + (largest.hi - value.lo) * (1 - top))
    program.at_least(total(tops), 1)
    return largest


def require_even(program: Program, value: Linear) -> None:
    """`sum - 2 k == b` over the columns whose coefficients are odd."""
    odd = program.expression({at: 1 for at, scale in value.terms.items() if scale & 1})
    wanted = value.constant & 1
    least, most = (odd.lo - wanted + 1) // 2, (odd.hi - wanted) // 2
    program.equal(odd - 2 * (program.column("_k", least, most) if least <= most else number(least)), wanted)


def parity(program: Program, truths: Sequence[Linear]) -> Linear:
    odd = program.column("_xor")
    if len(truths) == 2:
        require_xor(program, [*truths, odd], False)
    else:
        require_even(program, total([*truths, odd]))
    return odd


def require_xor(program: Program, truths: Sequence[Linear], odd: bool) -> None:
    """A short parity is written as its convex hull, which has a row for each wrong pattern."""
    if len(truths) > 3:
        require_even(program, total(truths) + int(odd))
        return
    for pattern in range(1 << len(truths)):
        if pattern.bit_count() & 1 != odd:
            program.at_least(total(1 - truth if pattern >> at & 1 else truth for at, truth in enumerate(truths)), 1)
