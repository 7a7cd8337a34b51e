"""Moves for variables of any kind: Metropolis on one at a time, and Gibbs on small blocks of neighbours."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from xcd.engines.mcmc.circuit import Circuit, State, record
from xcd.engines.mcmc.jit import below, helper, inlined, kernel, uniform
from xcd.engines.mcmc.problem import Move, Problem, Rows, Space, Weights
from xcd.engines.mcmc.propagate import assign, decide, gain, keep, settle, write

_WINDOW = 5
_LARGEST_BLOCK = 8
_MOST_COMBINATIONS = 256
# A site is a variable. Its domain is `intervals[first:]`, and its scopes are `links[scopes:scopes_end]`.
_SITE = record("variable size first scopes scopes_end")
# One variable of a block tries the `count` members of its domain at `start`, `start + stride`, ..., cyclically.
_DIAL = record("site start stride count at chosen")


class _Sites(NamedTuple):
    sites: NDArray[Any]
    intervals: NDArray[np.int64]
    links: NDArray[np.int64]
    # Scope `s` holds the sites `links[ends[s]:ends[s + 1]]`.
    ends: NDArray[np.int64]
    dials: NDArray[Any]


@inlined
def _value_at(own: _Sites, site: Any, rank: int) -> float:
    at = site.first
    rank %= site.size
    while rank > own.intervals[at, 1] - own.intervals[at, 0]:
        rank -= own.intervals[at, 1] - own.intervals[at, 0] + 1
        at += 1
    return float(own.intervals[at, 0] + rank)


@inlined
def _rank_of(own: _Sites, site: Any, value: float) -> int:
    at, rank = site.first, 0
    while value > own.intervals[at, 1]:
        rank += own.intervals[at, 1] - own.intervals[at, 0] + 1
        at += 1
    return int(rank + int(value) - own.intervals[at, 0])


@inlined
def _any_scale(totals: Any, size: int) -> int:
    """A step in 1..size whose logarithm is about uniform."""
    return int(math.exp(uniform(totals) * math.log(size + 1.0)))


@kernel
def _walk_sites(circuit: Circuit, state: State, own: _Sites, beta: float, penalty: float, thin: int, out: Rows) -> None:
    totals = state.totals[0]
    for draw in range(len(out)):
        for _ in range(thin):
            site = own.sites[below(totals, len(own.sites))]
            step = _any_scale(totals, site.size) * (2 * below(totals, 2) - 1)
            rank = _rank_of(own, site, state.cells[site.variable].value)
            assign(circuit, state, site.variable, _value_at(own, site, rank + step))
            settle(circuit, state)
            decide(circuit, state, gain(totals, beta, penalty))
        write(state, out[draw])


@helper
def _choose_block(own: _Sites, state: State) -> int:
    """Set the first dials to a random connected block, and return how many. No choice looks at the assignment.

    A wide domain offers a window, placed so that each of its members would have made the same one as often. The
    windows share a stride, so that a sum of wide variables can stay as it is.
    """
    totals, dials = state.totals[0], own.dials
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
                stride = stride or _any_scale(totals, site.size // 2)
                dial.stride = 1 + (stride - 1) % (site.size // 2)
                dial.count = min(_WINDOW, site.size // dial.stride)
                rank = _rank_of(own, site, state.cells[site.variable].value)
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
def _turn_to(circuit: Circuit, state: State, own: _Sites, count: int) -> float:
    """Give the block the values that its dials show, and return the change of score."""
    for at in range(count):
        dial = own.dials[at]
        site = own.sites[dial.site]
        assign(circuit, state, site.variable, _value_at(own, site, dial.start + dial.at * dial.stride))
    settle(circuit, state)
    change: float = state.totals[0].score
    state.totals[0].work += count
    keep(circuit, state)
    return change


@kernel
def _walk_blocks(circuit: Circuit, state: State, own: _Sites, beta: float, _: float, thin: int, out: Rows) -> None:
    totals, dials = state.totals[0], own.dials
    for draw in range(len(out)):
        for _step in range(thin):
            count = _choose_block(own, state)
            score, top, mass, turned = 0.0, -math.inf, 0.0, 0
            while turned < count:
                score += beta * _turn_to(circuit, state, own, count)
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
            _turn_to(circuit, state, own, count)
        write(state, out[draw])


def _sites(problem: Problem, variables: Sequence[int]) -> _Sites:
    site_of = {variable: site for site, variable in enumerate(variables)}
    scopes = [tuple(site_of[index] for index in scope if index in site_of) for scope in problem.scope.values()]
    scopes = [scope for scope in dict.fromkeys(scopes) if len(scope) > 1]
    around: list[list[int]] = [[] for _ in variables]
    for number, scope in enumerate(scopes):
        for site in scope:
            around[site].append(number)
    ends = np.cumsum([0, *map(len, scopes), *map(len, around)])
    domains = [problem.domains[index] for index in variables]
    sites = np.zeros(len(variables), _SITE)
    sites["variable"], sites["size"] = variables, [domain.size for domain in domains]
    sites["first"] = np.cumsum([0, *(len(domain.intervals) for domain in domains)])[:-1]
    sites["scopes"], sites["scopes_end"] = ends[len(scopes) : -1], ends[len(scopes) + 1 :]
    intervals = np.array([interval for domain in domains for interval in domain.intervals])
    links = np.array([link for links in (*scopes, *around) for link in links], dtype=np.int64)
    return _Sites(sites, intervals, links, ends, np.zeros(_LARGEST_BLOCK, _DIAL))


class SingleSites(Space):
    walk = staticmethod(_walk_sites)

    def __init__(self, problem: Problem, variables: Sequence[int]) -> None:
        super().__init__("single-site moves", variables, problem.wiring(variables), (), True)
        self._own = _sites(problem, variables)
        self._domains = [problem.domains[index] for index in variables]

    def own(self, weights: Weights) -> _Sites:
        return self._own

    def log_size(self) -> float:
        return sum(math.log(domain.size) for domain in self._domains)

    def scatter(self, rows: Rows, rng: np.random.Generator) -> None:
        for index, domain in zip(self.variables, self._domains, strict=True):
            lows, highs = np.array(domain.intervals).T
            ends, ranks = np.cumsum(highs - lows + 1), rng.integers(domain.size, size=len(rows))
            rows[:, index] = ranks + (highs + 1 - ends)[np.searchsorted(ends, ranks, side="right")]


class Blocks(Move):
    """From a valid assignment only; it ignores the penalty."""

    walk = staticmethod(_walk_blocks)

    def __init__(self, problem: Problem, variables: Sequence[int]) -> None:
        super().__init__("block Gibbs", variables, problem.wiring(variables), (), True)
        self._own = _sites(problem, variables)

    def own(self, weights: Weights) -> _Sites:
        return self._own._replace(dials=self._own.dials.copy())
