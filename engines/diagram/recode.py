"""The model over variables that suit a diagram: one-hot groups joined, and wide integers split into bits."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from xcd.compiler import nodes as n
from xcd.compiler.build import FALSE, Builder
from xcd.compiler.domain import BOOLEAN, Domain
from xcd.compiler.evaluate import Assignments, Evaluator
from xcd.compiler.globals.base import Global
from xcd.compiler.model import Constraint, GroundModel
from xcd.compiler.nodes import Node, Var, support, walk
from xcd.compiler.presolve.choices import gather_terms, one_hot_groups
from xcd.compiler.rewrite import substitute, substitute_term
from xcd.compiler.structure.recognise import structure_of
from xcd.compiler.structure.score import addends

_MOST_VALUES = 128
# Bits gain nothing for a variable whose whole value is read at once.
_MOST_VALUES_OF_A_KEY = 4096
# A sum that reaches further than this on both sides of zero is carried whole, or rounding would swamp its middle.
_MOST_CANCELLED = 1 << 32


class Recoded:
    """`structure` and `terms` have the same solutions and scores as the model, one for one."""

    def __init__(self, model: GroundModel, recode: bool = True, watched: Sequence[Node] = ()) -> None:
        self._variables: list[Var] = []
        # Which power of two a variable stands for, if it is a bit of a wide integer.
        self.significance: dict[int, int] = {}
        self.terms = list(model.terms)
        self._dtype = model.dtype
        self._builder = Builder()
        self._replacements: dict[Node, Node] = {}
        self._decoder: Evaluator | None = None
        groups, wide = (one_hot_groups(model), _wide_variables(model, watched)) if recode else ([], set())
        self.structure = structure_of(self._recode(model, groups, wide) if groups or wide else model)
        self.terms = [part for term in self.terms for part in addends(self._builder, term, _MOST_CANCELLED)]

    def image(self, nodes: Sequence[Node]) -> list[Node]:
        """The model's nodes over the new variables."""
        if self._decoder is None:
            return list(nodes)
        image = substitute(self._builder, nodes, self._replacements)
        return [image[node] for node in nodes]

    def decode(self, rows: Assignments) -> Assignments:
        """The model's assignments from those of the new variables."""
        if self._decoder is not None:
            rows = np.stack(self._decoder(rows)).T
        return rows.astype(self._dtype, copy=False)

    def _recode(self, model: GroundModel, groups: Sequence[tuple[Var, ...]], wide: set[Var]) -> GroundModel:
        builder, replacements = self._builder, self._replacements
        led_by = {group[0]: group for group in groups}
        places: dict[Node, tuple[Var, int]] = {}
        for old in model.variables:
            if old in led_by:
                choice = self._new(Domain.between(0, len(led_by[old]) - 1))
                for value, member in enumerate(led_by[old]):
                    places[member] = choice, value
                    replacements[member] = builder.equals(choice, value)
            elif old in wide:
                replacements[old] = self._bits(old)
            elif old not in places:
                replacements[old] = self._new(old.domain)
        tables, rest = gather_terms(model.terms, places)
        rules = [constraint.node for constraint in model.constraints]
        image = substitute(builder, [*rules, *(node for term in rest for node in term.nodes)], replacements)
        rules = [builder.clamped(image[node], 0, 1) for node in rules]
        rules += [builder.within(replacements[old], old.domain) for old in model.variables if old in wide]
        self.terms = tables + [substitute_term(builder, term, image) for term in rest if image[term.value] is not FALSE]
        self._decoder = Evaluator([replacements[old] for old in model.variables])
        return GroundModel(tuple(self._variables), tuple(map(Constraint, rules)))

    def _new(self, domain: Domain) -> Var:
        self._variables.append(n.variable(len(self._variables), domain))
        return self._variables[-1]

    def _bits(self, old: Var) -> Node:
        # Counting from zero keeps the model's own `Bit`, `//` and `%` in step with these bits.
        origin = 0 if 0 <= old.lo <= old.hi // 2 else old.lo
        addends = []
        for power in reversed(range((old.hi - origin).bit_length())):
            bit = self._new(BOOLEAN)
            self.significance[bit.index] = power
            addends.append((1 << power, bit))
        return self._builder.linear(addends, origin)


def _wide_variables(model: GroundModel, watched: Sequence[Node]) -> set[Var]:
    wide = {variable for variable in model.variables if variable.domain.size > _MOST_VALUES}
    if not wide:
        return wide
    roots = [constraint.node for constraint in model.constraints] + [term.value for term in model.terms]
    keys = {key for term in model.terms for key in term.keys}
    keys.update(support(watched))
    for node in walk(roots):
        if isinstance(node, n.Lookup) or (isinstance(node, Global) and node.by_value):
            keys.update(node.args)
    return {variable for variable in wide if variable not in keys or variable.domain.size > _MOST_VALUES_OF_A_KEY}
