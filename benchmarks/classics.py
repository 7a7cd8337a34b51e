"""Classic MILP models: each as people spell it in xcd, with random data and the rows that a modeller would write.

`CLASSICS[name].plain(rng, lp)` fills a PuLP problem that minimises, and returns the data for the spellings.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator
from pulp import LpProblem, lpSum

Data = dict[str, Any]


class Classic(NamedTuple):
    """`head` declares the model, and each of `spellings` completes it."""

    plain: Callable[[Generator, LpProblem], Data]
    head: str
    spellings: dict[str, str]


CLASSICS: dict[str, Classic] = {}


def classic(head: str, **spellings: str) -> Callable[[Callable[[Generator, LpProblem], Data]], None]:
    def register(plain: Callable[[Generator, LpProblem], Data]) -> None:
        CLASSICS[plain.__name__] = Classic(plain, head, spellings)

    return register


def binaries(lp: LpProblem, name: str, *sizes: int) -> Any:
    columns = np.empty(sizes, dtype=object)
    for cell in np.ndindex(*sizes):
        columns[cell] = lp.add_variable("_".join([name, *map(str, cell)]), cat="Binary")
    return columns


def integers(lp: LpProblem, name: str, lows: Any, highs: Any) -> Any:
    lows, highs = np.broadcast_arrays(lows, highs)
    columns = np.empty(lows.shape, dtype=object)
    for cell in np.ndindex(lows.shape):
        columns[cell] = lp.add_variable("_".join([name, *map(str, cell)]), int(lows[cell]), int(highs[cell]), "Integer")
    return columns


def dot(numbers: Any, columns: Any) -> Any:
    return lpSum(a * x for a, x in zip(np.ravel(numbers).tolist(), np.ravel(columns), strict=True))


def distances(rng: Generator, count: int) -> list[list[int]]:
    places = rng.uniform(0, 100, (count, 2))
    return np.linalg.norm(places[:, None] - places, axis=2).round().astype(int).tolist()


@classic(
    """data sites: int  data clients: int  data fixed[1..sites]: real  data capacity[1..sites]: int
    data demand[1..clients]: int  data cost[1..clients, 1..sites]: real
    var open[1..sites]: bool  var at[1..clients]: 1..sites
    def served(f) = sum(demand[c] * (at[c] == f) for c in 1..clients)
    factor -fixed[f] * open[f] for f in 1..sites  factor -cost[c, at[c]] for c in 1..clients""",
    implication="""constraint at[c] == f -> open[f] for c in 1..clients, f in 1..sites
    constraint served(f) <= capacity[f] * open[f] for f in 1..sites""",
    lookup="constraint open[at[c]] for c in 1..clients  constraint served(f) <= capacity[f] for f in 1..sites",
    branches="""constraint if open[f] then served(f) <= capacity[f] else not any(at[c] == f for c in 1..clients)
    for f in 1..sites""",
)
def facility(rng: Generator, lp: LpProblem) -> Data:
    sites, clients = 10, 30
    fixed, demand = rng.uniform(300, 900, sites).round(2).tolist(), rng.integers(5, 36, clients).tolist()
    capacity, cost = rng.integers(120, 260, sites).tolist(), rng.uniform(5, 200, (clients, sites)).round(2).tolist()
    opened, at = binaries(lp, "open", sites), binaries(lp, "at", clients, sites)
    for c in range(clients):
        lp += lpSum(at[c]) == 1
        for f in range(sites):
            lp += at[c, f] <= opened[f]
    for f in range(sites):
        lp += dot(demand, at[:, f]) <= capacity[f] * opened[f]
    lp += dot(fixed, opened) + dot(cost, at)
    return {"sites": sites, "clients": clients, "fixed": fixed, "capacity": capacity, "demand": demand, "cost": cost}


@classic(
    """data n: int  data limit: int  data demand[1..n]: int  data distance[0..n, 0..n]: int
    var drive[i in 0..n, j in 0..n where i != j]: bool  var load[i in 1..n]: demand[i]..limit
    constraint sum(drive[i, j] for j in 0..n where j != i) == 1 for i in 1..n
    constraint sum(drive[j, i] for j in 0..n where j != i) == 1 for i in 1..n
    factor -distance[i, j] * drive[i, j] for i in 0..n, j in 0..n where i != j""",
    implication="constraint drive[i, j] -> load[j] >= load[i] + demand[j] for i in 1..n, j in 1..n where i != j",
    big_m="""constraint load[j] >= load[i] + demand[j] - 10**9 * (1 - drive[i, j])
    for i in 1..n, j in 1..n where i != j""",
)
def deliveries(rng: Generator, lp: LpProblem) -> Data:
    n, limit = 7, 50
    demand, distance = [0, *rng.integers(5, 21, n).tolist()], distances(rng, n + 1)
    drive, load = binaries(lp, "drive", n + 1, n + 1), integers(lp, "load", demand, limit)
    arcs = list(itertools.permutations(range(n + 1), 2))
    for stop in range(1, n + 1):
        lp += lpSum(drive[arc] for arc in arcs if arc[0] == stop) == 1
        lp += lpSum(drive[arc] for arc in arcs if arc[1] == stop) == 1
    for i, j in itertools.permutations(range(1, n + 1), 2):
        lp += load[j] >= load[i] + demand[j] - limit * (1 - drive[i, j])
    lp += lpSum(distance[i][j] * drive[i, j] for i, j in arcs)
    return {"n": n, "limit": limit, "demand": demand[1:], "distance": distance}


@classic(
    """data n: int  data distance[1..n, 1..n]: int
    var next[i in 1..n]: {j for j in 1..n where j != i}  var place[i in 1..n]: (if i == 1 then 1..1 else 2..n)
    constraint alldifferent(next)  factor -distance[i, next[i]] for i in 1..n""",
    implication="constraint next[i] == j -> place[j] > place[i] for i in 2..n, j in 2..n where i != j",
    lookup="constraint next[i] != 1 -> place[next[i]] > place[i] for i in 2..n",
)
def tour(rng: Generator, lp: LpProblem) -> Data:
    n = 12
    distance, drive, place = distances(rng, n), binaries(lp, "drive", n, n), integers(lp, "place", 2, [n] * n)
    for i in range(n):
        lp += lpSum(drive[i, j] for j in range(n) if j != i) == 1
        lp += lpSum(drive[j, i] for j in range(n) if j != i) == 1
    for i, j in itertools.permutations(range(1, n), 2):
        lp += place[j] >= place[i] + 1 - (n - 1) * (1 - drive[i, j])
    lp += lpSum(distance[i][j] * drive[i, j] for i, j in itertools.permutations(range(n), 2))
    return {"n": n, "distance": distance}


@classic(
    """data n: int  data m: int  data profit[1..n]: int  data price[1..m, 1..n]: int  data budget[1..m]: int
    var take[1..n]: bool  factor profit[i] * take[i] for i in 1..n""",
    products="constraint sum(price[r, i] * take[i] for i in 1..n) <= budget[r] for r in 1..m",
    branches="constraint not sum(if take[i] then price[r, i] else 0 for i in 1..n) > budget[r] for r in 1..m",
)
def budgets(rng: Generator, lp: LpProblem) -> Data:
    n, m = 40, 5
    profit, price = rng.integers(100, 1000, n).tolist(), rng.integers(1, 100_001, (m, n)).tolist()
    budget, take = [sum(row) // 4 for row in price], binaries(lp, "take", n)
    for row, most in zip(price, budget, strict=True):
        lp += dot(row, take) <= most
    lp += -dot(profit, take)
    return {"n": n, "m": m, "profit": profit, "price": price, "budget": budget}


@classic(
    """data n: int  data m: int  data horizon: int  data time[1..n, 1..m]: int  data machine[1..n, 1..m]: int
    var start[1..n, 1..m]: 0..horizon  var span: 0..horizon
    def end(j, k) = start[j, k] + time[j, k]
    set Clash: (1..n, 1..m, 1..n, 1..m) =
        {(i, a, j, b) for i in 1..n, a in 1..m, j in 1..n, b in 1..m where i < j and machine[i, a] == machine[j, b]}
    constraint end(j, k) <= start[j, k + 1] for j in 1..n, k in 1..m - 1  factor -span""",
    either="""constraint end(i, a) <= start[j, b] or end(j, b) <= start[i, a] for (i, a, j, b) in Clash
    constraint end(j, m) <= span for j in 1..n""",
    overlap="""constraint not (start[i, a] < end(j, b) and start[j, b] < end(i, a)) for (i, a, j, b) in Clash
    constraint max(end(j, m) for j in 1..n) <= span""",
)
def job_shop(rng: Generator, lp: LpProblem) -> Data:
    n, m = 5, 5
    time, machine = rng.integers(1, 20, (n, m)), np.array([rng.permutation(m) for _ in range(n)])
    horizon = int(time.sum())
    start, span = integers(lp, "start", 0, np.full((n, m), horizon)), lp.add_variable("span", 0, horizon, "Integer")
    for j, k in np.ndindex(n, m):
        lp += start[j, k] + int(time[j, k]) <= (start[j, k + 1] if k + 1 < m else span)
    for at, (a, b) in enumerate(itertools.combinations(np.ndindex(n, m), 2)):
        if machine[a] == machine[b]:
            first = lp.add_variable(f"first{at}", cat="Binary")
            lp += start[a] + int(time[a]) <= start[b] + horizon * (1 - first)
            lp += start[b] + int(time[b]) <= start[a] + horizon * first
    lp += span
    return {"n": n, "m": m, "horizon": horizon, "time": time.tolist(), "machine": machine.tolist()}


@classic(
    """data n: int  data most: int  data demand[1..n]: int  data setup_cost[1..n]: int
    var make[1..n]: 0..most  var stock[1..n]: 0..most  var setup[1..n]: bool
    constraint stock[t] == (if t == 1 then 0 else stock[t - 1]) + make[t] - demand[t] for t in 1..n
    factor -setup_cost[t] * setup[t] - stock[t] for t in 1..n""",
    implication="constraint make[t] > 0 -> setup[t] for t in 1..n",
    branches="constraint make[t] <= (if setup[t] then most else 0) for t in 1..n",
)
def lot_sizing(rng: Generator, lp: LpProblem) -> Data:
    n, most = 24, 30
    demand, setup_cost = rng.integers(2, 14, n).tolist(), rng.integers(20, 60, n).tolist()
    make, stock = integers(lp, "make", 0, [most] * n), integers(lp, "stock", 0, [most] * n)
    setup = binaries(lp, "setup", n)
    for t in range(n):
        lp += stock[t] == (stock[t - 1] if t else 0) + make[t] - demand[t]
        lp += make[t] <= most * setup[t]
    lp += dot(setup_cost, setup) + lpSum(stock)
    return {"n": n, "most": most, "demand": demand, "setup_cost": setup_cost}


@classic(
    """data n: int  data hours: int  data least[1..n]: int  data most[1..n]: int  data demand[1..hours]: int
    data idle[1..n]: int  data fuel[1..n]: int
    var on[1..n, 1..hours]: bool  var power[1..n, 1..hours]: 0..500  var starts[1..n, 2..hours]: bool
    constraint sum(power[:, t]) == demand[t] for t in 1..hours
    constraint on[g, t] and not on[g, t - 1] -> starts[g, t] for g in 1..n, t in 2..hours
    factor -idle[g] * on[g, t] - fuel[g] * power[g, t] for g in 1..n, t in 1..hours  factor -900 * sum(starts)""",
    branches="""constraint if on[g, t] then least[g] <= power[g, t] <= most[g] else power[g, t] == 0
    for g in 1..n, t in 1..hours""",
    equivalence="""constraint (on[g, t] <-> power[g, t] > 0) and power[g, t] <= most[g]
    and (on[g, t] -> power[g, t] >= least[g]) for g in 1..n, t in 1..hours""",
)
def generators(rng: Generator, lp: LpProblem) -> Data:
    n, hours = 8, 10
    least, most = rng.integers(40, 100, n).tolist(), rng.integers(150, 400, n).tolist()
    idle, fuel = rng.integers(300, 900, n).tolist(), rng.integers(10, 30, n).tolist()
    demand = (rng.uniform(0.3, 0.8, hours) * sum(most)).astype(int).tolist()
    on, starts = binaries(lp, "on", n, hours), binaries(lp, "starts", n, hours - 1)
    power = integers(lp, "power", 0, np.full((n, hours), 500))
    for t in range(hours):
        lp += lpSum(power[:, t]) == demand[t]
        for g in range(n):
            lp += power[g, t] >= least[g] * on[g, t]
            lp += power[g, t] <= most[g] * on[g, t]
            if t:
                lp += starts[g, t - 1] >= on[g, t] - on[g, t - 1]
    lp += dot(np.repeat(idle, hours), on) + dot(np.repeat(fuel, hours), power) + 900 * lpSum(starts.ravel())
    return {"n": n, "hours": hours, "least": least, "most": most, "demand": demand, "idle": idle, "fuel": fuel}


@classic(
    """data n: int  data k: int  set Edge: (1..n, 1..n)  data price[1..k]: int
    var colour[1..n]: 1..k  var used[1..k]: bool
    constraint used[colour[v]] for v in 1..n  factor -price[c] * used[c] for c in 1..k""",
    differ="constraint colour[a] != colour[b] for (a, b) in Edge",
    by_colour="constraint not (colour[a] == c and colour[b] == c) for (a, b) in Edge, c in 1..k",
)
def colouring(rng: Generator, lp: LpProblem) -> Data:
    n, k = 14, 6
    edges = [pair for pair in itertools.combinations(range(n), 2) if pair[1] == pair[0] + 1 or rng.random() < 0.3]
    price, colour, used = list(range(10, 10 + k)), binaries(lp, "colour", n, k), binaries(lp, "used", k)
    for v in range(n):
        lp += lpSum(colour[v]) == 1
    for (a, b), c in itertools.product(edges, range(k)):
        lp += colour[a, c] + colour[b, c] <= used[c]
    lp += dot(price, used)
    return {"n": n, "k": k, "Edge": [(a + 1, b + 1) for a, b in edges], "price": price}


@classic(
    """data n: int  data p: int  data distance[1..n, 1..n]: int
    var open[1..n]: bool  var at[1..n]: 1..n  var radius: 0..150
    constraint sum(open) == p  constraint open[at[c]] for c in 1..n  factor -radius""",
    each="constraint distance[c, at[c]] <= radius for c in 1..n",
    largest="constraint radius >= max(distance[c, at[c]] for c in 1..n)",
    implication="constraint at[c] == f -> radius >= distance[c, f] for c in 1..n, f in 1..n",
)
def centres(rng: Generator, lp: LpProblem) -> Data:
    n, p = 14, 3
    distance, opened, at = distances(rng, n), binaries(lp, "open", n), binaries(lp, "at", n, n)
    radius = lp.add_variable("radius", 0, 150, "Integer")
    lp += lpSum(opened) == p
    for c in range(n):
        lp += lpSum(at[c]) == 1
        lp += dot(distance[c], at[c]) <= radius
        for f in range(n):
            lp += at[c, f] <= opened[f]
    lp += radius
    return {"n": n, "p": p, "distance": distance}


@classic(
    """data n: int  data horizon: int  data time[1..n]: int  data cost[1..n, 0..horizon]: int
    var start[j in 1..n]: 0..horizon - time[j]  factor -cost[j, start[j]] for j in 1..n""",
    running="constraint sum(start[j] <= t < start[j] + time[j] for j in 1..n) <= 2 for t in 0..horizon - 1",
)
def time_slots(rng: Generator, lp: LpProblem) -> Data:
    n, horizon = 14, 50
    time, due, weight = rng.integers(2, 9, n).tolist(), rng.integers(0, 20, (n, 1)), rng.integers(1, 6, (n, 1))
    cost = (weight * abs(np.arange(horizon + 1) - due)).tolist()
    start = [binaries(lp, f"start{j}", horizon - time[j] + 1) for j in range(n)]
    for own in start:
        lp += lpSum(own) == 1
    for t in range(horizon):
        lp += lpSum(x for j in range(n) for x in start[j][max(t - time[j] + 1, 0) : t + 1]) <= 2
    lp += lpSum(dot(cost[j][: len(start[j])], start[j]) for j in range(n))
    return {"n": n, "horizon": horizon, "time": time, "cost": cost}


@classic(
    """data n: int  data width: int  data top: int  data w[1..n]: int  data h[1..n]: int
    var x[i in 1..n]: 0..width - w[i]  var y[i in 1..n]: 0..top - h[i]  var height: 0..top
    constraint y[i] + h[i] <= height for i in 1..n  factor -height""",
    sides="""constraint x[i] + w[i] <= x[j] or x[j] + w[j] <= x[i] or y[i] + h[i] <= y[j] or y[j] + h[j] <= y[i]
    for i in 1..n, j in 1..n where i < j""",
)
def strip_packing(rng: Generator, lp: LpProblem) -> Data:
    n, width = 6, 20
    w, h = rng.integers(4, 11, n).tolist(), rng.integers(3, 12, n).tolist()
    top = sum(h)
    x, y = integers(lp, "x", 0, width - np.array(w)), integers(lp, "y", 0, top - np.array(h))
    height = lp.add_variable("height", 0, top, "Integer")
    for i in range(n):
        lp += y[i] + h[i] <= height
    for i, j in itertools.combinations(range(n), 2):
        side = binaries(lp, f"side{i}_{j}", 4)
        lp += lpSum(side) >= 1
        for at, (a, b) in enumerate([(i, j), (j, i)]):
            lp += x[a] + w[a] <= x[b] + width * (1 - side[at])
            lp += y[a] + h[a] <= y[b] + top * (1 - side[2 + at])
    lp += height
    return {"n": n, "width": width, "top": top, "w": w, "h": h}


@classic(
    "data n: int  data cost[1..n, 1..n]: int  var task[1..n]: 1..n  factor -cost[i, task[i]] for i in 1..n",
    together="constraint alldifferent(task)",
    pairs="constraint task[i] != task[j] for i in 1..n, j in 1..n where i < j",
)
def assignment(rng: Generator, lp: LpProblem) -> Data:
    n = 40
    cost, does = rng.integers(1, 100, (n, n)).tolist(), binaries(lp, "does", n, n)
    for line in *does, *does.T:
        lp += lpSum(line) == 1
    lp += dot(cost, does)
    return {"n": n, "cost": cost}


@classic(
    """data n: int  data m: int  data size[1..n]: int  data room[1..m]: int  data price[1..m]: int
    var bin[1..n]: 1..m  var used[1..m]: bool  factor -price[b] * used[b] for b in 1..m
    def load(b) = sum(size[i] * (bin[i] == b) for i in 1..n)""",
    product="constraint load(b) <= room[b] * used[b] for b in 1..m",
    implication="constraint load(b) <= room[b] and (load(b) > 0 -> used[b]) for b in 1..m",
)
def bin_packing(rng: Generator, lp: LpProblem) -> Data:
    n, m = 20, 8
    size, room = rng.integers(10, 40, n).tolist(), rng.integers(80, 160, m).tolist()
    price, holds, used = rng.integers(50, 100, m).tolist(), binaries(lp, "bin", n, m), binaries(lp, "used", m)
    for i in range(n):
        lp += lpSum(holds[i]) == 1
    for b in range(m):
        lp += dot(size, holds[:, b]) <= room[b] * used[b]
    lp += dot(price, used)
    return {"n": n, "m": m, "size": size, "room": room, "price": price}
