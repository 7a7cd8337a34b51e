"""Numbers move along a cycle that keeps the sums which they are in, as the corners of a rectangle do in a table.

The cycle is found without a look at the assignment. How far to go along it is drawn by slice sampling with shrinkage
(Neal, 2003), which takes a few tries however wide the numbers are.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from xcd.compiler import nodes as n
from xcd.engines.mcmc.chain_model import ChainModel, Move, Rows, Weights
from xcd.engines.mcmc.circuit import Circuit, State, record
from xcd.engines.mcmc.propagate import assign, keep, settle, undo, write
from xcd.engines.mcmc.sites import Sites, rank_of, sites_of, value_at
from xcd.engines.shared.jit import below, helper, inlined, kernel, uniform

_LONGEST = 16
_WANDERING = 0.1
_CORNER = record("site step")


class _Own(NamedTuple):
    # The scopes are the sums, and each link has its coefficient.
    sites: Sites
    coefficients: NDArray[np.int64]
    bounds: NDArray[np.int64]
    is_equation: NDArray[np.bool_]
    # By how much the cycle so far moves each sum.
    drift: NDArray[np.int64]
    corners: NDArray[Any]


@inlined
def _push(own: _Own, corner: Any, sign: int) -> None:
    site = own.sites.sites[corner.site]
    for at in range(site.scopes, site.scopes_end):
        own.drift[own.sites.links[at]] += sign * corner.step * own.coefficients[at]


@inlined
def _drifting_sum(own: _Own, count: int, keep_ranges: bool) -> int:
    """One that the latest corners move and that must stay; -1 if there is none."""
    for back in range(count):
        site = own.sites.sites[own.corners[count - 1 - back].site]
        for scope in own.sites.links[site.scopes : site.scopes_end]:
            if own.drift[scope] and (keep_ranges or own.is_equation[scope]):
                return int(scope)
    return -1


@inlined
def _best_link(own: _Own, totals: Any, scope: int, count: int) -> int:
    """The link to a new variable of a sum that can set it right, and leaves the fewest other sums moved; or -1."""
    sites, best, fewest = own.sites, -1, math.inf
    size, wandering = sites.ends[scope + 1] - sites.ends[scope], uniform(totals) < _WANDERING
    start = below(totals, size)
    for offset in range(size):
        at, fresh = sites.ends[scope] + (start + offset) % size, True
        for corner in own.corners[:count]:
            fresh &= corner.site != sites.links[at]
        site, step, moved = sites.sites[sites.links[at]], -own.drift[scope] / own.coefficients[at], 0.0
        for link in range(site.scopes, site.scopes_end):
            drift = own.drift[sites.links[link]]
            moved += (drift + step * own.coefficients[link] != 0) - (drift != 0)
        totals.work += 1
        if fresh and moved < fewest:
            best, fewest = at, moved
            if wandering or moved == site.scopes - site.scopes_end:
                break
    return best


@helper
def find_cycle(own: _Own, totals: Any) -> int:
    """Set the first corners to a cycle, and return how many; 0 if it does not close."""
    corners, count, keep_ranges = own.corners, 1, uniform(totals) < 0.5
    corners[0].site, corners[0].step = below(totals, len(own.sites.sites)), 1
    _push(own, corners[0], 1)
    while True:
        scope = _drifting_sum(own, count, keep_ranges)
        link = _best_link(own, totals, scope, count) if scope >= 0 and count < _LONGEST else -1
        if link < 0:
            break
        common = math.gcd(own.drift[scope], own.coefficients[link])
        scale, site = abs(own.coefficients[link]) // common, own.sites.links[link]
        step = -own.drift[scope] // common * (1 if own.coefficients[link] > 0 else -1)
        fits = abs(step) <= own.bounds[site, 1] - own.bounds[site, 0]
        for corner in corners[:count]:
            fits &= abs(corner.step) <= (own.bounds[corner.site, 1] - own.bounds[corner.site, 0]) // scale
        if not fits:
            break
        for corner in corners[: count if scale > 1 else 0]:
            _push(own, corner, scale - 1)
            corner.step *= scale
        corners[count].site, corners[count].step = site, step
        _push(own, corners[count], 1)
        count += 1
    for corner in corners[:count]:
        _push(own, corner, -1)
    return count if scope < 0 else 0


@helper
def _slide(circuit: Circuit, state: State, own: _Own, count: int, beta: float) -> None:
    totals, least, most = state.totals[0], -(1 << 62), 1 << 62
    for corner in own.corners[:count]:
        value = int(state.cells[own.sites.sites[corner.site].variable].value)
        down = (value - own.bounds[corner.site, 0]) // abs(corner.step)
        up = (own.bounds[corner.site, 1] - value) // abs(corner.step)
        least, most = max(least, -down if corner.step > 0 else -up), min(most, up if corner.step > 0 else down)
    level = math.log(1 - uniform(totals))
    while True:
        times, inside = least + below(totals, most - least + 1), True
        if not times:
            return
        for corner in own.corners[:count]:
            site = own.sites.sites[corner.site]
            value = state.cells[site.variable].value + times * corner.step
            inside &= value_at(own.sites, site, rank_of(own.sites, site, value)) == value
        for corner in own.corners[: count if inside else 0]:
            variable = own.sites.sites[corner.site].variable
            assign(circuit, state, variable, state.cells[variable].value + times * corner.step)
        settle(circuit, state)
        if inside and totals.soft == 0 and beta * totals.score >= level:
            keep(circuit, state)
            return
        undo(state)
        least, most = (least, times - 1) if times > 0 else (times + 1, most)


@kernel
def _walk(circuit: Circuit, state: State, own: _Own, beta: float, _penalty: float, thin: int, out: Rows) -> None:
    for draw in range(len(out)):
        for _ in range(thin):
            state.totals[0].work += 4
            count = find_cycle(own, state.totals[0])
            if count:
                _slide(circuit, state, own, count, beta)
        write(state, out[draw])


class Cycles(Move):
    """From a valid assignment only; it ignores the penalty."""

    walk = staticmethod(_walk)

    def __init__(self, problem: ChainModel, sums: Mapping[n.Within, Mapping[int, int]]) -> None:
        super().__init__("slides along cycles", problem.free, problem.wiring(problem.free), (), False)
        self._sites = sites = sites_of(problem, problem.free, sums)
        scales = list(sums.values())
        by_sum = [scales[at][problem.free[site]] for at in range(len(sums)) for site in _members(sites, at)]
        by_site = [
            scales[at][index] for site, index in enumerate(problem.free) for at in _members(sites, len(sums) + site)
        ]
        self._coefficients = np.array(by_sum + by_site, dtype=np.int64)
        self._bounds = np.array([(problem.domains[index].lo, problem.domains[index].hi) for index in problem.free])
        self._is_equation = np.array([rule.allowed.size == 1 for rule in sums], dtype=bool)

    def own(self, weights: Weights) -> _Own:
        drift, corners = np.zeros(len(self._is_equation), dtype=np.int64), np.zeros(_LONGEST, _CORNER)
        return _Own(self._sites, self._coefficients, self._bounds, self._is_equation, drift, corners)


def _members(sites: Sites, group: int) -> list[int]:
    return list(sites.links[sites.ends[group] : sites.ends[group + 1]].tolist())


def plain_sums(problem: ChainModel) -> dict[n.Within, dict[int, int]]:
    """The rules that bound a sum of variables, some of them free; and each one's coefficients, by variable."""
    found, free = {}, set(problem.free)
    for rule in problem.rules:
        if isinstance(rule, n.Within) and isinstance(total := rule.args[0], n.Sum):
            pairs = zip(total.args, total.coefficients, strict=True)
            scales = {arg.index: scale for arg, scale in pairs if isinstance(arg, n.Var)}
            if len(scales) == len(total.args) and not free.isdisjoint(scales):
                found[rule] = scales
    return found
