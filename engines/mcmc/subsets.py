"""The exchange, add-delete and add-exchange-delete chains of Li, Sra and Jegelka (2016)."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from xcd.compiler import nodes as n
from xcd.compiler.domain import Domain
from xcd.engines.mcmc.chain_model import ChainModel, Rows, Space, Weights
from xcd.engines.mcmc.circuit import Circuit, State, record
from xcd.engines.mcmc.propagate import assign, decide, gain, settle, write
from xcd.engines.mcmc.quotas import Quota, quota_tree
from xcd.engines.shared.jit import below, inlined, kernel, uniform

CHAINS = ("exchange", "add-delete", "add-exchange-delete")
_EXCHANGE, _ADD_DELETE, _ADD_EXCHANGE_DELETE = range(3)
# A part's items are `items[start:end]`; `arranged` has the `size` picked ones first.
_PART = record("start end size")


class _Subset(NamedTuple):
    items: NDArray[np.int64]
    arranged: NDArray[np.int64]
    parts: NDArray[Any]
    # A step takes one row at random: a part, and the chain to run on it.
    tickets: NDArray[np.int64]


@inlined
def _propose(part: Any, chain: int, totals: Any) -> tuple[int, int, float]:
    """The places of an item to drop and of one to add (-1 for none), and the Hastings term."""
    count, size = part.end - part.start, part.size
    if chain != _ADD_EXCHANGE_DELETE and uniform(totals) < 0.5:
        return -1, -1, 0.0
    if chain == _ADD_DELETE:
        at = below(totals, count)
        return (part.start + at, -1, 0.0) if at < size else (-1, part.start + at, 0.0)
    member, outsider = part.start + below(totals, size), part.start + size + below(totals, count - size)
    if chain == _EXCHANGE:
        return (member, outsider, 0.0) if 0 < size < count else (-1, -1, 0.0)
    ticket = below(totals, 2 * count * count)
    if ticket < (count - size) ** 2:
        return -1, outsider, math.log((size + 1) / (count - size))
    if ticket < count * (count - size):
        return member, outsider, 0.0
    if ticket < count * (count - size) + size * size:
        # The paper prints this factor upside down.
        return member, -1, math.log((count - size + 1) / size)
    return -1, -1, 0.0


@kernel
def _walk(circuit: Circuit, state: State, own: _Subset, beta: float, penalty: float, thin: int, out: Rows) -> None:
    totals, items = state.totals[0], own.arranged
    for part in own.parts:
        part.size = 0
        for at in range(part.start, part.end):
            items[at] = own.items[at]
            if state.cells[items[at]].value:
                items[at], items[part.start + part.size] = items[part.start + part.size], items[at]
                part.size += 1
    for draw in range(len(out)):
        totals.work += thin
        for _ in range(thin):
            ticket = below(totals, len(own.tickets))
            part, chain = own.parts[own.tickets[ticket, 0]], own.tickets[ticket, 1]
            leaving, entering, log_ratio = _propose(part, chain, totals)
            if leaving < 0 and entering < 0:
                continue
            if leaving >= 0:
                assign(circuit, state, items[leaving], 0.0)
            if entering >= 0:
                assign(circuit, state, items[entering], 1.0)
            settle(circuit, state)
            log_ratio += gain(totals, beta, penalty)
            if chain != _ADD_EXCHANGE_DELETE:
                # Gibbs' p(T) / (p(S) + p(T)), drawn here to spare a logarithm and `decide`'s exponential.
                log_ratio = 0.0 if uniform(totals) * (1 + math.exp(-log_ratio)) < 1 else -math.inf
            if decide(circuit, state, log_ratio):
                if entering < 0:
                    part.size -= 1
                    entering = part.start + part.size
                elif leaving < 0:
                    leaving = part.start + part.size
                    part.size += 1
                items[leaving], items[entering] = items[entering], items[leaving]
        write(state, out[draw])


class Subset(Space):
    """Booleans under a tree of quotas. Items exchange within the smallest quota around them whose size is fixed.

    The others, `open_items`, run `open_chains`. The legal sets are a generalised matroid, which these moves connect.
    """

    walk = staticmethod(_walk)

    def __init__(self, problem: ChainModel, root: Quota, rules: list[n.Node], open_chains: tuple[str, ...]) -> None:
        self.root, self.open_chains = root, open_chains
        # Each fixed part's items, and how many of them are picked.
        self.parts: list[tuple[list[int], int]] = []
        self.open_items = self._split(root)[0]
        names = ["exchange"] * bool(self.parts) + list(open_chains) * bool(self.open_items)
        variables = sorted(root.items)
        name = " and ".join(dict.fromkeys(names or ["exchange"])) + " moves"
        super().__init__(name, variables, problem.wiring(variables, hard=rules), rules, True)

    def _split(self, quota: Quota) -> tuple[list[int], int]:
        """Note the fixed parts under a quota; return the items in none of them, and how many the parts pick."""
        below = [self._split(child) for child in quota.children]
        items = quota.loose + [item for rest, _ in below for item in rest]
        picked = sum(count for _, count in below)
        if quota.least < quota.most:
            return items, picked
        if 0 < quota.least - picked < len(items):
            self.parts.append((items, quota.least - picked))
        return [], quota.least

    @property
    def sweep(self) -> int:
        return 1 + 4 * sum(size for _, size in self.parts) + len(self.open_items)

    def own(self, weights: Weights) -> _Subset:
        groups = [*(items for items, _ in self.parts), self.open_items]
        ends = np.cumsum([0, *map(len, groups)])
        parts = np.zeros(len(groups), _PART)
        parts["start"], parts["end"] = ends[:-1], ends[1:]
        tickets = [(number, _EXCHANGE) for number, (_, size) in enumerate(self.parts) for _ in range(size)]
        repeats = -(-len(self.open_items) // len(self.open_chains))
        tickets += [(len(self.parts), CHAINS.index(chain)) for chain in self.open_chains] * repeats
        items = np.array([item for group in groups for item in group], dtype=np.int64)
        return _Subset(items, items.copy(), parts, np.array(tickets or [(0, _EXCHANGE)]))

    def log_size(self) -> float:
        return float(np.logaddexp.reduce(self.root.log_counts))

    def scatter(self, rows: Rows, rng: np.random.Generator) -> None:
        noise = rng.gumbel(size=(len(rows), self.root.most + 1))
        self.fill(rows, np.argmax(self.root.log_counts + noise, axis=1), rng)

    def fill(self, rows: Rows, sizes: NDArray[np.intp], rng: np.random.Generator) -> None:
        rows[:, self.variables] = 0
        for row, size in zip(rows, sizes, strict=True):
            row[self.root.draw(size, rng)] = 1


def subset(
    problem: ChainModel, taken: set[int], open_chains: tuple[str, ...] | None = None, crossed: bool = True
) -> Subset | None:
    """The move for the Booleans that no other move has `taken`, if any is under a quota or a `logdet`.

    Quotas that cross each other leave few of its steps valid, so they get it only if `crossed`, or for a `logdet`.
    """
    items = frozenset(index for index in problem.free if index not in taken and problem.model.variables[index].boolean)
    elsewhere = taken.union(problem.free) - items
    on_free = {rule: limit.within(problem.domains) for rule, limit in problem.cardinalities.items()}
    found = {rule: limit for rule, limit in on_free.items() if limit.items and elsewhere.isdisjoint(limit.items)}
    limits: dict[frozenset[int], Domain] = {}
    for group, allowed in found.values():
        limits[group] = limits.get(group, allowed) & allowed
    determinants = [term for term in problem.model.terms if isinstance(term.value, n.LogDet)]
    if not items or not (limits or determinants):
        return None
    root = quota_tree(items, limits)
    # A quota keeps the ends of a limit; a limit with gaps is left to the circuit, as any other constraint is.
    groups = {quota.items: Domain.between(quota.least, quota.most) for quota in root}
    if not crossed and not determinants and not limits.keys() <= groups.keys():
        return None
    rules = [rule for rule, (group, allowed) in found.items() if group in groups and not groups[group] - allowed]
    ends = [
        _ends(problem, group, limits[group]) for group in groups if group in limits and len(limits[group].intervals) > 1
    ]
    rayleigh = len(determinants) == 1 and not problem.rules
    return Subset(problem, root, rules + ends, open_chains or ("add-delete", CHAINS[2 if rayleigh else 0]))


def _ends(problem: ChainModel, group: frozenset[int], allowed: Domain) -> n.Node:
    args = tuple(problem.model.variables[item] for item in sorted(group))
    total = n.Sum(args, 0, len(args), False, (1,) * len(args), 0)
    return n.Within((total,), 0, 1, False, Domain.between(allowed.lo, allowed.hi))
