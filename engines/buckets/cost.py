"""Whether mini-buckets can take a model, and whether they are worth a try."""

from __future__ import annotations

import itertools
import math

from xcd.compiler.model import GroundModel
from xcd.compiler.nodes import LogDet
from xcd.compiler.structure.recognise import structure_of
from xcd.compiler.structure.score import term_scope
from xcd.dsl.errors import Unsupported
from xcd.engines.base import Task
from xcd.engines.shared.race import Cost

PROMISE = "a proven interval on Z and exact samples, if the bound from small tables is tight"

# `auto` gives mini-buckets a turn only if every rule and factor fits a table of so many cells.
_SMALL_TABLE = 4096
_START_SECONDS, _SECONDS_AN_ENTRY = 0.5, 2e-4


def cost(task: Task) -> Cost:
    """Only trying tells how tight the bound is, so `auto` does not rank this engine but gives it a turn."""
    require_tables(task.model)
    return Cost(math.inf)


def seconds_to_try(model: GroundModel) -> float:
    """What the first bound costs. Infinite under long rules, which are chains of tables that splitting cuts apart."""
    structure = structure_of(model)
    scopes = itertools.chain(structure.scopes.values(), map(term_scope, model.terms))
    if model.projected or any(math.prod(structure.domains[at].size for at in own) > _SMALL_TABLE for own in scopes):
        return math.inf
    return _START_SECONDS + _SECONDS_AN_ENTRY * (structure.size + len(model.variables) + len(model.terms))


def require_tables(model: GroundModel) -> None:
    if model.projected:
        raise Unsupported("mini-buckets cannot count a projection")
    if any(isinstance(term.value, LogDet) for term in model.terms):
        raise Unsupported("a `logdet` has no form as small tables")
