"""Variables of any kind as sites with neighbours, and Metropolis on one of them at a time."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from xcd.engines.mcmc.chain_model import ChainModel, Rows, Space, Weights
from xcd.engines.mcmc.circuit import Circuit, State, record
from xcd.engines.mcmc.propagate import assign, decide, gain, settle, write
from xcd.engines.shared.jit import below, inlined, kernel, uniform

FEW_VALUES = 16
# A site's domain is `intervals[first:]`, and its scopes are `links[scopes:scopes_end]`.
_SITE = record("variable size first scopes scopes_end")


class Sites(NamedTuple):
    sites: NDArray[Any]
    intervals: NDArray[np.int64]
    links: NDArray[np.int64]
    # Scope `s` holds the sites `links[ends[s]:ends[s + 1]]`, ascending. The first `rules` are the constraints'.
    ends: NDArray[np.int64]
    rules: int
    # The binary logarithm of the largest domain of more than `FEW_VALUES`, or 0.
    widest: float


@inlined
def value_at(own: Sites, site: Any, rank: int) -> float:
    at = site.first
    rank %= site.size
    while rank > own.intervals[at, 1] - own.intervals[at, 0]:
        rank -= own.intervals[at, 1] - own.intervals[at, 0] + 1
        at += 1
    return float(own.intervals[at, 0] + rank)


@inlined
def rank_of(own: Sites, site: Any, value: float) -> int:
    at, rank = site.first, 0
    while value > own.intervals[at, 1]:
        rank += own.intervals[at, 1] - own.intervals[at, 0] + 1
        at += 1
    return int(rank + int(value) - own.intervals[at, 0])


@inlined
def any_scale(totals: Any, size: int) -> int:
    """A step in 1..size whose logarithm is about uniform."""
    return int(math.exp(uniform(totals) * math.log(size + 1.0)))


@kernel
def _walk(circuit: Circuit, state: State, own: Sites, beta: float, penalty: float, thin: int, out: Rows) -> None:
    totals = state.totals[0]
    for draw in range(len(out)):
        for _ in range(thin):
            site = own.sites[below(totals, len(own.sites))]
            step = any_scale(totals, site.size) * (2 * below(totals, 2) - 1)
            rank = rank_of(own, site, state.cells[site.variable].value)
            assign(circuit, state, site.variable, value_at(own, site, rank + step))
            settle(circuit, state)
            decide(circuit, state, gain(totals, beta, penalty))
        write(state, out[draw])


def sites_of(problem: ChainModel, variables: Sequence[int]) -> Sites:
    site_of = {variable: site for site, variable in enumerate(variables)}
    inside = {part: tuple(site_of[at] for at in scope if at in site_of) for part, scope in problem.scope.items()}
    rules = [inside[rule] for rule in problem.rules if inside[rule]]
    scopes = rules + list(dict.fromkeys(inside[term] for term in problem.model.terms if len(inside[term]) > 1))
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
    widest = sites["size"].max()
    return Sites(sites, intervals, links, ends, len(rules), math.log2(widest) if widest > FEW_VALUES else 0.0)


class SingleSites(Space):
    walk = staticmethod(_walk)

    def __init__(self, problem: ChainModel, variables: Sequence[int]) -> None:
        super().__init__("single-site moves", variables, problem.wiring(variables), (), True)
        self._own = sites_of(problem, variables)
        self._domains = [problem.domains[index] for index in variables]

    def own(self, weights: Weights) -> Sites:
        return self._own

    def log_size(self) -> float:
        return sum(math.log(domain.size) for domain in self._domains)

    def scatter(self, rows: Rows, rng: np.random.Generator) -> None:
        for index, domain in zip(self.variables, self._domains, strict=True):
            lows, highs = np.array(domain.intervals).T
            ends, ranks = np.cumsum(highs - lows + 1), rng.integers(domain.size, size=len(rows))
            rows[:, index] = ranks + (highs + 1 - ends)[np.searchsorted(ends, ranks, side="right")]
