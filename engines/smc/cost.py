"""What sweeps would cost."""

from __future__ import annotations

from xcd.compiler.nodes import LogDet
from xcd.compiler.structure.recognise import structure_of
from xcd.engines.base import Task
from xcd.engines.diagram.refusals import require_no_projection
from xcd.engines.shared.race import Cost

PROMISE = "estimates, with an interval from independent sweeps"

_EDGES_A_SECOND = 6e6
_SECONDS_AN_ENTRY = 1e-4
# States in all sweeps together: for a sample, for a best path, and for the other questions.
_STATES_A_SAMPLE, _STATES_FOR_BEST, _STATES = 30, 3e4, 3e4
# A state's weight drifts at each step, so sweeps must widen with the number of variables.
_EASY_STEPS = 100


def cost(task: Task) -> Cost:
    model = task.model
    require_no_projection(model)
    structure = structure_of(model)
    edges = sum(min(domain.size, 128 + 2 * domain.size.bit_length()) for domain in structure.domains)
    states = {"sample": _STATES_A_SAMPLE * max(task.samples, 100), "map": _STATES_FOR_BEST}.get(task.question, _STATES)
    states *= 1 + len(model.variables) / _EASY_STEPS
    # The look-ahead sees neither a determinant nor a rule that is no table or sum, least of all one on a whole graph.
    if structure.added_entries:
        states *= 200
    elif any(isinstance(term.value, LogDet) for term in model.terms):
        states *= 30
    elif structure.others:
        states *= 3
    reading = _SECONDS_AN_ENTRY * (structure.size + len(model.terms))
    return Cost(1.0 + reading + states * edges / _EDGES_A_SECOND)
