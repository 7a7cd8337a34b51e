"""Groups of variables that nothing reads together, each as a model of its own."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from xcd.compiler.build import Builder
from xcd.compiler.model import Constraint, GroundModel, Term
from xcd.compiler.nodes import Node, support, variable
from xcd.compiler.rewrite import over_variables
from xcd.compiler.structure.recognise import normalised, structure_of
from xcd.compiler.structure.score import term_scope


@dataclass(frozen=True)
class Part:
    """`model` is over the `columns` of the whole, and `renaming` turns the whole's variables into its own."""

    model: GroundModel
    columns: list[int]
    renaming: Mapping[Node, Node]
    # The nodes whose marginals its engine was told of, and their images.
    asked: dict[Node, Node] = field(default_factory=dict)


def components(count: int, scopes: Iterable[Sequence[int]]) -> list[list[int]]:
    """The groups that so many variables fall into, when those of each scope stay together."""
    parent = list(range(count))

    def root(index: int) -> int:
        while parent[index] != index:
            parent[index] = parent[parent[index]]
            index = parent[index]
        return index

    for scope in scopes:
        for index in scope[1:]:
            parent[root(index)] = root(scope[0])
    groups: dict[int, list[int]] = {}
    for index in range(len(parent)):
        groups.setdefault(root(index), []).append(index)
    return list(groups.values())


def parts_of(model: GroundModel, groups: Sequence[list[int]]) -> list[Part]:
    """No rule or term may read two of the groups."""
    structure = structure_of(model)
    owner = {index: at for at, members in enumerate(groups) for index in members}
    constraints: list[list[Constraint]] = [[] for _ in groups]
    terms: list[list[Term]] = [[] for _ in groups]
    # What reads no variable may go into any part.
    for rule in structure.constraints:
        scope = structure.scopes.get(rule) or [old.index for old in support([rule.node])]
        constraints[owner[scope[0]] if scope else 0].append(rule)
    for term in model.terms:
        terms[owner[scope[0]] if (scope := term_scope(term)) else 0].append(term)
    builder, parts = Builder(), []
    shown = None if model.projection is None else set(model.projection)
    for at, columns in enumerate(groups):
        own = [variable(place, model.variables[index].domain) for place, index in enumerate(columns)]
        renaming: dict[Node, Node] = {model.variables[index]: new for index, new in zip(columns, own, strict=True)}
        piece = GroundModel(model.variables, tuple(constraints[at]), tuple(terms[at]), start=model.start)
        piece = over_variables(builder, piece, own, renaming)
        if shown is not None and not shown.issuperset(columns):
            piece = replace(piece, projection=tuple(place for place, index in enumerate(columns) if index in shown))
        parts.append(Part(normalised(piece), columns, renaming))
    return parts
