"""Orders of the variables, and a rough measure of the diagram that each would give."""

from __future__ import annotations

import heapq
import math
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from xcd.compiler import nodes as n
from xcd.compiler.budget import Budget
from xcd.compiler.globals.base import Global
from xcd.compiler.model import Term
from xcd.compiler.nodes import Node, support
from xcd.engines.diagram.rules import Rules

# The declared order often has a merit that the measure cannot see, so another must beat it by this many bits.
_MARGIN = 1.0
_MOST_BITS = 60
_DEPTH = 5
_FOLDED = n.Sum | n.And | n.Or | n.Xor | n.Max


@dataclass(frozen=True)
class _Scope:
    """Variables that something reads together, and the most bits that it needs to remember of them."""

    variables: tuple[int, ...]
    bits: float = math.inf
    # For an alldifferent, how many values it hands out.
    values: int = 0

    def bits_after(self, taken: int) -> float:
        if not self.values:
            return self.bits
        taken = min(taken, self.values)
        return (
            math.lgamma(self.values + 1) - math.lgamma(taken + 1) - math.lgamma(self.values - taken + 1)
        ) / math.log(2)


def orders(rules: Rules, terms: Sequence[Term], significance: Mapping[int, int], budget: Budget) -> list[list[int]]:
    """The orders worth trying, the most promising first."""
    sizes = [math.log2(len(values)) for values in rules.local.values]
    scopes = _scopes(rules, terms, budget)
    within: list[list[int]] = [[] for _ in sizes]
    for number, scope in enumerate(scopes):
        for index in scope.variables:
            within[index].append(number)
    declared = list(range(len(sizes)))
    best, least = declared, _measure(declared, scopes, sizes) - _MARGIN
    for propose in _greedy, _breadth_first:
        budget.check_time()
        order = propose(scopes, within)
        if (measure := _measure(order, scopes, sizes)) < least:
            best, least = order, measure
    found = [best, declared]
    if significance:
        # Sums of wide integers stay narrow when all their high bits come before any low one.
        found.insert(0, sorted(best, key=lambda index: -significance.get(index, math.inf)))
        found.append(sorted(best, key=lambda index: -significance.get(index, 0)))
    return [order for at, order in enumerate(found) if order not in found[:at]]


def _scopes(rules: Rules, terms: Sequence[Term], budget: Budget) -> list[_Scope]:
    def read(nodes: Sequence[Node]) -> tuple[int, ...]:
        budget.check_time()
        return tuple(variable.index for variable in support(nodes))

    def add(nodes: Sequence[Node], bits: float, depth: int) -> None:
        """A scope for something that reads `nodes`, and those for the operations a few levels below it."""
        inner = [node for node in nodes if node.args and node not in rules.local.variable]
        if len(nodes) > 1 or not depth:
            if inner and depth:
                bits = min(bits, sum(_MOST_BITS if node.real else math.log2(node.width) for node in nodes))
            scopes.append(_Scope(read(nodes), bits))
        for node in inner if depth else ():
            if node in seen:
                continue
            seen.add(node)
            if isinstance(node, Global) and (groups := node.neighbourhoods()):
                scopes.extend(_Scope(read(group), 1.5) for group in groups)
            else:
                folded = len(node.args) > 2 and not node.real and isinstance(node, _FOLDED)
                add(node.args, math.log2(node.width) if folded else math.inf, depth - 1)

    seen: set[Node] = set()
    scopes = [
        _Scope(tuple({index: None for flag in family for index in flag.hits}), values=len(family))
        for family in rules.families
    ]
    in_families = {flag for family in rules.families for flag in family}
    scopes += [_Scope(tuple(flag.hits), 1) for flag in rules.flags if flag not in in_families]
    for row in rules.rows:
        span = sum(abs(scale) * (node.hi - node.lo) for scale, node in row.addends)
        add([node for _, node in row.addends], min(math.log2(span // 2 + 2), _MOST_BITS), _DEPTH)
    for term in terms:
        add([node for node in term.nodes if not isinstance(node, n.Const)], math.inf, _DEPTH)
    # Factors on the same variables share what is kept of them.
    distinct = {scope if scope.bits == math.inf else at: scope for at, scope in enumerate(scopes)}
    return [scope for scope in distinct.values() if len(scope.variables) > 1]


def _measure(order: Sequence[int], scopes: Sequence[_Scope], sizes: Sequence[float]) -> float:
    """The log of a bound on the states of all layers together."""
    when = dict(zip(order, range(len(order)), strict=True))
    # At each step: changes to the bits that narrow scopes hold, and the last step that needs the step's own variable.
    changes = [0.0] * (len(order) + 1)
    needed, needed_whole = list(range(len(order))), list(range(len(order)))
    for scope in scopes:
        times = sorted([when[index] for index in scope.variables])
        held = seen = 0.0
        for taken, at in enumerate(times[:-1], 1):
            needed[at] = max(needed[at], times[-1])
            if scope.bits == math.inf and not scope.values:
                needed_whole[at] = max(needed_whole[at], times[-1])
                continue
            seen += sizes[order[at]]
            now = min(seen, scope.bits_after(taken))
            changes[at] += now - held
            held = now
        changes[times[-1]] -= held
    plain = [0.0] * len(changes)
    for at, index in enumerate(order):
        for table, last in (plain, needed[at]), (changes, needed_whole[at]):
            table[at] += sizes[index]
            table[last] -= sizes[index]
    return float(np.logaddexp2.reduce(np.minimum(list(accumulate(plain)), list(accumulate(changes)))))


def _greedy(scopes: Sequence[_Scope], within: Sequence[Sequence[int]]) -> list[int]:
    """Always the variable that opens the fewest scopes, less those that it closes, among those next to the rest."""
    costs = [len(numbers) for numbers in within]
    left = [len(scope.variables) for scope in scopes]
    heap = [(1, cost, 0, index) for index, cost in enumerate(costs)]
    heapq.heapify(heap)
    order: dict[int, None] = {}
    met: dict[int, int] = {}
    while heap:
        index = heapq.heappop(heap)[-1]
        if index in order:
            continue
        order[index] = None
        for number in within[index]:
            variables = scopes[number].variables
            left[number] -= 1
            gain = (left[number] == len(variables) - 1) + (left[number] == 1)
            for other in variables if gain else ():
                if other not in order:
                    costs[other] -= gain
                    heapq.heappush(heap, (0, costs[other], met.setdefault(other, len(order)), other))
    return list(order)


def _breadth_first(scopes: Sequence[_Scope], within: Sequence[Sequence[int]]) -> list[int]:
    """Outwards from a far end of each connected piece, through the small scopes only where there are large ones too."""
    large = max(len(within) // 2, 8)

    def spread(start: int) -> dict[int, None]:
        found, queue, crossed = {start: None}, deque([start]), set()
        while queue:
            for number in within[queue.popleft()]:
                if number not in crossed and len(scopes[number].variables) <= large:
                    crossed.add(number)
                    fresh = [index for index in scopes[number].variables if index not in found]
                    found.update(dict.fromkeys(fresh))
                    queue.extend(fresh)
        return found

    order: dict[int, None] = {}
    for index in range(len(within)):
        if index not in order:
            order.update(spread(next(reversed(spread(index)))))
    return list(order)
