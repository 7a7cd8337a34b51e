"""From constraints as they were written to their `Structure`."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from xcd.compiler import nodes as n
from xcd.compiler.build import FALSE, TRUE, Builder
from xcd.compiler.collector import collector_paused
from xcd.compiler.domain import Domain
from xcd.compiler.globals.base import Global
from xcd.compiler.model import Constraint, GroundModel
from xcd.compiler.nodes import Node, Var, domain_of
from xcd.compiler.structure.demands import Option, demands, with_comparisons_joined
from xcd.compiler.structure.literals import Literals, is_bit
from xcd.compiler.structure.rows import Row, Rows, Structure

_TRUTHS = Domain.between(0, 0), Domain.between(1, 1)


class _Recognised(tuple[Constraint, ...]):
    """Constraints in normal form. They carry their structure, so a model that keeps them is not analysed again."""

    structure: Structure

    def __reduce__(self) -> tuple[Any, ...]:
        return tuple, (tuple(self),)


def structure_of(model: GroundModel, whole_sums: bool = False) -> Structure:
    constraints = model.constraints
    if isinstance(constraints, _Recognised) and constraints.structure.literals.variables is model.variables:
        return constraints.structure
    with collector_paused():
        reader = _Reader(model.variables, whole_sums)
        for constraint in constraints:
            reader.read(constraint)
        return reader.structure()


def normalised(model: GroundModel, whole_sums: bool = False) -> GroundModel:
    """The same model, with its constraints in normal form. `whole_sums` is as for `demands`."""
    structure = structure_of(model, whole_sums)
    if getattr(model.constraints, "structure", None) is structure:
        return model
    constraints = _Recognised(structure.constraints)
    constraints.structure = structure
    return replace(model, constraints=constraints)


@dataclass(slots=True)
class _Rule:
    """The values allowed to a sum of literals, to their parity, or to a node, by all that was read so far.

    With `plain`, the node of its `source` says just that, and in normal form.
    """

    subject: Node | None
    allowed: Domain
    source: Constraint
    plain: bool


class _Reader:
    """Rules are keyed by their subject, so that those on the same one meet."""

    def __init__(self, variables: Sequence[Var], whole_sums: bool) -> None:
        self._variables, self._whole_sums = variables, whole_sums
        self._builder = Builder()
        self._literals = Literals(variables, self._builder)
        self._rules: dict[Any, _Rule] = {}

    def read(self, constraint: Constraint) -> None:
        root = constraint.node
        if clause := self._plain_clause(root):
            self._add_clause(clause, constraint, plain=True)
            return
        for options in demands(root, self._builder, self._literals, self._whole_sums):
            if len(options) == 1:
                node, holds = options[0]
                self._add_condition(node, holds, constraint, node is (root if holds else _negated(root)))
            else:
                self._add_disjunction(options, constraint)

    def _plain_clause(self, root: Node) -> list[int]:
        """The literals of a clause that tests distinct variables. A model may have millions, so they skip all else."""
        if type(root) is n.Or:
            args, sign = root.args, 1
        elif type(root) is n.Not and type(root.args[0]) is n.And:
            args, sign = root.args[0].args, -1
        else:
            return []
        clause, tested = [], set()
        for arg in args:
            test = arg.args[0] if type(arg) is n.Not else arg
            if type(test) is Var and test.lo < test.hi:
                index, literal = test.index, test.index + 1
            elif type(test) is n.Within and type(subject := test.args[0]) is Var:
                index, literal = subject.index, self._literals.read(test)
            else:
                return []
            clause.append(literal * (sign if test is arg else -sign))
            tested.add(index)
        return clause if len(tested) == len(clause) else []

    def _add_disjunction(self, options: Sequence[Option], source: Constraint) -> None:
        literals, builder = self._literals, self._builder
        by_variable: dict[int, int] = {}
        rest = []
        for node, holds in with_comparisons_joined(options, builder):
            if literal := literals.read(node) * (1 if holds else -1):
                index = literals.variable(literal)
                if index in by_variable:
                    either = literals.values(literal) | literals.values(by_variable[index])
                    literal = literals.number(self._variables[index], either)
                by_variable[index] = literal
            else:
                rest.append(node if holds else builder.negation(node))
        if any(not literals.values(-literal) for literal in by_variable.values()):
            return
        clause = [literal for literal in by_variable.values() if literals.values(literal)]
        if not rest and len(clause) > 1:
            self._add_clause(clause, source, plain=False)
            return
        node = builder.disjunction([*map(literals.node, clause), *rest])
        if isinstance(node, n.Or):
            self._add(frozenset(node.args), node, _TRUTHS[1], source, plain=False)
        else:
            self.read(Constraint(node, source.origin))

    def _add_clause(self, clause: list[int], source: Constraint, plain: bool) -> None:
        clause.sort(key=abs)
        signs, allowed = _clause_form(tuple([literal > 0 for literal in clause]))
        self._add((tuple(map(abs, clause)), signs), None, allowed, source, plain)

    def _add_condition(self, node: Node, holds: bool, source: Constraint, whole: bool) -> None:
        literals = self._literals
        if literal := literals.read(node):
            variable = self._variables[literals.variable(literal)]
            self._add(variable, variable, literals.values(literal if holds else -literal), source, plain=False)
        elif isinstance(node, n.Xor) and all(parts := [literals.read(arg) for arg in node.args]):
            self._add_parity(node, parts, holds, source)
        elif isinstance(node, n.Within):
            allowed = node.allowed if holds else domain_of(node.args[0]) - node.allowed
            self._add_value(node.args[0], allowed, source, whole)
        else:
            self._add_value(node, _TRUTHS[holds], source, whole)

    def _add_parity(self, node: Node, parts: Sequence[int], odd: bool, source: Constraint) -> None:
        if len({self._literals.variable(part) for part in parts}) < len(parts) or not all(map(self._varies, parts)):
            self._add(node, node, _TRUTHS[odd], source, plain=False)
            return
        odd ^= sum(part < 0 for part in parts) % 2 == 1
        atoms = tuple(sorted(map(abs, parts)))
        if len(atoms) > 2:
            self._add((atoms, None), None, _TRUTHS[odd], source, plain=False)
        else:
            self._add((atoms, (1, 1 if odd else -1)), None, _TRUTHS[odd], source, plain=False)

    def _add_value(self, subject: Node, allowed: Domain, source: Constraint, whole: bool) -> None:
        if (inside := self._inside_absolute(subject)) is not None:
            allowed &= domain_of(subject)
            either_sign = self._builder.within(inside, allowed | allowed.preimage(-1, 0))
            self.read(Constraint(either_sign, source.origin))
            return
        if not isinstance(subject, n.Sum):
            self._add(subject, subject, allowed, source, whole)
            return
        form = self._linear_form(subject)
        if form is None:
            key = frozenset(zip(subject.args, subject.coefficients, strict=True)), subject.constant
            self._add(key, subject, allowed, source, whole)
            return
        addends, constant = form
        if not addends:
            self._add(TRUE, TRUE, _TRUTHS[constant in allowed], source, plain=False)
            return
        atoms = tuple(sorted(addends))
        scale = math.gcd(*addends.values()) * (1 if addends[atoms[0]] > 0 else -1)
        allowed = allowed.preimage(scale, constant)
        if len(atoms) == 1:
            self.read(Constraint(self._builder.within(self._literals.node(atoms[0]), allowed), source.origin))
            return
        plain = whole and all(type(arg) is Var for arg in subject.args)
        self._add((atoms, tuple([addends[atom] // scale for atom in atoms])), None, allowed, source, plain)

    def _inside_absolute(self, node: Node) -> Node | None:
        """`e`, if the node is `abs(e)`."""
        if not isinstance(node, n.Max) or len(node.args) != 3 or node.args[2] is not FALSE:
            return None
        return node.args[0] if self._builder.total(node.args[:2]) is FALSE else None

    def _linear_form(self, total: n.Sum) -> tuple[dict[int, int], int] | None:
        """The coefficient of each positive literal or value, and a constant; None if an addend is neither."""
        literals, constant = self._literals, total.constant
        addends: dict[int, int] = {}
        # Literals of one variable that have the same coefficient and exclude each other are joined into one.
        joined: dict[tuple[int, int], int] = {}
        signed: list[tuple[int, int]] = []
        for scale, arg in zip(total.coefficients, total.args, strict=True):
            if type(arg) is Var and (is_bit(arg) or arg.domain.size > 2):
                addends[arg.index + 1] = scale
                continue
            if type(arg) is Var:
                constant, scale = constant + scale * arg.lo, scale * (arg.hi - arg.lo)
                literal = literals.number(arg, Domain.between(arg.hi, arg.hi))
            elif not (literal := literals.read(arg)):
                return None
            key = literals.variable(literal), scale
            if key not in joined:
                joined[key] = literal
            elif literals.values(literal) & literals.values(joined[key]):
                signed.append((scale, literal))
            else:
                either = literals.values(literal) | literals.values(joined[key])
                joined[key] = literals.number(self._variables[key[0]], either)
        for scale, literal in [*signed, *((scale, literal) for (_, scale), literal in joined.items())]:
            if literal < 0:
                constant, scale, literal = constant + scale, -scale, -literal
            if literals.values(literal):
                addends[literal] = addends.get(literal, 0) + scale
        return {atom: scale for atom, scale in addends.items() if scale}, constant

    def _varies(self, literal: int) -> bool:
        return bool(self._literals.values(abs(literal)))

    def _add(self, key: Hashable, subject: Node | None, allowed: Domain, source: Constraint, plain: bool) -> None:
        rule = self._rules.get(key)
        if rule is None:
            self._rules[key] = _Rule(subject, allowed, source, plain)
        elif (both := rule.allowed & allowed) != rule.allowed:
            rule.allowed, rule.plain = both, False

    def structure(self) -> Structure:
        domains = [variable.domain for variable in self._variables]
        batches = {kind: _Batch() for kind in ("clauses", "xors", "cardinalities", "linear")}
        listed: dict[str, list[Constraint]] = {"unary": [], "tables": [], "globals": [], "others": []}
        constraints = []
        for key, rule in self._rules.items():
            if rule.subject is None:
                kind, row = self._typed(key[0], key[1], rule)
                constraint = row.constraint
            else:
                constraint = _restated(rule, None if rule.plain else self._builder.within(rule.subject, rule.allowed))
                kind = _kind(rule.subject, constraint.node)
            if constraint.node is TRUE:
                continue
            constraints.append(constraint)
            if isinstance(rule.subject, Var):
                domains[rule.subject.index] &= rule.allowed
            if constraint.node is FALSE:
                listed["others"].append(constraint)
            elif rule.subject is None:
                batches[kind].add(row)
            else:
                listed[kind].append(constraint)
        rows = {kind: batch.finished(self._literals) for kind, batch in batches.items()}
        impossible = any(rule.node is FALSE for rule in listed["others"])
        parts: dict[str, Any] = {**listed, **rows}
        return Structure(self._literals, domains, constraints=constraints, impossible=impossible, **parts)

    def _typed(self, atoms: Sequence[int], scales: tuple[int, ...] | None, rule: _Rule) -> tuple[str, Row]:
        """The batch that a sum of literals belongs in, and its row there. With no `scales` it is a parity."""
        builder, literals, allowed = self._builder, self._literals, rule.allowed
        if scales is None:
            node = builder.within(builder.parity(map(literals.node, atoms)), allowed)
            return "xors", Row(atoms, (1,) * len(atoms), allowed, _restated(rule, node))
        is_plain_clause = rule.plain and type(_negated(rule.source.node) or rule.source.node) in (n.Or, n.And)
        if not is_plain_clause and not self._counts_literals(atoms, scales):
            if rule.plain:
                return "linear", Row(atoms, scales, allowed, rule.source)
            total = builder.linear(zip(scales, map(literals.node, atoms), strict=True))
            allowed &= domain_of(total)
            return "linear", Row(atoms, scales, allowed, _restated(rule, builder.within(total, allowed)))
        signs, counts = _counted_form(scales, allowed)
        members = list(map(operator.mul, signs, atoms))
        is_clause = counts.intervals == ((1, len(members)),)
        # A clause and a choice of two each have several plain spellings, of which one is kept.
        keeps = is_plain_clause or (rule.plain and not is_clause and len(members) > 2)
        constraint = rule.source if keeps else _restated(rule, self._counting_node(members, counts))
        return "clauses" if is_clause else "cardinalities", Row(members, (1,) * len(members), counts, constraint)

    def _counts_literals(self, atoms: Sequence[int], scales: tuple[int, ...]) -> bool:
        if max(scales) > 1 or min(scales) < -1 or any(map(self._literals.is_value, atoms)):
            return False
        return atoms[-1] <= len(self._variables) or len(set(map(self._literals.variable, atoms))) == len(atoms)

    def _counting_node(self, members: Sequence[int], counts: Domain) -> Node:
        builder, nodes = self._builder, list(map(self._literals.node, members))
        if counts.intervals == ((1, len(nodes)),):
            return builder.disjunction(nodes)
        if len(nodes) == 2 and counts == _TRUTHS[1]:
            return builder.parity(nodes)
        return builder.within(builder.total(nodes), counts)


class _Batch:
    def __init__(self) -> None:
        self._starts = [0]
        self._literals: list[int] = []
        self._coefficients: list[int] = []
        self._allowed: list[Domain] = []
        self._constraints: list[Constraint] = []

    def add(self, row: Row) -> None:
        self._literals += row.literals
        self._coefficients += row.coefficients
        self._starts.append(len(self._literals))
        self._allowed.append(row.allowed)
        self._constraints.append(row.constraint)

    def finished(self, table: Literals) -> Rows:
        starts, literals = np.array(self._starts, dtype=np.intp), np.array(self._literals, dtype=np.intp)
        variables = table.variables_of(literals) if len(literals) else literals
        return Rows(starts, literals, variables, self._coefficients, self._allowed, self._constraints)


@functools.lru_cache(maxsize=4096)
def _clause_form(positive: tuple[bool, ...]) -> tuple[tuple[int, ...], Domain]:
    """A clause as a sum of its variables, the first with coefficient 1, and the values allowed to that sum."""
    flip, negative = 1 if positive[0] else -1, positive.count(False)
    signs = tuple(flip if truth else -flip for truth in positive)
    return signs, Domain.between(1, len(positive)).preimage(flip, negative)


@functools.lru_cache(maxsize=4096)
def _counted_form(scales: tuple[int, ...], allowed: Domain) -> tuple[tuple[int, ...], Domain]:
    """A sum with coefficients of 1 and -1 as a count of literals: the sign of each, and the counts allowed.

    The literals or their negations may be counted. A clause is preferred, then "at most one", then positive literals.
    """
    size, negative = len(scales), scales.count(-1)
    counts = allowed.preimage(1, -negative) & Domain.between(0, size)
    if size == 2 and counts.intervals == ((0, 0), (2, 2)):
        return (scales[0], -scales[1]), _TRUTHS[1]

    def rank(form: tuple[tuple[int, ...], Domain]) -> tuple[bool, bool, int]:
        signs, counts = form
        return counts.intervals != ((1, size),), not counts or counts.hi > 1, signs.count(-1)

    return min((scales, counts), (tuple(-scale for scale in scales), counts.preimage(-1, size)), key=rank)


def _negated(node: Node) -> Node | None:
    return node.args[0] if isinstance(node, n.Not) else None


def _restated(rule: _Rule, node: Node | None) -> Constraint:
    return rule.source if node is None or node is rule.source.node else Constraint(node, rule.source.origin)


def _kind(subject: Node, node: Node) -> str:
    if isinstance(subject, Var):
        return "unary"
    if isinstance(node, Global):
        return "globals"
    tabled = isinstance(subject, n.Lookup) and all(isinstance(arg, Var) for arg in subject.args)
    return "tables" if tabled else "others"
