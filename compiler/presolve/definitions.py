"""Definitions: an equation that fixes one variable from others removes it.

What remains is that the value exists and lies in the variable's domain, so counts are kept.
"""

from __future__ import annotations

import math
from collections import Counter, deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from xcd.compiler import nodes as n
from xcd.compiler.build import TRUE, Builder
from xcd.compiler.domain import Domain
from xcd.compiler.model import Constraint, GroundModel
from xcd.compiler.nodes import Node, Var, support, variable, walk
from xcd.compiler.presolve.domains import implied_domains
from xcd.compiler.presolve.recoding import Recoding, recoded, retired
from xcd.compiler.presolve.usage import Usage, usage_of
from xcd.compiler.rewrite import substitute
from xcd.compiler.structure.recognise import structure_of
from xcd.compiler.structure.rows import Structure

# Up to this many values, a variable is a useful place to cut a model, as the state of a chain is.
_NARROW = 4096
# A definition is not copied into other rules once it reads more variables than this.
_MOST_COPIED = 32


class Definition(NamedTuple):
    """The `equation` holds just when `exists` does and the variable equals `value`."""

    equation: Constraint
    value: Node
    exists: Node
    # Whether no other rule or term reads the variable.
    unread: bool


def define_variables(model: GroundModel) -> Recoding | None:
    structure, builder = structure_of(model), Builder()
    equations = [rule for rule in (*structure.linear.constraints, *structure.others) if _is_equation(rule.node)]
    if not equations:
        return None
    domains = implied_domains(structure)
    definitions = _chosen(builder, structure, equations, domains, usage_of(model))
    variables = list(model.variables)
    meanings: dict[Node, Node] = {}
    sources = set(support(found.value for found in definitions.values()))
    for old in sources - definitions.keys():
        if domains[old.index] != old.domain and old.width > _NARROW:
            variables[old.index] = meanings[old] = variable(old.index, domains[old.index])
    restated: dict[Constraint, Constraint] = {}
    for old in _sources_first(definitions):
        found = definitions[old]
        value = substitute(builder, [found.value], meanings)[found.value]
        if (found.unread and old not in sources) or len(support([value])) <= _MOST_COPIED:
            rule = _remaining_rule(builder, found, structure.domains[old.index])
            restated[found.equation] = replace(found.equation, node=rule)
            variables[old.index], meanings[old] = retired(old), value
    if not restated:
        return None
    constraints = tuple(restated.get(rule, rule) for rule in model.constraints)
    return recoded(builder, replace(model, constraints=constraints), variables, meanings)


def _remaining_rule(builder: Builder, found: Definition, domain: Domain) -> Node:
    return builder.conjunction([found.exists, builder.within(found.value, domain)])


def _is_equation(node: Node) -> bool:
    test = node.args[0] if isinstance(node, n.Not) else node
    return isinstance(test, n.Xor) or (isinstance(node, n.Within) and node.allowed.size == 1)


def _chosen(
    builder: Builder, structure: Structure, equations: Sequence[Constraint], domains: Sequence[Domain], usage: Usage
) -> dict[Var, Definition]:
    """At most one variable for each equation: first those that nothing else reads, and then the wide ones."""
    variables, scopes = structure.literals.variables, structure.scopes
    bits = [math.log2(domain.size) for domain in domains]
    readers = [len(rules) + (old in usage.scored) for old, rules in zip(variables, structure.readers, strict=True)]
    solvable = {rule: [old for old in _solvable_for(rule.node) if old not in usage.whole] for rule in equations}
    chosen: dict[Var, Definition] = {}

    def define(equation: Constraint, candidates: Sequence[Var], unread: bool) -> Var | None:
        # A variable that needs no division is worth more than one that is a little wider.
        widest = max((bits[old.index] for old in candidates), default=0.0)
        near = sorted(candidates, key=lambda old: (bits[old.index], old.index), reverse=True)[:8]
        options = [(old, *found) for old in near if (found := _solved(builder, equation.node, old, domains[old.index]))]
        options.sort(key=lambda option: option[2] is not TRUE or bits[option[0].index] < widest - 2)
        if not options:
            return None
        old, value, exists = options[0]
        chosen[old] = Definition(equation, value, exists, unread)
        del solvable[equation]
        return old

    def leaves_no_rule(old: Var) -> bool:
        rule = _remaining_rule(builder, chosen[old], structure.domains[old.index])
        tight: dict[Node, Node] = {source: variable(source.index, domains[source.index]) for source in support([rule])}
        return substitute(builder, [rule], tight)[rule] is TRUE

    def rest_bits(equation: Constraint) -> float:
        return sum(sorted(bits[index] for index in scopes[equation])[:-1])

    queue = deque(sorted(equations, key=rest_bits))
    while queue:
        equation = queue.popleft()
        free = [old for old in solvable.get(equation, ()) if old not in chosen]
        widest = max((bits[old.index] for old in free), default=0.0)
        unread = [old for old in free if readers[old.index] == 1 and bits[old.index] >= min(widest - 2, 12)]
        if (defined := define(equation, unread, unread=True)) and leaves_no_rule(defined):
            for index in set(scopes[equation]):
                readers[index] -= 1
                if readers[index] == 1:
                    queue += [rule for rule in structure.readers[index] if rule in solvable]
    linear = set(structure.linear.constraints)
    for equation in sorted(solvable, key=rest_bits):
        free = [old for old in solvable[equation] if old not in chosen and old not in usage.confined]
        size = len(set(scopes[equation]))
        if size == 2:
            free = [old for old in free if bits[old.index] >= max(bits[index] for index in scopes[equation]) - 1]
        else:
            # A long linear equation is a margin, which other methods exploit as it stands.
            worth = equation not in linear or size == 3
            # Where each step of a chain reads a wide variable, its narrow states are no place to cut it.
            is_wide = [domains[index].size > _NARROW for index in scopes[equation]]
            no_cut = equation not in linear and any(is_wide)
            free = [old for old in free if worth and (no_cut or domains[old.index].size > _NARROW)]
        define(equation, free, unread=False)
    return chosen


def _solvable_for(equation: Node) -> list[Var]:
    """The variables that stand just once in an equation, and near enough to its top."""
    test = equation.args[0] if isinstance(equation, n.Not) else equation
    uses = Counter(arg for node in walk([test]) for arg in node.args)
    if isinstance(test, n.Xor):
        return [arg for arg in test.args if isinstance(arg, Var) and uses[arg] == 1]
    subject = test.args[0].args[0] if isinstance(test.args[0], n.Mod) else test.args[0]
    addends = [addend for _, addend in _addends(subject) if uses[addend] == 1]
    parts = [part for addend in addends for part in (addend.args if isinstance(addend, n.Product) else [addend])]
    return [part for part in parts if isinstance(part, Var) and uses[part] == uses[subject] == 1 and part.width > 2]


def _addends(node: Node) -> list[tuple[int, Node]]:
    return list(zip(node.coefficients, node.args, strict=True)) if isinstance(node, n.Sum) else [(1, node)]


def _solved(builder: Builder, equation: Node, unknown: Var, domain: Domain) -> tuple[Node, Node] | None:
    """The one value within `domain`'s bounds that the unknown can have, and the condition that there is one."""
    if not isinstance(equation, n.Within):
        test = equation.args[0] if isinstance(equation, n.Not) else equation
        others = [arg for arg in test.args if arg is not unknown]
        return builder.parity([*others, builder.const(int(test is equation))]), TRUE
    test = equation.args[0]
    subject = test.args[0] if isinstance(test, n.Mod) else test
    scale, addend = next(pair for pair in _addends(subject) if unknown is pair[1] or _is_factor(unknown, pair[1]))
    # The equation is `scale * addend == target`, perhaps modulo something.
    target = builder.linear([(-1, subject), (scale, addend)], equation.allowed.lo)
    if isinstance(test, n.Mod):
        modulus = test.args[1]
        if addend is not unknown or type(modulus) is not n.Const or math.gcd(scale, modulus.lo) > 1:
            return None
        if domain.hi - domain.lo >= modulus.lo:
            return None
        inverse = scale if abs(scale) == 1 else pow(scale, -1, modulus.lo)
        offset = builder.remainder(builder.linear([(inverse, target)], -domain.lo), modulus)
        return builder.linear([(1, offset)], domain.lo), TRUE
    if scale < 0:
        scale, target = -scale, builder.scaled(-1, target)
    divisor = builder.const(scale)
    if addend is not unknown:
        divisor = builder.scaled(scale, next(arg for arg in addend.args if arg is not unknown))
    if divisor.lo <= 0 <= divisor.hi:
        return None
    return builder.floor_division(target, divisor), builder.equals(builder.remainder(target, divisor), 0)


def _is_factor(unknown: Var, node: Node) -> bool:
    return isinstance(node, n.Product) and unknown in node.args


def _sources_first(definitions: Mapping[Var, Definition]) -> Iterator[Var]:
    """Each defined variable after those that it reads. Where they form a circle, one of them is left out."""
    waiting = {old: set(support([found.value])) & definitions.keys() for old, found in definitions.items()}
    users: dict[Var, list[Var]] = {old: [] for old in definitions}
    for old, sources in waiting.items():
        for source in sources:
            users[source].append(old)
    ready = deque(old for old, sources in waiting.items() if not sources)
    while waiting:
        old = ready.popleft() if ready else next(iter(waiting))
        if not waiting.pop(old):
            yield old
        for user in users[old]:
            if user in waiting:
                waiting[user].discard(old)
                if not waiting[user]:
                    ready.append(user)
