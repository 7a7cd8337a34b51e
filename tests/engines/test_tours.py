"""However a tour is spelt, the chains move it as an order of stops."""

import math

import numpy as np
import pytest
from numpy.random import SeedSequence
from support import ground

import xcd
from xcd.compiler.budget import Budget
from xcd.compiler.pipeline import presolve
from xcd.engines.base import Settings
from xcd.engines.mcmc.engine import McmcEngine
from xcd.engines.mcmc.plan import MovePlan
from xcd.engines.mcmc.starts import scattered
from xcd.engines.mcmc.tours import Tour
from xcd.engines.mcmc.walker import Leg, Walker

CITIES = "data n: int\nset City = 1..n\ndata d[City, City]: real\n"
PAIRS = "set Arc: (City, City) = {{(a, b) for a in City, b in City where {}}}\n"
DRIVE = "var drive[(a, b) in Arc]: bool\nfactor -d[a, b] * drive[a, b] for (a, b) in Arc\n"
CIRCUIT = DRIVE + "constraint circuit(City, Arc, drive)\n"
ARCS = PAIRS.format("a != b") + CIRCUIT
EDGES = (
    PAIRS.format("a < b")
    + DRIVE
    + """constraint connected(City, Arc, drive)
    constraint sum(drive[a, b] for (a, b) in Arc where a == v or b == v) == 2 for v in City\n"""
)
NEXT = PAIRS.format("a != b") + "var next[City]: City\nfactor -d[a, next[a]] for a in City\n"
SUCCESSORS = NEXT + "constraint alldifferent(next) and connected(City, Arc, [next[a] == b for (a, b) in Arc])\n"
SPELLINGS = {
    "arcs": ARCS,
    "edges": EDGES,
    "successors": SUCCESSORS,
    "predecessors": SUCCESSORS.replace("next[a] == b", "next[b] == a"),
    "successors tied to arcs": NEXT + CIRCUIT + "constraint drive[a, b] == (next[a] == b) for (a, b) in Arc",
    "arcs tied to successors": SUCCESSORS + DRIVE + "constraint drive[a, b] == (next[a] == b) for (a, b) in Arc",
    "a banned arc": ARCS + "constraint not drive[2, 3]",
    "missing arcs": PAIRS.format("a != b and (a + 2 * b) % 7 != 0") + CIRCUIT,
    "a forced arc": ARCS + "constraint drive[2, 3]",
    "a forced edge": EDGES + "constraint drive[2, 3]",
    "a forced successor": SUCCESSORS + "constraint next[2] == 3",
    "more rules": ARCS + "constraint drive[1, 2] or drive[3, 4] or drive[4, 5]\nfactor drive[1, 2] and drive[2, 3]",
}


def tour_moves(model):
    plan = MovePlan(presolve(model, Budget()).model)
    return plan, [move for move in plan.moves if isinstance(move, Tour)]


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_the_moves_alone_draw_each_tour_by_its_weight(spelling):
    text, data = CITIES + SPELLINGS[spelling], {"n": 6, "d": np.random.default_rng(0).random((6, 6)) * 0.6}
    plan, (move,) = tour_moves(ground(text, **data))
    inner, starts = plan.problem.model, scattered(plan, [move], 20, np.random.default_rng(0))
    start = starts[inner.valid(starts.astype(int))][:1]
    walker = Walker([move], plan.problem.tables.weights(inner.start), Budget())
    draws = walker(Leg(start, 1, [60], 5000)).draws[0].astype(int)
    rows, counts = np.unique(draws, axis=0, return_counts=True)
    weights = np.exp(inner.score(rows, inner.start))
    log_z = xcd.parse(text, data=data).count().log_z
    assert inner.valid(rows).all() and math.log(weights.sum()) == pytest.approx(log_z)
    expected = len(draws) * weights / weights.sum()
    assert ((counts - expected) ** 2 / expected).sum() < len(rows) + 4 * math.sqrt(2 * len(rows))


@pytest.mark.parametrize(
    "text",
    [
        PAIRS.format("a < b") + DRIVE + "constraint connected(City, Arc, drive) and sum(drive) == n",
        EDGES.replace("== 2", "<= 2"),
        SUCCESSORS.replace("alldifferent(next) and ", ""),
        SUCCESSORS.replace("next[City]: City", "next[City]: 0..n").replace("factor", "# factor"),
    ],
)
def test_rules_that_allow_more_than_tours_get_no_tour_moves(text):
    assert not tour_moves(ground(CITIES + text, n=5, d=np.ones((5, 5))))[1]


@pytest.mark.parametrize("spelling", ["arcs", "edges", "successors"])
def test_local_search_goes_round_a_circle(spelling):
    places = np.exp(2j * np.pi * np.random.default_rng(3).permutation(30) / 30)
    distance = abs(places[:, None] - places)
    model = ground(CITIES + SPELLINGS[spelling], n=30, d=distance)
    best = McmcEngine(model, Settings(budget=Budget(work=0.04))).best(model.start, SeedSequence(0))
    assert model.score(best.row[None], model.start)[0] == pytest.approx(-60 * math.sin(math.pi / 30))


@pytest.mark.parametrize(("spelling", "tours"), [("arcs", 120), ("edges", 60)])
def test_counts_start_from_the_number_of_tours(spelling, tours):
    plan, _ = tour_moves(ground(CITIES + SPELLINGS[spelling], n=6, d=np.ones((6, 6))))
    assert plan.connected and sum(space.log_size() for space in plan.spaces) == pytest.approx(math.log(tours))
