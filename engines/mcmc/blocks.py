"""Gibbs on small blocks of neighbouring variables, under rules of any kind."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from xcd.engines.mcmc.chain_model import ChainModel, Move, Rows, Weights
from xcd.engines.mcmc.circuit import Circuit, State, record
from xcd.engines.mcmc.propagate import assign, keep, settle, write
from xcd.engines.mcmc.sites import Sites, any_scale, rank_of, sites_of, value_at
from xcd.engines.shared.jit import below, helper, kernel, uniform

_WINDOW = 5
_LARGEST_BLOCK = 8
_MOST_COMBINATIONS = 256
# One variable of a block tries the `count` members of its domain at `start`, `start + stride`, ..., cyclically.
_DIAL = record("site start stride count at chosen")


class _Own(NamedTuple):
    sites: Sites
    dials: NDArray[Any]


@helper
def _choose_block(own: Sites, dials: Any, state: State) -> int:
    """Set the first dials to a random connected block, and return how many. No choice looks at the assignment.

    A wide domain offers a window, placed so that each of its members would have made the same one as often. The
    windows share a stride, so that a sum of wide variables can stay as it is.
    """
    totals = state.totals[0]
    count, combinations, stride = 0, 1, 0
    candidate = below(totals, len(own.sites))
    for _ in range(2 * _LARGEST_BLOCK):
        site, fresh = own.sites[candidate], True
        for at in range(count):
            fresh &= dials[at].site != candidate
        if fresh:
            dial = dials[count]
            dial.site, dial.start, dial.stride, dial.count, dial.at = candidate, 0, 1, site.size, 0
            if site.size > _WINDOW:
                stride = stride or any_scale(totals, site.size // 2)
                dial.stride = 1 + (stride - 1) % (site.size // 2)
                dial.count = min(_WINDOW, site.size // dial.stride)
                rank = rank_of(own, site, state.cells[site.variable].value)
                dial.start = rank - dial.stride * below(totals, dial.count)
            if combinations * dial.count > _MOST_COMBINATIONS:
                break
            combinations *= dial.count
            count += 1
            if count == _LARGEST_BLOCK or uniform(totals) < (0.25 if count == 1 else 0.6):
                break
        site = own.sites[dials[below(totals, count)].site]
        if site.scopes == site.scopes_end:
            break
        scope = own.links[site.scopes + below(totals, site.scopes_end - site.scopes)]
        candidate = own.links[own.ends[scope] + below(totals, own.ends[scope + 1] - own.ends[scope])]
    return count


@helper
def _turn_to(circuit: Circuit, state: State, own: Sites, dials: Any, count: int) -> float:
    """Give the block the values that its dials show, and return the change of score."""
    for at in range(count):
        dial = dials[at]
        site = own.sites[dial.site]
        assign(circuit, state, site.variable, value_at(own, site, dial.start + dial.at * dial.stride))
    settle(circuit, state)
    change: float = state.totals[0].score
    state.totals[0].work += count
    keep(circuit, state)
    return change


@helper
def _gibbs(circuit: Circuit, state: State, own: Sites, dials: Any, beta: float) -> None:
    totals, count = state.totals[0], _choose_block(own, dials, state)
    score, top, mass, turned = 0.0, -math.inf, 0.0, 0
    while turned < count:
        score += beta * _turn_to(circuit, state, own, dials, count)
        if totals.soft == 0:
            if score > top:
                mass, top = mass * math.exp(top - score), score
            weight = math.exp(score - top)
            mass += weight
            if uniform(totals) * mass < weight:
                for at in range(count):
                    dials[at].chosen = dials[at].at
        turned = 0
        while turned < count and dials[turned].at == dials[turned].count - 1:
            dials[turned].at = 0
            turned += 1
        if turned < count:
            dials[turned].at += 1
    for at in range(count):
        dials[at].at = dials[at].chosen
    _turn_to(circuit, state, own, dials, count)


@kernel
def _walk(circuit: Circuit, state: State, own: _Own, beta: float, _penalty: float, thin: int, out: Rows) -> None:
    for draw in range(len(out)):
        for _ in range(thin):
            _gibbs(circuit, state, own.sites, own.dials, beta)
        write(state, out[draw])


class Blocks(Move):
    """From a valid assignment only; it ignores the penalty."""

    walk = staticmethod(_walk)

    def __init__(self, problem: ChainModel, variables: Sequence[int]) -> None:
        super().__init__("block Gibbs", variables, problem.wiring(variables), (), True)
        joint = {tuple(problem.scope[term]): term for term in problem.model.terms if len(problem.scope[term]) > 1}
        self._sites = sites_of(problem, variables, [*problem.rules, *joint.values()])

    def own(self, weights: Weights) -> _Own:
        return _Own(self._sites, np.zeros(_LARGEST_BLOCK, _DIAL))
