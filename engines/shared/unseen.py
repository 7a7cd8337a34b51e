"""A brief search, by an oracle, for solutions with a value that an estimate never drew."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from xcd.backends.protocol import Parities
from xcd.backends.registry import open_oracle
from xcd.compiler.build import FALSE, Builder
from xcd.compiler.domain import Domain
from xcd.compiler.evaluate import Assignments, evaluate
from xcd.compiler.model import GroundModel
from xcd.compiler.nodes import Node, Var, domain_of
from xcd.compiler.structure.recognise import structure_of
from xcd.dsl.errors import OutOfBudget, Unsupported
from xcd.engines.base import Settings

_SECONDS = 3
_MOST_ENTRIES = 10_000
_MOST_VALUES = 64
_MOST_QUESTIONS = 128
_MOST_SOLUTIONS = 4


class Unseen(NamedTuple):
    """With `exhaustive`, it is proven that there are none."""

    rows: Assignments
    exhaustive: bool


def unseen_solutions(model: GroundModel, settings: Settings, drawn: Assignments, cases: Sequence[Node] = ()) -> Unseen:
    """Those in which a variable, or one of the truth values `cases`, is as in none of the `drawn` rows."""
    rows: Assignments = np.zeros((0, len(model.variables)), dtype=model.dtype)
    if structure_of(model).size + structure_of(model).added_entries > _MOST_ENTRIES:
        return Unseen(rows, False)
    builder = Builder()
    novelties = _novelties(builder, model, drawn, cases)
    if not novelties:
        return Unseen(rows, True)
    # One question rules them all out, and that is the usual answer.
    bits = list(dict.fromkeys([builder.disjunction(novelties), *novelties[:_MOST_QUESTIONS]]))
    budget = settings.budget.at_most(min(_SECONDS, settings.budget.seconds_left / 8))
    answered, exhaustive = np.zeros(len(bits), dtype=bool), False
    with suppress(Unsupported, OutOfBudget):
        oracle = open_oracle(settings.backend, replace(model, terms=()), bits, "cells")
        for at in range(len(bits)):
            if not answered[at]:
                cell = oracle.list_cell(Parities(np.arange(len(bits))[None, :] == at, np.ones(1, bool)), 0, budget)
                rows = np.concatenate([rows, cell.rows])
                answered |= np.any(evaluate(bits, cell.rows), axis=1) if len(cell.rows) else False
                exhaustive = not answered[0] and cell.status != "unknown"
                if not answered[0] or cell.status == "unknown" or len(rows) >= _MOST_SOLUTIONS:
                    break
    return Unseen(rows, exhaustive)


def _novelties(builder: Builder, model: GroundModel, drawn: Assignments, cases: Sequence[Node]) -> list[Node]:
    """That a node has a new value; for one that took many, a value out of their range. Flags go first."""
    domains, found = structure_of(model).domains, []
    nodes = [*cases, *sorted(model.variables, key=lambda variable: variable.domain.size)]
    for node, column in zip(nodes, evaluate(nodes, drawn), strict=True):
        taken = np.unique(column).tolist()
        seen = Domain.of(taken) if len(taken) <= _MOST_VALUES else Domain.between(taken[0], taken[-1])
        if (domains[node.index] if isinstance(node, Var) else domain_of(node)) - seen:
            found.append(builder.negation(builder.within(node, seen)))
    return [novelty for novelty in found if novelty is not FALSE]
