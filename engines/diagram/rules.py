"""Constraints in the two forms that a diagram tracks: flags of one bit each, and linear rows."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from xcd.compiler import nodes as n
from xcd.compiler.budget import Budget
from xcd.compiler.build import Builder
from xcd.compiler.domain import Domain, integer_dtype
from xcd.compiler.evaluate import Column, compute
from xcd.compiler.globals.alldifferent import AllDifferent
from xcd.compiler.nodes import Node, Var, domain_of, walk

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

    def __init__(self, variables: Sequence[Var], budget: Budget) -> None:
        self.values = [variable.domain.values() for variable in variables]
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

    def restrict(self, kept: dict[int, Column]) -> None:
        for index, mask in kept.items():
            self.values[index] = self.values[index][mask]
        for node, index in self.variable.items():
            if index in kept:
                self.columns[node] = self.columns[node][kept[index]]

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
    """If `impossible`, it is proven that there is no solution, and the rest means nothing."""

    def __init__(self, variables: Sequence[Var], constraints: Sequence[Node], budget: Budget) -> None:
        self.local = Local(variables, budget)
        self.flags: list[Flag] = []
        self.rows: list[Row] = []
        # The flags of each alldifferent, which stand or fall together.
        self.families: list[list[Flag]] = []
        self.impossible = False
        self._builder = Builder()
        self._required: dict[Node, Domain] = {}
        self._distinct: list[list[Node]] = []
        self.local.add(constraints)
        self._require(constraints)
        rows = self._restrict([self._row(node, allowed) for node, allowed in self._required.items()])
        self.impossible |= not all(len(values) for values in self.local.values)
        if self.impossible:
            return
        for args in self._distinct:
            budget.check_time()
            self._add_distinct(args)
        for row in rows:
            budget.check_time()
            if not self._add_as_flag(row):
                self.rows.append(row)

    def _require(self, constraints: Sequence[Node]) -> None:
        waiting = [(node, 1) for node in reversed(constraints)]
        while waiting:
            node, truth = waiting.pop()
            if isinstance(node, n.Not):
                waiting.append((node.args[0], 1 - truth))
            elif isinstance(node, n.And if truth else n.Or):
                waiting.extend((arg, truth) for arg in reversed(node.args))
            elif isinstance(node, n.Within):
                self._narrow(node.args[0], node.allowed if truth else domain_of(node.args[0]) - node.allowed)
            elif isinstance(node, AllDifferent) and truth:
                self._require_distinct(node)
            else:
                self._narrow(node, Domain.between(truth, truth))

    def _narrow(self, node: Node, allowed: Domain) -> None:
        self._required[node] = self._required.get(node, domain_of(node)) & allowed

    def _require_distinct(self, node: Node) -> None:
        builder = self._builder
        fixed = [arg.lo for arg in node.args if arg.lo == arg.hi]
        args = [arg for arg in node.args if arg.lo != arg.hi]
        self.impossible |= len(set(fixed)) < len(fixed)
        for arg in args if fixed else ():
            self._narrow(arg, domain_of(arg) - Domain.of(fixed))
        read = {self.local.variable.get(arg) for arg in args}
        span = Domain.union((arg.lo, arg.hi) for arg in args)
        if None not in read and len(read) == len(args):
            self._distinct.append(args)
        elif span.size <= len(args) ** 2 and span.size * len(args) <= _MOST_INDICATORS:
            counts = Domain.between(int(span.size <= len(args)), 1)
            for value in span:
                self._narrow(builder.total(builder.equals(arg, value) for arg in args), counts)
        elif len(args) ** 2 <= _MOST_INDICATORS:
            for at, arg in enumerate(args):
                self._require([builder.negation(builder.equals(builder.difference(arg, b), 0)) for b in args[:at]])
        else:
            self._narrow(node, Domain.between(1, 1))

    def _row(self, node: Node, allowed: Domain) -> Row:
        self.local.add([node])
        self.impossible |= not allowed
        if isinstance(node, n.Const):
            return Row((), Domain.between(0, 0))
        if isinstance(node, n.And | n.Or) and allowed.size == 1:
            return Row(*as_sum(node, allowed))
        if isinstance(node, n.Sum):
            return Row(*as_sum(node, allowed))
        return Row([(1, node)], allowed)

    def _restrict(self, rows: Sequence[Row]) -> list[Row]:
        """Spend the rows that read a single variable on its values, and give back the others."""
        kept: dict[int, Column] = {}
        others = []
        for row in rows:
            read = {self.local.variable.get(node) for _, node in row.addends}
            if len(read) > 1 or None in read:
                others.append(row)
                continue
            for index, table in self.local.split(row.addends)[0].items():
                kept[index] = row.allowed.mask(table) & kept.get(index, True)
        self.local.restrict(kept)
        return others

    def _add_distinct(self, args: Sequence[Node]) -> None:
        takers: dict[int, dict[int, list[int]]] = {}
        for arg in args:
            index = self.local.variable[arg]
            for place, value in enumerate(self.local.columns[arg].tolist()):
                takers.setdefault(value, {}).setdefault(index, []).append(place)
        self.impossible |= len(takers) < len(args)
        all_taken = len(takers) == len(args)
        family = [Flag(True, all_taken, hits) for hits in takers.values() if all_taken or len(hits) > 1]
        self.families.append(family)
        self.flags += family

    def _add_as_flag(self, row: Row) -> bool:
        if not all(node in self.local.variable for _, node in row.addends):
            return False
        tables = {index: table.tolist() for index, table in self.local.split(row.addends)[0].items()}
        if any(max(table) - min(table) > 1 for table in tables.values()):
            return False
        for sign, rest_of in (1, min), (-1, max):
            rests = {index: rest_of(table) for index, table in tables.items()}
            hits = {i: [at for at, part in enumerate(table) if part != rests[i]] for i, table in tables.items()}
            hits = {index: places for index, places in hits.items() if places}
            counts = row.allowed.preimage(sign, sum(rests.values())) & Domain.between(0, len(hits))
            if not counts or counts.size > len(hits):
                self.impossible |= not counts
                return True
            if counts.intervals in (((0, 1),), ((1, 1),), ((1, len(hits)),)):
                self.flags.append(Flag(counts.hi == 1, counts.lo == 1, hits))
                return True
        return False


def as_sum(node: Node, allowed: Domain) -> tuple[Addends, Domain]:
    """`node in allowed` as a condition on a sum, for a `Sum`, or for an `And` or `Or` with one value allowed."""
    if isinstance(node, n.Sum):
        return list(zip(node.coefficients, node.args, strict=True)), allowed.preimage(1, node.constant)
    count = len(node.args)
    needed = count if isinstance(node, n.And) else 1
    addends = [(times, arg) for arg, times in Counter(node.args).items()]
    return addends, Domain.between(needed, count) if allowed.lo else Domain.between(0, needed - 1)
