"""Finite sets of integers, held as intervals so that a 64-bit range costs nothing."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

Intervals = tuple[tuple[int, int], ...]

_FEW_INTERVALS = 16


@dataclass(frozen=True, slots=True)
class Domain:
    """`intervals` are inclusive, ascending, and neither overlap nor touch."""

    intervals: Intervals

    @staticmethod
    def between(lo: int, hi: int) -> Domain:
        return Domain(((lo, hi),) if lo <= hi else ())

    @staticmethod
    def of(values: Iterable[int]) -> Domain:
        return Domain.union((value, value) for value in values)

    @staticmethod
    def union(intervals: Iterable[tuple[int, int]]) -> Domain:
        merged: list[tuple[int, int]] = []
        for lo, hi in sorted(interval for interval in intervals if interval[0] <= interval[1]):
            if merged and lo <= merged[-1][1] + 1:
                merged[-1] = (merged[-1][0], max(hi, merged[-1][1]))
            else:
                merged.append((lo, hi))
        return Domain(tuple(merged))

    @property
    def lo(self) -> int:
        return self.intervals[0][0]

    @property
    def hi(self) -> int:
        return self.intervals[-1][1]

    @property
    def size(self) -> int:
        size = 0
        for lo, hi in self.intervals:
            size += hi - lo + 1
        return size

    def __bool__(self) -> bool:
        return bool(self.intervals)

    def __iter__(self) -> Iterator[int]:
        for lo, hi in self.intervals:
            yield from range(lo, hi + 1)

    def __contains__(self, value: int) -> bool:
        after = bisect_right(self.intervals, value, key=lambda interval: interval[0])
        return after > 0 and value <= self.intervals[after - 1][1]

    def __and__(self, other: Domain) -> Domain:
        few = len(self.intervals) + len(other.intervals) <= _FEW_INTERVALS
        return (_known_intersection if few else _intersection)(self.intervals, other.intervals)

    def __or__(self, other: Domain) -> Domain:
        return Domain.union(self.intervals + other.intervals)

    def __sub__(self, other: Domain) -> Domain:
        few = len(self.intervals) + len(other.intervals) <= _FEW_INTERVALS
        return (_known_difference if few else _difference)(self.intervals, other.intervals)

    def preimage(self, scale: int, shift: int) -> Domain:
        """The integers x for which `scale * x + shift` is in this set."""
        ends = self.intervals if scale > 0 else [(hi, lo) for lo, hi in self.intervals]
        return Domain.union((-((shift - first) // scale), (last - shift) // scale) for first, last in ends)

    def values(self) -> NDArray[Any]:
        """Every member, ascending: int64, or Python integers where those would overflow."""
        return np.array(list(self), dtype=integer_dtype(self.lo, self.hi) if self else np.int64)

    def mask(self, values: NDArray[Any]) -> NDArray[np.bool_]:
        """Which of `values` are members."""
        if len(self.intervals) == 1:
            lo, hi = self.intervals[0]
            return np.asarray(values == lo if lo == hi else (values >= lo) & (values <= hi), dtype=bool)
        edges = [edge for lo, hi in self.intervals for edge in (lo, hi + 1)]
        dtype = integer_dtype(edges[0], edges[-1]) if edges else np.int64
        return np.asarray(np.searchsorted(np.array(edges, dtype=dtype), values, side="right") % 2 == 1)


def _intersection(first: Intervals, second: Intervals) -> Domain:
    shared = []
    i = j = 0
    while i < len(first) and j < len(second):
        lo, hi = max(first[i][0], second[j][0]), min(first[i][1], second[j][1])
        if lo <= hi:
            shared.append((lo, hi))
        if first[i][1] < second[j][1]:
            i += 1
        else:
            j += 1
    return Domain(tuple(shared))


def _difference(first: Intervals, second: Intervals) -> Domain:
    if not first:
        return Domain(())
    starts = [first[0][0], *(hi + 1 for _, hi in second)]
    ends = [*(lo - 1 for lo, _ in second), first[-1][1]]
    return _intersection(first, Domain.union(zip(starts, ends, strict=True)).intervals)


# A model's loops ask the same few questions of the same few sets, again and again.
_known_intersection = lru_cache(maxsize=4096)(_intersection)
_known_difference = lru_cache(maxsize=4096)(_difference)

BOOLEAN = Domain.between(0, 1)


def integer_dtype(lo: int, hi: int) -> type:
    """int64 where the values, and a difference of two, fit it; else Python's own integers."""
    return np.int64 if lo > -(2**62) and hi < 2**62 else object
