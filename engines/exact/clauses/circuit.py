"""A decision-DNNF circuit as a graph of sums and products, with weights on its literals."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from xcd.compiler.budget import Budget
from xcd.engines.exact.clauses.search import Branch, bits
from xcd.engines.shared.sum_product import Lists, Reals, SumProduct, Weights


class ByLiteral(NamedTuple):
    """For each variable, a number for its being true and one for its being false."""

    true: Reals
    false: Reals


class _Gate(NamedTuple):
    """A node of the graph. `true` and `false` are the sets of variables that it settles, as bits."""

    is_product: bool
    inputs: list[int]
    true: int = 0
    false: int = 0


class Circuit:
    """A branch is a product, and a decision the sum of its branches. A free variable is the sum of its two literals."""

    def __init__(self, decisions: Sequence[tuple[Branch, ...]], variables: int, budget: Budget) -> None:
        self._variables, self._budget = variables, budget
        used = _reachable(decisions)
        self.decisions = len(used)
        self._gates = gates = _gates(decisions, used, budget)
        self.graph = SumProduct(
            _lists(gate.inputs for gate in gates),
            np.array([gate.is_product for gate in gates]),
            self._unpacked(gate.true for gate in gates),
            np.ones(len(gates), dtype=bool),
        )

    def scores(self, weights: ByLiteral) -> Weights:
        """The graph's scores under these log weights."""
        nodes = np.zeros(self.graph.node_count)
        if weights.true.any():
            nodes += np.bincount(self.graph.sets.owners(), weights.true[self.graph.sets.members], len(nodes))
        if weights.false.any():
            nodes += np.bincount(self._false.owners(), weights.false[self._false.members], len(nodes))
        return Weights(nodes, np.zeros(self.graph.arc_count))

    def marginals(self, shares: Reals) -> ByLiteral:
        masses = self.graph.probabilities(shares).nodes
        true, false = (
            np.bincount(settled.members, masses[settled.owners()], self._variables).astype(np.float64)
            for settled in (self.graph.sets, self._false)
        )
        return ByLiteral(true, false)

    @cached_property
    def _false(self) -> Lists:
        return self._unpacked(gate.false for gate in self._gates)

    def _unpacked(self, sets: Iterable[int]) -> Lists:
        lists = []
        for members in sets:
            self._budget.check_time()
            lists.append(list(bits(members)))
        return _lists(lists)


def _gates(decisions: Sequence[tuple[Branch, ...]], used: Sequence[int], budget: Budget) -> list[_Gate]:
    """The gates of the `used` decisions, inputs first."""
    gates: list[_Gate] = []
    of_decision: dict[int, int] = {}
    of_free: dict[int, int] = {}

    def add(gate: _Gate) -> int:
        gates.append(gate)
        return len(gates) - 1

    for at in used:
        budget.check_time()
        branches = []
        for branch in decisions[at]:
            inputs = [of_decision[child] for child in branch.children]
            for free in bits(branch.free):
                if free not in of_free:
                    literals = [add(_Gate(True, [], true=1 << free)), add(_Gate(True, [], false=1 << free))]
                    of_free[free] = add(_Gate(False, literals))
                inputs.append(of_free[free])
            branches.append(add(_Gate(True, inputs, branch.true, branch.false)))
        of_decision[at] = branches[0] if len(branches) == 1 else add(_Gate(False, branches))
    return gates or [_Gate(False, [])]


def _reachable(decisions: Sequence[tuple[Branch, ...]]) -> list[int]:
    """The decisions but for those that only failed branches used."""
    used = {len(decisions) - 1}
    for at in reversed(range(len(decisions))):
        if at in used:
            used.update(*[branch.children for branch in decisions[at]])
    return sorted(used) if decisions else []


def _lists(lists: Iterable[Sequence[int]]) -> Lists:
    lists = list(lists)
    return Lists.of(list(map(len, lists)), list(itertools.chain.from_iterable(lists)))
