"""Unit propagation, subsumption, and the removal by resolution of variables that do not tell solutions apart."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Set

import numpy as np
from numpy.typing import NDArray

from xcd.compiler.budget import Budget
from xcd.compiler.cnf.formula import Formula

Clause = frozenset[int]

_MOST_PAIRS = 200
_LONGEST_RESOLVENT = 8


def plain_clauses(formula: Formula) -> Iterator[list[int]]:
    """Every clause, with the XOR clauses spelt out in links of three. The formula gains a variable for each link."""
    for variables, odd in formula.xors:
        last = variables[0]
        for variable in variables[1:-1]:
            last = formula.odd_of([last, variable])
        other = variables[-1] if odd else -variables[-1]
        formula.add(last, other)
        formula.add(-last, -other)
    return formula.clauses()


class Simplifier:
    """`clauses` have as many models on `counted` as the given ones had, and `restore` fills in what was removed.

    A variable leaves `counted` only when others there determine it, and never if it is `kept`.
    """

    def __init__(self, clauses: Iterable[Iterable[int]], counted: Set[int], kept: Set[int], budget: Budget) -> None:
        self._budget = budget
        self.counted, self._kept = set(counted | kept), set(kept)
        self._aliases: list[list[int]] = []
        self._fresh: list[Clause] = []
        self._holding: defaultdict[int, set[Clause]] = defaultdict(set)
        self._units: list[int] = []
        self._fixed: set[int] = set()
        self._removed: list[tuple[int, list[Clause]]] = []
        self._touched: set[int] = set()
        self._feasible = True
        for literals in clauses:
            clause = frozenset(literals)
            if not any(-literal in clause for literal in clause):
                self._add(clause)
        self._propagate()
        while self._feasible and (self._fresh or self._touched):
            while self._fresh:
                self._subsume(self._fresh.pop())
            candidates, self._touched = self._touched, set()
            for variable in sorted(candidates, key=lambda variable: (self._pairs(variable), variable)):
                if variable in self._kept:
                    self._alias(variable)
                elif variable not in self.counted or self._is_gate(variable) or self._is_gate(-variable):
                    self._resolve(variable)
        self.counted -= set(map(abs, self._fixed)) - self._kept
        left = sorted(map(sorted, set[Clause]().union(*self._holding.values())))
        units = [[literal] for literal in sorted(self._fixed) if abs(literal) in self._kept]
        self.clauses: list[list[int]] = units + left + self._aliases if self._feasible else [[]]

    def restore(self, truths: NDArray[np.bool_]) -> None:
        """`truths[v]` holds variable v in each sample, and is false for those that `clauses` do not mention."""
        truths[[literal for literal in self._fixed if literal > 0]] = True
        for variable, clauses in reversed(self._removed):
            # The variable is true only where some clause needs it to be.
            for clause in clauses:
                needed = np.ones(truths.shape[1], dtype=bool)
                for literal in clause - {variable}:
                    needed &= ~truths[literal] if literal > 0 else truths[-literal]
                truths[variable] |= needed

    def _pairs(self, variable: int) -> int:
        return len(self._holding[variable]) * len(self._holding[-variable])

    def _add(self, clause: Clause) -> None:
        self._budget.check_time()
        if len(clause) > 1:
            self._fresh.append(clause)
            for literal in clause:
                self._holding[literal].add(clause)
                self._touched.add(abs(literal))
        elif clause:
            self._units += clause
        else:
            self._feasible = False

    def _drop(self, clause: Clause) -> None:
        for literal in clause:
            self._holding[literal].discard(clause)
            self._touched.add(abs(literal))

    def _propagate(self) -> None:
        while self._units:
            literal = self._units.pop()
            self._feasible &= -literal not in self._fixed
            self._fixed.add(literal)
            for clause in list(self._holding[literal]):
                self._drop(clause)
            for clause in list(self._holding[-literal]):
                self._drop(clause)
                self._add(clause - {-literal})

    def _subsume(self, clause: Clause) -> None:
        """Drop the clauses that this one implies, and shorten those that differ from such a clause in one sign."""
        self._budget.check_time()
        holding = self._holding
        rarest = min(clause, key=lambda literal: len(holding[literal]) + len(holding[-literal]))
        if clause not in holding[rarest] or len(holding[rarest]) + len(holding[-rarest]) > _MOST_PAIRS:
            return
        for other in [*holding[rarest], *holding[-rarest]]:
            if len(missing := clause - other) == 1 and (opposite := -min(missing)) in other:
                self._drop(other)
                self._add(other - {opposite})
            elif not missing and len(other) > len(clause):
                self._drop(other)
        self._propagate()

    def _is_gate(self, output: int) -> bool:
        """Whether the clauses make this literal a conjunction of counted ones."""
        implied = {literal for clause in self._holding[-output] if len(clause) == 2 for literal in clause}
        inputs = {-literal for literal in implied if abs(literal) in self.counted}
        return any(clause <= inputs for clause in self._holding[output])

    def _alias(self, variable: int) -> None:
        """If a literal equals this kept variable, put it in the variable's place, and keep only their equality."""
        implied = [min(clause - {-variable}) for clause in self._holding[-variable] if len(clause) == 2]
        twin = next((other for other in implied if frozenset([variable, -other]) in self._holding[variable]), 0)
        if not twin:
            return
        self._aliases += [[-variable, twin], [variable, -twin]]
        self._kept.add(abs(twin))
        self.counted.add(abs(twin))
        for old, new in (variable, twin), (-variable, -twin):
            for clause in list(self._holding[old]):
                self._drop(clause)
                if -new not in clause:
                    self._add(clause - {old} | {new})
        self._propagate()

    def _resolve(self, variable: int) -> None:
        """Replace the variable's clauses by their resolvents, if those are no more."""
        positive, negative = list(self._holding[variable]), list(self._holding[-variable])
        if not positive + negative or self._pairs(variable) > max(_MOST_PAIRS, 3 * len(positive + negative)):
            return
        self._budget.check_time()
        pivot, resolvents = {variable, -variable}, set()
        opposites = [{-literal for literal in clause} - pivot for clause in negative]
        for a, (b, opposite) in itertools.product(positive, zip(negative, opposites, strict=True)):
            if a.isdisjoint(opposite):
                resolvents.add((a | b) - pivot)
                if len(resolvents) > len(positive) + len(negative):
                    return
        longest = max(_LONGEST_RESOLVENT, *map(len, positive + negative))
        if any(len(clause) > longest for clause in resolvents):
            return
        for clause in positive + negative:
            self._drop(clause)
        self._removed.append((variable, positive))
        self.counted.discard(variable)
        for clause in sorted(resolvents, key=len):
            self._add(clause)
        self._propagate()
