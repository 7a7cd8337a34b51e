"""Smaller models that serve for one of the two stages: picking the bins, and drawing the rest given those."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from xcd.compiler.build import TRUE, Builder
from xcd.compiler.draws import Draw
from xcd.compiler.model import Constraint, GroundModel
from xcd.compiler.nodes import Var, filler_of, support
from xcd.compiler.rewrite import substitute
from xcd.compiler.structure.recognise import structure_of
from xcd.engines.shared.parts import Part, parts_of


def with_draws(part: Part, draws: Sequence[Draw]) -> GroundModel:
    """A part's model, with some draws of the whole that read only its variables."""
    image = substitute(Builder(), (node for draw in draws for node in draw.nodes), part.renaming)
    return replace(part.model, draws=tuple(draw.on([image[node] for node in draw.nodes]) for draw in draws))


def on_drawn_variables(model: GroundModel) -> GroundModel:
    """Only the variables that the draws read, and the rules among those. It allows every path that the model does."""
    read = {old.index for old in support(node for draw in model.draws for node in draw.nodes)}
    rules = tuple(rule for rule, scope in _rules(model) if read.issuperset(scope))
    (part,) = parts_of(replace(model, constraints=rules, terms=()), [sorted(read)])
    return with_draws(part, model.draws)


def beyond_the_bins(model: GroundModel) -> GroundModel:
    """Without the rules that the bins alone settle. On a path that obeys those, it has the model's own solutions."""
    exists = {node: there for b in model.declared.values() for node, there in zip(b.nodes, b.present, strict=False)}
    builder, settled, kept = Builder(), set[int](), []
    for draw in model.draws:
        subject, is_one_value = draw.subject, draw.bins is None or all(values.size == 1 for values in draw.bins)
        if is_one_value and isinstance(subject, Var) and draw.present in (TRUE, exists.get(subject)):
            settled.add(subject.index)
            # A key tells the value only if the value is in some bin, and an absent cell holds its filler.
            kept.append(draw.comes_out(builder, draw.keys))
            kept.append(builder.disjunction([draw.present, builder.equals(subject, filler_of(subject))]))
    rules = tuple(rule for rule, scope in _rules(model) if not settled.issuperset(scope))
    return replace(model, constraints=rules).requiring(kept, "a draw")


def _rules(model: GroundModel) -> Iterator[tuple[Constraint, Sequence[int]]]:
    """With the variables that each reads. Both stages split this one list, so no rule falls between them."""
    structure = structure_of(model)
    for rule in structure.constraints:
        yield rule, structure.scopes.get(rule) or [old.index for old in support([rule.node])]
