"""A MILP under construction. Rows may have coefficients of any size: wide ones are written digit by digit."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

from xcd.compiler.milp.linear import ONE, Column, Linear, Row, combine, number

# CBC takes a column within 1e-7 of an integer as whole. Times a coefficient of over 1e7 that hides a whole unit, and on
# finding such a point false it drops the true ones near it. Below that, solvers err only by points that a recheck sees.
WIDEST = 1 << 22
# CBC writes a solution with eight digits.
WIDEST_COLUMN = 1 << 24
# Rows tied by carries need a small radix: with a large one, CBC often calls a feasible problem infeasible.
_RADIX = 16
# Beyond this, the rows with carries are still exact, but solvers in floating point were seen to give false proofs.
WIDEST_TRUSTED = 1 << 25
# Beside a larger coefficient in the objective, solvers in floating point overlook small ones.
LARGEST_COST = 1 << 22
# The first column is fixed at 1. It carries the objective's constant, which some readers of files would drop.
UNIT = 0


def fits_a_column(lo: int, hi: int) -> bool:
    return max(-lo, hi) <= WIDEST_COLUMN


@dataclass
class Program:
    """`label` names the rows that are being written. `widest` is the largest coefficient that was split in digits.

    `choices` has, for each column of a set that sums to 1, that set.
    """

    columns: list[Column] = field(default_factory=lambda: [Column("_one", 1, 1, False)])
    rows: list[Row] = field(default_factory=list)
    label: str = "_row"
    widest: int = 0
    choices: dict[int, tuple[int, ...]] = field(default_factory=dict)

    def copy(self) -> Program:
        return Program(self.columns.copy(), self.rows.copy(), widest=self.widest)

    def column(self, name: str, lo: int = 0, hi: int = 1, integer: bool = True) -> Linear:
        return number(lo) if lo == hi else self.named(name, lo, hi, integer)

    def named(self, name: str, lo: int, hi: int, integer: bool = True) -> Linear:
        """A new column, even if it has just one value."""
        self.columns.append(Column(name, lo, hi, integer))
        return Linear({len(self.columns) - 1: 1}, 0, lo, hi)

    def integer(self, name: str, lo: int, hi: int) -> Linear:
        """A new integer: one column if it is narrow, else binary digits."""
        if fits_a_column(lo, hi):
            return self.column(name, lo, hi)
        if fits_a_column(0, hi - lo):
            return self.column(f"{name}.offset", 0, hi - lo) + lo
        return self.binary_number(name, lo, hi)

    def binary_number(self, name: str, lo: int, hi: int) -> Linear:
        value = combine(((1 << at, self.column(f"{name}.bit{at}")) for at in range((hi - lo).bit_length())), lo)
        self.at_most(value, hi)
        return value.known_within(lo, hi)

    def expression(self, terms: dict[int, int], constant: int = 0) -> Linear:
        """An expression with the bounds that its columns give."""
        ends = [(scale * self.columns[at].lo, scale * self.columns[at].hi) for at, scale in terms.items()]
        return Linear(terms, constant, constant + sum(map(min, ends)), constant + sum(map(max, ends)))

    def row(self, value: Linear, lo: int | None, hi: int | None) -> None:
        """`lo <= value <= hi`, written as it stands."""
        shift = value.constant
        self.rows.append(
            Row(self.label, value.terms, None if lo is None else lo - shift, None if hi is None else hi - shift)
        )

    def holds_at(self, point: Sequence[int]) -> bool:
        """Whether a point satisfies every row, in exact arithmetic."""
        for row in self.rows:
            value = sum(scale * point[column] for column, scale in row.terms.items())
            if (row.lo is not None and value < row.lo) or (row.hi is not None and value > row.hi):
                return False
        return True

    def contradiction(self) -> None:
        self.rows.append(Row(self.label, {UNIT: 1}, None, 0))

    def at_least(self, value: Linear, bound: Linear | int) -> None:
        excess = value - bound
        if excess.lo < 0 <= excess.hi:
            excess = self._narrowed(self._tightened(excess))
        if excess.hi < 0:
            self.contradiction()
        elif excess.lo < 0 and max(excess.terms.values(), default=0) < 0:
            self.row(-excess, None, 0)
        elif excess.lo < 0:
            self.row(excess, 0, None)

    def at_most(self, value: Linear, bound: Linear | int) -> None:
        self.at_least(-value, -bound)

    def equal(self, value: Linear, other: Linear | int) -> None:
        rest = value - other
        limit = self._limit(rest)
        while rest.lo <= 0 <= rest.hi and _largest(rest) > limit:
            low, high = self.split(rest, _RADIX)
            carry = self.column("_carry", low.lo // _RADIX, low.hi // _RADIX)
            self.equal(low, _RADIX * carry)
            rest = high + carry
        if not rest.lo <= 0 <= rest.hi:
            self.contradiction()
        elif not rest.fixed:
            self.row(rest, 0, 0)

    def split(self, value: Linear, radix: int) -> tuple[Linear, Linear]:
        """`low` and `high`, with `value == low + radix * high` and the coefficients of `low` under `radix`."""
        high = {at: scale // radix if scale > 0 else -(-scale // radix) for at, scale in value.terms.items()}
        low = {at: rest for at, scale in value.terms.items() if (rest := scale - radix * high[at])}
        high = {at: scale for at, scale in high.items() if scale}
        return self.expression(low, value.constant % radix), self.expression(high, value.constant // radix)

    def shifted(self, value: Linear, radix: int) -> tuple[Linear, Linear]:
        """`divmod(value, radix)` for a small radix."""
        low, high = self.split(value, radix)
        carry = self.column("_carry", low.lo // radix, low.hi // radix)
        digit = low - radix * carry
        if not carry.fixed:
            self.row(digit, 0, radix - 1)
        return (high + carry).known_within(value.lo // radix, value.hi // radix), digit.known_within(0, radix - 1)

    def _tightened(self, value: Linear) -> Linear:
        """An expression that is negative exactly when `value` is, in which no big-M is larger than it has to be."""
        if _largest(value) <= -value.lo:
            return value
        lack = -self.expression(value.terms, value.constant).lo
        terms, constant = dict(value.terms), value.constant
        for at, scale in value.terms.items():
            column = self.columns[at]
            if abs(scale) > lack > 0 and (column.lo, column.hi, column.integer) == (0, 1, True):
                terms[at] = lack if scale > 0 else -lack
                constant += min(scale + lack, 0)
        # A row that needs carries anyway gains nothing, and its round coefficients would get more digits.
        return value if terms == value.terms or lack > WIDEST else self.expression(terms, constant)

    def _narrowed(self, value: Linear) -> Linear:
        """An expression with small coefficients that is negative exactly when `value` is."""
        common = math.gcd(*value.terms.values())
        if common > 1:
            # Rounding the constant down is a cut that loses no integer point.
            terms = {at: scale // common for at, scale in value.terms.items()}
            value = self.expression(terms, value.constant // common).known_within(
                value.lo // common, value.hi // common
            )
        limit = self._limit(value)
        while _largest(value) > limit:
            value = self.shifted(value, _RADIX)[0]
        return value if value.terms else number(value.constant)

    def _limit(self, value: Linear) -> int:
        """The largest coefficient to leave in the rows for `value`."""
        if _largest(value) <= WIDEST:
            return WIDEST
        self.widest = max(self.widest, _largest(value))
        return _RADIX

    def exactly_one(self, names: list[str]) -> list[Linear]:
        """New indicators, of which one holds."""
        if len(names) <= 2 and names:
            last = self.column(names[-1]) if len(names) == 2 else ONE
            return [1 - last, last][-len(names) :]
        indicators = [self.column(name) for name in names]
        self.one_of(indicators)
        return indicators

    def one_of(self, indicators: Sequence[Linear]) -> None:
        """Requires just one of these columns to be 1."""
        every = combine((1, indicator) for indicator in indicators)
        self.equal(every, 1)
        self.choices.update(dict.fromkeys(every.terms, tuple(every.terms)))


def _largest(value: Linear) -> int:
    return max(map(abs, value.terms.values()), default=0)
