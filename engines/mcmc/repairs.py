"""A chain of repairs: change one variable, then one of a constraint that this broke, until all hold again.

The same path walked backwards is the reverse proposal, so Metropolis-Hastings on the whole path is exact. Every reason
to give up depends on the path's inner states or its length, which both directions share.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from xcd.engines.mcmc.circuit import Circuit, State
from xcd.engines.mcmc.propagate import assign, keep, settle, undo
from xcd.engines.mcmc.sites import FEW_VALUES, Sites, any_scale, rank_of, value_at
from xcd.engines.shared.jit import below, helper, inlined, uniform

_LONGEST = 64
_MOST_BROKEN = 8


class Trail(NamedTuple):
    # The gate of the constraint whose scope is number 0; the others follow it.
    first_rule: int
    broken: NDArray[np.int64]
    variables: NDArray[np.int64]
    values: NDArray[np.float64]


def new_trail(first_rule: int) -> Trail:
    return Trail(first_rule, np.zeros(_MOST_BROKEN, np.int64), np.zeros(_LONGEST, np.int64), np.zeros(_LONGEST))


@inlined
def _reads(own: Sites, scope: int, site: int) -> bool:
    low, high = own.ends[scope], own.ends[scope + 1] - 1
    while low < high:
        half = (low + high) // 2
        low, high = (half + 1, high) if own.links[half] < site else (low, half)
    return bool(own.links[low] == site)


@inlined
def _chance(own: Sites, trail: Trail, broken: int, site: int, previous: int) -> float:
    """How likely `site` is to follow `previous`, times the number of broken constraints."""
    chance = 0.0
    for at in range(broken):
        scope = trail.broken[at]
        if _reads(own, scope, site):
            chance += 1 / (own.ends[scope + 1] - own.ends[scope] - _reads(own, scope, previous))
    return chance


@inlined
def _note_broken(state: State, own: Sites, trail: Trail, broken: int) -> int:
    """Bring the list of broken constraints up to the settled change, and return its length, which may overflow."""
    still = 0
    for at in range(broken):
        if state.cells[trail.first_rule + trail.broken[at]].value:
            trail.broken[still] = trail.broken[at]
            still += 1
    for at in range(state.totals[0].logged):
        scope = state.cells[at].logged_gate - trail.first_rule
        if 0 <= scope < own.rules and state.cells[at].logged_value == 0:
            trail.broken[min(still, _MOST_BROKEN - 1)] = scope
            still += 1
    return still


@inlined
def _next_site(own: Sites, totals: Any, scope: int, previous: int) -> int:
    """Another site of a scope, or -1."""
    skips = _reads(own, scope, previous)
    others = own.ends[scope + 1] - own.ends[scope] - skips
    at = own.ends[scope] + below(totals, others)
    return int(own.links[at + (skips and own.links[at] >= previous)]) if others else -1


@helper
def repair_chain(circuit: Circuit, state: State, own: Sites, trail: Trail, beta: float) -> None:
    totals = state.totals[0]
    current, scale = below(totals, len(own.sites)), uniform(totals)
    # How far from valid the path may stray, before allowing for the stride of wide variables.
    slack = 2.0 if uniform(totals) < 0.6 else 2.0 * any_scale(totals, 4)
    longest = 4 if uniform(totals) < 0.5 else any_scale(totals, _LONGEST)
    length, broken, log_ratio = 0, 0, 0.0
    while True:
        site = own.sites[current]
        old = state.cells[site.variable].value
        if site.size <= FEW_VALUES:
            step = 1 + below(totals, site.size - 1)
        else:
            # Variables of one width move by the same amount, so that their sum can come back.
            step = int(site.size**scale) * (2 * below(totals, 2) - 1)
        assign(circuit, state, site.variable, value_at(own, site, rank_of(own, site, old) + step))
        settle(circuit, state)
        totals.work += 4
        log_ratio += beta * totals.score
        broken = _note_broken(state, own, trail, broken)
        if totals.soft == 0 and (log_ratio >= 0 or uniform(totals) < math.exp(log_ratio)):
            keep(circuit, state)
            return
        if not 0 < broken <= _MOST_BROKEN or length + 1 >= longest or totals.soft > slack * (1 + scale * own.widest):
            break
        following = _next_site(own, totals, trail.broken[below(totals, broken)], current)
        back = _chance(own, trail, broken, current, following) if following >= 0 else 0.0
        if not back:
            break
        log_ratio += math.log(back / _chance(own, trail, broken, following, current))
        keep(circuit, state)
        trail.variables[length], trail.values[length], current = site.variable, old, following
        length += 1
    undo(state)
    for at in range(length):
        earliest = True
        for earlier in range(at):
            earliest &= trail.variables[earlier] != trail.variables[at]
        if earliest:
            assign(circuit, state, trail.variables[at], trail.values[at])
    settle(circuit, state)
    keep(circuit, state)
