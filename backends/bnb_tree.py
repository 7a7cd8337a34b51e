"""A model as a tree of partial assignments, with mini-buckets to bound each one's score and XORs to cut it."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from xcd.backends.bnb_bits import Bits, tabled
from xcd.backends.bnb_walk import Checks, Stack, walk
from xcd.backends.protocol import Parities
from xcd.compiler.budget import Budget
from xcd.compiler.cnf.codes import Rank
from xcd.compiler.evaluate import Assignments, guarded_product
from xcd.compiler.globals.alldifferent import AllDifferent
from xcd.compiler.model import GroundModel, Term, Theta
from xcd.compiler.nodes import Node, Var, support
from xcd.compiler.structure.recognise import structure_of
from xcd.compiler.tables.buckets import MiniBuckets, assignment_order, rounding_error
from xcd.compiler.tables.factors import FactorGraph
from xcd.dsl.errors import OutOfBudget, Unsupported

_MOST_VALUES = 1 << 16
_SMALL_TABLE = 1 << 12
# The most cells of a table. The next size is taken once walking has cost as much as its tables would.
_CAPS = (1 << 8, 1 << 11, 1 << 14, 1 << 17, 1 << 20)
_MOST_MEMORY = 1 << 28
_SECONDS_A_STEP = 1.5e-8
_CELLS_A_BATCH = 1 << 20


class Tree:
    """Rules and terms that have no small tables are left out, so leaves are candidates for the evaluator to judge.

    `whole` says that nothing was left out. `bound` is above every score under the latest params.
    """

    def __init__(self, model: GroundModel, bits: Sequence[Node], ranks: Sequence[Rank], budget: Budget) -> None:
        if any(domain.size > _MOST_VALUES for domain in structure_of(model).domains):
            raise Unsupported(f"branch and bound takes variables of up to {_MOST_VALUES:,} values; use `--backend cms`")
        self._model, self._left_out, self.whole = model, list[Term](), True
        queries = [bits[at] for at in tabled(len(bits), ranks)]
        try:
            self._graph = graph = FactorGraph(model, budget, queries)
        except Unsupported:
            self._graph = graph = FactorGraph(self._small_part(), budget, queries)
        self.bound = -math.inf
        self._theta: Theta | None = None
        if not graph.feasible:
            return
        self._order = _walk_order(graph, len(model.variables), ranks, budget)
        self._plans = [MiniBuckets(graph, self._order, _CAPS[0], budget)]
        self._bits = Bits(self._plans[0], len(bits), ranks)

    def weigh(self, theta: Theta, budget: Budget, afresh: bool = False) -> None:
        """The tables are kept while the params stay, unless they are to start `afresh` from the smallest."""
        if self._graph.feasible and (afresh or self._theta is None or not np.array_equal(theta, self._theta)):
            self._theta, self.rounding = None, rounding_error(self._model, theta)
            self._log_tables = self._graph.log_tables(theta)
            self._log_tables[self._graph.offsets[()]] += sum(_most(term, theta) for term in self._left_out)
            self._fill(0, budget)
            self._theta = theta.copy()

    def members(
        self, parities: Parities, ceilings: NDArray[np.float64], room: int, budget: Budget
    ) -> Iterator[Assignments]:
        """Batches that hold a cell, and perhaps more, in an order that the size of the tables has no say in."""
        if self.bound > -math.inf:
            # Below the last bit, one completion is enough, if it is sure to be a solution.
            last_told = int(self._bits.depths.max(initial=0)) if self.whole else len(self._order)
            checks = self._bits.checks(parities, ceilings - self.rounding)
            yield from self._walked(checks, [-math.inf], False, math.nan, last_told, room, budget)

    def improvements(self, best: list[float], budget: Budget) -> Iterator[Assignments]:
        """Batches that hold a solution that beats `best[0]` if there is one. The caller may raise that meanwhile."""
        if self.bound > -math.inf:
            none = Parities(np.zeros((0, len(self._bits.depths)), dtype=bool), np.zeros(0, dtype=bool))
            rise = self.margin if self.whole and self.margin > 0 else math.nan
            yield from self._walked(
                self._bits.checks(none, np.zeros(0)), best, True, rise, len(self._order), 256, budget
            )

    @property
    def margin(self) -> float:
        """By how much a bound must pass the best score. Ties are cut, unless rounding could hide a real gain."""
        return max(self.rounding, 1e-9) if self.rounding < 1e-7 else -self.rounding

    def _walked(
        self,
        checks: Checks,
        best: list[float],
        best_first: bool,
        rise: float,
        last_told: int,
        room: int,
        budget: Budget,
    ) -> Iterator[Assignments]:
        depths = len(self._order) + 1
        leaves = np.empty((max(min(room, _CELLS_A_BATCH // depths), 1), depths), dtype=np.int32)
        depth, spent, held = 0, 0.0, 0
        stack = self._stack(checks)
        while depth >= 0:
            budget.check_time()
            if spent > budget.work:
                raise OutOfBudget("the limit on its work was reached")
            if larger := self._worth_larger_tables(budget):
                self._fill(self._stage + 1, budget)
                depth, spent, stack = 0, spent + larger.seconds, self._stack(checks)
            buckets = self._plans[self._stage]
            incoming, outgoing, least = buckets.incoming, buckets.outgoing, best[0] + self.margin
            depth, found, steps = walk(
                incoming, outgoing, self._pool, checks, stack, depth, least, best_first, rise, last_told, leaves[held:]
            )
            spent, held = spent + _SECONDS_A_STEP * steps, held + found
            self._walked_seconds += _SECONDS_A_STEP * steps
            if held and (best_first or depth < 0 or held == len(leaves)):
                yield self._graph.rows(buckets.picks(leaves[:held]))
                held = 0

    def _worth_larger_tables(self, budget: Budget) -> MiniBuckets | None:
        stage, buckets = self._stage + 1, self._plans[self._stage]
        if stage == len(_CAPS) or not buckets.splits or self._walked_seconds < buckets.seconds:
            return None
        if stage == len(self._plans):
            self._plans.append(MiniBuckets(self._graph, self._order, _CAPS[stage], budget))
        larger = self._plans[stage]
        fits = larger.memory <= min(budget.memory / 2, _MOST_MEMORY)
        return larger if fits and larger.seconds <= self._walked_seconds else None

    def _fill(self, stage: int, budget: Budget) -> None:
        self._pool = self._plans[stage].fill(self._log_tables, True, budget)
        self._stage, self._walked_seconds, self.bound = stage, 0.0, float(self._pool[-1]) + self.rounding

    def _stack(self, checks: Checks) -> Stack:
        firsts = np.cumsum([0, *self._plans[0].sizes])
        depths, slots = len(firsts) - 1, firsts[-1] + 1
        return Stack(
            firsts,
            np.zeros(depths, dtype=np.int32),
            np.zeros(depths, dtype=np.int32),
            np.empty(slots),
            np.full(slots, -np.inf),
            np.zeros((slots, checks.flips.shape[1]), dtype=np.int64),
            np.full(depths + 1, self._pool[-1]),
        )

    def _small_part(self) -> GroundModel:
        def is_small(nodes: Sequence[Node]) -> bool:
            return math.prod(variable.domain.size for variable in support(nodes)) <= _SMALL_TABLE

        model = self._model
        rules = [rule for rule in model.constraints if isinstance(rule.node, AllDifferent) or is_small([rule.node])]
        terms = dict.fromkeys(term for term in model.terms if not term.value.real and is_small(term.nodes))
        self._left_out, self.whole = [term for term in model.terms if term not in terms], False
        return replace(model, constraints=tuple(rules), terms=tuple(terms))


def _most(term: Term, theta: Theta) -> float:
    weights = term.weights(theta)
    return max(float(guarded_product(weights, float(end)).max()) for end in (term.value.lo, term.value.hi))


def _walk_order(graph: FactorGraph, declared: int, ranks: Sequence[Rank], budget: Budget) -> list[int]:
    """Variables with no bit are mostly fixed by others. They follow those at once, so that the last ones have bits.

    A rank is known only after its rivals, so ranks need the declared order, variables of one value included.
    """
    ranked = {node.index for rank in ranks for node in (*rank.rivals, rank.variable) if isinstance(node, Var)}
    leading = {variable for use in graph.queries for variable in graph.scope(use)} | ranked
    leading = leading or set(range(declared))
    around: dict[int, set[int]] = {}
    for scope in graph.offsets:
        for variable in scope:
            if variable not in leading:
                around.setdefault(variable, set()).update(scope)

    def with_followers(order: Sequence[int]) -> list[int]:
        places = {variable: at for at, variable in enumerate(order) if variable in leading}
        for variable in sorted(around):
            places[variable] = max((places[other] for other in around[variable] if other in places), default=-1)
        return sorted(places, key=lambda variable: (places[variable], variable in around, variable))

    def cells(order: Sequence[int]) -> int:
        return MiniBuckets(graph, order, math.inf, budget).cells

    as_declared = with_followers([at for at, size in enumerate(graph.sizes) if size > 1 or at in ranked])
    if ranks:
        return as_declared
    narrowest = assignment_order(graph, budget)
    order = min(as_declared, with_followers(narrowest), key=cells)
    # To guess a follower early is harmless where the tables are exact, since no guess then leads to a dead end.
    return narrowest if cells(narrowest) <= _CAPS[-1] < cells(order) else order
