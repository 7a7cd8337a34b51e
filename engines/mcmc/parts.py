"""Redrawing a whole part, such as one nurse's month, from a diagram of its own rules.

With the other parts fixed, the sums that tie them together become weights on the part's values. They are measured from
a fixed assignment of the part, so the draw does not depend on the part's present values, and Metropolis-Hastings makes
up for any term or rule that reads two of them.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from xcd.engines.mcmc.chain_model import ChainModel, Move, Rows, Weights
from xcd.engines.mcmc.circuit import Circuit, State, record
from xcd.engines.mcmc.partition import PartDiagram
from xcd.engines.mcmc.propagate import assign, keep, settle, undo, write
from xcd.engines.shared.jit import below, helper, kernel, uniform

# What a broken rule between parts costs in the proposal, and the least log weight of a value there.
_PENALTY, _FLOOR = 12.0, -80.0
# A step sets a variable to one of `options[options:options_end]`, and leads to the states from `states` on.
_STEP = record("variable options options_end states states_end", "old new")
_OPTION = record("", "value log_weight weight")
_EDGE = record("source option")


class _Own(NamedTuple):
    # Part p has `steps[ends[p]:ends[p + 1]]`, and state s the edges `edges[arrivals[s]:arrivals[s + 1]]`.
    ends: NDArray[np.int64]
    steps: NDArray[Any]
    options: NDArray[Any]
    arrivals: NDArray[np.int64]
    edges: NDArray[Any]
    # The weight of the paths to each state. Every part starts at state 0.
    flows: NDArray[np.float64]


@helper
def _show(circuit: Circuit, state: State, steps: Any, new: bool) -> float:
    """Give the part its new values or its old ones, and return the change of score."""
    for step in steps:
        assign(circuit, state, step.variable, step.new if new else step.old)
    settle(circuit, state)
    change: float = state.totals[0].score
    keep(circuit, state)
    return change


@helper
def _weigh_values(circuit: Circuit, state: State, own: _Own, steps: Any, beta: float) -> float:
    """From the assignment that the circuit holds. Returns the log weight of the old values."""
    totals, old = state.totals[0], 0.0
    for step in steps:
        top, options = 0.0, own.options[step.options : step.options_end]
        options[0].log_weight = 0.0
        for option in options[1:]:
            assign(circuit, state, step.variable, option.value)
            settle(circuit, state)
            option.log_weight = beta * totals.score - _PENALTY * (totals.soft - totals.kept_soft)
            top = max(top, option.log_weight)
            undo(state)
        for option in options:
            option.log_weight = max(option.log_weight - top, _FLOOR)
            option.weight = math.exp(option.log_weight)
            old += option.log_weight * (option.value == step.old)
    return old


@helper
def _draw_path(own: _Own, totals: Any, steps: Any) -> float:
    """Set the new values, and return their log weight; infinite if rounding left no path."""
    for step in steps:
        total = 0.0
        for target in range(step.states, step.states_end):
            own.flows[target] = 0.0
            for edge in own.edges[own.arrivals[target] : own.arrivals[target + 1]]:
                own.flows[target] += own.flows[edge.source] * own.options[edge.option].weight
            total += own.flows[target]
        if not total > 0:
            return math.inf
        for target in range(step.states, step.states_end):
            own.flows[target] /= total
        totals.work += 2 + (own.arrivals[step.states_end] - own.arrivals[step.states]) // 6
    target, log_weight = steps[len(steps) - 1].states, 0.0
    for at in range(len(steps) - 1, -1, -1):
        mass, chosen = 0.0, own.edges[own.arrivals[target]]
        for edge in own.edges[own.arrivals[target] : own.arrivals[target + 1]]:
            weight = own.flows[edge.source] * own.options[edge.option].weight
            mass += weight
            if uniform(totals) * mass < weight:
                chosen = edge
        steps[at].new, target = own.options[chosen.option].value, chosen.source
        log_weight += own.options[chosen.option].log_weight
    return log_weight


@kernel
def _walk(circuit: Circuit, state: State, own: _Own, beta: float, _penalty: float, thin: int, out: Rows) -> None:
    totals = state.totals[0]
    for draw in range(len(out)):
        for _ in range(thin):
            part, faults = below(totals, len(own.ends) - 1), totals.faults
            steps = own.steps[own.ends[part] : own.ends[part + 1]]
            for step in steps:
                step.old, step.new = state.cells[step.variable].value, own.options[step.options].value
            change = _show(circuit, state, steps, True)
            hastings = _weigh_values(circuit, state, own, steps, beta) - _draw_path(own, totals, steps)
            # So far the part broke its own rules, and an infinite score was no fault of the model's.
            totals.faults = faults
            change += _show(circuit, state, steps, hastings > -math.inf)
            if totals.soft > 0 or not math.log(1 - uniform(totals)) < beta * change + hastings:
                _show(circuit, state, steps, False)
        write(state, out[draw])


class Parts(Move):
    """From a valid assignment only; it ignores the penalty."""

    walk = staticmethod(_walk)

    def __init__(self, problem: ChainModel, parts: Sequence[PartDiagram]) -> None:
        variables = [index for part in parts for index in part.order]
        wiring = problem.wiring(variables, built_in=[rule for part in parts for rule in part.rules])
        super().__init__("redrawn parts", variables, wiring, (), False)
        steps, values, sources, options, arrivals = [], list[int](), [], [], [np.zeros(2, dtype=np.int64)]
        states = 1
        for part in parts:
            before = 0
            for index, taken, layer in zip(part.order, part.values, part.layers, strict=True):
                steps.append((index, len(values), len(values) + len(taken), states, states + layer.size, 0.0, 0.0))
                sources.append(before + layer.source.astype(np.int64))
                options.append(len(values) + layer.labels.places[layer.label].astype(np.int64))
                arrivals.append(np.bincount(layer.target, minlength=layer.size))
                values += taken.tolist()
                before, states = states, states + layer.size
        self._ends, self._steps = np.cumsum([0, *(len(part.order) for part in parts)]), np.array(steps, _STEP)
        self._options, self._arrivals = np.zeros(len(values), _OPTION), np.cumsum(np.concatenate(arrivals))
        self._options["value"] = values
        self._edges = np.zeros(self._arrivals[-1], _EDGE)
        self._edges["source"], self._edges["option"] = np.concatenate(sources), np.concatenate(options)

    @property
    def sweep(self) -> int:
        return len(self._ends) - 1

    def own(self, weights: Weights) -> _Own:
        flows = np.ones(len(self._arrivals) - 1)
        return _Own(self._ends, self._steps.copy(), self._options.copy(), self._arrivals, self._edges, flows)
