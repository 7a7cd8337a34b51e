"""Integers as literals. Each form answers the same three questions, and makes literals only when they are asked for."""

from __future__ import annotations

from abc import ABC, abstractmethod
from bisect import bisect_left
from collections.abc import Sequence
from functools import cached_property

from xcd.compiler.cnf.formula import Formula
from xcd.compiler.domain import Domain


class Integer(ABC):
    """`values` is ascending and holds every value that the integer can take."""

    def __init__(self, formula: Formula, values: Sequence[int]) -> None:
        self.formula, self.values = formula, values
        self.lo, self.hi = values[0], values[-1]
        self.size = self.hi - self.lo + 1 if isinstance(values, range) else len(values)
        self._thresholds: dict[int, int] = {}

    def at_least(self, bound: int) -> int:
        literal = self._thresholds.get(bound)
        if literal is None:
            if not self.lo < bound <= self.hi:
                return self.formula.constant(bound <= self.lo)
            value = bound if isinstance(self.values, range) else self.values[bisect_left(self.values, bound)]
            literal = self._thresholds[bound] = self._reaches(value) if value == bound else self.at_least(value)
        return literal

    @abstractmethod
    def _reaches(self, value: int) -> int:
        """`at_least` for one of `values` other than the first."""

    def equals(self, value: int) -> int:
        return self.formula.all_of([self.at_least(value), -self.at_least(value + 1)])

    def within(self, allowed: Domain) -> int:
        return self.formula.any_of(
            self.equals(lo) if lo == hi else self.formula.all_of([self.at_least(lo), -self.at_least(hi + 1)])
            for lo, hi in allowed.intervals
        )

    @cached_property
    def bits(self) -> list[int]:
        """The binary digits of the value less `lo`, lowest first."""
        return [
            self.indicator([bool(value - self.lo >> place & 1) for value in self.values])
            for place in range((self.hi - self.lo).bit_length())
        ]

    def indicator(self, chosen: Sequence[bool]) -> int:
        """Whether the value is one of those that `chosen` marks in `values`."""
        inside = [self.equals(value) for value, mark in zip(self.values, chosen, strict=True) if mark]
        outside = [self.equals(value) for value, mark in zip(self.values, chosen, strict=True) if not mark]
        if len(inside) <= 1 or len(outside) <= 1:
            return self.formula.any_of(inside) if len(inside) <= 1 else -self.formula.any_of(outside)
        gate = self.formula.any_of(inside)
        self.formula.add(gate, *outside)
        for literal in outside:
            self.formula.add(-gate, -literal)
        return gate


class OneHot(Integer):
    """A literal for each value. The caller sees to it that exactly one holds."""

    def __init__(self, formula: Formula, literals: dict[int, int]) -> None:
        super().__init__(formula, sorted(literals))
        self._literals = literals

    def equals(self, value: int) -> int:
        return self._literals.get(value, -self.formula.true)

    def within(self, allowed: Domain) -> int:
        if "_ladder" in self.__dict__ and len(allowed.intervals) == 1:
            return super().within(allowed)
        return self.indicator([value in allowed for value in self.values])

    def require_one(self) -> None:
        literals = list(self._literals.values())
        self.formula.add(*literals)
        if len(literals) <= 16:
            self.formula.at_most_one(literals)
        else:
            self.at_least(self.hi)  # The ladder allows no two.

    def _reaches(self, value: int) -> int:
        return self._ladder[value]

    @cached_property
    def _ladder(self) -> dict[int, int]:
        formula, hot = self.formula, [self._literals[value] for value in self.values]
        if len(hot) == 2:
            return {self.hi: hot[1]}
        rungs = [formula.true, -hot[0], *(formula.fresh() for _ in hot[2:-1]), hot[-1], -formula.true]
        for literal, here, above in zip(hot, rungs, rungs[1:], strict=False):
            formula.add(-above, here)
            formula.add(-literal, here)
            formula.add(-literal, -above)
            formula.add(literal, -here, above)
        return dict(zip(self.values, rungs, strict=False))


class Binary(Integer):
    """`lo` plus an unsigned number. The caller sees to it that this is at most `hi`."""

    def __init__(self, formula: Formula, lo: int, hi: int, bits: Sequence[int]) -> None:
        super().__init__(formula, range(lo, hi + 1))
        length = (hi - lo).bit_length()
        self.bits = [*bits[:length], *[-formula.true] * (length - len(bits))]

    def equals(self, value: int) -> int:
        if not self.lo <= value <= self.hi:
            return -self.formula.true
        return self.formula.all_of(bit if value - self.lo >> at & 1 else -bit for at, bit in enumerate(self.bits))

    def require_bounds(self) -> None:
        most = self.hi - self.lo
        for place, bit in enumerate(self.bits):
            if not most >> place & 1:
                self.formula.add(-bit, *[-high for at, high in enumerate(self.bits) if at > place and most >> at & 1])

    def _reaches(self, value: int) -> int:
        literal = self.formula.true
        for place, bit in enumerate(self.bits):
            gate = self.formula.all_of if value - self.lo >> place & 1 else self.formula.any_of
            literal = gate([bit, literal])
        return literal


class Affine(Integer):
    """`scale * inner + shift`, on the literals of `inner`."""

    def __init__(self, inner: Integer, scale: int, shift: int) -> None:
        super().__init__(inner.formula, sorted(scale * value + shift for value in inner.values))
        self._inner, self._scale, self._shift = inner, scale, shift

    def equals(self, value: int) -> int:
        quotient, remainder = divmod(value - self._shift, self._scale)
        return -self.formula.true if remainder else self._inner.equals(quotient)

    def _reaches(self, value: int) -> int:
        inner = (value - self._shift) // self._scale
        return self._inner.at_least(inner) if self._scale > 0 else -self._inner.at_least(inner + 1)


class Total(Integer):
    """A node of a totalizer: the sum of two integers, on which unit propagation keeps every bound."""

    def __init__(self, a: Integer, b: Integer, values: Sequence[int]) -> None:
        super().__init__(a.formula, values)
        self._few, self._many = (a, b) if a.size <= b.size else (b, a)

    def _reaches(self, value: int) -> int:
        few, many, add = self._few, self._many, self.formula.add
        gate = self.formula.fresh()
        # Below `first` the sum cannot reach the value, and from `last` on it must.
        first, last = bisect_left(few.values, value - many.hi), bisect_left(few.values, value - many.lo)
        for part in few.values[max(first - 1, 0) : last + 1]:
            rest = many.at_least(value - part)
            add(-few.at_least(part), -rest, gate)
            add(few.at_least(part + 1), rest, -gate)
        return gate


def constant(formula: Formula, value: int) -> Integer:
    return OneHot(formula, {value: formula.true})


def boolean(formula: Formula, literal: int) -> Integer:
    if abs(literal) == formula.true:
        return constant(formula, int(literal > 0))
    return OneHot(formula, {0: -literal, 1: literal})
