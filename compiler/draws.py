"""A draw: a choice among bins of one subject's values, made before the rest of a solution."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from xcd.compiler.build import TRUE, Builder
from xcd.compiler.domain import Domain
from xcd.compiler.nodes import Node, domain_of

_MOST_TABULATED = 4096

# The keys that some draws came out at, from the first on.
Path = tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Draw:
    """A solution's `key` names its bin: by number, or with no `bins` by the subject's value. `keys` has them all.

    Where the draw is not `present` the key is `absent`. Earlier draws settle that, so this key never has a rival.
    """

    subject: Node
    present: Node
    bins: tuple[Domain, ...] | None
    log_weights: tuple[float, ...] | None
    key: Node
    keys: Domain
    absent: int
    name: str | None = None

    @staticmethod
    def of(
        builder: Builder,
        subject: Node,
        present: Node,
        bins: tuple[Domain, ...] | None,
        log_weights: tuple[float, ...] | None,
    ) -> Draw:
        if bins is None:
            key, keys, absent = subject, domain_of(subject), subject.hi + 1
        else:
            key, keys, absent = _number_of_bin(builder, subject, bins), Domain.between(0, len(bins) - 1), len(bins)
        if present is not TRUE:
            key, keys = builder.choice(present, key, builder.const(absent)), keys | Domain.of([absent])
        return Draw(subject, present, bins, log_weights, key, keys, absent)

    @property
    def nodes(self) -> tuple[Node, Node, Node]:
        return self.subject, self.present, self.key

    def on(self, nodes: Sequence[Node]) -> Draw:
        """The same draw on the images of its `nodes`."""
        return replace(self, subject=nodes[0], present=nodes[1], key=nodes[2])

    def values_in(self, keys: Domain) -> Domain:
        """The subject's values in these bins."""
        keys -= Domain.of([self.absent])
        if self.bins is None:
            return keys
        return Domain.union(interval for key in keys for interval in self.bins[key].intervals)

    def comes_out(self, builder: Builder, keys: Domain) -> Node:
        """Whether the key is one of these, as a test of the subject itself, which presolve can read."""
        inside = builder.within(self.subject, self.values_in(keys))
        if self.absent in keys:
            return builder.implication(self.present, inside)
        return builder.conjunction([self.present, inside])

    def log_weights_of(self, keys: Sequence[int] | NDArray[Any]) -> NDArray[np.float64]:
        return np.zeros(len(keys)) if self.log_weights is None else np.array([*self.log_weights, 0.0]).take(keys)


def _number_of_bin(builder: Builder, subject: Node, bins: Sequence[Domain]) -> Node:
    """0 for a value that is in none, which a constraint forbids."""
    if subject.width > _MOST_TABULATED or subject.lo == subject.hi:
        total = builder.linear((number, builder.within(subject, values)) for number, values in enumerate(bins))
        return builder.clamped(total, 0, max(len(bins) - 1, 0))
    table = np.zeros(subject.width, dtype=np.int64)
    for number, values in enumerate(bins):
        for lo, hi in (values & Domain.between(subject.lo, subject.hi)).intervals:
            table[lo - subject.lo : hi + 1 - subject.lo] = number
    return builder.lookup(table, [subject], [subject.lo])
