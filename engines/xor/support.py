"""The few bits that are enough to tell all solutions apart."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence

from xcd.backends.cms_session import open_session
from xcd.compiler.budget import Budget
from xcd.compiler.build import Builder
from xcd.compiler.cnf.codes import Rank, code_bits
from xcd.compiler.cnf.lower import lower
from xcd.compiler.model import GroundModel
from xcd.compiler.nodes import Node, Var, domain_of
from xcd.compiler.presolve.choices import one_hot_groups
from xcd.compiler.structure.recognise import structure_of
from xcd.compiler.structure.rows import Structure
from xcd.engines.xor.gates import gate_inputs

_CONFLICTS = 300
_BLOCK = 400
_MOST_RANKED = 40


def identifying_bits(model: GroundModel, compact: bool) -> list[Node]:
    """The binary codes of the projection's variables, less those that an equation or a gate fixes from the others.

    `compact` codes are shorter but not linear in the variables, which suits a SAT solver and not a MILP solver.
    """
    return _coded(model, compact, compact)[0]


def ranked_bits(model: GroundModel) -> tuple[list[Node], list[Rank]]:
    """Bits for branch and bound, and the ranks that some of them spell, which it works out as it walks."""
    return _coded(model, False, True)


def _coded(model: GroundModel, by_choices: bool, by_ranks: bool) -> tuple[list[Node], list[Rank]]:
    shown = range(len(model.variables)) if model.projection is None else model.projection
    coded = {model.variables[index]: None for index in sorted(shown)}
    structure, builder = structure_of(model), Builder()
    choices = [group for group in one_hot_groups(model) if by_choices and all(member in coded for member in group)]
    # Members of a choice count as defined, from nothing.
    sources = gate_inputs(structure, coded) | {member: () for group in choices for member in group}
    for group in _determining_groups(structure):
        if all(member in coded for member in group):
            _define_one(group, sources)
    bits = [
        builder.disjunction(member for at, member in enumerate(group) if at >> place & 1)
        for group in choices
        for place in range((len(group) - 1).bit_length())
    ]
    rivalries: dict[Node, list[Sequence[Node]]] = {}
    for rule in structure.all_different:
        for arg in rule.node.args:
            rivalries.setdefault(arg, []).append(rule.node.args)
    earlier, ranks = set[Node](), []
    for variable in coded:
        if variable not in sources:
            rivals = [
                [arg for arg in args if arg in earlier or arg.lo == arg.hi] for args in rivalries.get(variable, ())
            ]
            code, ranked = _code(builder, variable, rivals, by_ranks)
            if ranked:
                ranks.append(Rank(variable, [arg for group in rivals for arg in group], len(bits), len(code)))
            bits += code
            earlier.add(variable)
    return bits, ranks


def _code(builder: Builder, variable: Var, rivals: Sequence[Sequence[Node]], by_rank: bool) -> tuple[list[Node], bool]:
    """Where earlier variables must differ from it, a variable is told by its rank among the values that they left.

    Gives the bits, and whether they are those of a rank.
    """
    plain = code_bits(builder, variable)
    taken = max((sum(not domain_of(arg) - variable.domain for arg in group) for group in rivals), default=0)
    length = max(variable.domain.size - taken - 1, 0).bit_length()
    if not length:
        return [], False
    if not by_rank or length >= len(plain) or variable.domain.size > _MOST_RANKED:
        return plain, False
    rank = builder.total(
        builder.conjunction(
            [builder.at_least(variable, value + 1)]
            + [builder.negation(builder.equals(arg, value)) for group in rivals for arg in group]
        )
        for value in variable.domain
    )
    return [builder.bit(rank, place) for place in range(length)], True


def _determining_groups(structure: Structure) -> Iterator[list[Var]]:
    """The variables of each equation and parity on whole variables. Each is a function of the rest."""
    variables = structure.literals.variables
    for row in itertools.chain(structure.cardinalities, structure.xors, structure.linear):
        if row.allowed.size == 1 and max(map(abs, row.literals)) <= len(variables):
            yield [variables[abs(literal) - 1] for literal in row.literals]


def _define_one(group: Sequence[Var], sources: dict[Var, Sequence[Var]]) -> None:
    """Make the widest member a function of the others, unless that would close a circle of definitions."""
    needed: set[Var] = set()
    pending = [member for member in group if member in sources]
    while pending:
        for source in sources.get(pending.pop(), ()):
            if source not in needed:
                needed.add(source)
                pending.append(source)
    candidates = [member for member in group if member not in sources and member not in needed]
    if candidates:
        chosen = max(candidates, key=lambda member: (member.domain.size, member.index))
        sources[chosen] = [member for member in group if member is not chosen]


def independent_support(model: GroundModel, bits: Sequence[Node], budget: Budget) -> list[Node]:
    """Padoa's test: a bit goes if two solutions that agree on all the others that remain cannot differ on it."""
    cnf = lower(model, bits)
    formula = cnf.formula
    twin = formula.add_copy()
    agree = [formula.fresh() for _ in bits]
    for same, bit in zip(agree, cnf.bits, strict=True):
        formula.add(-same, -bit, twin(bit))
        formula.add(-same, bit, -twin(bit))
    kept: list[int] = []
    # Later variables tend to be the outputs of earlier ones. Each block has a solver of its own, in which the
    # agreements outside the block are facts, since thousands of assumptions would cost more than the proofs.
    for start in reversed(range(0, len(bits), _BLOCK)):
        with open_session(formula, budget) as session:
            session.solver.add_clauses([[agree[at]] for at in (*range(start), *kept)])
            for at in reversed(range(start, min(start + _BLOCK, len(bits)))):
                budget.check_time()
                differ, _ = session.solve([cnf.bits[at], -twin(cnf.bits[at]), *agree[start:at]], _CONFLICTS)
                if differ is not False:
                    kept.append(at)
                    session.solver.add_clause([agree[at]])
    return [bits[at] for at in reversed(kept)]
