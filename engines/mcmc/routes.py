"""Moves on permutations: swaps, reversals of a segment, and exchanges of two adjacent segments."""

from __future__ import annotations

import itertools
import math
from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from xcd.compiler import nodes as n
from xcd.compiler.build import TRUE
from xcd.compiler.domain import Domain
from xcd.compiler.globals.alldifferent import AllDifferent
from xcd.compiler.model import Term
from xcd.dsl.errors import NoSolution
from xcd.engines.mcmc.arcs import ALWAYS
from xcd.engines.mcmc.chain_model import ChainModel, Rows, Space, Weights
from xcd.engines.mcmc.circuit import Circuit, State
from xcd.engines.mcmc.propagate import assign, decide, gain, settle, write
from xcd.engines.shared.jit import below, inlined, kernel, uniform

NAME = "swaps and segment moves"
# In place of the variable of an arc that no solution has.
MISSING = -2

_STAY, _SWAP, _REVERSE, _ROTATE = range(4)
_MOST_SPARE_VALUES = 4096
_RANK_SLOTS = 1024
# With more places than this in the circuit, a step costs as much as its segment is long.
_FEW_PLACES = 16


class ArcTables(NamedTuple):
    """By spelling and two stops: the variable of their arc, and its values when that is driven and when it is left.

    The first spelling is whole. Any other has no variable where that is negative.
    """

    variable: NDArray[np.int64]
    on: NDArray[np.float64]
    off: NDArray[np.float64]
    # Scratch, by variable.
    wanted: NDArray[np.float64]


_NO_ARCS = ArcTables(np.zeros((0, 0, 0), dtype=np.int64), np.zeros((0, 0, 0)), np.zeros((0, 0, 0)), np.zeros(0))


class Route(NamedTuple):
    """Places count from 1. Both ends of `order` hold one extra stop.

    The model has either `variables` for the places, or `arcs`, and then the extra stop is a real one.
    """

    variables: NDArray[np.int64]
    values: NDArray[np.float64]
    watched: NDArray[np.int64]
    legs: NDArray[np.float64]
    # `nearest[a, ranks[i]]`, for a uniform i, proposes b after a, with log probability `log_chance[a, b]`.
    ranks: NDArray[np.int64]
    nearest: NDArray[np.int64]
    log_chance: NDArray[np.float64]
    order: NDArray[np.int64]
    place: NDArray[np.int64]
    # Running sums of what each leg would gain if driven backwards; empty for symmetric legs.
    skew: NDArray[np.float64]
    spare: NDArray[np.int64]
    arcs: ArcTables


@inlined
def _guided(route: Route, totals: Any) -> tuple[int, int, int, int, float]:
    """A move that makes likely legs, and its Hastings term. Its inverse starts at the same place."""
    order = route.order
    first = 1 + below(totals, len(order) - 2)
    anchor = order[first - 1]
    partner = route.nearest[anchor, route.ranks[below(totals, len(route.ranks))]]
    middle = route.place[partner]
    if middle <= first or middle == len(order) - 1:
        return _STAY, 0, 0, 0, 0.0
    hastings = route.log_chance[anchor, order[first]] - route.log_chance[anchor, partner]
    if uniform(totals) < 0.4:
        return _REVERSE, first, 0, middle, hastings
    after = route.nearest[order[middle - 1], route.ranks[below(totals, len(route.ranks))]]
    last = route.place[after] - 1
    if last < middle:
        return _STAY, 0, 0, 0, 0.0
    hastings += route.log_chance[order[last], after] - route.log_chance[order[middle - 1], after]
    return _ROTATE, first, middle, last, hastings


@inlined
def _blind(route: Route, totals: Any) -> tuple[int, int, int, int, float]:
    stops, choice = len(route.order) - 2, uniform(totals)
    first, last = 1 + below(totals, stops), 1 + below(totals, stops)
    dear = len(route.watched) > _FEW_PLACES
    if choice > 0.5 and uniform(totals) < (0.97 if dear else 0.5):
        last = first + 1 + below(totals, 4)
    first, last = min(first, last), max(first, last)
    if first == last or last > stops:
        return _STAY, 0, 0, 0, 0.0
    if choice < 0.5:
        return _SWAP, first, 0, last, 0.0
    if choice < 0.75:
        return _REVERSE, first, 0, last, 0.0
    return _ROTATE, first, first + 1 + below(totals, last - first), last, 0.0


@inlined
def _source(kind: int, first: int, middle: int, last: int, place: int) -> int:
    """Where the stop that a move brings to `place`, within `first..last`, stood before."""
    if kind == _REVERSE or (kind == _SWAP and place in (first, last)):
        return first + last - place
    if kind == _SWAP:
        return place
    shifted = place + middle - first
    return shifted if shifted <= last else shifted - (last - first + 1)


@inlined
def _leg_gain(route: Route, kind: int, first: int, middle: int, last: int) -> float:
    legs, order = route.legs, route.order
    before, head, tail, after = order[first - 1], order[first], order[last], order[last + 1]
    change = -legs[before, head] - legs[tail, after]
    if kind == _ROTATE:
        end, start = order[middle - 1], order[middle]
        change += legs[before, start] + legs[tail, head] + legs[end, after] - legs[end, start]
        return float(change)
    change += legs[before, tail] + legs[head, after]
    if kind == _SWAP and last > first + 1:
        second, inner = order[first + 1], order[last - 1]
        change += legs[tail, second] + legs[inner, head] - legs[head, second] - legs[inner, tail]
    elif len(route.skew):
        change += route.skew[last] - route.skew[first]
    return float(change)


@inlined
def _sum_skew(route: Route, first: int) -> None:
    for place in range(first, len(route.skew)):
        a, b = route.order[place - 1], route.order[place]
        route.skew[place] = route.skew[place - 1] + (route.legs[b, a] - route.legs[a, b])


@inlined
def _read(route: Route, state: State) -> None:
    stops, totals = len(route.values), state.totals[0]
    for stop in range(stops):
        route.place[stop] = 0
    for at in range(len(route.variables)):
        value, stop, end = state.cells[route.variables[at]].value, 0, stops - 1
        while stop < end:
            half = (stop + end) // 2
            stop, end = (half + 1, end) if route.values[half] < value else (stop, half)
        route.order[at + 1], route.place[stop] = stop, at + 1
    # Values that no variable takes fill places past the end, in a uniform order.
    filled = len(route.variables)
    for stop in range(stops):
        if not route.place[stop]:
            filled += 1
            other = len(route.variables) + 1 + below(totals, filled - len(route.variables))
            route.order[filled], route.order[other] = route.order[other], stop


@inlined
def _read_arcs(route: Route, state: State) -> bool:
    """Follow the arcs from the extra stop. False if they lead through no tour."""
    stops, arcs, totals = len(route.values), route.arcs, state.totals[0]
    totals.work += stops * stops // 8
    for stop in range(stops):
        route.place[stop] = 0
    # Undirected edges give two orders, and each must be as likely.
    here, downwards = stops, uniform(totals) < 0.5
    for place in range(1, stops + 1):
        found = -1
        for at in range(stops):
            stop = stops - 1 - at if downwards else at
            index = arcs.variable[0, here, stop]
            is_driven = index == ALWAYS or (index >= 0 and state.cells[index].value == arcs.on[0, here, stop])
            if is_driven and not route.place[stop]:
                found = stop
                break
        if found < 0:
            return False
        route.order[place], route.place[found], here = found, place, found
    return bool(arcs.variable[0, here, stops] != MISSING)


@inlined
def _rewire(circuit: Circuit, state: State, route: Route, kind: int, first: int, middle: int, last: int) -> bool:
    """Assign the arcs that a move changes, unless it needs a missing one or drops one that is forced."""
    arcs, old, new, dropped = route.arcs, route.order, route.spare, 0
    state.totals[0].work += 2 + (last - first) * len(arcs.variable)
    new[first - 1], new[last + 1] = old[first - 1], old[last + 1]
    for place in range(first, last + 1):
        new[place] = old[_source(kind, first, middle, last, place)]
    for place in range(first, last + 2):
        index = arcs.variable[0, new[place - 1], new[place]]
        if index == MISSING:
            return False
        dropped += int(arcs.variable[0, old[place - 1], old[place]] == ALWAYS) - int(index == ALWAYS)
    if dropped:
        return False
    # A variable may serve an old arc and a new one and can be assigned only once, so the values are gathered first.
    for spelling in range(len(arcs.variable)):
        for sweep in range(4):
            stops, values = (new, arcs.on) if sweep % 2 else (old, arcs.off)
            for place in range(first, last + 2):
                index = arcs.variable[spelling, stops[place - 1], stops[place]]
                if index >= 0 and sweep < 2:
                    arcs.wanted[index] = values[spelling, stops[place - 1], stops[place]]
                elif index >= 0:
                    assign(circuit, state, index, arcs.wanted[index])
    return True


@kernel
def walk_route(circuit: Circuit, state: State, route: Route, beta: float, penalty: float, thin: int, out: Rows) -> None:
    totals, order, stops = state.totals[0], route.order, len(route.values)
    by_arcs = len(route.arcs.variable) > 0
    if not by_arcs:
        _read(route, state)
    elif not _read_arcs(route, state):
        totals.work += 3 * thin * len(out)
        for draw in range(len(out)):
            write(state, out[draw])
        return
    order[0], order[stops + 1] = stops, stops
    for place in range(1, stops + 2):
        route.place[order[place]] = place
    _sum_skew(route, 1)
    guided = 0.0 if not len(route.legs) else 0.8 if len(route.watched) <= _FEW_PLACES else 0.2
    for draw in range(len(out)):
        totals.work += 3 * thin
        for _ in range(thin):
            kind, first, middle, last, log_ratio = (
                _guided(route, totals) if uniform(totals) < guided else _blind(route, totals)
            )
            if kind == _STAY:
                continue
            stride = last - first if kind == _SWAP else 1
            if len(route.legs):
                log_ratio += beta * _leg_gain(route, kind, first, middle, last)
            if by_arcs:
                # Delayed acceptance: the legs judge first, so that few proposals pay for a change of the arcs.
                if log_ratio < 0 and uniform(totals) >= math.exp(log_ratio):
                    continue
                if not _rewire(circuit, state, route, kind, first, middle, last):
                    continue
                log_ratio = 0.0
            few = len(route.watched) <= _FEW_PLACES
            for at in range(len(route.watched) if few else (last - first) // stride + 1):
                place = route.watched[at] if few else first + at * stride
                if first <= place <= min(last, len(route.variables)):
                    stop = order[_source(kind, first, middle, last, place)]
                    assign(circuit, state, route.variables[place - 1], route.values[stop])
            if totals.waiting:
                settle(circuit, state)
            if decide(circuit, state, log_ratio + gain(totals, beta, penalty)):
                for place in range(first, last + 1, stride):
                    route.spare[place] = order[_source(kind, first, middle, last, place)]
                for place in range(first, last + 1, stride):
                    order[place], route.place[route.spare[place]] = route.spare[place], place
                _sum_skew(route, first)
                totals.work += (last - first) // (4 * stride) + len(route.skew) // 16
        write(state, out[draw])
        for at in range(len(route.variables)):
            out[draw, route.variables[at]] = route.values[order[at + 1]]


def route_of(
    variables: Sequence[int],
    values: NDArray[Any],
    watched: Sequence[int],
    legs: NDArray[np.float64],
    arcs: ArcTables = _NO_ARCS,
) -> Route:
    """`watched` are the places whose variables the circuit reads. `legs` is empty if no table weighs them all."""
    size = len(legs)
    appeal = legs - np.diag(np.full(size, np.inf))
    if arcs is _NO_ARCS:
        appeal[:, -1:] = -np.inf
    nearest = np.argsort(-appeal, axis=1, kind="stable")
    share = (np.arange(size) + 3.0) ** -2
    slots = np.ceil(_RANK_SLOTS * share / (share.sum() or 1)).astype(np.int64)
    log_chance = np.zeros((size, size))
    np.put_along_axis(log_chance, nearest, np.log(slots)[None, :], axis=1)
    order, place, spare = np.zeros((3, len(values) + 2), dtype=np.int64)
    skew = np.zeros(0 if np.array_equal(legs, legs.T) else size)
    ranks = np.repeat(np.arange(size), slots)
    spelling = np.array(variables, dtype=np.int64), values.astype(np.float64), np.array(watched, dtype=np.int64)
    return Route(*spelling, legs, ranks, nearest, log_chance, order, place, skew, spare, arcs)


class Permutation(Space):
    """The variables of one `alldifferent`. Tables that every two consecutive ones share are summed into `legs`."""

    walk = staticmethod(walk_route)

    def __init__(self, problem: ChainModel, rule: n.Node, variables: Sequence[int], values: Domain) -> None:
        self._values = values.values()
        full = len(variables) == values.size
        shared = _shared_legs(problem, variables) if full else [[]]
        narrow = problem.narrower(variables, values)
        wiring = problem.wiring(variables, built_in=[rule, *itertools.chain(*shared)], held=narrow)
        super().__init__(NAME, variables, wiring, [rule], not narrow)
        gates = wiring.gates[list(variables)]
        self._watched = (1 + np.flatnonzero(gates["readers"] < gates["readers_end"])).tolist()
        # For each shared table, where each leg's weight is. A stop outside a key's bounds is ruled out by `narrow`.
        self._leg_cells = []
        for term in shared[0]:
            a, b = (np.clip(self._values - key.lo, 0, key.width - 1) for key in term.keys)
            cells = problem.tables.offset[term] + a[:, None] * term.keys[1].width + b
            self._leg_cells.append(cells if term.keys[0] is problem.model.variables[variables[0]] else cells.T)

    def own(self, weights: Weights) -> Route:
        size = len(self._values) + 1 if self._leg_cells else 0
        legs = np.zeros((size, size))
        for cells in self._leg_cells:
            legs[:-1, :-1] += weights[cells]
        return route_of(self.variables, self._values, self._watched, legs)

    def log_size(self) -> float:
        return math.lgamma(len(self._values) + 1) - math.lgamma(len(self._values) - len(self.variables) + 1)

    def scatter(self, rows: Rows, rng: np.random.Generator) -> None:
        orders = rng.permuted(np.tile(self._values, (len(rows), 1)), axis=1)
        rows[:, self.variables] = orders[:, : len(self.variables)]


def _shared_legs(problem: ChainModel, variables: Sequence[int]) -> list[list[Term]]:
    """For each two consecutive variables, their terms whose tables all the other pairs have too."""
    place = {problem.model.variables[index]: at for at, index in enumerate(variables)}
    found: list[dict[object, Term]] = [{} for _ in variables[1:]]
    for term in problem.model.terms:
        at = [place.get(key, -2) if isinstance(key, n.Var) else -2 for key in term.keys]
        if term.value is TRUE and len(at) == 2 and abs(at[0] - at[1]) == 1:
            signature = problem.tables.offset[term], at[0] < at[1], term.keys[0].lo, term.keys[1].lo
            found[min(at)].setdefault(signature, term)
    common = [signature for signature in found[0] if all(signature in terms for terms in found)]
    return [[terms[signature] for signature in common] for terms in found]


def permutations(problem: ChainModel, crossed: bool = True, covered: Collection[int] = ()) -> list[Permutation]:
    """A move for each of some disjoint `alldifferent` constraints on plain variables not `covered`, longest first.

    Those that others cross all along, as in a Latin square, are left out unless `crossed`: few swaps would be valid.
    """
    moves: list[Permutation] = []
    taken = set(covered)
    rules = [rule for rule in problem.rules if isinstance(rule, AllDifferent)]
    uses = Counter(index for rule in rules for index in problem.scope[rule])
    for rule in sorted(rules, key=lambda rule: -len(rule.args)):
        if not crossed and sum(uses[index] for index in problem.scope[rule]) >= 2 * len(problem.scope[rule]):
            continue
        if not all(isinstance(arg, n.Var | n.Const) for arg in rule.args):
            continue
        domains = [problem.domains[arg.index] if isinstance(arg, n.Var) else n.domain_of(arg) for arg in rule.args]
        fixed = [domain.lo for domain in domains if domain.size == 1]
        free = [arg.index for arg, d in zip(rule.args, domains, strict=True) if isinstance(arg, n.Var) and d.size > 1]
        values = Domain.union(part for index in free for part in problem.domains[index].intervals) - Domain.of(fixed)
        if values.size < len(free) or len(set(fixed)) < len(fixed):
            raise NoSolution("an `alldifferent` has fewer values than variables")
        if len(free) > 1 and values.size - len(free) <= _MOST_SPARE_VALUES and taken.isdisjoint(problem.scope[rule]):
            for index in free:
                problem.domains[index] &= values
                if not problem.domains[index]:
                    raise NoSolution("an `alldifferent` leaves no value for one of its variables")
            moves.append(Permutation(problem, rule, free, values))
            taken.update(free)
    return moves
