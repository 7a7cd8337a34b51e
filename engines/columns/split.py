"""Cutting a model into parts that only sums tie together, such as nurses under the cover of each shift."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from xcd.compiler import nodes as n
from xcd.compiler.model import Constraint, GroundModel, Term
from xcd.compiler.nodes import Node, walk
from xcd.compiler.structure.literals import Literals
from xcd.compiler.structure.recognise import structure_of
from xcd.compiler.structure.rows import Row
from xcd.compiler.structure.score import term_scope
from xcd.dsl.errors import Unsupported
from xcd.engines.shared.parts import components

_MOST_VALUES, _WIDEST_SUM, _LARGEST_ADDEND = 128, 1 << 14, 1 << 31
_MOST_STATEMENTS, _FIRSTS_TRIED = 40, 4
_MOST_PARTS, _MOST_TIES = 1000, 3000

Scopes = list[list[int]]


@dataclass(frozen=True)
class Split:
    """Each rule and term of `inside` reads one of the `groups` of variables. The `rows` and `terms` read several."""

    groups: Sequence[list[int]]
    inside: GroundModel
    rows: Sequence[Row]
    terms: Sequence[Term]


def split(model: GroundModel) -> Split:
    """Raises `Unsupported` if there is no cut that is worth making."""
    structure = structure_of(model)
    if model.projected or any(domain.size > _MOST_VALUES for domain in structure.domains):
        raise Unsupported(f"column generation takes no projection, and no variable of over {_MOST_VALUES} values")
    if any(term.value.real for term in model.terms):
        raise Unsupported("column generation takes no `logdet`, and no real function that is too wide to tabulate")
    batches = structure.clauses, structure.cardinalities, structure.linear
    rows = {row.constraint: row for batch in batches for row in batch if _is_narrow(row, structure.literals)}
    term_scopes = {term: term_scope(term) for term in model.terms}
    whole = [scope for rule, scope in structure.scopes.items() if rule not in rows]
    whole += [scope for term, scope in term_scopes.items() if len(scope) > 1 and not sums_of(term, structure.literals)]
    statements: dict[object, Scopes] = {}
    for rule in rows:
        statements.setdefault((rule.origin.name, rule.origin.span), []).append(structure.scopes[rule])
    free = sum(domain.size > 1 for domain in structure.domains)
    groups = _best_cut(len(model.variables), free // 2, whole, list(statements.values()))
    owner = {index: at for at, members in enumerate(groups) for index in members}

    def crosses(scope: Sequence[int]) -> bool:
        return len({owner[index] for index in scope}) > 1

    tying_rows = {rule: row for rule, row in rows.items() if crosses(structure.scopes[rule])}
    tying_terms = dict.fromkeys(term for term, scope in term_scopes.items() if crosses(scope))
    kept: list[Constraint] = [rule for rule in structure.constraints if rule not in tying_rows]
    # A part under one count has no corner that an oracle's own relaxation lacks.
    weighs = any(rule not in tying_rows for rule in structure.linear.constraints)
    if len(structure.scopes) - len(tying_rows) <= sum(len(group) > 1 for group in groups) and not weighs:
        raise Unsupported("the model's parts have too few rules of their own for column generation")
    groups = _with_fixed_together(groups, [domain.size == 1 for domain in structure.domains])
    if len(groups) > _MOST_PARTS or len(tying_rows) + len(tying_terms) > _MOST_TIES:
        raise Unsupported("the model has too many parts, or too many sums that tie them, for column generation")
    inside = replace(model, constraints=tuple(kept), terms=tuple(t for t in model.terms if t not in tying_terms))
    return Split(groups, inside, list(tying_rows.values()), list(tying_terms))


def sums_of(term: Term, literals: Literals) -> list[Node]:
    """The nodes through which a term reads its variables, if they all add up the same addends of one variable each."""

    def is_sum(node: Node) -> bool:
        gathers = isinstance(node, n.Sum | n.And | n.Or) and not node.real and node.width <= _WIDEST_SUM
        return gathers and all(
            literals.sole_variable(arg) and max(-arg.lo, arg.hi) <= _LARGEST_ADDEND for arg in node.args
        )

    nodes = walk(term.nodes, is_sum)
    sums = list(filter(is_sum, nodes))
    if any(isinstance(node, n.Var) for node in nodes):
        return []
    shapes = {_up_to_sign(node) for node in sums}
    return sums if len(shapes) == 1 else []


def addends_of(node: Node) -> list[tuple[int, Node]]:
    scales = node.coefficients if isinstance(node, n.Sum) else [1] * len(node.args)
    return list(zip(scales, node.args, strict=True))


def _up_to_sign(node: Node) -> frozenset[frozenset[tuple[int, Node]]]:
    addends = addends_of(node)
    return frozenset(frozenset((sign * scale, arg) for scale, arg in addends) for sign in (1, -1))


def _is_narrow(row: Row, literals: Literals) -> bool:
    """Whether the row's sum has few enough values for a table, and they are not far from zero."""
    reaches = (
        abs(scale) * max(-(old := literals.variables[literal - 1]).lo, old.hi)
        if literals.is_value(literal)
        else abs(scale)
        for scale, literal in zip(row.coefficients, row.literals, strict=True)
    )
    return sum(reaches) <= _WIDEST_SUM


def _best_cut(count: int, largest: int, whole: Scopes, statements: Sequence[Scopes]) -> Scopes:
    """The parts that keep the most of the rules whole, among those of no more than `largest` variables.

    A statement's rules join their variables all together or not at all. Which goes first decides between, say, nurses
    and days, so a few are tried.
    """
    start = components(count, whole)
    if len(statements) > _MOST_STATEMENTS or max(map(len, start), default=0) > largest:
        raise Unsupported("the model is not made of parts that only sums tie together")
    joins = sorted(((sum(map(len, scopes)), components(count, scopes)) for scopes in statements), key=lambda j: -j[0])
    cuts = [(0, start)]
    for first in joins[:_FIRSTS_TRIED]:
        entries, groups = 0, start
        for size, joining in first, *(join for join in joins if join is not first):
            if max(map(len, joined := components(count, [*groups, *joining]))) <= largest:
                entries, groups = entries + size, joined
        cuts.append((entries, groups))
    return max(cuts, key=lambda cut: cut[0])[1]


def _with_fixed_together(groups: Scopes, fixed: Sequence[bool]) -> Scopes:
    idle = [group[0] for group in groups if len(group) == 1 and fixed[group[0]]]
    return [group for group in groups if len(group) > 1 or not fixed[group[0]]] + ([idle] if idle else [])
