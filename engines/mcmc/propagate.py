"""Following a change through a circuit: `assign` some variables, `settle`, then `keep` or `undo`.

`totals.score` is the change of score since the last `keep`. `soft` and `hard` say how far the constraints are from
holding, and are 0 just when they hold; a term of minus infinity counts as a broken soft constraint. `work` counts
gates, and stands in for the clock wherever a decision must not depend on it.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from xcd.engines.mcmc import circuit as c
from xcd.engines.mcmc import minors
from xcd.engines.mcmc.circuit import Circuit, State
from xcd.engines.shared.jit import helper, inlined, kernel, uniform


@helper
def _clashes(gate: Any, wires: Any, cells: Any, marks: Any, totals: Any) -> float:
    clashes = 0
    totals.stamp -= 1  # Negative, so that no vertex that `_pieces` left in the marks is taken for it.
    for at in range(gate.first, gate.last):
        value = cells[wires[at].gate].value
        if gate.size:
            clashes += marks[int(value - gate.constant)] == totals.stamp
            marks[int(value - gate.constant)] = totals.stamp
        else:
            for earlier in range(gate.first, at):
                clashes += cells[wires[earlier].gate].value == value
            totals.work += (at - gate.first) // 8
    return float(clashes)


@inlined
def _root(parents: Any, vertex: int) -> int:
    while parents[vertex] != vertex:
        parents[vertex] = parents[parents[vertex]]
        vertex = parents[vertex]
    return vertex


@helper
def _pieces(gate: Any, wires: Any, cells: Any, parents: Any, numbers: Any) -> float:
    for vertex in range(gate.size):
        parents[vertex] = vertex
    pieces = gate.size - 1
    for edge in range(gate.last - gate.first):
        if cells[wires[gate.first + edge].gate].value:
            a = _root(parents, int(numbers[gate.table + 2 * edge]))
            b = _root(parents, int(numbers[gate.table + 2 * edge + 1]))
            parents[a] = b
            pieces -= a != b
    return float(pieces)


@helper
def _arithmetic(gate: Any, wires: Any, cells: Any) -> float:
    kind = gate.kind
    a: float = cells[wires[gate.first].gate].value
    b: float = cells[wires[gate.last - 1].gate].value
    if kind in (c.SUM, c.COUNT):
        a = gate.constant
        for at in range(gate.first, gate.last):
            a += wires[at].scale * cells[wires[at].gate].value
    elif kind == c.MAX:
        for at in range(gate.first, gate.last):
            a = max(a, cells[wires[at].gate].value)
    elif kind == c.SELECT:
        a = cells[wires[gate.first + 1 + int(a - gate.constant)].gate].value
    elif kind == c.PRODUCT:
        a = a * b if a != 0 and b != 0 else 0.0
    elif kind == c.CLAMP:
        a = min(max(a, gate.constant), gate.constant + gate.size)
    elif kind == c.BIT:
        a = float(int(a) >> gate.size & 1)
    elif kind == c.FLOOR_DIV:
        a = float(int(a) // int(b))
    elif kind == c.MOD:
        a = float(int(a) % int(b))
    elif kind == c.QUOTIENT:
        a = a / b if b != 0 else a
    elif kind == c.LESS:
        a = 1.0 if a < b else 0.0
    elif kind == c.LOG:
        a = math.log(a) if a > 0 else -math.inf
    elif kind == c.SQRT:
        a = math.sqrt(max(a, 0.0))
    else:
        a = math.exp(a) if kind == c.EXP else np.floor(a)
    return a


@inlined
def _compute(circuit: Circuit, state: State, gate: Any) -> float:
    wires, cells, kind = circuit.wires, state.cells, gate.kind
    if kind in (c.TERM, c.LOOKUP):
        place = 0.0
        for at in range(gate.first, gate.first + gate.size):
            place += wires[at].scale * (cells[wires[at].gate].value - wires[at].origin)
        if kind == c.LOOKUP:
            return float(circuit.numbers[gate.table + int(place)])
        weight: float = circuit.weights[gate.table + int(place)]
        if gate.first + gate.size < gate.last and weight != 0:
            weight *= cells[wires[gate.last - 1].gate].value
        return weight
    if kind in (c.RULE, c.HARD_RULE, c.WITHIN):
        value, distance = cells[wires[gate.first].gate].value, math.inf
        for at in range(gate.table, gate.table + 2 * gate.size, 2):
            distance = min(distance, max(circuit.numbers[at] - value, value - circuit.numbers[at + 1], 0.0))
        if kind == c.WITHIN:
            return 1.0 if distance == 0 else 0.0
        if distance == 0 or distance == gate.constant:
            return float(distance / gate.constant)
        # In sixty-fourths, so that sums of these are exact.
        return float(np.ceil(64 * math.log1p(distance / gate.constant) / math.log(2)) / 64)
    state.totals[0].work += (gate.last - gate.first) // 4
    if kind == c.CLASHES:
        return _clashes(gate, wires, cells, state.marks, state.totals[0])
    if kind == c.PIECES:
        return _pieces(gate, wires, cells, state.marks, circuit.numbers)
    return _arithmetic(gate, wires, cells)


@inlined
def _tally(totals: Any, kind: int, value: float, sign: float) -> None:
    if kind == c.TERM:
        if abs(value) < math.inf:
            totals.score += sign * value
        else:
            totals.soft += sign
    elif kind == c.RULE:
        totals.soft += sign * value
    elif kind == c.HARD_RULE:
        totals.hard += sign * value


@inlined
def assign(circuit: Circuit, state: State, index: int, value: float) -> None:
    """Set a gate, at most once between two calls of `keep` or `undo`, and queue its readers."""
    cells, totals = state.cells, state.totals[0]
    old = cells[index].value
    if value == old:
        return
    cells[totals.logged].logged_gate, cells[totals.logged].logged_value = index, old
    totals.logged += 1
    cells[index].value = value
    for at in range(circuit.gates[index].readers, circuit.gates[index].readers_end):
        wire = circuit.wires[at]
        reader, cell = circuit.gates[wire.gate], cells[wire.gate]
        if reader.kind == c.COUNT:
            cell.pending += wire.scale * (value - old)
        elif reader.kind == c.LOGDET:
            minors.note(state.minors, reader.size, int(wire.scale), value)
        if not cell.queued:
            cell.queued, cell.next = 1, state.queue[reader.level]
            state.queue[reader.level] = wire.gate
            totals.waiting += 1


@helper
def settle(circuit: Circuit, state: State) -> None:
    totals, level = state.totals[0], 0
    totals.work += 3
    while totals.waiting:
        index = state.queue[level]
        if index < 0:
            level += 1
            continue
        gate, cell = circuit.gates[index], state.cells[index]
        state.queue[level], cell.queued = cell.next, 0
        totals.waiting -= 1
        totals.work += 1
        if gate.kind == c.COUNT:
            value, cell.pending = cell.value + cell.pending, 0.0
        elif gate.kind == c.LOGDET:
            value = minors.proposed(circuit, state, state.minors, gate, cell.value)
        else:
            value = _compute(circuit, state, gate)
            _tally(totals, gate.kind, cell.value, -1.0)
            _tally(totals, gate.kind, value, 1.0)
        assign(circuit, state, index, value)
    if totals.soft > 0 and totals.hard == 0:
        _count_faults(circuit, state)


@inlined
def _count_faults(circuit: Circuit, state: State) -> None:
    """Count it if all that is wrong with this assignment is terms that are plus infinity or undefined."""
    soaring = 0
    for at in range(state.totals[0].logged):
        index = state.cells[at].logged_gate
        soaring += not state.cells[index].value < math.inf and circuit.gates[index].kind == c.TERM
    state.totals[0].faults += soaring == state.totals[0].soft


@inlined
def keep(circuit: Circuit, state: State) -> None:
    totals = state.totals[0]
    totals.logged, totals.score, totals.kept_soft = 0, 0.0, totals.soft
    minors.keep(circuit, state, state.minors)


@inlined
def undo(state: State) -> None:
    totals, cells = state.totals[0], state.cells
    for at in range(totals.logged):
        cells[cells[at].logged_gate].value = cells[at].logged_value
    totals.logged, totals.score, totals.soft, totals.hard = 0, 0.0, totals.kept_soft, 0.0
    minors.undo(state.minors)


@inlined
def gain(totals: Any, beta: float, penalty: float) -> float:
    """The log ratio of new to kept under the density exp(beta * score - penalty * soft)."""
    if totals.hard > 0:
        return -math.inf
    worse = totals.soft - totals.kept_soft
    return float(beta * totals.score - (penalty * worse if worse else 0.0))


@inlined
def decide(circuit: Circuit, state: State, log_ratio: float) -> bool:
    """Keep the settled change with Metropolis' probability, or undo it."""
    if log_ratio >= 0 or (log_ratio > -40 and uniform(state.totals[0]) < math.exp(log_ratio)):
        keep(circuit, state)
        return True
    undo(state)
    return False


@kernel
def load(circuit: Circuit, state: State, row: Any) -> float:
    """Evaluate every gate on a row of doubles, and return the sum of its finite terms."""
    totals = state.totals[0]
    totals.score = totals.soft = totals.hard = 0.0
    totals.work += len(circuit.gates)
    for index in range(len(circuit.gates)):
        gate = circuit.gates[index]
        if gate.kind == c.LEAF:
            value = row[index] if index < len(row) else gate.constant
        elif gate.kind == c.LOGDET:
            value = minors.refactor(circuit, state, state.minors, gate)
        else:
            value = _compute(circuit, state, gate)
            _tally(totals, gate.kind, value, 1.0)
        state.cells[index].value = value
    score: float = totals.score
    totals.logged, totals.score, totals.kept_soft = 0, 0.0, totals.soft
    return score


@kernel
def measure(circuit: Circuit, state: State, rows: Any, scores: Any, distances: Any) -> None:
    """Each row's score, and how far it is from valid."""
    for at in range(len(rows)):
        scores[at] = load(circuit, state, rows[at])
        distances[at] = state.totals[0].soft


@inlined
def write(state: State, row: Any) -> None:
    state.totals[0].work += len(row) // 8
    for index in range(len(row)):
        row[index] = state.cells[index].value
