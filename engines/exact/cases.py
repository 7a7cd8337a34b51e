"""Cases: a few narrow variables often turn products into shifts, or switch whole sets of rules."""

from __future__ import annotations

import itertools
import math
from collections import Counter
from dataclasses import replace

from xcd.compiler import nodes as n
from xcd.compiler.build import Builder
from xcd.compiler.model import Constraint, GroundModel
from xcd.compiler.nodes import Node, Var, support, walk
from xcd.compiler.structure.recognise import structure_of
from xcd.compiler.structure.score import term_scope
from xcd.dsl.errors import NoSolution, Unsupported
from xcd.engines.base import Engine, Report, Task
from xcd.engines.exact.common import Solve
from xcd.engines.exact.mixture import Mixture
from xcd.engines.shared.race import Attempt, Cost, Ledger

_MOST_CASES = 128
_WIDE = 256
# A switch is read by at least this many rules and terms, and by this many times as many as the median variable.
_FEWEST_SWITCHED, _TIMES_THE_MEDIAN = 6, 4
_SECONDS_A_CASE, _SECONDS_AN_ENTRY = 0.003, 3e-5


def attempt(task: Task, solve: Solve) -> Attempt[Engine]:
    model = task.model
    if model.projected:
        raise Unsupported("cases cannot count a projection")
    entries = structure_of(model).size + len(model.terms)
    yield Cost(entries * _SECONDS_AN_ENTRY)
    switches = _switches(model)
    if not switches:
        raise Unsupported("no narrow variable simplifies the rest")
    builder, cases, ledger = Builder(), list[Engine](), Ledger()
    combinations = list(itertools.product(*(switch.domain for switch in switches)))
    ledger.spent = len(combinations) * (_SECONDS_A_CASE + entries * _SECONDS_AN_ENTRY)
    yield Cost(ledger.spent)
    budget = replace(task.settings.budget, memory=task.settings.budget.memory // min(len(combinations), 8))
    task = replace(task, settings=replace(task.settings, budget=budget), only_exact=True)
    for done, values in enumerate(combinations):
        pins = [Constraint(builder.equals(switch, value)) for switch, value in zip(switches, values, strict=True)]
        case = replace(task, model=replace(model, constraints=(*model.constraints, *pins)))
        try:
            left = len(combinations) - done
            cases.append((yield from ledger.part(solve(case), like_it=left, last=left == 1)))
        except NoSolution:
            continue
    report = Report("exact", "exact", f"{len(cases):,} cases, solved apart", {"method": "cases", "cases": len(cases)})
    return Mixture(model, task.settings, cases, report)


def _switches(model: GroundModel) -> list[Var]:
    """As many as give few cases: first those that multiply or divide wide values, then those that most rules read."""
    structure = structure_of(model)
    roots = [rule.node for rule in structure.unbatched] + [node for term in model.terms for node in term.nodes]
    scalers: Counter[Var] = Counter()
    for node in walk(roots):
        for narrow, wide in _scalings(node):
            if wide.width > _WIDE and _cases(read := support([narrow])) <= _MOST_CASES:
                scalers.update(read)
    uses = Counter(index for term in model.terms for index in term_scope(term))
    uses.update({index: len(rules) for index, rules in enumerate(structure.readers)})
    busy = max(_FEWEST_SWITCHED, _TIMES_THE_MEDIAN * sorted(uses.values())[len(uses) // 2]) if uses else 0
    hubs = [model.variables[index] for index, count in uses.most_common(8) if count >= busy]
    chosen: list[Var] = []
    for candidate in dict.fromkeys([*(old for old, _ in scalers.most_common()), *hubs]):
        if _cases([candidate]) > 1 and _cases([*chosen, candidate]) <= _MOST_CASES:
            chosen.append(candidate)
    return chosen


def _scalings(node: Node) -> list[tuple[Node, Node]]:
    """Each argument that would make a node plain by being constant, and what it acts on."""
    if node.real:
        return []
    if isinstance(node, n.Product | n.FloorDiv | n.Mod):
        return [(node.args[0], node.args[1]), (node.args[1], node.args[0])]
    return [(node.args[0], node)] if isinstance(node, n.Select) else []


def _cases(variables: list[Var]) -> int:
    return math.prod(variable.domain.size for variable in variables)
