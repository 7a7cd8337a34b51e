"""Narrower domains for the variables, from what the constraints imply. The solutions stay the same."""

from __future__ import annotations

from dataclasses import replace

from xcd.compiler import nodes as n
from xcd.compiler.build import Builder
from xcd.compiler.domain import Domain
from xcd.compiler.model import GroundModel
from xcd.compiler.nodes import Node, Var, domain_of, variable
from xcd.compiler.rewrite import over_variables

_ROUNDS = 8
_DEEPEST = 6

# What some variables are confined to, or None for a contradiction.
Implied = dict[Var, Domain] | None


def tighten(model: GroundModel) -> GroundModel:
    """The same model over the same columns. One that is seen to have no solution is returned as it is."""
    if all(old.width <= 2 for old in model.variables):
        return model  # Any solver fixes such variables by itself, and faster.
    known: dict[Var, Domain] = {}
    for _ in range(_ROUNDS):
        before = dict(known)
        for constraint in model.constraints:
            implied = _implied(constraint.node, True, known, _DEEPEST)
            if implied is None:
                return model
            known.update(implied)
        if known == before:
            break
    if all(domain == old.domain for old, domain in known.items()):
        return model
    builder = Builder()
    variables = [variable(old.index, known[old]) if old in known else old for old in model.variables]
    replacements: dict[Node, Node] = {
        old: builder.const(domain.lo) if domain.size == 1 else variables[old.index] for old, domain in known.items()
    }
    return replace(over_variables(builder, model, variables, replacements), projection=model.projection)


def _implied(node: Node, holds: bool, known: dict[Var, Domain], depth: int) -> Implied:
    if isinstance(node, n.Not):
        return _implied(node.args[0], not holds, known, depth)
    if isinstance(node, n.Within):
        return _confined(node.args[0], node.allowed if holds else domain_of(node.args[0]) - node.allowed, known)
    if isinstance(node, n.And | n.Or) and depth:
        parts = [_implied(arg, holds, known, depth - 1) for arg in node.args]
        return _in_all(parts) if isinstance(node, n.And) == holds else _in_any(parts)
    return _confined(node, Domain.between(int(holds), int(holds)), known)


def _confined(node: Node, allowed: Domain, known: dict[Var, Domain]) -> Implied:
    def current(arg: Node) -> Domain:
        return known.get(arg, arg.domain) if isinstance(arg, Var) else domain_of(arg)

    allowed &= current(node)
    if not allowed:
        return None
    if isinstance(node, Var):
        return {node: allowed}
    if not isinstance(node, n.Sum):
        return {}
    terms = [(scale, arg, current(arg)) for scale, arg in zip(node.coefficients, node.args, strict=True)]
    ends = [sorted((scale * domain.lo, scale * domain.hi)) for scale, _, domain in terms]
    lo, hi = node.constant + sum(end[0] for end in ends), node.constant + sum(end[1] for end in ends)
    implied = {
        arg: domain & Domain.between(allowed.lo - (hi - most), allowed.hi - (lo - least)).preimage(scale, 0)
        for (scale, arg, domain), (least, most) in zip(terms, ends, strict=True)
        if isinstance(arg, Var)
    }
    return implied if all(implied.values()) else None


def _in_all(parts: list[Implied]) -> Implied:
    merged: dict[Var, Domain] = {}
    for part in parts:
        if part is None:
            return None
        for var, domain in part.items():
            merged[var] = merged[var] & domain if var in merged else domain
    return merged if all(merged.values()) else None


def _in_any(parts: list[Implied]) -> Implied:
    possible = [part for part in parts if part is not None]
    if not possible:
        return None
    shared = [var for var in possible[0] if all(var in part for part in possible)]
    return {var: Domain.union(span for part in possible for span in part[var].intervals) for var in shared}
