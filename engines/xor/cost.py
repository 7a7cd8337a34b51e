"""What hashing would cost."""

from __future__ import annotations

from xcd.backends.registry import resolve
from xcd.compiler.structure.recognise import structure_of
from xcd.compiler.structure.score import score_range
from xcd.dsl.errors import Unsupported
from xcd.engines.base import Task
from xcd.engines.shared.race import Cost

PROMISE = "within a proven factor, by hashing"

# Oracle calls: for a sample, and for a count or the many small cells of the other questions.
_CALLS_A_SAMPLE, _CALLS = 8, 2000
# Arithmetic beside XORs is what a solver finds hard: each so many entries of it double the cost of a call.
_EASY_ENTRIES = 30
# A variable counts as an entry for each of its values, up to this many.
_WIDE = 64
# Each halving of the weight takes one more hashed bit.
_EASY_NATS = 20.0


def cost(task: Task) -> Cost:
    model = task.model
    if task.question == "map":
        raise Unsupported("hashing has no use for the best solution, which an oracle finds")
    if any(term.value.real for term in model.terms):
        raise Unsupported("a factor is a real function that no oracle can bound")
    resolve(task.settings.backend, model, "cells")
    structure = structure_of(model)
    arithmetic = structure.size - len(structure.clauses.literals) - len(structure.xors.literals)
    arithmetic += sum(min(domain.size, _WIDE) for domain in structure.domains if domain.size > 2)
    hardness = (1 + arithmetic / _EASY_ENTRIES) ** 2 * (1 + min(score_range(model, task.theta) / _EASY_NATS, 1e9) ** 3)
    calls = {"sample": _CALLS + _CALLS_A_SAMPLE * task.samples, "learn": 100 * _CALLS}.get(task.question, _CALLS)
    return Cost(0.3 + calls * (1e-4 + 2e-8 * structure.size) * hardness, sure=True)
