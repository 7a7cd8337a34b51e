"""A model as parts with rules of their own, tied together by the other rules and by the score."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from xcd.compiler import nodes as n
from xcd.compiler.budget import Budget
from xcd.compiler.build import Builder
from xcd.compiler.evaluate import Column
from xcd.compiler.model import Constraint, GroundModel
from xcd.compiler.nodes import Node
from xcd.compiler.rewrite import over_variables
from xcd.dsl.errors import Unsupported
from xcd.engines.diagram.build import Diagram, TooLarge
from xcd.engines.diagram.prepared import PreparedModel
from xcd.engines.diagram.step import Layer
from xcd.engines.mcmc.axes import index_axes
from xcd.engines.mcmc.chain_model import ChainModel
from xcd.engines.shared.parts import components

_MOST_EDGES = 100_000
_MOST_VARIABLES, _MOST_VALUES = 5000, 128
_MOST_FAILURES = 3


class PartDiagram(NamedTuple):
    """The solutions of some `rules`. Layer i sets the variable `order[i]` to one of `values[i]`."""

    rules: Sequence[Node]
    order: Sequence[int]
    values: Sequence[Column]
    layers: Sequence[Layer]


def part_diagrams(problem: ChainModel, budget: Budget) -> list[PartDiagram]:
    """Of the parts that are small enough, under the cut that leaves the parts most rules."""
    free = set(problem.free)
    scopes = {rule: scope for rule in problem.rules if (scope := free.intersection(problem.scope[rule]))}
    cuts = [list(scopes)]
    for axis in index_axes(problem).values():
        slice_of = {index: number for number, members in enumerate(axis.members) for index in members}
        cuts.append([rule for rule, scope in scopes.items() if len({slice_of.get(at, ~at) for at in scope}) == 1])
    groupings = [parts for rules in cuts if len(parts := _joined(rules, scopes, len(problem.domains))) > 1]
    parts = max(groupings, key=lambda parts: sum(map(len, parts)), default=[])
    tied = sum(map(len, parts)) < len(scopes)
    found, failures, variables = [], 0, 0
    # Under hard ties, a part of one rule adds nothing to an exchange.
    for rules in (rules for rules in parts if len(rules) > 1 or not tied):
        if diagram := _diagram(problem, rules, budget):
            found.append(diagram)
            variables += len(diagram.order)
        failures += diagram is None
        if failures == _MOST_FAILURES or variables > _MOST_VARIABLES:
            break
    return found


def _joined(rules: Sequence[Node], scopes: dict[Node, set[int]], variables: int) -> list[list[Node]]:
    """The rules in groups that share no variable."""
    joined = components(variables, (sorted(scopes[rule]) for rule in rules))
    owner = {index: number for number, members in enumerate(joined) for index in members}
    groups: dict[int, list[Node]] = {}
    for rule in rules:
        groups.setdefault(owner[min(scopes[rule])], []).append(rule)
    return list(groups.values())


def _diagram(problem: ChainModel, rules: Sequence[Node], budget: Budget) -> PartDiagram | None:
    read = sorted({index for rule in rules for index in problem.scope[rule]})
    indices = [index for index in read if problem.domains[index].size > 1]
    if any(problem.domains[index].size > _MOST_VALUES for index in indices):
        return None
    try:
        prepared = PreparedModel(_alone(problem, rules, indices, read), budget, recode=False)
        order = prepared.orders[0]
        layers = Diagram(prepared.program(order), budget, _MOST_EDGES).complete().layers[1:]
    except (TooLarge, Unsupported):
        return None
    values = [prepared.rules.local.values[at] for at in order]
    return PartDiagram(rules, [indices[at] for at in order], values, layers) if layers else None


def _alone(problem: ChainModel, rules: Iterable[Node], indices: Sequence[int], read: Sequence[int]) -> GroundModel:
    """The rules as a model on these free variables alone."""
    builder, old = Builder(), problem.model.variables
    variables = [n.variable(place, problem.domains[index]) for place, index in enumerate(indices)]
    replacements: dict[Node, Node] = {old[index]: builder.const(problem.domains[index].lo) for index in read}
    replacements.update(zip((old[index] for index in indices), variables, strict=True))
    return over_variables(builder, GroundModel(old, tuple(map(Constraint, rules))), variables, replacements)
