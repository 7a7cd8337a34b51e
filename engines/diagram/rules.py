"""Constraints in the two forms that a diagram tracks: flags of one bit each, and linear rows."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from xcd.compiler import nodes as n
from xcd.compiler.budget import Budget
from xcd.compiler.build import Builder
from xcd.compiler.domain import Domain, integer_dtype
from xcd.compiler.evaluate import Column, compute
from xcd.compiler.globals.alldifferent import AllDifferent
from xcd.compiler.nodes import Node, Var, conjuncts, domain_of, walk
from xcd.compiler.structure.rows import Structure

Addends = Sequence[tuple[int, Node]]

_MOST_INDICATORS = 1 << 15


@dataclass(eq=False, slots=True)
class Flag:
    """At most one, at least one or exactly one variable takes one of its `hits`, which are places among its values."""

    at_most: bool
    at_least: bool
    hits: dict[int, list[int]] = field(default_factory=dict)


@dataclass(eq=False, slots=True)
class Row:
    """The sum of the addends must be in `allowed`."""

    addends: Addends
    allowed: Domain


class Local:
    """The nodes that read a single variable, each as a column over that variable's remaining `values`."""

    def __init__(self, domains: Sequence[Domain], budget: Budget) -> None:
        self.values = [domain.values() for domain in domains]
        self.variable: dict[Node, int] = {}
        self.columns: dict[Node, Column] = {}
        self._budget = budget
        self._seen: set[Node] = set()

    def add(self, roots: Iterable[Node]) -> None:
        for node in walk(roots, self._seen.__contains__):
            if node in self._seen:
                continue
            self._seen.add(node)
            if isinstance(node, Var):
                self.variable[node], self.columns[node] = node.index, self.values[node.index]
                continue
            read = {self.variable.get(arg) for arg in node.args if not isinstance(arg, n.Const)}
            if len(read) == 1 and (index := read.pop()) is not None:
                self._budget.check_time()
                count = len(self.values[index])
                args = [self.columns[arg] if arg in self.columns else compute(arg, (), count) for arg in node.args]
                self.variable[node], self.columns[node] = index, compute(node, args, count)

    def split(self, addends: Addends) -> tuple[dict[int, Column], list[tuple[int, Node]]]:
        """Each variable's part of a sum as a column, and the addends that read several variables."""
        dtype = sum_dtype(addends)
        tables: dict[int, Column] = {}
        rest = []
        for scale, node in addends:
            index = self.variable.get(node)
            if index is None:
                rest.append((scale, node))
            else:
                column: Column = self.columns[node].astype(dtype, copy=False) * scale
                tables[index] = tables[index] + column if index in tables else column
        return tables, rest


def sum_dtype(addends: Addends) -> type:
    """A type for any partial sum, with room for the offsets that are added to it."""
    return integer_dtype(0, 4 * sum(abs(scale) * max(-node.lo, node.hi, 1) for scale, node in addends))


class Rules:
    """The structure of a model, as flags and rows. If `impossible`, there is no solution and the rest means nothing."""

    def __init__(self, structure: Structure, budget: Budget) -> None:
        self.local = Local(structure.domains, budget)
        self.flags: list[Flag] = []
        self.rows: list[Row] = []
        # The flags of each alldifferent, which stand or fall together.
        self.families: list[list[Flag]] = []
        self.impossible = structure.impossible
        self._literals, self._budget = structure.literals, budget
        if self.impossible:
            return
        for rule in structure.globals:
            if isinstance(rule.node, AllDifferent):
                self._add_all_different(rule.node)
        for row in itertools.chain(structure.clauses, structure.cardinalities):
            self._add_count([self._literals.node(literal) for literal in row.literals], row.allowed)
        for row in structure.linear:
            self._add_row(list(zip(row.coefficients, map(self._literals.node, row.literals), strict=True)), row.allowed)
        for rule in *structure.xors.constraints, *structure.unbatched:
            if not isinstance(rule.node, AllDifferent):
                self._add_condition(rule.node)

    def _add_row(self, addends: Addends, allowed: Domain) -> None:
        self._budget.check_time()
        self.local.add(node for _, node in addends)
        self.rows.append(Row(addends, allowed))

    def _add_condition(self, node: Node) -> None:
        if isinstance(node, n.Const):
            self.impossible |= not node.value
            return
        holds = not isinstance(node, n.Not)
        node, allowed = node if holds else node.args[0], Domain.between(int(holds), int(holds))
        if isinstance(node, n.Within):
            allowed = node.allowed if holds else domain_of(node.args[0]) - node.allowed
            node = node.args[0]
        if isinstance(node, n.Sum | n.And | n.Or):
            self._add_row(*as_sum(node, allowed))
        else:
            self._add_row([(1, node)], allowed)

    def _add_count(self, literals: Sequence[Node], allowed: Domain) -> None:
        """Each literal reads a variable of its own."""
        if allowed.intervals not in (((0, 1),), ((1, 1),), ((1, len(literals)),)):
            self._add_row([(1, literal) for literal in literals], allowed)
            return
        self._budget.check_time()
        self.local.add(literals)
        hits = {self.local.variable[node]: self.local.columns[node].nonzero()[0].tolist() for node in literals}
        hits = {index: places for index, places in hits.items() if places}
        if hits:
            self.flags.append(Flag(allowed.hi == 1, allowed.lo == 1, hits))
        else:
            self.impossible |= allowed.lo == 1

    def _add_all_different(self, node: AllDifferent) -> None:
        self.local.add(node.args)
        args = [arg for arg in node.args if not isinstance(arg, n.Const)]
        read = {self.local.variable.get(arg) for arg in args}
        if None not in read and len(read) == len(args):
            self._add_family(args, {arg.lo for arg in node.args if isinstance(arg, n.Const)})
        elif len(args) * min(len(args), max(arg.width for arg in args)) > _MOST_INDICATORS:
            self._add_condition(node)
        else:
            by_values = Domain.union((arg.lo, arg.hi) for arg in args).size <= len(args) ** 2
            for part in conjuncts([node.linearised(Builder()) if by_values else node.decomposed(Builder())]):
                self._add_condition(part)

    def _add_family(self, args: Sequence[Node], taken: set[int]) -> None:
        """A flag for each value of arguments that each read a variable of their own. Constants have `taken` some."""
        self._budget.check_time()
        takers: dict[int, dict[int, list[int]]] = {}
        for arg in args:
            index = self.local.variable[arg]
            for place, value in enumerate(self.local.columns[arg].tolist()):
                if value not in taken:
                    takers.setdefault(value, {}).setdefault(index, []).append(place)
            if taken:
                self._add_row([(1, arg)], domain_of(arg) - Domain.of(taken))
        self.impossible |= len(takers) < len(args)
        all_taken = len(takers) == len(args)
        family = [Flag(True, all_taken, hits) for hits in takers.values() if all_taken or len(hits) > 1]
        self.families.append(family)
        self.flags += family


def as_sum(node: Node, allowed: Domain) -> tuple[Addends, Domain]:
    """`node in allowed` as a condition on a sum, for a `Sum`, or for an `And` or `Or` with one value allowed."""
    if isinstance(node, n.Sum):
        return list(zip(node.coefficients, node.args, strict=True)), allowed.preimage(1, node.constant)
    count = len(node.args)
    needed = count if isinstance(node, n.And) else 1
    addends = [(times, arg) for arg, times in Counter(node.args).items()]
    return addends, Domain.between(needed, count) if allowed.lo else Domain.between(0, needed - 1)
