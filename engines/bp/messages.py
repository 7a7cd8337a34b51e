"""Belief propagation's inner loops, on log messages in flat arrays."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from xcd.engines.shared.jit import helper, kernel

_NEGLIGIBLE = -700.0


class Graph(NamedTuple):
    """An edge joins a factor to one of its variables. Each `..._at` holds where its owners' runs start, and the end."""

    table_at: Any
    edges_at: Any
    edge_variable: Any
    message_at: Any
    belief_at: Any
    factors_at: Any
    factors: Any


class State(NamedTuple):
    """`beliefs` are the sums of the messages to each variable. A log weight of `-floor` or less stands for zero."""

    tables: Any
    messages: Any
    beliefs: Any
    stale: Any
    floor: float


@helper
def _joint(graph: Graph, state: State, factor: int, joint: Any) -> int:
    """Leaves in `joint` the factor's table plus what its variables tell it, less the largest. Returns the length."""
    start = graph.table_at[factor]
    size: int = graph.table_at[factor + 1] - start
    for entry in range(size):
        joint[entry] = state.tables[start + entry]
    stride = size
    for edge in range(graph.edges_at[factor], graph.edges_at[factor + 1]):
        message, belief = graph.message_at[edge], graph.belief_at[graph.edge_variable[edge]]
        width = graph.message_at[edge + 1] - message
        stride //= width
        for value in range(width):
            told = state.beliefs[belief + value] - state.messages[message + value]
            for block in range(value * stride, size, width * stride):
                for entry in range(block, block + stride):
                    joint[entry] += told
    top = joint[0]
    for entry in range(size):
        top = max(top, joint[entry])
    for entry in range(size):
        joint[entry] -= top
    return size


@helper
def _log_sum(joint: Any, weights: Any, size: int, first: int, period: int, stride: int) -> float:
    total, top = 0.0, -np.inf
    for block in range(first, size, period):
        for entry in range(block, block + stride):
            total += weights[entry]
            top = max(top, joint[entry])
    if total > 1e-250:
        return float(np.log(total))
    total = 0.0
    for block in range(first, size, period):
        for entry in range(block, block + stride):
            if joint[entry] - top > -40:
                total += np.exp(joint[entry] - top)
    return float(top + np.log(total))


@helper
def _reschedule(graph: Graph, state: State, variable: int, source: int) -> None:
    for at in range(graph.factors_at[variable], graph.factors_at[variable + 1]):
        if graph.factors[at] != source:
            state.stale[graph.factors[at]] = True


@helper
def _update(graph: Graph, state: State, factor: int, damping: float, tolerance: float, scratch: Any) -> None:
    joint, weights, fresh = scratch[0], scratch[1], scratch[2]
    size = stride = _joint(graph, state, factor, joint)
    for entry in range(size):
        weights[entry] = np.exp(joint[entry]) if joint[entry] > _NEGLIGIBLE else 0.0
    state.stale[factor] = False
    for edge in range(graph.edges_at[factor], graph.edges_at[factor + 1]):
        variable = graph.edge_variable[edge]
        message, belief = graph.message_at[edge], graph.belief_at[variable]
        width = graph.message_at[edge + 1] - message
        stride //= width
        top, change, alive = -np.inf, 0.0, 0
        for value in range(width):
            told = state.beliefs[belief + value] - state.messages[message + value]
            fresh[value] = _log_sum(joint, weights, size, value * stride, width * stride, stride) - told
            top = max(top, fresh[value])
            alive += told > -state.floor / 2
        for value in range(width):
            old, new = state.messages[message + value], fresh[value] - top
            if new < -state.floor / 2:
                new = -state.floor
            elif old > -state.floor / 2:
                new += damping * (old - new)
            state.messages[message + value] = new
            state.beliefs[belief + value] += new - old
            change = max(change, abs(new - old))
        # A variable with one value left passes nothing on.
        if change > tolerance and alive != 1:
            _reschedule(graph, state, variable, factor if damping == 0 else -1)


@helper
def _settle(graph: Graph, state: State, sweeps: int, damping: float, tolerance: float, scratch: Any) -> bool:
    count = len(state.stale)
    for sweep in range(sweeps):
        quiet = True
        for at in range(count):
            # Sweeping back and forth carries a message along a whole chain in two sweeps.
            factor = count - 1 - at if sweep % 2 else at
            if state.stale[factor]:
                quiet = False
                _update(graph, state, factor, damping, tolerance, scratch)
        if quiet:
            return True
    return False


@kernel
def settle(graph: Graph, state: State, sweeps: int, damping: float, tolerance: float, scratch: Any) -> bool:
    """Updates the stale factors, and says whether none is left."""
    return _settle(graph, state, sweeps, damping, tolerance, scratch)


@kernel
def log_joints(graph: Graph, state: State, joints: Any) -> None:
    """Each factor's belief, up to a constant."""
    for factor in range(len(state.stale)):
        _joint(graph, state, factor, joints[graph.table_at[factor] :])


@kernel
def decimate(graph: Graph, state: State, first: int, uniforms: Any, picks: Any, sweeps: int, scratch: Any) -> None:
    """Draws the variables from `first` on, one for each of `uniforms`, each from its belief given those before it."""
    for variable in range(first, first + len(uniforms)):
        start, end = graph.belief_at[variable], graph.belief_at[variable + 1]
        top, total = -np.inf, 0.0
        for at in range(start, end):
            top = max(top, state.beliefs[at])
        for at in range(start, end):
            total += np.exp(state.beliefs[at] - top)
        left, pick = uniforms[variable - first] * total, start
        for at in range(start, end):
            weight = np.exp(state.beliefs[at] - top)
            if weight > 0 and left >= 0:
                pick = at
                left -= weight
        picks[variable] = pick - start
        for at in range(start, end):
            if at != pick:
                state.beliefs[at] -= state.floor
        if np.exp(state.beliefs[pick] - top) < total:
            _reschedule(graph, state, variable, -1)
            _settle(graph, state, sweeps, 0.0, 0.01, scratch)
