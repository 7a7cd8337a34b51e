"""The alignment library and the engine for paths, held against listing."""

import math

import numpy as np
import pytest
from goodness import assert_follows
from numpy.random import SeedSequence
from support import MODELS, ground

from xcd.compiler.budget import Budget
from xcd.compiler.milp.lower import lower
from xcd.dsl.errors import NoSolution, OutOfBudget, Unsupported
from xcd.engines.base import Settings
from xcd.engines.exact.alignment import AlignmentEngine
from xcd.engines.exact.engine import ExactEngine
from xcd.engines.exact.listing import ListingEngine

SEED = SeedSequence(1)
FLOW = """
data n: int = 3
data m: int = 3
set Move = {"match", "down", "right"}
var z[0..n, 0..m, Move]: bool
constraint alignment_path(z)
"""
FLOW_FACTORS = """
param move[0..n, 0..m, Move]
param turn[Move, Move]
param table[0..1, 0..1]
param open
factor move[i, j, u] * z[i, j, u] for i in 0..n, j in 0..m, u in Move
factor turn[u, "down"] * z[i - 1, j, u] * z[i, j, "down"] for i in 1..n, j in 0..m, u in Move
factor open * (z[i, j, "right"] and not z[i, j - 1, "right"]) for i in 0..n, j in 1..m
factor table[z[1, 1, "match"], z[2, 2, "match"]] + 0.3 * (not z[1, 0, "down"]) + 2 + table[0, z[0, 0, "down"]]
"""
PLACES = """
data n: int = 4
data m: int = 4
var x[1..n]: 1..2 * m + 1
constraint alignment_places(x)
"""
PLACE_PARAMS = """
param a[1..n, 1..2 * m + 1]
param b[0..m]
param c
factor a[i, x[i]] + 0.1 * x[i] // 2 + 1 for i in 1..n
def skips(i) = places_skip(x[i], x[i + 1])
"""
STEP_FACTORS = [
    "c * skips(i)",
    "b[x[i] // 2] * skips(i)",
    "b[x[i + 1] // 2] * (x[i] == x[i + 1])",
    "b[x[i + 1] // 2] * (skips(i) and place_is_match(x[i]))",
    "b[x[i] // 2] * (skips(i) and place_is_match(x[i + 1]))",
    "c * x[i] * (x[i + 1] % 2) - 2 * (x[i] % 2) * x[i + 1]",
]
CASES = [
    FLOW,
    FLOW + FLOW_FACTORS,
    FLOW + FLOW_FACTORS + 'constraint z[2, 1, "down"] and not z[3, 2, "match"] and z[3, 3, "right"]',
    FLOW + FLOW_FACTORS + 'constraint z[i, j, "down"] -> not z[i, j + 1, "right"] for i in 1..n, j in 0..m - 1',
    (MODELS / "alignment_flow.xcd").read_text().replace("real = 0", "real = -0.7"),
    """
    set Road = {(1, 2), (1, 3), (2, 3), (2, 4), (3, 4), (3, 5), (4, 6), (5, 6), (2, 7)}
    var take[(a, b) in Road]: bool
    param cost[(a, b) in Road]
    constraint sum(take[a, b] for (a, b) in Road where b == v) + (v == 1)
        == sum(take[a, b] for (a, b) in Road where a == v) + (v == 6) for v in 1..7
    factor cost[a, b] * take[a, b] for (a, b) in Road
    """,
    PLACES,
    *(PLACES + PLACE_PARAMS + f"factor {factor} for i in 1..n - 1" for factor in STEP_FACTORS),
    PLACES + PLACE_PARAMS + "".join(f"factor {factor} for i in 1..n - 1\n" for factor in STEP_FACTORS),
    PLACES + PLACE_PARAMS + "constraint x[2] in {3, 4, 6} and not skips(3)",
    PLACES + PLACE_PARAMS + "constraint skips(i) -> x[i] in {2, 4} for i in 1..n - 1",
    PLACES + PLACE_PARAMS + "constraint not (skips(1) and x[2] == 6) output partner = x[3] // 2",
]


def delannoy(n, m):
    return sum(math.comb(n, k) * math.comb(m, k) * 2**k for k in range(min(n, m) + 1))


def engine_for(text, **data):
    return AlignmentEngine(ground(text, **data), Settings())


@pytest.mark.parametrize("text", CASES, ids=range(len(CASES)))
def test_every_answer_agrees_with_listing(text):
    engine = engine_for(text)
    model = engine.model
    listing = ListingEngine(model, Settings())
    theta = np.random.default_rng(0).normal(0, 0.6, len(model.start))
    for weights in model.start, theta, 500 * theta:
        ours, theirs = engine.count(weights, SEED), listing.count(weights, SEED)
        assert (ours.log_z, ours.count) == (pytest.approx(theirs.log_z), theirs.count)
        assert engine.moments(weights).features == pytest.approx(listing.moments(weights).features, abs=1e-9)
        best = engine.best(weights, SEED).row[None]
        assert model.valid(best).all()
        assert model.score(best, weights)[0] == pytest.approx(model.score(listing.rows, weights).max())
    nodes = [node for block in model.blocks for node in block.nodes]
    expected = listing.marginals(theta, nodes, SEED).distributions
    assert engine.marginals(theta, nodes, SEED).distributions == [pytest.approx(shares) for shares in expected]
    rows = np.concatenate([batch.rows for batch in engine.sample(theta, 20_000, SEED)])
    assert_follows(rows, listing.rows, np.exp(model.score(listing.rows, theta) - listing.count(theta, SEED).log_z))


@pytest.mark.parametrize(("n", "m"), [(2, 1), (4, 1), (3, 5), (25, 22)])
@pytest.mark.parametrize("text", [FLOW, PLACES], ids=["flow", "places"])
def test_both_forms_have_a_delannoy_number_of_solutions(text, n, m):
    assert engine_for(text, n=n, m=m).count(np.zeros(0), SEED).count == delannoy(n, m)


def test_a_long_alignment_has_the_right_log_z():
    engine = engine_for(PLACES + "factor 0.5 * place_is_match(x[i]) for i in 1..n", n=200, m=180)
    # With k matches, the other moves and the matches come in any order.
    ways = [math.comb(380 - k, k) * math.comb(380 - 2 * k, 200 - k) for k in range(181)]
    expected = np.logaddexp.reduce([math.log(count) + 0.5 * k for k, count in enumerate(ways)])
    assert engine.count(np.zeros(0), SEED).log_z == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize(
    "text",
    [
        FLOW + 'constraint z[1, 2, "match"] and z[2, 1, "match"]',
        FLOW + 'constraint z[0, 1, "match"]',
        PLACES + "constraint x[1] == 4 and x[3] == 4",
    ],
)
def test_evidence_that_no_path_meets(text):
    engine = engine_for(text)
    assert engine.count(np.zeros(0), SEED).count == 0
    with pytest.raises(NoSolution):
        engine.best(np.zeros(0), SEED)


@pytest.mark.parametrize(
    "text",
    [
        FLOW + 'factor z[1, 1, "match"] * z[3, 3, "match"]',
        FLOW + 'constraint sum(z[:, :, "match"]) <= 2',
        FLOW + "var free: bool",
        PLACES + "factor (x[1] == 2) * (x[3] == 6)",
        PLACES + "factor x[2] - x[1] > 4",
        PLACES + "constraint x[2] - x[1] <= 4",
        "var x[1..3]: 1..7 constraint x[i] <= x[i + 1] for i in 1..2",
        "var x[1..3]: 1..7 constraint alignment_places([x[1], x[2]])",
        "var x[1..2]: 1..2**40 + 1 constraint alignment_places(x)",
        "var a: bool var b: bool var c: bool var d: bool constraint a + b == 1 and b + c == d + 1 and c + d == 2 * a",
        # The loop between 2 and 3 may be taken beside the path.
        "var e[1..4]: bool constraint e[1] + e[2] == 1 and e[2] + e[4] == e[3] and e[3] == e[4]",
    ],
)
def test_other_models_are_refused(text):
    with pytest.raises(Unsupported):
        engine_for(text)


def test_the_memory_limit_is_kept():
    with pytest.raises(OutOfBudget):
        AlignmentEngine(ground(PLACES, n=50, m=50), Settings(budget=Budget(memory=10**6)))


def test_the_flow_form_lowers_to_the_rows_written_by_hand():
    ours, by_hand = (lower(ground(text, n=3, m=4)) for text in (FLOW, (MODELS / "alignment_flow.xcd").read_text()))
    assert len(ours.program.columns) == len(by_hand.program.columns)
    rows = [sorted((sorted(r.terms.items()), r.lo, r.hi) for r in milp.program.rows) for milp in (ours, by_hand)]
    assert rows[0] == rows[1]


@pytest.mark.parametrize("text", [FLOW, PLACES], ids=["flow", "places"])
def test_the_exact_engine_takes_this_pass_before_dense_tables(text):
    count = ExactEngine(ground(text, n=12, m=12), Settings()).count(np.zeros(0), SEED)
    assert (count.count, count.report.details["method"]) == (delannoy(12, 12), "paths")
