"""Narrower domains for the variables, from what the constraints imply. The solutions stay the same."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from xcd.compiler import nodes as n
from xcd.compiler.build import Builder
from xcd.compiler.domain import BOOLEAN, Domain
from xcd.compiler.model import Constraint, GroundModel
from xcd.compiler.nodes import Node, Var, domain_of, variable
from xcd.compiler.presolve.recoding import Recoding, recoded, retired
from xcd.compiler.presolve.usage import usage_of
from xcd.compiler.structure.recognise import structure_of
from xcd.compiler.structure.rows import Structure
from xcd.dsl.errors import NoSolution

_DEEPEST = 6
# Bounds can creep towards each other by 1 for ever, so the rules are read only about this many times over.
_READINGS = 8
_FREE_WORK = 5000
_WIDE = 256

# What some variables, by index, are confined to; None for a contradiction.
Implied = dict[int, Domain] | None


def tighten(model: GroundModel) -> Recoding | None:
    """Each variable over the values left to it. One with a single value goes, and a literal's last two become a bit."""
    structure = structure_of(model)
    domains = implied_domains(structure)
    counted = {index for rows in structure.batches[:3] for index in set(rows.variables.tolist())}
    as_bits = set() if model.projected else {index for index in counted if _has_two_values(domains[index])}
    changed = [old for old, new in zip(model.variables, domains, strict=True) if new != old.domain]
    changed += [old for index in sorted(as_bits) if (old := model.variables[index]).domain == domains[index]]
    if changed:
        whole = usage_of(model).whole
        changed = [old for old in changed if old not in whole or _is_far_too_wide(old, domains[old.index])]
    if not changed:
        return None
    builder, variables = Builder(), list(model.variables)
    meanings: dict[Node, Node] = {}
    for old in changed:
        domain = domains[old.index]
        if domain.size == 1:
            variables[old.index], meanings[old] = retired(old), builder.const(domain.lo)
        elif old.index in as_bits:
            variables[old.index] = variable(old.index, BOOLEAN)
            meanings[old] = builder.linear([(domain.hi - domain.lo, variables[old.index])], domain.lo)
        else:
            variables[old.index] = meanings[old] = variable(old.index, domain)
    return recoded(builder, model, variables, meanings)


def _has_two_values(domain: Domain) -> bool:
    return domain != BOOLEAN and domain.size == 2


def _is_far_too_wide(old: Var, domain: Domain) -> bool:
    return old.width > max(_WIDE, 2 * (domain.hi - domain.lo + 1)) and domain.size > 2


def implied_domains(structure: Structure) -> list[Domain]:
    """Bounds and literals, propagated. Raises `NoSolution` if some variable has no value left."""
    domains = list(structure.domains)
    narrowed = [at for at, old in enumerate(structure.literals.variables) if domains[at] is not old.domain]
    # A rule on literals implies nothing until one of them is settled.
    pending = dict.fromkeys([*structure.linear.constraints, *structure.others, *_reading(structure, narrowed)])
    work = _FREE_WORK + _READINGS * structure.size if pending else 0
    while pending and work > 0:
        changed: dict[int, None] = {}
        for rule in pending:
            implied = _implied(rule.node, True, domains, _DEEPEST)
            if implied is None:
                raise NoSolution("no assignment satisfies the constraints")
            for index, domain in implied.items():
                if domain != domains[index]:
                    domains[index], changed[index] = domain, None
            work -= 2 + len(rule.node.args[0].args if len(rule.node.args) == 1 else rule.node.args)
        pending = dict.fromkeys(_reading(structure, changed))
    return domains


def _reading(structure: Structure, variables: Iterable[int]) -> list[Constraint]:
    return [rule for index in variables for rule in structure.readers[index]]


def _implied(node: Node, holds: bool, domains: Sequence[Domain], depth: int) -> Implied:
    if isinstance(node, n.Not):
        return _implied(node.args[0], not holds, domains, depth)
    if isinstance(node, n.Within):
        allowed = node.allowed if holds else domain_of(node.args[0]) - node.allowed
        return _confined(node.args[0], allowed, domains, depth)
    if isinstance(node, n.And | n.Or) and depth:
        parts = (_implied(arg, holds, domains, depth - 1) for arg in node.args)
        return _in_all(parts) if isinstance(node, n.And) == holds else _in_any(parts)
    if isinstance(node, n.Xor) and len(node.args) == 2 and depth:
        cases = [zip(node.args, (first, first != holds), strict=True) for first in (False, True)]
        return _in_any(_in_all(_implied(*part, domains, depth - 1) for part in case) for case in cases)
    return _confined(node, Domain.between(int(holds), int(holds)), domains, 0)


def _confined(node: Node, allowed: Domain, domains: Sequence[Domain], depth: int) -> Implied:
    allowed &= domains[node.index] if isinstance(node, Var) else domain_of(node)
    if not allowed:
        return None
    if isinstance(node, Var):
        return {node.index: allowed}
    if not depth:
        return {}
    if isinstance(node, n.Sum):
        return _confined_sum(node, allowed, domains, depth - 1)
    return _implied(node, bool(allowed.lo), domains, depth - 1) if node.boolean and allowed.size == 1 else {}


def _confined_sum(node: n.Sum, allowed: Domain, domains: Sequence[Domain], depth: int) -> Implied:
    spans = []
    for scale, arg in zip(node.coefficients, node.args, strict=True):
        lo, hi = _bounds(arg, domains)
        spans.append((scale * lo, scale * hi) if scale > 0 else (scale * hi, scale * lo))
    lo, hi = node.constant + sum(span[0] for span in spans), node.constant + sum(span[1] for span in spans)
    allowed &= Domain.between(lo, hi)
    if not allowed:
        return None
    slack = min(allowed.hi - lo, hi - allowed.lo)
    parts = []
    for scale, arg, (least, most) in zip(node.coefficients, node.args, spans, strict=True):
        if most - least == hi - lo > 0:
            parts.append(_confined(arg, allowed.preimage(scale, lo - least), domains, depth))
        elif most - least > slack:
            reach = Domain.between(allowed.lo - (hi - most), allowed.hi - (lo - least))
            parts.append(_confined(arg, reach.preimage(scale, 0), domains, depth))
    return _in_all(parts)


def _bounds(node: Node, domains: Sequence[Domain]) -> tuple[int, int]:
    if isinstance(node, Var):
        return domains[node.index].lo, domains[node.index].hi
    if isinstance(node, n.Within) and isinstance(subject := node.args[0], Var):
        domain = domains[subject.index]
        if domain is not subject.domain:
            inside = domain & node.allowed
            return int(inside == domain), int(bool(inside))
    return node.lo, node.hi


def _in_all(parts: Iterable[Implied]) -> Implied:
    merged: dict[int, Domain] = {}
    for part in parts:
        if part is None:
            return None
        for index, domain in part.items():
            merged[index] = merged[index] & domain if index in merged else domain
    return merged if all(merged.values()) else None


def _in_any(parts: Iterable[Implied]) -> Implied:
    shared: Implied = None
    for part in parts:
        if part is None:
            continue
        shared = part if shared is None else {at: values | part[at] for at, values in shared.items() if at in part}
        if not shared:
            break
    return shared
