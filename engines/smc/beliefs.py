"""Approximate marginals of every variable, by message passing over flags, small tables and linear rows.

They only steer which states a capped sweep keeps, so an error here costs variance and never bias.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from xcd.compiler.budget import Budget
from xcd.compiler.evaluate import Column
from xcd.engines.diagram.labels import Reals
from xcd.engines.diagram.rules import Flag

_ROUNDS = 80
_MOST_WORK = 4e7
_SETTLED = 0.01
_TINY = 1e-12

# A log weight for each combination of the variables' places.
Table = tuple[tuple[int, ...], Reals]
# Each variable's part of a sum, and the bounds of the sum.
BoundedSum = tuple[dict[int, Reals], float, float]


def log_sum(values: Reals, axes: tuple[int, ...]) -> Reals:
    top = values.max(axis=axes, keepdims=True)
    return np.asarray(np.log(np.exp(values - top).sum(axis=axes)) + top.squeeze(axes))


def _indices(items: Any) -> Column:
    return np.fromiter(items, dtype=np.intp)


class Beliefs:
    """`logs` holds each value's log probability; variable i's values start at `starts[i]`."""

    def __init__(
        self,
        sizes: Sequence[int],
        flags: Sequence[Flag],
        tables: Sequence[Table],
        sums: Sequence[BoundedSum],
        budget: Budget,
    ) -> None:
        self.starts = np.concatenate([[0], np.cumsum(sizes)]).astype(np.intp)
        self.flags, self.sums = _Flags(flags, self.starts), _Sums(sums, self.starts)
        shapes: dict[tuple[int, ...], list[int]] = {}
        for number, (_, table) in enumerate(tables):
            shapes.setdefault(table.shape, []).append(number)
        stacks = [_Stack([tables[number] for number in numbers], self.starts) for numbers in shapes.values()]
        self._homes = {
            number: (stack, at)
            for stack, numbers in zip(stacks, shapes.values(), strict=True)
            for at, number in enumerate(numbers)
        }
        work = 1 + len(self.flags.cells) + len(self.sums.cells) + sum(t.size * t.ndim for _, t in tables)
        self.logs = np.repeat(-np.log(np.asarray(sizes, dtype=float)), sizes)
        for _ in range(int(np.clip(_MOST_WORK / work, 3, _ROUNDS))):
            budget.check_time()
            total = np.zeros(len(self.logs))
            self.flags.update(self.logs, total)
            self.sums.update(self.logs, total)
            for stack in stacks:
                stack.update(self.logs, total)
            total -= np.repeat(np.logaddexp.reduceat(total, self.starts[:-1]), sizes)
            change, self.logs = np.abs(np.exp(total) - np.exp(self.logs)).max(), total
            if change < _SETTLED / 100 and self.sums.drift < _SETTLED:
                break

    def of(self, variable: int) -> Reals:
        return self.logs[self.starts[variable] : self.starts[variable + 1]]

    def cavities(self, table: int) -> list[Reals]:
        """What the rest of the model says of each variable of a table."""
        stack, at = self._homes[table]
        return [self.logs[cells[at]] - sent[at] for cells, sent in zip(stack.cells, stack.sent, strict=True)]


class _Stack:
    """Tables of one shape."""

    def __init__(self, tables: Sequence[Table], starts: Column) -> None:
        self._tables = np.stack([table for _, table in tables])
        variables = np.array([variables for variables, _ in tables])
        shape = self._tables.shape[1:]
        self.cells = [starts[variables[:, axis], None] + np.arange(size) for axis, size in enumerate(shape)]
        self.sent = [np.zeros(cells.shape) for cells in self.cells]

    def update(self, logs: Reals, total: Reals) -> None:
        axes = range(1, self._tables.ndim)
        others = [tuple(other for other in axes if other != axis) for axis in axes]
        cavities = [logs[cells] - sent for cells, sent in zip(self.cells, self.sent, strict=True)]
        joint = self._tables
        for cavity, rest in zip(cavities, others, strict=True):
            joint = joint + np.expand_dims(cavity, rest)
        for cells, sent, cavity, rest in zip(self.cells, self.sent, cavities, others, strict=True):
            fresh = log_sum(joint, rest) - cavity
            sent += (fresh - fresh.max(axis=1, keepdims=True) - sent) * (0.5 if rest else 1.0)
            np.add.at(total, cells, sent)


class _Flags:
    """A link is a flag and one of its variables; links are numbered flag by flag."""

    def __init__(self, flags: Sequence[Flag], starts: Column) -> None:
        links = [(at, index, places) for at, flag in enumerate(flags) for index, places in flag.hits.items()]
        self._flag = _indices(at for at, _, _ in links)
        counts = _indices(len(places) for _, _, places in links)
        self._link = np.arange(len(links)).repeat(counts)
        self.cells = starts[_indices(index for _, index, _ in links)].repeat(counts)
        self.cells += _indices(place for _, _, places in links for place in places)
        self._at_most = np.array([flag.at_most for flag in flags], dtype=bool)[self._flag]
        self._at_least = np.array([flag.at_least for flag in flags], dtype=bool)[self._flag]
        self._sent = np.zeros(len(links))

    def odds(self, logs: Reals) -> Reals:
        """For each link, the odds of a hit if the flag were not there."""
        hit = np.bincount(self._link, np.exp(logs[self.cells]), len(self._sent)).clip(_TINY, 1 - _TINY)
        return np.asarray(hit / (1 - hit) * np.exp(-self._sent))

    def update(self, logs: Reals, total: Reals) -> None:
        odds = self.odds(logs)
        own = np.where(self._at_most, odds, np.log1p(odds))
        others = np.maximum(np.bincount(self._flag, own)[self._flag] - own, own * _TINY)
        self._sent += (-unset_weight(others, self._at_most, self._at_least) - self._sent) * 0.5
        self._sent = self._sent.clip(-300, 300)
        np.add.at(total, self.cells, self._sent[self._link])


def unset_weight(others: Reals, at_most: Any, at_least: Any) -> Reals:
    """The log weight of a flag that is not yet set, against one that is.

    `others` sums, over the variables to come, their odds, or `log1p` of them where several may hit.
    """
    return np.asarray(np.log(np.where(at_most, others + np.logical_not(at_least), -np.expm1(-others)) + 1e-300))


class _Sums:
    """Each sum is tilted exponentially until its mean is within its bounds."""

    def __init__(self, sums: Sequence[BoundedSum], starts: Column) -> None:
        links = [(at, index, part) for at, (parts, _, _) in enumerate(sums) for index, part in parts.items()]
        self._row = _indices(at for at, _, _ in links)
        self._link = np.arange(len(links)).repeat(_indices(len(part) for _, _, part in links))
        self.cells = _indices(starts[index] + place for _, index, part in links for place in range(len(part)))
        self._parts = np.concatenate([np.zeros(0), *(part for _, _, part in links)])
        self._lo, self._hi = np.array([(lo, hi) for _, lo, hi in sums]).reshape(-1, 2).T
        variables = _indices(index for _, index, _ in links)
        self._damping, self._reach = np.ones(len(sums)), np.full(len(sums), _TINY)
        np.maximum.at(self._damping, self._row, np.bincount(variables)[variables])
        np.maximum.at(self._reach, self._row, np.array([np.ptp(part) for _, _, part in links]))
        self.tilts = np.zeros(len(sums))
        self.drift = 0.0

    def moments(self, logs: Reals) -> tuple[Reals, Reals]:
        """The mean and the variance of each variable's part of each sum."""
        chances = np.exp(logs[self.cells])
        means = np.asarray(np.bincount(self._link, chances * self._parts), float)
        return means, np.asarray(np.bincount(self._link, chances * (self._parts - means[self._link]) ** 2), float)

    def update(self, logs: Reals, total: Reals) -> None:
        if not len(self.tilts):
            return
        mean, variance = (np.bincount(self._row, moment) for moment in self.moments(logs))
        variance = variance + (0.05 * self._reach) ** 2
        untilted = mean - self.tilts * variance
        wanted = (untilted.clip(self._lo, self._hi) - untilted) / variance
        moves = ((wanted - self.tilts) * self._reach / (self._damping + 0.5)).clip(-1, 1)
        self.tilts += moves / self._reach
        self.drift = float(np.abs(moves).max())
        np.add.at(total, self.cells, self.tilts[self._row][self._link] * self._parts)
