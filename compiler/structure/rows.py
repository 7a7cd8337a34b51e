"""A model's constraints as typed batches of rows."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from xcd.compiler.domain import Domain
from xcd.compiler.globals.base import Global
from xcd.compiler.model import Constraint
from xcd.compiler.nodes import support, walk
from xcd.compiler.structure.literals import Literals


class Row(NamedTuple):
    """`coefficients . literals` must be in `allowed`. The `constraint` says the same as a node, with its origin."""

    literals: Sequence[int]
    coefficients: Sequence[int]
    allowed: Domain
    constraint: Constraint


@dataclass(frozen=True, eq=False)
class Rows:
    """Rows of one kind, end to end. Row r has the `literals`, `variables` and `coefficients` from `starts[r]` on."""

    starts: NDArray[np.intp]
    literals: NDArray[np.intp]
    variables: NDArray[np.intp]
    # Python's integers, which may be of any size.
    coefficients: Sequence[int]
    allowed: Sequence[Domain]
    constraints: Sequence[Constraint]

    def __len__(self) -> int:
        return len(self.constraints)

    def __iter__(self) -> Iterator[Row]:
        starts, literals = self.starts.tolist(), self.literals.tolist()
        for start, end, allowed, constraint in zip(starts, starts[1:], self.allowed, self.constraints, strict=False):
            yield Row(literals[start:end], self.coefficients[start:end], allowed, constraint)

    def scopes(self) -> list[list[int]]:
        """Each row's variables."""
        starts, variables = self.starts.tolist(), self.variables.tolist()
        return [variables[start:end] for start, end in itertools.pairwise(starts)]


@dataclass(frozen=True, eq=False)
class Structure:
    """The constraints in one normal form. Rules on the same sum are merged, and each is in just one batch.

    If `impossible`, it is proven that there is no solution, and `others` holds a rule that is false.
    """

    literals: Literals
    # Each variable's values, less those that a rule on it alone forbids. Those rules are `unary`.
    domains: Sequence[Domain]
    unary: Sequence[Constraint]
    # At least one literal holds. In these three batches the coefficients are 1, and no variable comes twice in a row.
    clauses: Rows
    # The number of three or more literals that hold, modulo 2, is the one value `allowed`.
    xors: Rows
    # The number of literals that hold is `allowed`; that is never the same as a clause.
    cardinalities: Rows
    # Any other sum of literals and of variables' values. Its coefficients have no common factor.
    linear: Rows
    # Each is a `Lookup` on variables, or its negation.
    tables: Sequence[Constraint]
    globals: Sequence[Constraint]
    others: Sequence[Constraint]
    # All of the above, in the order of the model's text.
    constraints: Sequence[Constraint]
    impossible: bool

    @property
    def batches(self) -> tuple[Rows, ...]:
        return self.clauses, self.xors, self.cardinalities, self.linear

    @property
    def unbatched(self) -> list[Constraint]:
        """The rules that are known only as nodes."""
        return [*self.tables, *self.globals, *self.others]

    @cached_property
    def counts(self) -> list[list[int]]:
        """The variables of each cardinality that says more than the two clauses "some hold" and "some fail"."""
        rows = self.cardinalities
        pairs = zip(rows.scopes(), rows.allowed, strict=True)
        return [scope for scope, allowed in pairs if len(scope) > 2 and allowed.intervals != ((1, len(scope) - 1),)]

    @cached_property
    def all_different(self) -> list[Constraint]:
        return [rule for rule in self.globals if isinstance(rule.node, Global) and rule.node.distinct]

    @cached_property
    def scopes(self) -> dict[Constraint, list[int]]:
        """The variables of each rule that is not `unary`."""
        scopes = {rule: [variable.index for variable in support([rule.node])] for rule in self.unbatched}
        for batch in self.batches:
            scopes.update(zip(batch.constraints, batch.scopes(), strict=True))
        return scopes

    @cached_property
    def readers(self) -> list[list[Constraint]]:
        """For each variable, the rules that read it, but for the `unary` ones."""
        readers: list[list[Constraint]] = [[] for _ in self.domains]
        for rule, scope in self.scopes.items():
            for index in dict.fromkeys(scope):
                readers[index].append(rule)
        return readers

    @cached_property
    def added_entries(self) -> int:
        """What the globals add to the `size`, for a method that must decompose them."""
        nodes = walk(rule.node for rule in self.unbatched)
        return sum(node.added_entries for node in nodes if isinstance(node, Global))

    @cached_property
    def size(self) -> int:
        """The number of entries in all the rules, to which the work of reading them is in proportion."""
        nodes = walk(rule.node for rule in self.unbatched)
        return sum(len(batch.literals) for batch in self.batches) + sum(len(node.args) for node in nodes)
