"""A model as a network whose paths are its solutions, with a score on each arc that is linear in the params."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from xcd.compiler.evaluate import Column, positions
from xcd.compiler.model import Term, Theta
from xcd.dsl.errors import DataError
from xcd.engines.exact.paths import Network, Reals


class Entries:
    """Collects a sparse matrix with a row for each event, a column for each param and a last one for what is fixed."""

    def __init__(self, params: int) -> None:
        self._params = params
        self._parts = [(np.zeros(0), np.zeros(0, dtype=np.int32), np.zeros(0, dtype=np.int32))]

    def add(self, events: NDArray[Any], term: Term, keys: Sequence[Column], values: Any) -> None:
        """`term` as it stands in each of `events`, where its keys and its value are these."""
        at = positions(term.keys, keys)
        amounts, slots = np.empty(len(events)), np.empty(len(events), dtype=np.int32)
        amounts[:] = term.coefficient[at] * values
        slots[:] = self._params if term.slot is None else term.slot[at]
        (used,) = amounts.nonzero()
        self._parts.append((amounts[used], events[used].astype(np.int32), slots[used]))

    def matrix(self, events: int) -> Any:
        from scipy.sparse import csr_array

        amount, event, slot = map(np.concatenate, zip(*self._parts, strict=True))
        return csr_array((amount, (event, slot)), shape=(events, self._params + 1))


@dataclass(frozen=True, eq=False)
class ScoredPaths:
    """Events carry the scores, and a path through a `closed` one is no solution.

    Without a `layer` the events are the arcs. With one, events and arcs each come in equal blocks, and this sparse
    matrix says how many times each arc of a block (a row) counts each event of that block (a column).
    """

    network: Network
    features: Any
    closed: NDArray[np.intp]
    layer: Any = None

    def arc_scores(self, theta: Theta) -> Reals:
        scores: Reals = self.features @ np.append(theta, 1.0)
        if not np.isfinite(scores).all():
            raise DataError("the factors give a score that is not finite")
        scores[self.closed] = -np.inf
        return scores if self.layer is None else _by_blocks(self.layer, scores)

    def expected_features(self, arc_masses: Reals) -> Reals:
        masses = arc_masses if self.layer is None else _by_blocks(self.layer.T, arc_masses)
        return np.asarray(self.features.T @ masses)[:-1]


def _by_blocks(matrix: Any, values: Reals) -> Reals:
    return np.asarray(matrix @ values.reshape(-1, matrix.shape[1]).T).T.ravel()
