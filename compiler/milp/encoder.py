"""The value of each integer node as a linear expression."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence

from xcd.compiler import nodes as n
from xcd.compiler.build import Builder
from xcd.compiler.evaluate import tabulate
from xcd.compiler.globals.base import Global
from xcd.compiler.milp import gates, tables
from xcd.compiler.milp.linear import ZERO, Linear, combine, number, total
from xcd.compiler.milp.program import Program
from xcd.compiler.milp.survey import MANY_VALUES, Group, Survey, size_of
from xcd.compiler.milp.tables import Choice, Joint
from xcd.compiler.model import GroundModel
from xcd.compiler.nodes import Node, Var, domain_of, walk
from xcd.compiler.shapes import Kind
from xcd.dsl.errors import Unsupported

_ARITHMETIC = (n.Product, n.FloorDiv, n.Mod, n.Max)
_LARGEST_PAIR_TABLE = 400


def variable_names(model: GroundModel) -> list[tuple[str, Kind]]:
    """What the user calls each variable, and its kind."""
    names: list[tuple[str, Kind]] = [(f"_v{variable.index}", "int") for variable in model.variables]
    for block in model.declared.values():
        for name, node in zip(block.cell_names(), block.nodes, strict=True):
            if isinstance(node, Var):
                names[node.index] = (name, block.kind)
    return names


class Encoder:
    def __init__(self, model: GroundModel, survey: Survey) -> None:
        self.program = Program()
        self.builder = Builder()
        self._survey = survey
        self._values: dict[Node, Linear] = {}
        self.choices: dict[Node, Choice] = {}
        self._joints: dict[tuple[Node, ...], Joint] = {}
        self._overlaps = tables.Overlaps(self.program)
        self._products: dict[tuple[Group, Group], dict[tuple[Node, Node], Linear]] = {}
        self._digits: dict[Node, gates.Digits] = {}
        self._divisions: dict[tuple[Node, ...], tuple[Linear, Linear]] = {}
        for variable, (name, kind) in zip(model.variables, variable_names(model), strict=True):
            self.program.label = f"{name}.domain"
            self._values[variable] = self._declare(model, variable, name, kind)

    def _declare(self, model: GroundModel, variable: Var, name: str, kind: Kind) -> Linear:
        program, domain = self.program, variable.domain
        if variable.boolean and kind != "label":
            return program.column(name, variable.lo, variable.hi)
        if kind == "label" or variable in self._survey.one_hot:
            tables.check_size(domain.size, name)
            indicators = program.exactly_one([f"{name}.{model.shown(kind, value)}" for value in domain])
            self.choices[variable] = dict(zip((value - domain.lo for value in domain), indicators, strict=True))
            return gates.weighted(indicators, list(domain))
        make = program.binary_number if variable in self._survey.binary else program.integer
        value = make(name, domain.lo, domain.hi)
        gates.which_interval(program, value, domain.intervals, f"{name}.range")
        return value

    def value(self, root: Node) -> Linear:
        for node in walk([root], lambda node: node in self._values or self.tabulates(node)):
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
        if node not in self.choices:
            tables.check_size(size_of(node), self.program.label)
            keys = self._table_keys(node)
            if len(keys) == 1 and not node.boolean:
                groups: dict[int, list[Linear]] = {}
                for indicator, result in zip(*self._table(node, keys), strict=True):
                    groups.setdefault(result - node.lo, []).append(indicator)
                self.choices[node] = {at: total(group).known_within(0, 1) for at, group in groups.items()}
            elif node.width == 2:
                upper = self.value(node) - node.lo
                self.choices[node] = {0: 1 - upper, 1: upper}
            else:
                values = list(domain_of(node))
                indicators = gates.which_interval(self.program, self.value(node), [(v, v) for v in values], "_is")
                self.choices[node] = dict(zip((value - node.lo for value in values), indicators, strict=True))
        return self.choices[node]

    def joint(self, keys: Sequence[Node]) -> Joint:
        """An indicator for each cell that the keys can point at. Tables on the same keys share them."""
        shared = next((known for known in (tuple(keys), tuple(keys)[::-1]) if known in self._joints), tuple(keys))
        if shared not in self._joints:
            axes = [self.choice(key) for key in keys]
            cells = None
            if len(keys) == 2 and self._survey.differ(*keys):
                tables.check_size(math.prod(map(len, axes)), self.program.label)
                cells = [(a, b) for a in axes[0] for b in axes[1] if a + keys[0].lo != b + keys[1].lo]
            self._joints[shared] = tables.joint(self.program, axes, cells)
            self._overlaps.add(shared, self._joints[shared])
        found = self._joints[shared]
        return found if shared == tuple(keys) else {cell[::-1]: indicator for cell, indicator in found.items()}

    def tabulates(self, node: Node) -> bool:
        return bool(self._table_keys(node))

    def _table_keys(self, node: Node) -> tuple[Var, ...]:
        """The variables over whose values the node is best tabulated, if any."""
        read = self._survey.narrow_support.get(node, ())
        if isinstance(node, Var) or node.real:
            return ()
        if isinstance(node, n.Within) and isinstance(tested := node.args[0], Var):
            # The tests that a global is written with are made after the survey.
            read = (tested,)
        if len(read) == 1:
            return read if read[0] in self._survey.one_hot and size_of(read[0]) <= MANY_VALUES else ()
        small = isinstance(node, _ARITHMETIC) and math.prod(map(size_of, read)) <= _LARGEST_PAIR_TABLE
        return read if small and all(variable in self._survey.one_hot for variable in read) else ()

    def _table(self, node: Node, keys: Sequence[Var]) -> tuple[list[Linear], list[int]]:
        """The indicator of each cell over the keys, and the node's value there."""
        cells = self.joint(keys)
        table = tabulate([node], keys, [key.domain.values() for key in keys])[0]
        ranks = [{value - key.lo: rank for rank, value in enumerate(key.domain)} for key in keys]
        at = (tuple(rank[position] for rank, position in zip(ranks, cell, strict=True)) for cell in cells)
        return list(cells.values()), [int(table[cell]) for cell in at]

    def _tabulated(self, node: Node, keys: Sequence[Var]) -> Linear:
        if isinstance(node, n.Within) and isinstance(tested := node.args[0], Var):
            # An `alldifferent` makes a test for each value, so a whole table for each would take quadratic time.
            choice, inside = self.choice(tested), node.allowed & tested.domain
            if inside and inside.size < len(choice):
                return total(choice[value - tested.lo] for value in inside).known_within(0, 1)
        return gates.weighted(*self._table(node, keys))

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
            case n.And() if node in self._survey.pairings:
                return self._paired(*self._survey.pairings[node]).get((node.args[0], node.args[1]), ZERO)
            case n.And():
                return gates.conjunction(program, args)
            case n.Or():
                return gates.disjunction(program, args)
            case n.Xor():
                return gates.parity(program, args)
            case n.Within():
                return gates.within(program, args[0], node.allowed)
            case n.Product():
                return gates.product(program, *args)
            case n.FloorDiv() | n.Mod():
                if node.args not in self._divisions:
                    self._divisions[node.args] = gates.division(program, *args)
                return self._divisions[node.args][isinstance(node, n.Mod)]
            case n.Bit():
                return self._digits.setdefault(node.args[0], gates.Digits(program, args[0]))[node.position]
            case n.Max():
                return functools.reduce(functools.partial(gates.maximum, program), args)
            case n.Select():
                return total(gates.gated(program, on, args[1 + at]) for at, on in self.choice(node.args[0]).items())
            case n.Lookup():
                cells = self.joint(node.args)
                return gates.weighted(list(cells.values()), [int(node.table[cell]) for cell in cells])
            case Global():
                return self.value(node.linearised(self.builder))
        raise TypeError(f"{node!r} is not an integer operation")

    def _paired(self, first: Group, second: Group) -> dict[tuple[Node, Node], Linear]:
        """The products of the members of two groups that each sum to 1."""
        if (first, second) not in self._products:
            axes = [{at: self._values[member] for at, member in enumerate(group)} for group in (first, second)]
            cells = tables.joint(self.program, axes)
            self._products[first, second] = {(first[a], second[b]): both for (a, b), both in cells.items()}
        return self._products[first, second]
