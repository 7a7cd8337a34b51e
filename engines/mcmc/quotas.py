"""Limits on how many of some Booleans hold. Nested or disjoint limits form a tree, whose sets can be counted."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from xcd.compiler.domain import Domain
from xcd.dsl.errors import NoSolution


@dataclass(eq=False)
class Quota:
    """Between `least` and `most` of `items` are picked, and each number between is possible."""

    items: frozenset[int]
    least: int
    most: int
    children: list[Quota] = field(default_factory=list)

    def __iter__(self) -> Iterator[Quota]:
        stack = [self]
        while stack:
            yield (quota := stack.pop())
            stack += quota.children

    @cached_property
    def loose(self) -> list[int]:
        """The items in no child."""
        return sorted(self.items.difference(*(child.items for child in self.children)))

    def reach(self) -> tuple[int, int]:
        """The numbers that the children alone allow."""
        return sum(child.least for child in self.children), len(self.loose) + sum(c.most for c in self.children)

    @cached_property
    def _log_ways(self) -> list[NDArray[np.float64]]:
        """By size, the log number of ways to pick from the loose items, from those and the first child, and so on."""
        steps = np.arange(min(len(self.loose), self.most))
        ways = [np.concatenate([[0.0], np.cumsum(np.log((len(self.loose) - steps) / (steps + 1)))])]
        for child in self.children:
            joined = np.full(len(ways[-1]) + child.most, -np.inf)
            for size in range(child.least, child.most + 1):
                window = joined[size : size + len(ways[-1])]
                np.logaddexp(window, ways[-1] + child.log_counts[size], out=window)
            ways.append(joined[: self.most + 1])
        return ways

    @cached_property
    def log_counts(self) -> NDArray[np.float64]:
        """The log number of legal sets of each size up to `most`."""
        return np.where(np.arange(self.most + 1) < self.least, -np.inf, self._log_ways[-1])

    def draw(self, size: int, rng: np.random.Generator) -> list[int]:
        """A uniform legal set of this size."""
        picked: list[int] = []
        for child, before in zip(self.children[::-1], self._log_ways[-2::-1], strict=True):
            shares = np.arange(max(child.least, size - len(before) + 1), min(child.most, size) + 1)
            share = shares[np.argmax(child.log_counts[shares] + before[size - shares] + rng.gumbel(size=len(shares)))]
            picked += child.draw(share, rng)
            size -= share
        return picked + [self.loose[at] for at in rng.choice(len(self.loose), size, replace=False)]


_DEEPEST = 100


def quota_tree(items: frozenset[int], limits: Mapping[frozenset[int], Domain]) -> Quota:
    """As many of `limits` as nest, the largest first. Each quota is narrowed to what the others leave possible."""
    root = Quota(items, 0, len(items))
    smallest, depth = dict.fromkeys(items, root), {root: 0}
    for group, allowed in sorted(limits.items(), key=lambda limit: -len(limit[0])):
        if not allowed:
            raise NoSolution("the limits on one set's size contradict each other")
        parents = {smallest[item] for item in group}
        if group == items:
            root.least, root.most = allowed.lo, allowed.hi
        elif len(parents) == 1 and depth[parent := parents.pop()] < _DEEPEST:
            parent.children.append(quota := Quota(group, allowed.lo, allowed.hi))
            smallest.update(dict.fromkeys(group, quota))
            depth[quota] = depth[parent] + 1
    for quota in reversed(list(root)):
        least, most = quota.reach()
        quota.least, quota.most = max(quota.least, least), min(quota.most, most)
        if quota.least > quota.most:
            raise NoSolution("the limits on a set's size and on its parts contradict each other")
    for quota in root:
        least, most = quota.reach()
        for child in quota.children:
            child.least, child.most = (
                max(child.least, quota.least - (most - child.most)),
                min(child.most, quota.most - (least - child.least)),
            )
    return root
