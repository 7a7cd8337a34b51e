"""Weights turned into multiplicities: a solution gets about as many copies as its weight deserves."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from xcd.compiler.build import TRUE, Builder
from xcd.compiler.domain import BOOLEAN
from xcd.compiler.evaluate import Assignments, evaluate
from xcd.compiler.model import Constraint, GroundModel, Term, Theta
from xcd.compiler.nodes import Node, variable
from xcd.compiler.passes.rounding import addends, rounded_up
from xcd.dsl.errors import XcdError
from xcd.engines.xor.cells import Hasher

LN2 = math.log(2)
_STEPS_PER_ADDEND = 0.7


class Ceiling:
    """`constant + unit * total` is never below the score. A level, a halving of the weight, is `steps` units."""

    def __init__(self, model: GroundModel, theta: Theta) -> None:
        self.model, self.theta, self.builder = model, theta, Builder()
        parts, self.constant = addends(model, theta)
        # Each addend loses half a unit on average, and the loss is paid for in rejections.
        self.steps = max(2, math.ceil(_STEPS_PER_ADDEND * len(parts)))
        self.unit = LN2 / self.steps
        nodes = [rounded_up(self.builder, part, self.unit) for part in parts]
        self.total = self.builder.total(nodes)
        terms = [
            Term(part.keys, np.ceil(part.table / self.unit), None, TRUE)
            if part.value is None
            else Term((), np.array(1.0), None, node)
            for part, node in zip(parts, nodes, strict=True)
        ]
        # The model whose score is `total`.
        self.rounded = replace(model, terms=tuple(terms))

    def units(self, rows: Assignments) -> NDArray[np.int64]:
        return evaluate([self.total], rows)[0]

    def score_of(self, units: int) -> float:
        return self.constant + self.unit * units


@dataclass(frozen=True)
class Embedding:
    """A solution at level i has `2 ** (levels - i)` copies. The last level takes all that lie below it too."""

    ceiling: Ceiling
    top: int
    levels: int

    def hasher(self, plain: Hasher) -> Hasher:
        """The cells of the copies. Each level has a bit, which solutions at that level or below must leave unset."""
        if not self.levels:
            return plain
        model, builder, total = plain.model, self.ceiling.builder, self.ceiling.total
        added = tuple(variable(len(model.variables) + at, BOOLEAN) for at in range(self.levels))
        rules: list[Node] = [
            builder.implication(bit, builder.at_least(total, self.top - level * self.ceiling.steps + 1))
            for level, bit in enumerate(added, 1)
        ]
        copies = replace(
            model,
            variables=(*model.variables, *added),
            constraints=(*model.constraints, *(Constraint(rule) for rule in rules if rule is not TRUE)),
            projection=None if model.projection is None else (*model.projection, *(bit.index for bit in added)),
        )
        return Hasher(copies, [*plain.bits, *added], plain.backend, plain.budget)

    @property
    def log_scale(self) -> float:
        """Z is this factor times the sum of `acceptance` over all copies."""
        return self.ceiling.score_of(self.top) - self.levels * LN2

    def level(self, rows: Assignments) -> NDArray[np.float64]:
        below = (self.top - self.ceiling.units(rows)) // self.ceiling.steps
        return np.asarray(np.clip(below, 0, self.levels), dtype=np.float64)

    def solutions(self, copies: Assignments) -> Assignments:
        return copies[:, : len(self.ceiling.model.variables)]

    def acceptance(self, copies: Assignments) -> NDArray[np.float64]:
        """Each weight over the upper edge of its level. Accepting by it undoes all rounding."""
        rows, ceiling = self.solutions(copies), self.ceiling
        edges = ceiling.score_of(self.top) - self.level(rows) * LN2
        excess = ceiling.model.score(rows, ceiling.theta) - edges
        if (excess > 1e-6 + 1e-12 * np.abs(edges)).any():
            raise XcdError("the solver's optimum was beaten by another solution; try another `--backend`")
        return np.asarray(np.exp(np.minimum(excess, 0)))
