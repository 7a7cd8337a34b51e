"""A model made ready for diagrams, exact or capped."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from xcd.compiler.budget import Budget
from xcd.compiler.evaluate import Assignments, Column
from xcd.compiler.model import GroundModel
from xcd.compiler.nodes import Node
from xcd.engines.diagram.order import orders
from xcd.engines.diagram.program import Program
from xcd.engines.diagram.recode import Recoded
from xcd.engines.diagram.refusals import require_no_projection
from xcd.engines.diagram.rules import Rules


class PreparedModel:
    """The variables, rules and orders that all of a model's diagrams share. `recode` may change the variables.

    Every diagram's labels give the values of the nodes that are `watched`.
    """

    def __init__(self, model: GroundModel, budget: Budget, recode: bool = True, watched: Sequence[Node] = ()) -> None:
        require_no_projection(model)
        self.budget = budget
        self.recoded = Recoded(model, recode, watched)
        self.watched = self.recoded.image(watched)
        self.rules = Rules(self.recoded.structure, budget)

    @cached_property
    def orders(self) -> list[list[int]]:
        return orders(self.rules, self.recoded.terms, self.recoded.significance, self.budget)

    def program(self, order: Sequence[int], watched: Sequence[Node] = ()) -> Program:
        return Program(self.rules, self.recoded.terms, order, self.budget, [*self.watched, *watched])

    def rows(self, order: Sequence[int], places: Sequence[Column]) -> Assignments:
        """The model's assignments, from the places of the values that paths take at each step of a program."""
        values = self.rules.local.values
        wide = any(column.dtype == object for column in values)
        columns = np.empty((len(values), len(places[0])), dtype=object if wide else np.int64)
        for index, taken in zip(order, places[1:], strict=True):
            columns[index] = values[index].take(taken)
        return self.recoded.decode(columns.T)
