"""The search for an order of elimination whose tables are small."""

from __future__ import annotations

import heapq
import itertools
import math
import random
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from xcd.compiler.budget import Budget

Graph = dict[int, set[int]]

_SMALL_CLIQUE = 512
# One step of the search takes about as long as this many cells of a table; the search gets a share of the total.
_CELLS_A_STEP = 600
_MOST_STEPS = 1_500_000
# Restarts seldom gain more than this factor on the first orders.
_HOPE = 2000


@dataclass(frozen=True)
class Order:
    """`cells` is the total size of the tables that the order makes."""

    variables: list[int]
    cells: float


class OrderSearch:
    """`best` is the cheapest order so far, or one of infinite cost. The search counts steps, never seconds.

    `hint` is the order of a model like this one.
    """

    def __init__(
        self,
        scopes: Iterable[Sequence[int]],
        sizes: Sequence[int],
        most_cells: float,
        budget: Budget,
        hint: Sequence[int] = (),
    ) -> None:
        self._sizes, self._most_cells, self._budget = sizes, most_cells, budget
        self._graph: Graph = {variable: set() for variable, size in enumerate(sizes) if size > 1}
        for scope in scopes:
            for variable in scope:
                self._graph[variable].update(scope)
        for variable, around in self._graph.items():
            around.discard(variable)
        self._steps, self.most_steps = 0, _MOST_STEPS
        self._start = self._peel()
        # A dict keeps the room of what was taken out of it.
        self._graph = dict(self._graph.items())
        self._random = random.Random(0)
        self.best = Order([], math.inf)
        self._try(self._greedy(self._copy(), 0.0, False))
        if hint:
            self._try(self._following([v for v in dict.fromkeys([*hint, *self._graph]) if v in self._graph]))
        for sweep in sorted(self._graph), self._breadth_first():
            if self._worth_more():
                self._try(self._following(sweep))

    def improve(self) -> Order:
        """Restart at random, in whole or in part, for as long as that is cheap beside the elimination itself."""
        for restart in itertools.count():
            if not self._worth_more() or self.best.cells == math.inf:
                break
            noise, by_size = self._random.choice([0.05, 0.3, 1.0]), self._random.random() < 0.3
            if restart % 8 == 0 or restart < 8:
                self._try(self._greedy(self._copy(), noise, by_size))
            else:
                self._rework(noise, by_size)
        return self.best

    def _rework(self, noise: float, by_size: bool) -> None:
        """Triangulate anew a region of the best order's junction tree, around one of its largest cliques."""
        graph, order = self._copy(), self.best.variables[len(self._start.variables) :]
        rank = {variable: at for at, variable in enumerate(order)}
        around, size, links = {}, {}, {variable: list[int]() for variable in order}
        for variable in order:
            around[variable] = {other for other in graph[variable] if rank[other] > rank[variable]}
            size[variable] = self._clique(variable, around[variable])
            if around[variable]:
                parent = min(around[variable], key=rank.__getitem__)
                graph[parent] |= around[variable]
                links[parent].append(variable)
                links[variable].append(parent)
        region = set(self._random.choices(order, [size[variable] / self.best.cells for variable in order]))
        border = [(0.0, min(region))]
        for _ in range(self._random.choice([10, 20, 40, 80, 160])):
            if border:
                region.add(variable := heapq.heappop(border)[1])
                for other in links[variable]:
                    if other not in region:
                        heapq.heappush(border, (-math.log2(size[other]) - 8 * self._random.random(), other))
        # Each clique outside the region stays, and so the separators at its edge stay whole.
        graph = self._copy()
        for variable in order:
            if variable not in region:
                for other in around[variable]:
                    graph[other] |= around[variable] - {other} | {variable}
                    graph[variable].add(other)
            self._steps += len(around[variable])
        self._try(self._following([variable for variable, _ in self._greedy(graph, noise, by_size)]))

    def _worth_more(self) -> bool:
        return self._steps < min(self.most_steps, (self.best.cells - self._start.cells) / _CELLS_A_STEP)

    def _try(self, steps: Iterator[tuple[int, int]]) -> None:
        variables, cells = list(self._start.variables), self._start.cells
        bound = min(self.best.cells, self._most_cells * _HOPE)
        for variable, size in steps:
            self._budget.check_time()
            variables.append(variable)
            if size >= bound - cells:
                return
            cells += size
        self.best = Order(variables, cells)

    def _clique(self, variable: int, around: set[int]) -> int:
        return self._sizes[variable] * math.prod(map(self._sizes.__getitem__, around))

    def _peel(self) -> Order:
        """Take out leaves and the inner links of chains, which never widens the rest.

        No two neighbours go in one round, so a chain halves each round and each round is one batch of tables.
        """
        graph, variables, cells = self._graph, [], 0
        candidates = list(graph)
        while candidates:
            self._budget.check_time()
            touched: dict[int, None] = {}
            for variable in candidates:
                around = graph[variable]
                if len(around) > 2 or variable in touched:
                    continue
                size = self._clique(variable, around)
                if len(around) < 2 or size <= _SMALL_CLIQUE:
                    variables.append(variable)
                    cells += size
                    touched.update(dict.fromkeys(_eliminate(graph, variable)))
            candidates = sorted(touched)
        return Order(variables, cells)

    def _copy(self) -> Graph:
        self._steps += len(self._graph) + 1
        return {variable: set(around) for variable, around in self._graph.items()}

    def _following(self, variables: Sequence[int]) -> Iterator[tuple[int, int]]:
        graph = self._copy()
        for variable in variables:
            yield variable, self._clique(variable, graph[variable])
            self._steps += len(_eliminate(graph, variable))

    def _breadth_first(self) -> list[int]:
        """A sweep from one end of the graph to the other, which beats greedy orders on grids."""
        order: dict[int, None] = {}
        for start in self._graph:
            if start not in order:
                order.update(dict.fromkeys(self._reached(self._reached(self._reached(start)[-1])[-1])))
        return list(order)

    def _reached(self, start: int) -> list[int]:
        graph, reached, seen = self._graph, [start], {start}
        for variable in reached:
            fresh = sorted(graph[variable] - seen, key=lambda other: (len(graph[other]), other))
            seen.update(fresh)
            reached += fresh
        return reached

    def _greedy(self, graph: Graph, noise: float, by_size: bool) -> Iterator[tuple[int, int]]:
        """Each time the variable that joins the fewest pairs of its neighbours, or that makes the smallest table."""
        bits = {variable: math.log2(self._sizes[variable]) for variable in graph}
        weight = {variable: sum([bits[other] for other in around]) for variable, around in graph.items()}
        bias = {variable: 1 + noise * self._random.random() for variable in graph}
        fill = {}
        for variable, around in graph.items():
            self._budget.check_time()
            joined = sum([len(around & graph[other]) for other in around])
            fill[variable] = (len(around) * (len(around) - 1) - joined) // 2
            self._steps += len(around)

        def rank(variable: int) -> tuple[float, float, int]:
            if by_size and fill[variable]:
                return weight[variable] + math.log2(fill[variable]) * bias[variable], 0.0, variable
            mean_bits = weight[variable] / max(1, len(graph[variable]))
            return fill[variable] * bias[variable] * mean_bits**2, weight[variable], variable

        ranks = {variable: rank(variable) for variable in graph}
        heap = sorted(ranks.values())
        while graph:
            entry = heapq.heappop(heap)
            variable = entry[2]
            if variable not in graph or ranks[variable] is not entry:
                continue
            around = graph[variable]
            yield variable, self._clique(variable, around)
            changed = set(around)
            for a in around if fill[variable] else ():
                for b in around - graph[a] - {a}:
                    shared = graph[a] & graph[b]
                    for other in shared:
                        fill[other] -= 1
                    changed |= shared
                    for end, other in (a, b), (b, a):
                        fill[end] += len(graph[end]) - len(shared)
                        weight[end] += bits[other]
                        graph[end].add(other)
                    self._steps += 2
            for other in around:
                fill[other] -= len(graph[other]) - len(around)
                weight[other] -= bits[variable]
                graph[other].remove(variable)
            del graph[variable]
            changed.discard(variable)
            self._steps += len(changed)
            for other in changed:
                ranks[other] = rank(other)
                heapq.heappush(heap, ranks[other])


def _eliminate(graph: Graph, variable: int) -> set[int]:
    around = graph.pop(variable)
    for other in around:
        graph[other] |= around
        graph[other] -= {other, variable}
    return around
