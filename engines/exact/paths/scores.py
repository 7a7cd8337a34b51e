"""A model as a network whose paths are its solutions, with scores on nodes and arcs that are linear in the params."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from xcd.compiler.budget import Budget
from xcd.compiler.evaluate import Column
from xcd.compiler.model import Term, Theta
from xcd.dsl.errors import DataError, OutOfBudget, Unsupported
from xcd.engines.shared.sum_product import Flags, Lists, Reals, SumProduct, Weights

# Addends up to this size may cancel each other: the score is then off by no more than 1e-9.
_LARGEST_CANCELLING = 4e6
_BYTES_AN_ARC, _BYTES_AN_ENTRY = 64, 40
_MOST_ARCS = 1 << 29


def check_size(arcs: int, entries: int, budget: Budget) -> None:
    """Refuses a network of so many arcs, and so many entries that read a param, if it is too large."""
    needed = arcs * _BYTES_AN_ARC + entries * _BYTES_AN_ENTRY
    if needed > budget.memory or arcs > _MOST_ARCS:
        raise OutOfBudget(f"the network of paths needs {needed / 2**30:.1f} GB or more, which is over the limit")


def path_graph(arcs: Lists, variable: NDArray[Any], value: NDArray[Any]) -> SumProduct:
    """The paths from the first node to the last. A node sets `variable` to `value`, unless `variable` is negative."""
    is_product = np.zeros(len(variable), dtype=bool)
    is_product[0] = True
    return SumProduct(arcs, is_product, Lists.of(variable >= 0, variable[variable >= 0]), value)


class Cancellation:
    """Decides which terms may be rewritten as addends that partly cancel, which only small weights survive."""

    def __init__(self, theta: Theta) -> None:
        self._theta = theta
        # For each param, the most that it is multiplied by in a rewritten term.
        self._sizes = np.zeros(len(theta))

    def allows(self, term: Term, size: float) -> bool:
        """Whether `term` may be rewritten, if the addends that replace its value are at most `size`."""
        if not size * abs(term.weights(self._theta)).max() <= _LARGEST_CANCELLING:
            return False
        if term.slot is not None:
            np.maximum.at(self._sizes, term.slot, size * abs(term.coefficient))
        return True

    def is_harmless(self, theta: Theta) -> bool:
        """Whether all that was allowed is also safe under other params."""
        return bool((self._sizes * abs(theta) <= 2 * _LARGEST_CANCELLING).all())


@dataclass(frozen=True, eq=False)
class Network:
    """A graph of paths with their scores. An event is a node, or an arc numbered after all the nodes.

    `features` is a sparse matrix of events by params, or None if no param is read. No path holds a `closed` event.
    """

    graph: SumProduct
    fixed: Reals
    features: Any
    closed: Flags

    def scores(self, theta: Theta) -> Weights:
        scores = self.fixed.copy() if self.features is None else self.features @ theta + self.fixed
        if not np.isfinite(scores).all():
            raise DataError("the factors give a score that is not finite")
        scores[self.closed] = -np.inf
        return Weights(*np.split(scores, [self.graph.node_count]))

    def expected_features(self, probabilities: Weights, params: int) -> Reals:
        if self.features is None:
            return np.zeros(params)
        return np.asarray(self.features.T @ np.concatenate(probabilities)).reshape(params)


class Ledger:
    """Collects what each event of a graph adds to the score, and which events break a rule."""

    def __init__(self, graph: SumProduct, params: int) -> None:
        self._graph, self._params = graph, params
        self._fixed = np.zeros(graph.node_count + graph.arc_count)
        self.closed = np.zeros(len(self._fixed), dtype=bool)
        self._amounts: list[Reals] = []
        self._events: list[NDArray[Any]] = []
        self._slots: list[NDArray[Any]] = []

    def add(self, term: Term, events: NDArray[Any], cells: tuple[Column, ...], values: Reals) -> None:
        """Adds `term` to each of `events`, where its keys point at these `cells` and it has these `values`."""
        if term.value.real and not np.isfinite(values).all():
            raise Unsupported(f"the factor {term.origin} can be infinite")
        amounts = term.coefficient[cells] * values
        if term.slot is None:
            np.add.at(self._fixed, events, amounts)
            return
        (used,) = amounts.nonzero()
        self._amounts.append(amounts[used])
        self._events.append(events[used].astype(np.int32, copy=False))
        self._slots.append(np.full(len(amounts), term.slot[cells], dtype=np.int32)[used])

    def network(self) -> Network:
        if not self._amounts:
            return Network(self._graph, self._fixed, None, self.closed)
        from scipy.sparse import coo_array

        amounts, events, slots = map(np.concatenate, (self._amounts, self._events, self._slots))
        features = coo_array((amounts, (events, slots)), shape=(len(self._fixed), self._params))
        return Network(self._graph, self._fixed, features, self.closed)
