"""Variables of any kind as sites with neighbours, and Metropolis on one of them at a time."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from xcd.compiler.domain import Domain
from xcd.compiler.model import Term
from xcd.compiler.nodes import Node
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
    # Scope `s` holds the sites `links[ends[s]:ends[s + 1]]`, ascending.
    ends: NDArray[np.int64]


@inlined
def value_at(own: Sites, site: Any, rank: int) -> float:
    at = site.first
    if not 0 <= rank < site.size:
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


def sites_of(problem: ChainModel, variables: Sequence[int], parts: Iterable[Node | Term] = ()) -> Sites:
    """Each of the rules and terms in `parts` that reads some of the variables gives a scope."""
    site_of = {variable: site for site, variable in enumerate(variables)}
    inside = ([site_of[at] for at in problem.scope[part] if at in site_of] for part in parts)
    scopes = [scope for scope in inside if scope]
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
    return Sites(sites, intervals, links, ends)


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
        scatter(rows, self.variables, self._domains, rng)


def scatter(rows: Rows, variables: Sequence[int], domains: Sequence[Domain], rng: np.random.Generator) -> None:
    """Overwrite these variables in each row with uniform draws from their domains."""
    alike: dict[Domain, list[int]] = {}
    for index, domain in zip(variables, domains, strict=True):
        alike.setdefault(domain, []).append(index)
    for domain, indices in alike.items():
        lows, highs = np.array(domain.intervals).T
        ends, ranks = np.cumsum(highs - lows + 1), rng.integers(domain.size, size=(len(rows), len(indices)))
        rows[:, indices] = ranks + (highs + 1 - ends)[np.searchsorted(ends, ranks, side="right")]
