"""The few bits that are enough to tell all solutions apart."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from xcd.backends.cms_session import open_session
from xcd.compiler import nodes as n
from xcd.compiler.budget import Budget
from xcd.compiler.build import Builder
from xcd.compiler.cnf.codes import code_bits
from xcd.compiler.cnf.lower import lower
from xcd.compiler.domain import Domain
from xcd.compiler.model import GroundModel
from xcd.compiler.nodes import Node, Var, domain_of

_CONFLICTS = 300


def identifying_bits(model: GroundModel) -> list[Node]:
    """The binary codes of the projection's variables, less those that one constraint fixes from the others."""
    shown = range(len(model.variables)) if model.projection is None else model.projection
    free = {model.variables[index]: None for index in shown}
    sources: dict[Var, Sequence[Var]] = {}
    for group in _determining_groups(model):
        if all(member in free for member in group):
            _define_one(group, sources)
    builder = Builder()
    return [bit for variable in free if variable not in sources for bit in code_bits(builder, variable)]


def _determining_groups(model: GroundModel) -> Iterator[list[Var]]:
    """Sets of variables in which each is a function of the rest."""
    pending = [constraint.node for constraint in reversed(model.constraints)]
    while pending:
        node = pending.pop()
        members: Sequence[Node] = ()
        if isinstance(node, n.And):
            pending.extend(reversed(node.args))
        elif isinstance(node, n.Xor):
            members = node.args
        elif isinstance(node, n.Not) and isinstance(node.args[0], n.Xor):
            members = node.args[0].args
        elif isinstance(node, n.Within) and node.allowed.size == 1 and isinstance(node.args[0], n.Sum):
            members = node.args[0].args
        elif isinstance(node, n.AllDifferent):
            values = Domain.union(span for arg in node.args for span in domain_of(arg).intervals)
            members = [arg for arg in node.args if arg.lo != arg.hi] if values.size == len(node.args) else ()
        group = [member for member in members if isinstance(member, Var)]
        if group and len(group) == len(members):
            yield group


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
    kept = []
    with open_session(formula, budget) as session:
        # Later variables tend to be the outputs of earlier ones.
        for at in reversed(range(len(bits))):
            budget.check_time()
            differ, _ = session.solve([*agree[:at], cnf.bits[at], -twin(cnf.bits[at])], _CONFLICTS)
            if differ is not False:
                kept.append(bits[at])
                session.solver.add_clause([agree[at]])
    return kept[::-1]
