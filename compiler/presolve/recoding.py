"""A model over other variables, one solution for one, and the way back."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from xcd.compiler.build import Builder
from xcd.compiler.domain import Domain
from xcd.compiler.evaluate import Assignments, Column, Evaluator, tabulate
from xcd.compiler.model import GroundModel
from xcd.compiler.nodes import Node, Sum, Var, support, variable
from xcd.compiler.rewrite import over_variables, substitute

_NOTHING = Domain.between(0, 0)
# Renumbering rebuilds every node, so it waits until this share of the columns is idle.
_IDLE_SHARE = 1 / 8


@dataclass(frozen=True, eq=False)
class Recoding:
    """`meanings` has each `old` variable as an expression of the new ones. Any other keeps its column."""

    model: GroundModel
    old: Sequence[Var]
    dtype: type
    meanings: Mapping[Node, Node]
    builder: Builder
    _images: dict[Node, Node] = field(default_factory=dict)

    def image(self, nodes: Sequence[Node]) -> list[Node]:
        """Nodes of the old model, over the new variables."""
        # They are kept, because a table that is built twice is two nodes.
        known, fresh = self._images, [node for node in nodes if node not in self._images]
        image = substitute(self.builder, fresh, self.meanings)
        known.update((node, image[node]) for node in fresh)
        return [known[node] for node in nodes]

    def decode(self, rows: Assignments) -> Assignments:
        """The old model's assignments from the new one's."""
        sources, computed, evaluator = self._plan
        if sources is None and not computed:
            return rows.astype(self.dtype, copy=False)
        result: Assignments = np.zeros((len(rows), len(self.old)), dtype=self.dtype, order="F")
        if rows.shape[1]:
            result[:] = rows if sources is None else rows[:, sources]
        for index, column in zip(computed, evaluator(rows), strict=True):
            result[:, index] = column
        return result

    def encode(self, rows: Assignments) -> Assignments:
        """The new model's assignments from solutions of the old one."""
        readers: dict[Var, dict[Node, Column]] = {}
        for old in self.old:
            meaning = self.meanings.get(old, old)
            read = [meaning] if isinstance(meaning, Var) else support([meaning])
            if len(read) == 1:
                readers.setdefault(read[0], {})[meaning] = rows[:, old.index]
        result: Assignments = np.zeros((len(rows), len(self.model.variables)), dtype=self.model.dtype)
        for new in self.model.variables:
            result[:, new.index] = new.lo if new.lo == new.hi else _solved_for(new, readers[new])
        return result

    @cached_property
    def _plan(self) -> tuple[list[int] | None, list[int], Evaluator]:
        """The column that each old variable is copied from, unless it is its own; and those that are then computed."""
        meanings = [self.meanings.get(old, old) for old in self.old]
        computed = [index for index, meaning in enumerate(meanings) if not isinstance(meaning, Var)]
        in_place = len(self.old) == len(self.model.variables)
        sources = [node.index if isinstance(node, Var) else at * in_place for at, node in enumerate(meanings)]
        unmoved = in_place and sources == list(range(len(sources)))
        return None if unmoved else sources, computed, Evaluator([meanings[index] for index in computed])


def _solved_for(new: Var, known: Mapping[Node, Column]) -> Column:
    """The values of a variable at which some expressions of it alone take their `known` values."""
    if new in known:
        return known[new]
    for node, column in known.items():
        if isinstance(node, Sum) and node.args == (new,):
            return np.asarray((column.astype(object) - node.constant) // node.coefficients[0])
    values = new.domain.values()
    tables = tabulate(list(known), [new], [values])
    fits = [table == column[:, None] for table, column in zip(tables, known.values(), strict=True)]
    return np.asarray(values[np.all(fits, axis=0).argmax(axis=1)])


def recoded(builder: Builder, model: GroundModel, variables: Sequence[Var], meanings: Mapping[Node, Node]) -> Recoding:
    """A projection is kept, so under one each variable must stay in its column."""
    new = replace(over_variables(builder, model, variables, meanings), projection=model.projection)
    return Recoding(new, model.variables, model.dtype, meanings, builder)


def retired(old: Var) -> Var:
    """What holds the column of a variable that is gone: it has one value, and nothing reads it."""
    return variable(old.index, _NOTHING)


def drop_idle_columns(model: GroundModel) -> Recoding | None:
    """Without the variables that have one value, if there are many."""
    idle = sum(old.lo == old.hi for old in model.variables)
    if idle <= _IDLE_SHARE * len(model.variables):
        return None
    builder, variables = Builder(), list[Var]()
    meanings: dict[Node, Node] = {}
    for old in model.variables:
        if old.lo == old.hi:
            meanings[old] = builder.const(old.lo)
        else:
            variables.append(old if old.index == len(variables) else variable(len(variables), old.domain))
            meanings[old] = variables[-1]
    return recoded(builder, model, variables, meanings)
