"""Counts, probabilities, samples and the best assignment from a decision-DNNF circuit."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from xcd.compiler.budget import Budget
from xcd.engines.exact.clauses.search import Branch, bits

Reals = NDArray[np.float64]
Indices = NDArray[np.intp]


class _Lists:
    """A list of integers for each branch, end to end."""

    def __init__(self, lists: Iterable[Sequence[int]]) -> None:
        lists = list(lists)
        self._lengths = np.array([len(members) for members in lists], dtype=np.intp)
        self._starts = np.cumsum(self._lengths) - self._lengths
        self._members = np.fromiter(itertools.chain.from_iterable(lists), np.intp)
        self._owners = np.repeat(np.arange(len(lists)), self._lengths)

    def totals(self, values: Reals) -> Reals:
        return np.bincount(self._owners, values[self._members], len(self._lengths)).astype(np.float64)

    def shares(self, flows: Reals, count: int) -> Reals:
        return np.bincount(self._members, flows[self._owners], count).astype(np.float64)

    def expand(self, branches: Indices, samples: Indices) -> tuple[Indices, Indices]:
        """Each member of each of `branches`, beside the sample that took that branch."""
        lengths = self._lengths[branches]
        places = np.repeat(self._starts[branches] - np.cumsum(lengths) + lengths, lengths) + np.arange(lengths.sum())
        return self._members[places], np.repeat(samples, lengths)


class Circuit:
    """`gains[v]` is the log weight of variable v being true; false has weight 1."""

    def __init__(self, decisions: Sequence[tuple[Branch, ...]], variables: int, budget: Budget) -> None:
        self._variables, self._budget = variables, budget
        self._decisions = _reachable(decisions)
        self._branches = [branch for decision in self._decisions for branch in decision]
        ends = list(itertools.accumulate(map(len, self._decisions), initial=0))
        self._spans = [range(start, end) for start, end in itertools.pairwise(ends)]
        self._first = np.array(ends[:-1], dtype=np.intp)
        self._true = self._unpacked(branch.true for branch in self._branches)
        self._free = self._unpacked(branch.free for branch in self._branches)
        self._children = _Lists(branch.children for branch in self._branches)

    def __len__(self) -> int:
        return len(self._decisions)

    def count(self) -> int:
        counts: list[int] = []
        for decision in self._decisions:
            counts.append(sum([math.prod([counts[c] for c in b.children]) << b.free.bit_count() for b in decision]))
        return counts[-1] if counts else 0

    def weigh(self, gains: Reals) -> tuple[float, Reals]:
        """Log Z, and the chance of each branch given its decision."""
        total, lags = self._upward(gains, np.logaddexp(0, gains), _log_add)
        return total, np.exp(lags)

    def marginals(self, gains: Reals, chances: Reals) -> tuple[Reals, Reals]:
        """The probability that each variable is true, and that it is false."""
        self._budget.check_time()
        reach, flows = [0.0] * (len(self) - 1) + [1.0], chances.tolist()
        for decision in reversed(range(len(self))):
            for branch in self._spans[decision]:
                flows[branch] *= reach[decision]
                for child in self._branches[branch].children:
                    reach[child] += flows[branch]
        true, false, free = (
            lists.shares(np.array(flows), self._variables) for lists in (self._true, self._false, self._free)
        )
        return true + free * _logistic(gains), false + free * _logistic(-gains)

    def draw(self, gains: Reals, chances: Reals, count: int, random: np.random.Generator) -> NDArray[np.bool_]:
        return self._downward(_logistic(gains), chances, count, random.random)

    def best(self, gains: Reals) -> NDArray[np.bool_]:
        lags = self._upward(gains, np.maximum(0, gains), max)[1]
        return self._downward((gains > 0).astype(np.float64), (lags == 0).astype(np.float64), 1, np.zeros)

    @cached_property
    def _false(self) -> _Lists:
        return self._unpacked(branch.false for branch in self._branches)

    def _unpacked(self, sets: Iterable[int]) -> _Lists:
        lists = []
        for members in sets:
            self._budget.check_time()
            lists.append(list(bits(members)))
        return _Lists(lists)

    def _upward(self, gains: Reals, free_gains: Reals, add: Callable[[float, float], float]) -> tuple[float, Reals]:
        """The root's value, and how far each branch's lies below its decision's."""
        self._budget.check_time()
        lags = (self._true.totals(gains) + self._free.totals(free_gains)).tolist()
        values: list[float] = []
        for span in self._spans:
            for branch in span:
                lags[branch] += sum([values[child] for child in self._branches[branch].children])
            values.append(add(lags[span[0]], lags[span[1]]) if len(span) > 1 else lags[span[0]])
            for branch in span:
                lags[branch] -= values[-1]
        return values[-1] if values else -math.inf, np.array(lags)

    def _downward(
        self, free_chances: Reals, chances: Reals, count: int, uniform: Callable[[int], Reals]
    ) -> NDArray[np.bool_]:
        """All the samples walk down together. The result has a row for each variable."""
        truths = np.zeros((self._variables, count), dtype=bool)
        decisions, samples = np.full(count, len(self) - 1), np.arange(count)
        while len(decisions):
            self._budget.check_time()
            first = self._first[decisions]
            branches = first + (uniform(len(first)) >= chances[first])
            truths[self._true.expand(branches, samples)] = True
            variables, owners = self._free.expand(branches, samples)
            truths[variables, owners] = uniform(len(variables)) < free_chances[variables]
            decisions, samples = self._children.expand(branches, samples)
        return truths


def _reachable(decisions: Sequence[tuple[Branch, ...]]) -> list[tuple[Branch, ...]]:
    """Without the decisions that only failed branches used."""
    used = {len(decisions) - 1}
    for at in reversed(range(len(decisions))):
        if at in used:
            used.update(*[branch.children for branch in decisions[at]])
    if len(used) >= len(decisions):
        return list(decisions)
    place = {old: new for new, old in enumerate(sorted(used))}
    return [
        tuple([b._replace(children=tuple([place[child] for child in b.children])) for b in decisions[old]])
        for old in place
    ]


def _log_add(a: float, b: float) -> float:
    return max(a, b) + math.log1p(math.exp(-abs(a - b)))


def _logistic(gains: Reals) -> Reals:
    return np.asarray(np.exp(-np.logaddexp(0, -gains)))
