"""Whether belief propagation can take a model."""

from __future__ import annotations

import math

from xcd.compiler.structure.recognise import structure_of
from xcd.dsl.errors import Unsupported
from xcd.engines.base import Task
from xcd.engines.shared.race import Cost

PROMISE = "exact on a tree, and otherwise an estimate with no bound"

_MOST_VALUES = 1 << 23


def cost(task: Task) -> Cost:
    """No amount of work bounds its error, so `auto` never takes it."""
    if task.model.projected:
        raise Unsupported("tables cannot express a projection: they count every variable")
    if any(domain.size > _MOST_VALUES for domain in structure_of(task.model).domains):
        raise Unsupported(f"tables cannot hold a variable with more than {_MOST_VALUES:,} values")
    if any(term.value.real for term in task.model.terms):
        raise Unsupported("a factor is a real function of too many values for a table")
    return Cost(math.inf)
