"""A model as a factor graph in flat arrays, whose log tables are linear in the params."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from xcd.compiler.budget import Budget
from xcd.compiler.evaluate import guarded_product
from xcd.compiler.factor_graph import constraint_tables
from xcd.compiler.model import GroundModel
from xcd.dsl.errors import NoSolution, OutOfBudget, Unsupported
from xcd.engines.bp.messages import Graph

Scope = tuple[int, ...]

_BYTES_AN_ENTRY = 96


def _starts(lengths: Iterable[int]) -> NDArray[np.int64]:
    return np.cumsum([0, *lengths], dtype=np.int64)


class Network:
    """The log tables, end to end, are `fixed + features @ theta`. Helpers follow the model's own variables.

    A table whose variables all lie in another's is added to that one, which removes the shortest loops.
    """

    def __init__(self, model: GroundModel, budget: Budget) -> None:
        from scipy.sparse import csr_array

        maker = constraint_tables(model)
        pieces: list[tuple[Scope, Any, Any]] = []
        for term in model.terms:
            budget.check_time()
            maker.origin = term.origin
            scope, at, value = maker.read(term)
            amounts = guarded_product(term.coefficient[at], value)
            if term.slot is not None and not np.isfinite(amounts).all():
                raise Unsupported(f"belief propagation cannot take {term.origin}, in which a param scales an infinity")
            slots = None if term.slot is None else np.broadcast_to(term.slot[at], amounts.shape)
            pieces.append((tuple(member.index for member in scope), amounts, slots))
        pieces += [(scope, table, None) for scope, table in maker.tables()]
        self.sizes = [member.domain.size for member in maker.variables]
        self.scopes: list[Scope] = []
        self._around: list[list[int]] = [[] for _ in self.sizes]
        self._gather([piece[0] for piece in pieces])
        table_at = _starts(math.prod(self.shape(factor)) for factor in range(len(self.scopes)))
        if table_at[-1] * _BYTES_AN_ENTRY > budget.memory:
            raise OutOfBudget(f"belief propagation's {table_at[-1]:,} table entries do not fit in the memory limit")
        edges = [member for scope in self.scopes for member in scope]
        self.graph = Graph(
            table_at,
            _starts(map(len, self.scopes)),
            np.array(edges, dtype=np.int64),
            _starts(self.sizes[member] for member in edges),
            _starts(self.sizes),
            _starts(map(len, self._around)),
            np.array([factor for factors in self._around for factor in factors], dtype=np.int64),
        )
        self.fixed = np.zeros(table_at[-1])
        entries = [(np.zeros(0), np.zeros(0, dtype=np.intp), np.zeros(0, dtype=np.intp))]
        for members, amounts, slots in pieces:
            budget.check_time()
            host = self.host(members)
            assert host is not None
            spread = self.spread(amounts, members, host)
            if slots is None:
                self.fixed[self.entries(host)] += spread
            else:
                entries.append(
                    (spread, np.arange(table_at[host], table_at[host + 1]), self.spread(slots, members, host))
                )
        amount, entry, slot = map(np.concatenate, zip(*entries, strict=True))
        self.features = csr_array((amount, (entry, slot)), shape=(len(self.fixed), len(model.start)))
        if not np.logical_or.reduceat(self.fixed > -np.inf, table_at[:-1]).all():
            raise NoSolution("no assignment satisfies the constraints")

    def shape(self, factor: int) -> list[int]:
        return [self.sizes[member] for member in self.scopes[factor]]

    def entries(self, factor: int) -> slice:
        return slice(self.graph.table_at[factor], self.graph.table_at[factor + 1])

    def host(self, scope: Scope) -> int | None:
        """A factor that holds all of these variables."""
        if not scope:
            return 0
        fewest = min((self._around[member] for member in scope), key=len)
        return next((factor for factor in fewest if set(scope).issubset(self.scopes[factor])), None)

    def spread(self, table: NDArray[Any], scope: Scope, factor: int) -> NDArray[Any]:
        """A table over `scope`, as one value for each entry of a factor that holds it."""
        lengths = [self.sizes[member] if member in scope else 1 for member in self.scopes[factor]]
        return np.broadcast_to(np.reshape(table, lengths), self.shape(factor)).ravel()

    def _gather(self, scopes: Sequence[Scope]) -> None:
        """Factor 0 has no variable, and holds the constants. The rest are ordered by their last variable."""
        self.scopes = [()]
        for scope in sorted(dict.fromkeys(scopes), key=len, reverse=True):
            if self.host(scope) is None:
                self._add(scope)
        found, self.scopes = self.scopes[1:], [()]
        self._around = [[] for _ in self.sizes]
        for scope in sorted(found, key=lambda scope: scope[::-1]):
            self._add(scope)

    def _add(self, scope: Scope) -> None:
        for member in scope:
            self._around[member].append(len(self.scopes))
        self.scopes.append(scope)
