"""A ground model's constraints as CNF with XOR clauses.

Every helper is a function of the model's variables, so the formula has exactly one model for each solution.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from xcd.compiler import nodes as n
from xcd.compiler.build import Builder
from xcd.compiler.cnf import arithmetic
from xcd.compiler.cnf.formula import Formula
from xcd.compiler.cnf.integers import Binary, Integer, OneHot, boolean, constant
from xcd.compiler.domain import integer_dtype
from xcd.compiler.evaluate import Assignments, tabulate
from xcd.compiler.globals.base import Global
from xcd.compiler.model import GroundModel
from xcd.compiler.nodes import Node, Var, walk
from xcd.compiler.structure.literals import Literals
from xcd.compiler.structure.recognise import structure_of
from xcd.compiler.structure.rows import Structure
from xcd.dsl.errors import Unsupported

_MOST_ONE_HOT = 40
_SMALL_TABLE = 1024
_LARGEST_TABLE = 1 << 22


def lower(model: GroundModel, bits: Sequence[Node] = ()) -> Cnf:
    """The model's constraints, with a literal for each of the truth values `bits`."""
    return Cnf(model, bits)


def is_one_hot(variable: Var) -> bool:
    """Whether a variable has a literal for each value, and not binary digits."""
    return 2 < variable.domain.size <= _MOST_ONE_HOT


class Cnf:
    """`columns[i]` are the formula's variables that spell variable `i`; together they are `1..spelled`."""

    def __init__(self, model: GroundModel, bits: Sequence[Node]) -> None:
        self._model = model
        starts = list(itertools.accumulate(map(_length, model.variables), initial=1))
        self.columns = [range(start, end) for start, end in itertools.pairwise(starts)]
        self.spelled = starts[-1] - 1
        self.formula = Formula(self.spelled)
        self._builder = Builder()
        self._integers: dict[Node, Integer] = {}
        self._literals: dict[Node, int] = {}
        for variable in model.variables:
            self._declare(variable)
        self._require_all(structure_of(model))
        self.bits = [self.literal(node) for node in bits]

    def decode(self, truths: NDArray[np.bool_]) -> Assignments:
        """Assignments, from a row of the truths of `1..spelled` for each."""
        rows: Assignments = np.empty((len(truths), len(self.columns)), dtype=self._model.dtype)
        plain = [variable.index for variable in self._model.variables if variable.lo == 0 and variable.hi == 1]
        rows[:, plain] = truths[:, [self.columns[index].start - 1 for index in plain]].astype(np.int64)
        for variable, column in zip(self._model.variables, self.columns, strict=True):
            if variable.lo == 0 and variable.hi == 1:
                continue
            spelling = truths[:, column.start - 1 : column.stop - 1].astype(np.int64)
            if is_one_hot(variable):
                rows[:, variable.index] = variable.domain.values()[spelling.argmax(axis=1)]
            else:
                steps = [variable.hi - variable.lo] if len(column) == 1 else [1 << at for at in range(len(column))]
                rows[:, variable.index] = spelling @ np.array(steps, dtype=rows.dtype) + variable.lo
        return rows

    def literal(self, node: Node) -> int:
        """The literal of a truth value."""
        if node not in self._literals:
            negated = isinstance(node, n.Not)
            self._literals[node] = -self.literal(node.args[0]) if negated else self.integer(node).at_least(1)
        return self._literals[node]

    def integer(self, root: Node) -> Integer:
        if root not in self._integers:
            for node in walk([root], self._integers.__contains__):
                if not node.real and node not in self._integers:
                    self._integers[node] = arithmetic.known_within(self._encode(node), node.lo, node.hi)
        return self._integers[root]

    def _declare(self, variable: Var) -> None:
        formula, column = self.formula, self.columns[variable.index]
        value: Integer
        if variable.lo == variable.hi:
            value = constant(formula, variable.lo)
        elif len(column) == 1:
            value = OneHot(formula, {variable.lo: -column[0], variable.hi: column[0]})
        elif is_one_hot(variable):
            value = OneHot(formula, dict(zip(variable.domain, column, strict=True)))
            value.require_one()
        else:
            value = Binary(formula, variable.lo, variable.hi, column)
            value.require_bounds()
            formula.add(value.within(variable.domain))
        self._integers[variable] = value

    def _require_all(self, structure: Structure) -> None:
        formula, literals = self.formula, structure.literals

        def spelt(numbers: Sequence[int]) -> list[int]:
            return [self._spelt(literals, number) for number in numbers]

        for row in structure.clauses:
            formula.add(*spelt(row.literals))
        for row in structure.xors:
            formula.add_xor(spelt(row.literals), bool(row.allowed.lo))
        for row in structure.cardinalities:
            if row.allowed.hi == 1:
                formula.at_most_one(members := spelt(row.literals))
                if row.allowed.lo:
                    formula.add(*members)
            elif row.allowed.intervals == ((1, len(row.literals) - 1),):
                formula.add(*(members := spelt(row.literals)))
                formula.add(*[-member for member in members])
            else:
                self._require(row.constraint.node)
        distinct = set(structure.all_different)
        for rule in (*structure.unary, *structure.linear.constraints, *structure.unbatched):
            takers = self._takers(rule.node) if rule in distinct else []
            for members in takers:
                formula.at_most_one(members)
                if len(takers) == len(rule.node.args):
                    formula.add(*members)
            if not takers:
                self._require(rule.node)

    def _spelt(self, literals: Literals, number: int) -> int:
        """The formula's literal for one of the structure's."""
        if abs(number) > len(self.columns):
            return self.literal(literals.node(number))
        return self.columns[number - 1].start if number > 0 else -self.columns[-number - 1].start

    def _require(self, rule: Node) -> None:
        holds = not isinstance(rule, n.Not)
        node = rule if holds else rule.args[0]
        if isinstance(rule, n.Or):
            self.formula.add(*map(self.literal, rule.args))
        elif isinstance(node, n.Xor):
            self.formula.add_xor([self.literal(arg) for arg in node.args], holds)
        else:
            self.formula.add(self.literal(rule))

    def _takers(self, node: Node) -> list[list[int]]:
        """For each value, the literals of the arguments that can take it; nothing where the domains are wide."""
        args = [self.integer(arg) for arg in node.args]
        if max(arg.size for arg in args) > max(_SMALL_TABLE, 4 * len(args)):
            return []
        takers: dict[int, list[int]] = {}
        for arg in args:
            for value in arg.values:
                takers.setdefault(value, []).append(arg.equals(value))
        return list(takers.values())

    def _encode(self, node: Node) -> Integer:
        formula = self.formula
        if isinstance(node, n.Const):
            return constant(formula, node.lo)
        if any(arg.real for arg in node.args):
            return self._through_reals(node)
        truth = self._gate(node)
        if truth is not None:
            return boolean(formula, truth)
        args = [self._integers[arg] for arg in node.args]
        if isinstance(node, n.Sum):
            return arithmetic.linear(formula, list(zip(node.coefficients, args, strict=True)), node.constant)
        if isinstance(node, n.Lookup) or self._combinations(node.args) <= _SMALL_TABLE:
            return self._tabulated(node, node.args)
        match node:
            case n.Product():
                return arithmetic.product(*args)
            case n.FloorDiv() | n.Mod():
                return arithmetic.divide(*args)[isinstance(node, n.Mod)]
            case n.Bit():
                return boolean(formula, arithmetic.bit(args[0], node.position))
            case n.Max():
                result = args[0]
                for arg in args[1:]:
                    result = arithmetic.larger(result, arg)
                return result
            case n.Select():
                chosen = [args[0].equals(node.args[0].lo + at) for at in range(len(args) - 1)]
                return arithmetic.choose(formula, list(zip(chosen, args[1:], strict=True)))
        raise TypeError(f"{node!r} is not an integer operation")

    def _gate(self, node: Node) -> int | None:
        """The literal of a logical operation, or None for arithmetic."""
        formula = self.formula
        match node:
            case n.Not():
                return -self.literal(node.args[0])
            case n.And():
                return formula.all_of(map(self.literal, node.args))
            case n.Or():
                return formula.any_of(map(self.literal, node.args))
            case n.Xor():
                return formula.odd_of(map(self.literal, node.args))
            case n.Within():
                arg = node.args[0]
                # Bounds alone would never see that `x != y` takes one value from the middle of a domain.
                if isinstance(arg, n.Sum) and len(arg.args) == 2 and self._combinations(arg.args) <= _SMALL_TABLE:
                    return self._tabulated(node, arg.args).at_least(1)
                return self._integers[arg].within(node.allowed)
            case n.Bit() if isinstance(self._integers[node.args[0]], Binary):
                return arithmetic.bit(self._integers[node.args[0]], node.position)
            case Global():
                return self.literal(node.decomposed(self._builder))
        return None

    def _through_reals(self, node: Node) -> Integer:
        below = walk(node.args, lambda part: not part.real)
        leaves = [part for part in below if not part.real]
        if self._combinations(leaves) > _LARGEST_TABLE:
            raise Unsupported("a comparison of real numbers reads too many values to be written as clauses")
        return self._tabulated(node, leaves)

    def _combinations(self, nodes: Sequence[Node]) -> int:
        return math.prod(self._integers[node].size for node in set(nodes))

    def _tabulated(self, node: Node, leaves: Sequence[Node]) -> Integer:
        leaves = list(dict.fromkeys(leaves))
        keys = [self._integers[leaf] for leaf in leaves]
        # An encoding may list values outside its node's bounds. They never arise, so any entry will do for them.
        axes: list[NDArray[Any]] = [
            np.array([min(max(value, leaf.lo), leaf.hi) for value in key.values], integer_dtype(leaf.lo, leaf.hi))
            for leaf, key in zip(leaves, keys, strict=True)
        ]
        varying = [key for key in keys if key.size > 1]
        entries = tabulate([node], leaves, axes)[0].reshape([key.size for key in varying])
        return arithmetic.table(self.formula, varying, entries)


def _length(variable: Var) -> int:
    size = variable.domain.size
    return size - 1 if size <= 2 else size if is_one_hot(variable) else int(variable.hi - variable.lo).bit_length()
