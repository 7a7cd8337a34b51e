"""Rules as linear rows over atoms. An atom says that a variable has one value, or that several such tests all hold."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from xcd.compiler import nodes as n
from xcd.compiler.build import Builder
from xcd.compiler.domain import Domain
from xcd.compiler.evaluate import tabulate
from xcd.compiler.globals.base import Global
from xcd.compiler.nodes import Node, Var
from xcd.compiler.rewrite import substitute
from xcd.engines.mcmc.sites import FEW_VALUES

_MOST_VALUES = 512
_MOST_CELLS, _MOST_AXES = 1024, 16
_MOST_TABULATIONS = 20_000
_MOST_TESTS_IN_A_GLOBAL = 50_000
_TRUTHS = Domain.between(0, 0), Domain.between(1, 1)

# An atom, and whether it is to hold.
Test = tuple[int, bool]
# Some variables' values, by index.
Case = dict[int, int]


class Form(NamedTuple):
    """A constant, plus the coefficient of each atom that holds."""

    constant: int
    coefficients: Mapping[int, int]


class Inequality(NamedTuple):
    """The coefficients of the atoms that hold must sum to between `lo` and `hi`."""

    coefficients: Mapping[int, int]
    lo: int
    hi: int


class _NotLinear(Exception):
    """The rule has no short form over atoms."""


class Atoms:
    """Numbers the atoms as rules come to need them. A variable's atoms are consecutive, in the order of its values."""

    def __init__(self, variables: Sequence[Var], domains: Sequence[Domain]) -> None:
        self._variables, self._domains, self._builder = variables, domains, Builder()
        self.count = 0
        self.first: dict[int, int] = {}
        self.conjunctions: dict[tuple[Test, ...], int] = {}
        self._forms: dict[Node, Form] = {}
        self._tabulations = 0

    def inequalities(self, rule: Node) -> list[Inequality] | None:
        """Rows that together say just what the rule says; None if they would be too many."""
        try:
            return self._demand(rule, True)
        except _NotLinear:
            return None

    def _demand(self, node: Node, holds: bool) -> list[Inequality]:
        if isinstance(node, n.Not):
            return self._demand(node.args[0], not holds)
        if isinstance(node, n.And if holds else n.Or):
            return [row for arg in node.args for row in self._demand(arg, holds)]
        if isinstance(node, Global):
            if not holds or not node.distinct or sum(arg.width for arg in node.args) > _MOST_TESTS_IN_A_GLOBAL:
                raise _NotLinear
            if any(arg.width > _MOST_VALUES // 2 for arg in node.args):
                raise _NotLinear
            return self._demand(node.linearised(self._builder), True)
        try:
            return [self._as_one_row(node, holds)]
        except _NotLinear:
            return [self._excluding(case) for case in self._failures(node, holds)]

    def _as_one_row(self, node: Node, holds: bool) -> Inequality:
        if isinstance(node, n.Or | n.And):
            total = _combined((1, self._form(arg)) for arg in node.args)
            return _bounded(total, *((1, len(node.args)) if holds else (0, len(node.args) - 1)))
        if not isinstance(node, n.Within):
            raise _NotLinear
        possible = Domain.between(node.args[0].lo, node.args[0].hi)
        allowed = possible & node.allowed if holds else possible - node.allowed
        if len(allowed.intervals) != 1:
            raise _NotLinear
        return _bounded(self._form(node.args[0]), allowed.lo, allowed.hi)

    def _excluding(self, case: Case) -> Inequality:
        total = _combined((1, self._among(index, Domain.of([value]))) for index, value in case.items())
        return _bounded(total, -1, len(case) - 1)

    def _failures(self, node: Node, holds: bool) -> list[Case]:
        """The cases in which a truth value is not as demanded. An index that is a variable is tried value by value."""
        keys = (part.args[0] for part in n.walk([node]) if isinstance(part, n.Select))
        key = next((key for key in keys if isinstance(key, Var)), None)
        if key is None:
            return [case for case, _ in self._exceptions(node, int(holds))[1]]
        cases = []
        for value in self._narrow(key.index):
            rest = substitute(self._builder, [node], {key: self._builder.const(value)})[node]
            cases += [{key.index: value, **case} for case, _ in self._exceptions(rest, int(holds))[1]]
        return cases

    def _exceptions(self, node: Node, usual: int | None = None) -> tuple[int, list[tuple[Case, int]]]:
        """A node's usual value, and the few cases in which it has another, with the difference."""
        read = n.support([node])
        axes = [self._narrow(variable.index).values() for variable in read]
        self._tabulations += 1
        is_small = len(axes) <= _MOST_AXES and math.prod(map(len, axes)) <= _MOST_CELLS
        if not is_small or self._tabulations > _MOST_TABULATIONS or node.real:
            raise _NotLinear
        table = tabulate([node], read, axes)[0].astype(np.int64)
        usual = Counter(table.ravel().tolist()).most_common(1)[0][0] if usual is None else usual
        cells = np.argwhere(table != usual).tolist()
        if len(cells) > 2 * max(map(len, axes), default=1):
            raise _NotLinear
        cases = [{v.index: int(axis[at]) for v, axis, at in zip(read, axes, cell, strict=True)} for cell in cells]
        return usual, [(case, int(table[tuple(cell)]) - usual) for case, cell in zip(cases, cells, strict=True)]

    def _form(self, node: Node) -> Form:
        if node not in self._forms:
            self._forms[node] = self._new_form(node)
        return self._forms[node]

    def _new_form(self, node: Node) -> Form:
        if (tested := _as_test(node)) is not None:
            return self._among(*tested)
        if isinstance(node, n.Not):
            return _combined([(-1, self._form(node.args[0]))], 1)
        if isinstance(node, n.Sum) and not node.real:
            return _combined(zip(node.coefficients, map(self._form, node.args), strict=True), node.constant)
        if isinstance(node, n.And | n.Or):
            tests = [_as_test(arg, isinstance(node, n.And)) for arg in node.args]
            if all(tests):
                every = self._all_of(test for test in tests if test)
                return every if isinstance(node, n.And) else _combined([(-1, every)], 1)
        if not node.boolean and node.width > FEW_VALUES:
            # A number moves by steps of any size, which atoms know nothing of.
            raise _NotLinear
        usual, exceptions = self._exceptions(node)
        addends = [(by, self._all_of((at, Domain.of([v])) for at, v in case.items())) for case, by in exceptions]
        return _combined(addends, usual)

    def _among(self, index: int, values: Domain) -> Form:
        """Whether a variable has one of these values, by the atoms of those or of the others, whichever are fewer."""
        domain = self._narrow(index)
        inside = [value in values for value in domain]
        negated = 2 * sum(inside) + inside[0] > len(inside)
        ranks = [rank for rank, found in enumerate(inside) if found != negated]
        return Form(int(negated), {self._first_atom(index) + rank: -1 if negated else 1 for rank in ranks})

    def _all_of(self, tests: Iterable[tuple[int, Domain]]) -> Form:
        wanted: dict[int, Domain] = {}
        for index, values in tests:
            wanted[index] = wanted.get(index, self._narrow(index)) & values
        if not all(wanted.values()):
            return Form(0, {})
        wanted = {index: values for index, values in wanted.items() if values != self._domains[index]}
        if len(wanted) < 2:
            return self._among(*wanted.popitem()) if wanted else Form(1, {})
        # Of one variable's tests, a change of its value can fail or mend only one.
        parts: list[Test] = []
        for index, values in wanted.items():
            first, single = self._first_atom(index), values.size == 1
            ranks = [rank for rank, value in enumerate(self._domains[index]) if (value in values) == single]
            parts += [(first + rank, single) for rank in ranks]
        key = tuple(sorted(parts))
        if key not in self.conjunctions:
            self.conjunctions[key] = self.count
            self.count += 1
        return Form(0, {self.conjunctions[key]: 1})

    def _narrow(self, index: int) -> Domain:
        if self._domains[index].size > _MOST_VALUES:
            raise _NotLinear
        return self._domains[index]

    def _first_atom(self, index: int) -> int:
        if index not in self.first:
            self.first[index] = self.count
            self.count += self._domains[index].size
        return self.first[index]


def _as_test(node: Node, holds: bool = True) -> tuple[int, Domain] | None:
    """The variable that a plain test reads, and the values for which the test `holds` or fails."""
    if isinstance(node, n.Not):
        return _as_test(node.args[0], not holds)
    if isinstance(node, Var):
        return (node.index, _TRUTHS[holds]) if node.boolean else None
    if isinstance(node, n.Within) and isinstance(variable := node.args[0], Var):
        return variable.index, node.allowed if holds else variable.domain - node.allowed
    return None


def _combined(addends: Iterable[tuple[int, Form]], constant: int = 0) -> Form:
    coefficients: dict[int, int] = {}
    for scale, form in addends:
        constant += scale * form.constant
        for atom, coefficient in form.coefficients.items():
            coefficients[atom] = coefficients.get(atom, 0) + scale * coefficient
    return Form(constant, {atom: coefficient for atom, coefficient in coefficients.items() if coefficient})


def _bounded(form: Form, lo: int, hi: int) -> Inequality:
    return Inequality(form.coefficients, lo - form.constant, hi - form.constant)
