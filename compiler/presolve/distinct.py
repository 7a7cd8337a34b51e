"""`alldifferent`, however it was spelt: as pairs that differ, or as a count of each value."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from xcd.compiler import nodes as n
from xcd.compiler.build import Builder
from xcd.compiler.domain import Domain
from xcd.compiler.globals.alldifferent import all_different
from xcd.compiler.model import Constraint, GroundModel
from xcd.compiler.nodes import Node, Var
from xcd.compiler.structure.literals import is_bit
from xcd.compiler.structure.recognise import normalised, structure_of
from xcd.compiler.structure.rows import Row, Structure

_MOST_GAPS = 8

# For two variables, the values that the first less the second may not take.
Gaps = dict[int, dict[int, set[int]]]


class Rewrite(NamedTuple):
    removed: Sequence[Constraint]
    added: Sequence[Constraint]


def gather_all_different(model: GroundModel, whole_sums: bool = False) -> GroundModel:
    """Each `alldifferent` of three or more is one node, on unshifted variables if it can be. One of two is a pair."""
    for rewrites in _from_counts, _in_plain_form, _from_pairs:
        builder = Builder()
        if found := list(rewrites(structure_of(model), builder)):
            removed = {rule for rewrite in found for rule in rewrite.removed}
            # What is added stands where the first rule that it replaces stood.
            added: dict[Constraint, list[Constraint]] = {}
            for rewrite in found:
                added.setdefault(rewrite.removed[0], []).extend(rewrite.added)
            rules = (new for old in model.constraints for new in (added.get(old, ()) if old in removed else [old]))
            model = normalised(replace(model, constraints=tuple(rules)), whole_sums)
    return model


def _in_plain_form(structure: Structure, builder: Builder) -> Iterator[Rewrite]:
    for rule in structure.all_different:
        args = rule.node.args
        shapes = {(arg.coefficients, arg.constant) if isinstance(arg, n.Sum) else None for arg in args}
        if len(args) == 2:
            yield Rewrite([rule], [replace(rule, node=builder.negation(builder.equals(builder.difference(*args), 0)))])
        elif len(shapes) == 1 and isinstance(args[0], n.Sum) and len(args[0].args) == 1:
            yield Rewrite([rule], [replace(rule, node=all_different(builder, [arg.args[0] for arg in args]))])


def _from_counts(structure: Structure, builder: Builder) -> Iterator[Rewrite]:
    """Rules that each let one value be taken at most once, or each make one be taken, by the same variables."""
    variables = structure.literals.variables
    if all(map(is_bit, variables)):
        return
    families: dict[tuple[int, ...], dict[int, list[Row]]] = {}
    for row in itertools.chain(structure.cardinalities, structure.clauses):
        if len(row.literals) > 2 and (value := _counted_value(structure, row)) is not None:
            scope = tuple(sorted(map(structure.literals.variable, row.literals)))
            families.setdefault(scope, {}).setdefault(value, []).append(row)
    for scope, rows in families.items():
        members = [variables[index] for index in scope]
        values = Domain.union(interval for member in members for interval in member.domain.intervals)
        if values.size != len(rows):
            continue
        at_most_once = all(any(row.allowed.hi == 1 for row in own) for own in rows.values())
        each_taken = all(any(row.allowed.lo > 0 for row in own) for own in rows.values())
        tight = len(rows) == len(members)
        if at_most_once or (each_taken and tight):
            own = [row for group in rows.values() for row in group]
            implied = [row.constraint for row in own if 1 in row.allowed and (tight or 0 in row.allowed)]
            first = implied[0] if implied else own[0].constraint
            distinct = replace(first, node=all_different(builder, members))
            yield Rewrite(implied or [first], [distinct] if implied else [first, distinct])


def _counted_value(structure: Structure, row: Row) -> int | None:
    """The value v, if each literal says that a variable equals v."""
    literals = structure.literals
    if row.literals[0] <= len(literals.variables):
        return None
    first = literals.values(row.literals[0])
    same = first.size == 1 and all(literals.values(literal) == first for literal in row.literals)
    return first.lo if same else None


def _from_pairs(structure: Structure, builder: Builder) -> Iterator[Rewrite]:
    """Cliques among rules `x != y + c`. Those with no offsets are found first, and may share pairs."""
    variables = structure.literals.variables
    rules: dict[tuple[int, int], Constraint] = {}
    gaps: Gaps = {}
    for row in structure.linear:
        if tuple(row.coefficients) == (1, -1) and all(map(structure.literals.is_value, row.literals)):
            a, b = (variables[number - 1] for number in row.literals)
            forbidden = Domain.between(a.lo - b.hi, a.hi - b.lo) - row.allowed
            if forbidden.size <= _MOST_GAPS and len(row.allowed.intervals) > 1:
                rules[a.index, b.index] = row.constraint
                gaps.setdefault(a.index, {})[b.index] = set(forbidden)
                gaps.setdefault(b.index, {})[a.index] = {-gap for gap in forbidden}
    uncovered = {a: {b: set(values) for b, values in around.items()} for a, around in gaps.items()}
    cliques = [*_cliques(gaps, uncovered, shifted=False), *_cliques(uncovered, uncovered, shifted=True)]
    for clique in cliques:
        source = rules[min(itertools.combinations(sorted(clique), 2))]
        args = [builder.linear([(1, variables[index])], clique[index]) for index in sorted(clique)]
        yield Rewrite([source], [replace(source, node=all_different(builder, args))])
    for (first, second), rule in rules.items() if cliques else ():
        if (left := uncovered[first][second]) != gaps[first][second]:
            yield Rewrite([rule], [replace(rule, node=_differing(builder, variables[first], variables[second], left))])


def _cliques(gaps: Gaps, uncovered: Gaps, shifted: bool) -> Iterator[dict[int, int]]:
    """Greedy cliques of three or more, each as the offset of every member. Their pairs leave `uncovered`."""
    for a in sorted(gaps):
        for b in sorted(gaps[a]):
            for gap in sorted(uncovered[a][b]) if b > a else ():
                if gap and not shifted:
                    continue
                clique = {a: 0, b: gap}
                for other in sorted(gaps[a].keys() & gaps[b].keys()):
                    for offset in sorted(gaps[a][other]) if shifted else [0]:
                        if all(offset - own in gaps[member].get(other, ()) for member, own in clique.items()):
                            clique[other] = offset
                            break
                if len(clique) > 2:
                    for first, second in itertools.permutations(clique, 2):
                        uncovered[first][second].discard(clique[second] - clique[first])
                    yield clique


def _differing(builder: Builder, a: Var, b: Var, gaps: set[int]) -> Node:
    return builder.negation(builder.within(builder.difference(a, b), Domain.of(gaps)))
