"""The value of each integer node as a linear expression."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from xcd.compiler import nodes as n
from xcd.compiler.build import FALSE
from xcd.compiler.domain import Domain, integer_dtype
from xcd.compiler.evaluate import tabulate
from xcd.compiler.globals.base import Global
from xcd.compiler.milp import codes, gates, tables
from xcd.compiler.milp.linear import ZERO, Linear, combine, number, total
from xcd.compiler.milp.program import Program
from xcd.compiler.milp.survey import Group, Survey, as_logic, is_equation_of_two, size_of
from xcd.compiler.milp.tables import Choice, Joint
from xcd.compiler.model import GroundModel
from xcd.compiler.nodes import Node, Var, domain_of, walk
from xcd.dsl.errors import Unsupported

_ARITHMETIC = (n.Product, n.FloorDiv, n.Mod, n.Max)
_LONGEST_TABLE, _LARGEST_PAIR_TABLE, _LARGEST_RELATION = 4096, 400, 1 << 16


class Encoder:
    """A helper column is tied to its node in both directions. `domains` are the values that the rules leave."""

    def __init__(self, model: GroundModel, survey: Survey, domains: Sequence[Domain]) -> None:
        self.program = Program()
        self.survey = survey
        self.codes = [self._declare(model, variable, domains[variable.index]) for variable in model.variables]
        declared = list(zip(model.variables, self.codes, strict=True))
        self._values: dict[Node, Linear] = {variable: code.value for variable, code in declared}
        self._choices: dict[Node, Choice] = {variable: code.choice for variable, code in declared if code.choice}
        self._joints: dict[tuple[Node, ...], Joint] = {}
        self._overlaps = tables.Overlaps(self.program)
        self._products: dict[tuple[Group, Group], dict[tuple[Node, Node], Linear]] = {}
        self._digits: dict[Node, gates.Digits] = {}
        self._divisions: dict[tuple[Node, ...], tuple[Linear, Linear]] = {}

    def _declare(self, model: GroundModel, variable: Var, domain: Domain) -> codes.Code:
        name, kind = self.survey.names[variable.index]
        self.program.label = f"{name}.domain"
        if kind == "label" or (variable in self.survey.one_hot and not variable.boolean):
            tables.check_size(variable.domain.size, name)
            names = [f"{name}.{model.shown(kind, value)}" for value in variable.domain]
            return codes.as_indicators(self.program, variable, domain, names)
        return codes.as_number(self.program, variable, domain, name, variable in self.survey.binary)

    def is_free(self, node: Node) -> bool:
        """Whether its value takes no further column."""
        if node in self._values or not node.args or len(self._table_keys(node)) == 1:
            return True
        tested = node.args[0]
        if isinstance(node, n.Within) and isinstance(tested, Var):
            return codes.truth_by_pieces(self.codes[tested.index], node.allowed) is not None
        return False

    def possible(self, node: Node) -> Domain:
        """A set that holds each value that the node has in a solution."""
        if isinstance(node, Var):
            return self.codes[node.index].domain
        value = self.value(node)
        return Domain.between(value.lo, value.hi)

    def relation(self, node: Node) -> tuple[list[Choice], NDArray[np.bool_]] | None:
        """For a truth value that reads two choices and nothing else: their indicators, and where it holds."""
        keys = self._support(node)
        if len(keys) != 2 or not all(self.codes[key.index].choice for key in keys):
            return None
        axes = [self.choice(key) for key in keys]
        return (axes, self._grid(node, keys) != 0) if math.prod(map(len, axes)) <= _LARGEST_RELATION else None

    def value(self, root: Node) -> Linear:
        if root in self._values:
            return self._values[root]
        for node in walk([root], lambda node: node in self._values or bool(self._table_keys(node))):
            if node not in self._values:
                keys = self._table_keys(node)
                value = self._tabulated(node, keys) if keys else self._operation(node)
                # Bounds can cross only where the rows so far already have no solution.
                value = value.known_within(node.lo, node.hi)
                self._values[node] = value if value.lo <= value.hi else self._impossible(node)
        return self._values[root]

    def _impossible(self, node: Node) -> Linear:
        self.program.contradiction()
        return number(node.lo)

    def choice(self, node: Node) -> Choice:
        """An indicator for each value of the node, by its distance from `node.lo`."""
        if node not in self._choices:
            tables.check_size(size_of(node), self.program.label)
            keys = self._table_keys(node)
            if len(keys) == 1 and not node.boolean:
                groups: dict[int, list[Linear]] = {}
                for indicator, result in zip(*self._table(node, keys), strict=True):
                    groups.setdefault(result - node.lo, []).append(indicator)
                self._choices[node] = {at: total(group).known_within(0, 1) for at, group in groups.items()}
            elif node.width == 2:
                upper = self.value(node) - node.lo
                self._choices[node] = {0: 1 - upper, 1: upper}
            else:
                values = list(domain_of(node))
                indicators = gates.which_interval(self.program, self.value(node), [(v, v) for v in values], "_is")
                self._choices[node] = dict(zip((value - node.lo for value in values), indicators, strict=True))
        return self._choices[node]

    def joint(self, keys: Sequence[Node]) -> Joint:
        """An indicator for each cell that the keys can point at. Tables on the same keys share them."""
        shared = next((known for known in (tuple(keys), tuple(keys)[::-1]) if known in self._joints), tuple(keys))
        if shared not in self._joints:
            axes = [self.choice(key) for key in keys]
            cells = None
            if len(keys) == 2 and self.survey.differ(*keys):
                tables.check_size(math.prod(map(len, axes)), self.program.label)
                cells = [(a, b) for a in axes[0] for b in axes[1] if a + keys[0].lo != b + keys[1].lo]
            self._joints[shared] = tables.joint(self.program, axes, cells)
            self._overlaps.add(shared, self._joints[shared])
        found = self._joints[shared]
        return found if shared == tuple(keys) else {cell[::-1]: indicator for cell, indicator in found.items()}

    def _support(self, node: Node) -> tuple[Var, ...]:
        """The variables of a node that reads at most two. A test made after the survey is known by its form."""
        if node not in self.survey.narrow_support and isinstance(node, n.Within):
            read = node.args[0].args if isinstance(node.args[0], n.Sum) else node.args
            variables = tuple(arg for arg in read if isinstance(arg, Var))
            return variables if len(variables) == len(read) <= 2 else ()
        return self.survey.narrow_support.get(node, ())

    def _table_keys(self, node: Node) -> tuple[Var, ...]:
        """The variables over whose values the node is best tabulated, if any."""
        read = self._support(node)
        if isinstance(node, Var) or node.real or not all(variable in self.survey.one_hot for variable in read):
            return ()
        if len(read) == 1:
            is_test = isinstance(node, n.Within) and node.args[0] is read[0]
            return read if is_test or size_of(read[0]) <= _LONGEST_TABLE else ()
        return read if isinstance(node, _ARITHMETIC) and math.prod(map(size_of, read)) <= _LARGEST_PAIR_TABLE else ()

    def _grid(self, node: Node, keys: Sequence[Var]) -> NDArray[Any]:
        """The node's value for each combination of the keys' indicators."""
        values: list[NDArray[Any]] = [
            np.array([key.lo + at for at in self.choice(key)], integer_dtype(key.lo, key.hi)) for key in keys
        ]
        return tabulate([node], keys, values)[0]

    def _table(self, node: Node, keys: Sequence[Var]) -> tuple[list[Linear], list[int]]:
        """The indicator of each cell over the keys, and the node's value there."""
        table = self._grid(node, keys)
        if len(keys) == 1:
            return list(self.choice(keys[0]).values()), list(map(int, table.tolist()))
        cells = self.joint(keys)
        ranks = [{position: rank for rank, position in enumerate(self.choice(key))} for key in keys]
        at = (tuple(rank[position] for rank, position in zip(ranks, cell, strict=True)) for cell in cells)
        return list(cells.values()), [int(table[cell]) for cell in at]

    def _tabulated(self, node: Node, keys: Sequence[Var]) -> Linear:
        if isinstance(node, n.Within) and isinstance(tested := node.args[0], Var):
            # An `alldifferent` makes a test for each value, so a whole table for each would take quadratic time.
            choice, inside = self.choice(tested), node.allowed & self.possible(tested)
            if 2 * inside.size <= len(choice):
                return total(choice[value - tested.lo] for value in inside).known_within(0, 1)
        return gates.weighted(*self._table(node, keys))

    def _comparison(self, node: n.Within) -> Linear:
        program, subject = self.program, node.args[0]
        if isinstance(subject, Var) and (truth := codes.truth_by_pieces(self.codes[subject.index], node.allowed)):
            return truth
        if is_equation_of_two(node) and (relation := self.relation(node)):
            (axes, equal), same = relation, program.column("_same")
            tables.require_allowed(program, axes, equal, 1 - same)
            tables.require_allowed(program, axes, ~equal, same)
            return same
        if logic := as_logic(self.survey.builder, node):
            return self.value(logic)
        return gates.within(program, self._values[subject], node.allowed, self.possible(subject))

    def _operation(self, node: Node) -> Linear:
        if node.real or isinstance(node, n.Less):
            raise Unsupported(f"`{self.program.label}` is a real function that is too wide for a MILP to tabulate")
        program, args = self.program, [self._values[arg] for arg in node.args]
        match node:
            case n.Const():
                return number(node.lo)
            case n.Sum():
                return combine(zip(node.coefficients, args, strict=True), node.constant)
            case n.Not():
                return 1 - args[0]
            case n.And() if node in self.survey.pairings:
                return self._paired(*self.survey.pairings[node]).get((node.args[0], node.args[1]), ZERO)
            case n.And():
                return gates.conjunction(program, args)
            case n.Or():
                return gates.disjunction(program, args)
            case n.Xor():
                return gates.parity(program, args)
            case n.Within():
                return self._comparison(node)
            case n.Product():
                return gates.product(program, *args)
            case n.FloorDiv() | n.Mod():
                if node.args not in self._divisions:
                    self._divisions[node.args] = gates.division(program, *args)
                return self._divisions[node.args][isinstance(node, n.Mod)]
            case n.Bit():
                return self._digits.setdefault(node.args[0], gates.Digits(program, args[0]))[node.position]
            case n.Max():
                is_absolute = node.args[2:] == (FALSE,) and self.survey.builder.total(node.args[:2]) is FALSE
                return gates.maximum(program, args[:2] if is_absolute else args, node.lo)
            case n.Select():
                return total(gates.gated(program, on, args[1 + at]) for at, on in self.choice(node.args[0]).items())
            case n.Lookup():
                cells = self.joint(node.args)
                return gates.weighted(list(cells.values()), [int(node.table[cell]) for cell in cells])
            case Global():
                return self.value(self.survey.linearised(node))
        raise TypeError(f"{node!r} is not an integer operation")

    def _paired(self, first: Group, second: Group) -> dict[tuple[Node, Node], Linear]:
        """The products of the members of two groups that each sum to 1."""
        if (first, second) not in self._products:
            axes = [{at: self._values[member] for at, member in enumerate(group)} for group in (first, second)]
            cells = tables.joint(self.program, axes)
            self._products[first, second] = {(first[a], second[b]): both for (a, b), both in cells.items()}
        return self._products[first, second]
