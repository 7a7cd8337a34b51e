"""A tour that is spelt by its arcs or its successors, moved as the order of its stops."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from xcd.compiler.domain import Domain
from xcd.compiler.evaluate import positions, tabulate
from xcd.compiler.model import Term
from xcd.compiler.nodes import variable
from xcd.compiler.structure.recognise import structure_of
from xcd.engines.mcmc.arcs import ALWAYS, Arc, Network, networks
from xcd.engines.mcmc.chain_model import ChainModel, Rows, Space, Weights
from xcd.engines.mcmc.circuit import Wiring
from xcd.engines.mcmc.propagate import load
from xcd.engines.mcmc.routes import MISSING, NAME, ArcTables, Route, route_of, walk_route
from xcd.engines.mcmc.tables import Tables
from xcd.engines.mcmc.walker import new_seed

# The search for a first tour along few arcs: its inverse temperatures, and the sweeps at each, run after run.
_SEARCH_BETAS = np.linspace(3, 12, 10)
_SEARCH_SWEEPS = (16, 128, 1024)


class Tour(Space):
    """The last vertex stands at both ends of the order. Terms that read one arc's variable are summed into legs.

    Only a tour that `connects`, with every arc to choose from, can be counted and drawn uniformly.
    """

    walk = staticmethod(walk_route)

    def __init__(self, problem: ChainModel, network: Network) -> None:
        self._size, self._directed = network.vertices, network.directed
        self._arcs = _arc_tables(problem, network)
        variables = np.unique(self._arcs.variable[self._arcs.variable >= 0]).tolist()
        legs = dict(_legs(problem, [*network.arcs, *network.twins]))
        self._addends = np.array([addend for addends in legs.values() for addend in addends]).reshape(-1, 4)
        wiring = problem.wiring(variables, built_in=[*network.rules, *legs])
        is_complete = np.count_nonzero(self._arcs.variable[0] >= 0) == self._size * (self._size - 1)
        super().__init__(NAME, variables, wiring, network.rules, bool(is_complete))

    @property
    def sweep(self) -> int:
        return self._size

    def own(self, weights: Weights) -> Route:
        tails, heads, cells = self._addends[:, :3].T.astype(np.intp)
        legs = np.zeros((self._size, self._size))
        np.add.at(legs, (tails, heads), weights[cells] * self._addends[:, 3])
        legs = legs if self._directed else legs + legs.T
        # No tour has a missing arc, so its weight only keeps the proposals away from it.
        legs[self._arcs.variable[0] == MISSING] = legs.min() - np.ptp(legs) - 1
        return route_of([], np.arange(self._size - 1), [], legs, self._arcs._replace(wanted=self._arcs.wanted.copy()))

    def log_size(self) -> float:
        return math.lgamma(self._size) - (0 if self._directed else math.log(2))

    def scatter(self, rows: Rows, rng: np.random.Generator) -> None:
        """With arcs missing, a tour is searched for. The rows from the first that gets none are no solutions."""
        arcs, is_hopeful = self._arcs, not self.connects
        free = arcs.variable >= 0
        rows[:, arcs.variable[free]] = arcs.off[free]
        for row in rows:
            stops = rng.permutation(self._size - 1)
            if is_hopeful:
                is_hopeful = self._lead_along_arcs(stops, rng)
            legs = slice(None), *self._legs_of(stops)
            row[arcs.variable[legs][free[legs]]] = arcs.on[legs][free[legs]]

    def _legs_of(self, stops: NDArray[np.int64]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        return np.append(self._size - 1, stops), np.append(stops, self._size - 1)

    def _lead_along_arcs(self, stops: NDArray[np.int64], rng: np.random.Generator) -> bool:
        """Anneal an order, in place, until it has no missing arc and all that are forced. False if it resists."""
        forced, missing = self._arcs.variable[0] == ALWAYS, self._arcs.variable[0] == MISSING
        merit, wanted = 1.0 * forced - missing, forced.sum() // (1 if self._directed else 2)
        places = range(len(stops))
        route = route_of(places, np.arange(len(stops)), [], merit)
        variables = [variable(place, Domain.between(0, len(stops) - 1)) for place in places]
        wiring = Wiring(variables, Tables(()), (), (), (), {}, ())
        circuit, state, row = wiring.circuit(np.zeros(0)), wiring.state(), stops[None, :].astype(np.float64)
        state.totals["random"] = new_seed(rng)
        for sweeps in _SEARCH_SWEEPS:
            for beta in _SEARCH_BETAS.tolist():
                load(circuit, state, row[0])
                walk_route(circuit, state, route, beta, math.inf, sweeps * len(stops), row)
                stops[:] = row[0]
                if merit[self._legs_of(stops)].sum() == wanted:
                    return True
        return False


def _arc_tables(problem: ChainModel, network: Network) -> ArcTables:
    spellings = [network.arcs, network.twins] if network.twins else [network.arcs]
    shape = len(spellings), network.vertices, network.vertices
    tables = ArcTables(np.full(shape, MISSING), np.zeros(shape), np.zeros(shape), np.zeros(len(problem.domains)))
    for spelling, arcs in enumerate(spellings):
        for arc in arcs:
            for ends in [arc.ends] if network.directed else [arc.ends, arc.ends[::-1]]:
                at = spelling, *ends
                tables.variable[at], tables.on[at] = arc.variable, arc.value
                if arc.literal:
                    tables.off[at] = _off(problem, arc)
    return tables


def _off(problem: ChainModel, arc: Arc) -> int:
    """A value of its variable at which an arc is not driven."""
    domain = problem.domains[arc.variable]
    return domain.hi if arc.value == domain.lo else domain.lo


def _legs(problem: ChainModel, arcs: Sequence[Arc]) -> Iterator[tuple[Term, list[tuple[int, int, int, float]]]]:
    """Each term that only weighs arcs, with its addends: an arc's ends, a cell of the weights, and its multiple."""
    literals, of_literal = structure_of(problem.model).literals, {arc.literal: arc for arc in arcs if arc.literal}
    of_variable: dict[int, list[Arc]] = {}
    for arc in of_literal.values():
        of_variable.setdefault(arc.variable, []).append(arc)
    for term in problem.model.terms:
        scope, offset = problem.scope[term], problem.tables.offset[term]
        if term.value.real or len(scope) != 1 or scope[0] not in of_variable:
            continue
        if not term.keys and term.value.boolean and (driven := of_literal.get(literals.read(term.value))):
            yield term, [(*driven.ends, offset, 1.0)]
            continue
        own = of_variable[scope[0]]
        cases = [(arc, arc.value, 1.0) for arc in own]
        if len(own) == 1:
            cases.append((own[0], _off(problem, own[0]), -1.0))
        values = np.array([value for _, value, _ in cases])
        *keys, amounts = tabulate(term.nodes, [problem.model.variables[scope[0]]], [values])
        table = np.arange(offset, offset + term.coefficient.size).reshape(term.coefficient.shape)
        cells = np.broadcast_to(table[positions(term.keys, keys)], (len(cases),))
        addends = zip(cases, cells.tolist(), amounts.tolist(), strict=True)
        yield term, [(*arc.ends, cell, sign * amount) for (arc, _, sign), cell, amount in addends]


def tours(problem: ChainModel) -> list[Tour]:
    """A move for each of some tours that share no variable."""
    moves: list[Tour] = []
    taken: set[int] = set()
    for network in networks(problem):
        if taken.isdisjoint(arc.variable for arc in (*network.arcs, *network.twins)):
            moves.append(Tour(problem, network))
            taken.update(moves[-1].variables)
    return moves
