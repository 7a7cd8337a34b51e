"""Linear expressions with exact integer coefficients, and the rows and columns of a MILP."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple


class Column(NamedTuple):
    """A column that is not `integer` can still be whole in every solution, so no solver need branch on it."""

    name: str
    lo: int
    hi: int
    integer: bool = True


class Row(NamedTuple):
    """`lo <= terms . columns <= hi`; None is no bound."""

    name: str
    terms: dict[int, int]
    lo: int | None
    hi: int | None


@dataclass(frozen=True, slots=True, eq=False)
class Linear:
    """`constant + terms . columns`, which lies within `lo..hi` wherever the rows written so far hold."""

    terms: dict[int, int]
    constant: int
    lo: int
    hi: int

    def __add__(self, other: Linear | int) -> Linear:
        if isinstance(other, int):
            return Linear(self.terms, self.constant + other, self.lo + other, self.hi + other)
        return combine([(1, self), (1, other)])

    def __sub__(self, other: Linear | int) -> Linear:
        return self + -other if isinstance(other, int) else combine([(1, self), (-1, other)])

    def __rsub__(self, other: int) -> Linear:
        return combine([(-1, self)], other)

    def __rmul__(self, scale: int) -> Linear:
        return combine([(scale, self)])

    def __neg__(self) -> Linear:
        return combine([(-1, self)])

    @property
    def fixed(self) -> bool:
        return self.lo == self.hi

    def known_within(self, lo: int, hi: int) -> Linear:
        """The same expression, with bounds that the caller has proved."""
        return Linear(self.terms, self.constant, max(lo, self.lo), min(hi, self.hi))

    def at(self, point: Sequence[int]) -> int:
        return self.constant + sum(scale * point[column] for column, scale in self.terms.items())


def number(value: int) -> Linear:
    return Linear({}, value, value, value)


ZERO, ONE = number(0), number(1)


def combine(parts: Iterable[tuple[int, Linear]], constant: int = 0) -> Linear:
    """The sum of each scale times its expression, plus `constant`."""
    terms: dict[int, int] = {}
    lo = hi = constant
    for scale, part in parts:
        constant += scale * part.constant
        lo += scale * (part.lo if scale > 0 else part.hi)
        hi += scale * (part.hi if scale > 0 else part.lo)
        for column, coefficient in part.terms.items():
            terms[column] = terms.get(column, 0) + scale * coefficient
    terms = {column: coefficient for column, coefficient in terms.items() if coefficient}
    return Linear(terms, constant, lo, hi) if terms else number(constant)


def total(parts: Iterable[Linear]) -> Linear:
    return combine((1, part) for part in parts)
