"""Expressions by their form: what is left of them when their variables are renamed."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np

from xcd.compiler.budget import Budget
from xcd.compiler.model import Constraint
from xcd.compiler.nodes import Node, Var, walk
from xcd.compiler.passes.narrow import WHOLE
from xcd.compiler.structure.alike import alike_rows
from xcd.compiler.structure.rows import Structure

Scope = tuple[int, ...]


class Use(NamedTuple):
    """Expressions of one `form`, over these variables. A model repeats few forms, and each is tabulated once."""

    form: int
    variables: Scope


class Forms:
    """`examples[form]` are the first expressions of a form, and their variables in ascending order."""

    def __init__(self, budget: Budget) -> None:
        self._budget = budget
        self._numbers: dict[tuple[Any, ...], int] = {}
        self.examples: list[tuple[Sequence[Node], list[Var]]] = []

    def use(self, roots: Sequence[Node]) -> Use:
        self._budget.check_time()
        nodes = walk(roots)
        variables = sorted([node for node in nodes if isinstance(node, Var)], key=lambda variable: variable.index)
        place: dict[Node, int] = {variable: at for at, variable in enumerate(variables)}
        spelling: list[Any] = [(variable.lo, variable.hi) for variable in variables]
        for node in nodes:
            if node not in place:
                place[node] = len(place)
                fields = [getattr(node, name) for name in type(node).__slots__]
                fields = [id(field) if isinstance(field, np.ndarray) else field for field in fields]
                spelling.append((type(node), node.real, tuple([place[arg] for arg in node.args]), *fields))
        form = self._numbers.setdefault((*spelling, tuple([place[root] for root in roots])), len(self.examples))
        if form == len(self.examples):
            self.examples.append((roots, variables))
        return Use(form, tuple([variable.index for variable in variables]))

    def of_short_rows(self, structure: Structure) -> tuple[list[Use], list[Constraint]]:
        """The uses of the rows with small tables, found without walking each; and the other rules, less the unary."""
        variables, uses = structure.literals.variables, list[Use]()
        # The scopes share these integers, which halves their memory.
        indices = np.array([variable.index for variable in variables], dtype=object)
        rest = structure.unbatched
        for rows in structure.batches:
            left = np.ones(len(rows), dtype=bool)
            for members, scopes in alike_rows(rows, variables, WHOLE.bit_length()):
                form, scope = self.use([rows.constraints[members[0]].node])
                cells = math.prod(variables[index].domain.size for index in scope)
                if cells <= WHOLE and list(scope) == scopes[0].tolist():
                    uses += map(Use, repeat(form), zip(*indices[scopes.T].tolist(), strict=True))
                    left[members] = False
            rest += [rows.constraints[row] for row in np.flatnonzero(left).tolist()]
        return uses, rest
