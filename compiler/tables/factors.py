"""A model as tables of log weights over a few variables each, which new params refill."""

from __future__ import annotations

import math
from collections import Counter, deque
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from xcd.compiler.budget import Budget
from xcd.compiler.domain import Domain, Intervals
from xcd.compiler.evaluate import Assignments, Column, Evaluator, positions
from xcd.compiler.model import GroundModel, Theta
from xcd.compiler.nodes import Node
from xcd.compiler.passes.narrow import Narrowing
from xcd.compiler.structure.recognise import structure_of
from xcd.compiler.tables.forms import Forms, Scope, Use
from xcd.dsl.errors import Unsupported

# With more constraints than this, rows are read from the structure in groups, and not walked one by one.
MANY_CONSTRAINTS = 5000


class FactorGraph:
    """The tables lie end to end in one array: `offsets[scope]` is where that scope's starts.

    A scope is ascending and leaves out variables with one value. An axis runs over `values(variable)`, from which
    whatever some constraint alone rules out is gone. `queries` are nodes that each get a table to be read from.
    """

    def __init__(self, model: GroundModel, budget: Budget, queries: Sequence[Node] = ()) -> None:
        self._model, self._budget = model, budget
        self._forms = Forms(budget)
        self._tables: dict[tuple[int, ...], list[Column]] = {}
        self._supports: dict[tuple[int, ...], list[int] | None] = {}
        self._domain_codes: dict[Intervals, int] = {}
        self._domain_values: list[Column] = []
        structure = structure_of(model)
        short, others = (
            self._forms.of_short_rows(structure) if len(model.constraints) > MANY_CONSTRAINTS else ([], None)
        )
        narrowing = Narrowing(structure, budget, others)
        self._terms = [self._forms.use(narrowing.narrowed(term.nodes)) for term in model.terms]
        self.queries = [self._forms.use(narrowing.narrowed([node])) for node in queries]
        self._required = [self._forms.use([node]) for node in narrowing.required] + short
        self._domains = [self._code(domain) for domain in narrowing.domains]
        self.feasible = all(narrowing.domains) and self._propagate()
        self.sizes = [len(self._domain_values[code]) for code in self._domains]
        self._all_vary = min(self.sizes, default=0) > 1
        self._required = [use for use in self._required if self.feasible and self._supported(use) is not None]
        scopes = dict.fromkeys(self.scope(use) for use in (*self._required, *self._terms, *self.queries))
        covered = {variable for scope in scopes for variable in scope}
        lonely = [(variable,) for variable, size in enumerate(self.sizes) if size > 1 and variable not in covered]
        self.offsets: dict[Scope, int] = {}
        self.cells = 0
        for scope in dict.fromkeys([(), *scopes, *lonely]):
            self.offsets[scope] = self.cells
            self.cells += math.prod(map(self.sizes.__getitem__, scope))
        if any(term.value.real for term in model.terms):
            self._require_finite()

    def values(self, variable: int) -> Column:
        return self._domain_values[self._domains[variable]]

    @property
    def term_cells(self) -> int:
        """The cells of all the terms' tables. Terms on one scope share a table, but each is entered on its own."""
        scopes = Counter(map(self.scope, self._terms))
        return sum(terms * math.prod(map(self.sizes.__getitem__, scope)) for scope, terms in scopes.items())

    def scope(self, use: Use) -> Scope:
        if self._all_vary:
            return use.variables
        return tuple([variable for variable in use.variables if self.sizes[variable] > 1])

    def table(self, use: Use) -> list[Column]:
        """Each expression's value in every cell of its scope's table."""
        key = self._key(use)
        if key not in self._tables:
            self._budget.check_time()
            roots, variables = self._forms.examples[use.form]
            axes = [self.values(variable) for variable in use.variables]
            cells = outer = math.prod(map(len, axes))
            columns: dict[Node, Column] = {}
            for variable, axis in zip(variables, axes, strict=True):
                outer //= len(axis)
                columns[variable] = np.tile(np.repeat(axis, outer), cells // outer // len(axis))
            self._tables[key] = Evaluator(roots).given(columns, cells)
        return self._tables[key]

    def rows(self, picks: NDArray[Any]) -> Assignments:
        """Assignments of the model, from a row for each variable with the places of its values."""
        columns: Assignments = picks[: len(self._model.variables)].astype(self._model.dtype)
        for values, variables in self._by_domain(len(columns)):
            if values[0] != 0 or values[-1] != len(values) - 1:
                columns[variables] = values.take(picks[variables])
        return columns.T

    def _by_domain(self, count: int) -> list[tuple[Column, list[int]]]:
        """The first `count` variables, grouped by their values."""
        groups: dict[int, list[int]] = {}
        for variable, code in enumerate(self._domains[:count]):
            groups.setdefault(code, []).append(variable)
        return [(self._domain_values[code], variables) for code, variables in groups.items()]

    def log_tables(self, theta: Theta) -> NDArray[np.float64]:
        fixed, cell, slot, amount = self._linear
        return np.asarray(fixed + np.bincount(cell, amount * theta[slot], self.cells))

    def features(self, beliefs: NDArray[np.float64]) -> NDArray[np.float64]:
        """The expected features, from the probability of each cell."""
        _, cell, slot, amount = self._linear
        return np.bincount(slot, amount * beliefs[cell], len(self._model.start)).astype(np.float64)

    @cached_property
    def allowed(self) -> NDArray[np.bool_]:
        allowed = np.full(self.cells, self.feasible)
        for members in self._alike(self._required):
            uses = [self._required[member] for member in members]
            allowed[self._starts(uses) + np.flatnonzero(self.table(uses[0])[0] == 0)] = False
        return allowed

    def counts(self) -> NDArray[Any]:
        """How many solutions each cell stands for: `uint64`, or Python's integers if some term holds `counts`."""
        counted = [
            (term, use) for term, use in zip(self._model.terms, self._terms, strict=True) if term.counts is not None
        ]
        counts = self.allowed.astype(np.uint64).astype(object if counted else np.uint64, copy=False)
        for term, use in counted if self.feasible else ():
            assert term.counts is not None
            *keys, value = self.table(use)
            start = self.offsets[self.scope(use)]
            counts[start : start + len(value)] *= term.counts[_places(term.keys, keys)]
        return counts

    @cached_property
    def _linear(self) -> tuple[NDArray[np.float64], NDArray[np.intp], NDArray[np.intp], NDArray[np.float64]]:
        """The fixed log weights, and triples by which `amount * theta[slot]` is added to a cell."""
        fixed = np.where(self.allowed, 0.0, -np.inf)
        triples = [(np.zeros(0, dtype=np.intp), np.zeros(0, dtype=np.intp), np.zeros(0))]
        for members in self._alike(self._terms) if self.feasible else ():
            self._budget.check_time()
            terms, uses = [self._model.terms[m] for m in members], [self._terms[m] for m in members]
            *keys, value = self.table(uses[0])
            used = np.flatnonzero(value)
            cells = self._starts(uses) + used
            amounts, slots = np.empty(cells.shape), np.full(cells.shape, -1)
            places: dict[tuple[int, ...], tuple[Column, ...]] = {}
            for row, term in enumerate(terms):
                origins = tuple([end for key in term.keys for end in (key.lo, key.hi)])
                if origins not in places:
                    places[origins] = _places(term.keys, [column[used] for column in keys])
                amounts[row] = term.coefficient[places[origins]]
                if term.slot is not None:
                    slots[row] = term.slot[places[origins]]
            amounts *= value[used].astype(np.float64)
            learnt = slots >= 0
            np.add.at(fixed, cells[~learnt], amounts[~learnt])
            triples.append((cells[learnt], slots[learnt], amounts[learnt]))
        cell, slot, amount = map(np.concatenate, zip(*triples, strict=True))
        return fixed, cell, slot, amount

    def _require_finite(self) -> None:
        for term, use in zip(self._model.terms, self._terms, strict=True):
            if self.feasible and term.value.real and not np.isfinite(self.table(use)[-1].astype(np.float64)).all():
                raise Unsupported(f"the factor {term.origin} can be infinite")

    def _alike(self, uses: Sequence[Use]) -> list[list[int]]:
        groups: dict[tuple[int, ...], list[int]] = {}
        for member, use in enumerate(uses):
            groups.setdefault(self._key(use), []).append(member)
        return list(groups.values())

    def _starts(self, uses: Sequence[Use]) -> NDArray[np.intp]:
        return np.array([self.offsets[self.scope(use)] for use in uses])[:, None]

    def _key(self, use: Use) -> tuple[int, ...]:
        return (use.form, *map(self._domains.__getitem__, use.variables))

    def _code(self, domain: Domain) -> int:
        code = self._domain_codes.setdefault(domain.intervals, len(self._domain_values))
        if code == len(self._domain_values):
            self._domain_values.append(domain.values())
        return code

    def _supported(self, use: Use) -> list[int] | None:
        """The domains that a constraint leaves its variables: None if it always holds, and [] if it never does."""
        key = self._key(use)
        if key not in self._supports:
            holds = self.table(use)[0] != 0
            kept: list[int] | None = None if holds.all() else []
            if kept is not None and holds.any():
                for variable in use.variables:
                    values = self.values(variable)
                    holds = holds.reshape(len(values), -1)
                    alive, holds = holds.any(axis=1), holds.any(axis=0)
                    whole = alive.all()
                    kept.append(self._domains[variable] if whole else self._code(Domain.of(values[alive].tolist())))
            self._supports[key] = kept
        return self._supports[key]

    def _propagate(self) -> bool:
        """Make the constraints arc consistent; False if that proves there is no solution."""
        readers: list[list[int]] = []
        queue, queued = deque(range(len(self._required))), [True] * len(self._required)
        while queue:
            number = queue.popleft()
            queued[number] = False
            use = self._required[number]
            kept = self._supported(use)
            if kept is None:
                continue
            if not kept:
                return False
            for variable, code in zip(use.variables, kept, strict=True):
                if code != self._domains[variable]:
                    self._tables.pop(self._key(use), None)
                    self._domains[variable] = code
                    readers = readers or self._readers()
                    for reader in readers[variable]:
                        if reader != number and not queued[reader]:
                            queued[reader] = True
                            queue.append(reader)
        return True

    def _readers(self) -> list[list[int]]:
        readers: list[list[int]] = [[] for _ in self._domains]
        for number, use in enumerate(self._required):
            for variable in use.variables:
                readers[variable].append(number)
        return readers


def _places(keys: Sequence[Node], columns: Sequence[Column]) -> tuple[Column, ...]:
    # Helpers that disagree with each other can put a key out of bounds, in cells that are forbidden.
    return positions(keys, [np.clip(column, key.lo, key.hi) for key, column in zip(keys, columns, strict=True)])
