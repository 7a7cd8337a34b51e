"""A layered diagram's entry in the race."""

from __future__ import annotations

from xcd.compiler.nodes import LogDet, walk
from xcd.compiler.structure.recognise import structure_of
from xcd.compiler.structure.score import term_scope
from xcd.compiler.structure.symmetry import Interchangeable, interchangeable
from xcd.dsl.errors import Unsupported
from xcd.engines.base import Engine, Task
from xcd.engines.diagram.refusals import require_no_projection
from xcd.engines.shared.race import Attempt, Cost

_SECONDS_AN_ENTRY = 4e-5
# A diagram that takes longer than this is begun again without the names of its values, if those do not matter.
_SMALL_SECONDS = 0.2
_MOST_VALUES = 128


def attempt(task: Task) -> Attempt[Engine]:
    model = task.model
    require_no_projection(model)
    if any(isinstance(node, LogDet) for node in walk(term.value for term in model.terms if term.value.real)):
        raise Unsupported("a layered diagram cannot merge states under a logdet factor")
    structure = structure_of(model)
    # States pay where rules count or sum. Local rules leave a state nothing to forget, and tables do better.
    local = len(structure.clauses.literals) + 2 * len(structure.tables)
    sums = structure.size > 2 * local or any(len(term_scope(term)) > 2 for term in model.terms if term.value.args)
    risk = 3.0 if sums else 12.0
    bits = sum(min(domain.size, 2 * domain.size.bit_length()) for domain in structure.domains)
    spent = _SECONDS_AN_ENTRY * (structure.size + bits + 3 * len(model.terms))
    yield Cost(spent, risk=risk)

    from xcd.engines.diagram.build import build
    from xcd.engines.diagram.prepared import PreparedModel
    from xcd.engines.exact.layers.engine import DiagramEngine

    prepared = PreparedModel(model, task.settings.budget)
    if prepared.rules.impossible:
        return DiagramEngine(model, task.settings, prepared, None)
    building, is_small = build(prepared, spent, risk), True
    while True:
        try:
            cost = next(building)
        except StopIteration as finished:
            return DiagramEngine(model, task.settings, prepared, finished.value)
        if is_small and cost.seconds > 2 * spent + _SMALL_SECONDS:
            is_small = False
            if names := _worth_renaming(task):
                break
        yield cost
    building.close()
    from xcd.engines.exact.layers import renaming

    return (yield from renaming.attempt(task, names, 3 * spent + _SMALL_SECONDS, risk))


def _worth_renaming(task: Task) -> Interchangeable | None:
    if any(variable.domain.size > _MOST_VALUES for variable in task.model.variables):
        return None
    return interchangeable(task.model, task.asked)
