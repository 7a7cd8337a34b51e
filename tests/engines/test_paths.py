"""The engine for chains and flows, and the alignment library, held against listing."""

import math

import numpy as np
import pytest
from exact_checks import exact_engine, listing_of
from goodness import assert_follows
from numpy.random import SeedSequence
from support import MODELS, ground

from xcd.compiler.budget import Budget
from xcd.compiler.milp.lower import lower
from xcd.dsl.errors import NoSolution, OutOfBudget, Unsupported
from xcd.engines.base import Settings, Task
from xcd.engines.exact.paths.engine import attempt, find_paths
from xcd.engines.shared.race import within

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
CHAIN = """
var x[1..3]: 0..19
param a[1..3, 0..19]
param b[0..19]
param pair[0..19, 0..19]
param c
factor a[i, x[i]] for i in 1..3
def rank(v) = (7 * v + 3) % 20
"""
CHAIN_RULES = [
    "x[i] < x[i + 1]",
    "x[i] != x[i + 1]",
    "x[i + 1] + 3 * i <= 2 * x[i]",
    "abs(x[i] - x[i + 1]) <= 5",
    "x[i + 1] - x[i] in {-19..-9, 0, 2..7}",
    "rank(x[i]) <= rank(x[i + 1])",
    "(x[i] < x[i + 1] -> x[i + 1] % 2 == 0)",
    "x[i] * x[i + 1] <= 70",
    "(x[i] + x[i + 1]) % 3 != 0",
    "(x[i] - x[i + 1]) // 3 * (x[i + 1] - 8) < 5",
    "2**70 * x[i] < 2**70 * x[i + 1] + 5",
]
CHAIN_FACTORS = [
    "0.2 * c * abs(x[i] - x[i + 1])",
    "-0.1 * min(abs(x[i] - x[i + 1]), 7)",
    "0.2 * c * max(x[i + 1] - x[i] - 3, 0)",
    "-0.02 * (x[i] - x[i + 1])**2",
    "0.01 * c * x[i] * x[i + 1]",
    "b[min(abs(x[i] - x[i + 1]), 5)]",
    "b[x[i]] * (x[i] // 5 == x[i + 1] // 5)",
    "0.1 * b[x[i + 1]] * abs(x[i] - x[i + 1])",
    "pair[x[i], x[i + 1]]",
    "c * (sqrt(x[i]) < log(1 + x[i + 1]))",
    "pair[x[i] // 2, 10 * (x[i + 1] // 10) + i]",
    "sqrt(x[i] // 6 + i * (x[i + 1] // 7))",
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
    # Two legs, from 1 to 3 and from 4 to 6, with roads between them that no solution takes.
    """
    set Road = {(1, 2), (1, 3), (2, 3), (2, 4), (2, 5), (3, 4), (3, 5), (4, 5), (4, 6), (5, 6)}
    var take[(a, b) in Road]: bool
    param cost[(a, b) in Road]
    constraint sum(take[a, b] for (a, b) in Road where b == v) + (v in {1, 4})
        == sum(take[a, b] for (a, b) in Road where a == v) + (v in {3, 6}) for v in 1..6
    factor cost[a, b] * (not take[a, b]) for (a, b) in Road
    """,
    PLACES,
    *(PLACES + PLACE_PARAMS + f"factor {factor} for i in 1..n - 1" for factor in STEP_FACTORS),
    PLACES + PLACE_PARAMS + "".join(f"factor {factor} for i in 1..n - 1\n" for factor in STEP_FACTORS),
    PLACES + PLACE_PARAMS + "constraint x[2] in {3, 4, 6} and not skips(3)",
    PLACES + PLACE_PARAMS + "constraint skips(i) -> x[i] in {2, 4} for i in 1..n - 1",
    PLACES + PLACE_PARAMS + "constraint not (skips(1) and x[2] == 6) output partner = x[3] // 2",
    PLACES + PLACE_PARAMS + "constraint x[2] - x[1] <= 4 factor c * (x[3] - x[2] > 4)",
    FLOW + FLOW_FACTORS + 'constraint z[2, 2, "match"] or z[2, 2, "down"]',
    *(CHAIN + f"constraint {rule} for i in 1..2" for rule in CHAIN_RULES),
    *(CHAIN + f"factor {factor} for i in 1..2" for factor in CHAIN_FACTORS),
    CHAIN + "".join(f"factor {factor} for i in 1..2\n" for factor in CHAIN_FACTORS) + "constraint x[1] < x[2] + 9",
    "var a: {1, 5..30} var free: 0..2 var b: -9..9 var c: 0..20 constraint a > c + 4 and c >= b factor 0.1 * b",
]


def delannoy(n, m):
    return sum(math.comb(n, k) * math.comb(m, k) * 2**k for k in range(min(n, m) + 1))


def engine_for(text, memory=2**31, **data):
    model = ground(text, **data)
    return within(attempt(Task(model, Settings(budget=Budget(memory=memory)), "count", model.start)), lambda _: True)


@pytest.mark.parametrize("text", CASES, ids=range(len(CASES)))
def test_every_answer_agrees_with_listing(text):
    engine = engine_for(text)
    model = engine.model
    listing = listing_of(model, Settings())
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
        "var x[1..3]: 1..7 constraint x[1] < x[2] and x[2] < x[3] and x[1] + x[3] != 7",
        "var x[1..4]: 1..7 constraint x[1] < x[i] for i in 2..4",
        "var x[1..3]: 1..7 constraint x[1] + x[2] < x[3]",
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
        engine_for(PLACES, memory=10**6, n=50, m=50)
    with pytest.raises(OutOfBudget):
        engine_for(PLACES, n=2, m=2**40)


def test_the_flow_form_lowers_to_the_rows_written_by_hand():
    ours, by_hand = (lower(ground(text, n=3, m=4)) for text in (FLOW, (MODELS / "alignment_flow.xcd").read_text()))
    assert len(ours.program.columns) == len(by_hand.program.columns)
    rows = [sorted((sorted(r.terms.items()), r.lo, r.hi) for r in milp.program.rows) for milp in (ours, by_hand)]
    assert rows[0] == rows[1]


@pytest.mark.parametrize(("text", "n"), [(FLOW, 12), (PLACES, 250)], ids=["flow", "places"])
def test_the_exact_engine_takes_this_pass_before_dense_tables(text, n):
    count = exact_engine(ground(text, n=n, m=n), Settings()).count(np.zeros(0), SEED)
    assert (count.count, count.report.details["method"]) == (delannoy(n, n), "paths")


def test_wide_increasing_values_declared_out_of_order_are_counted():
    order = "def at(i) = x[(7 * i) % 20]\n"
    model = ground(f"var x[0..19]: 0..3000\n{order}constraint at(i) < at(i + 1) for i in 0..18")
    count = exact_engine(model, Settings()).count(np.zeros(0), SEED)
    assert (count.count, count.report.details["method"]) == (math.comb(3001, 20), "paths")


@pytest.mark.parametrize(
    "step",
    [
        "constraint x < y",
        "constraint not (y <= x + 17)",
        "constraint x != y",
        "constraint abs(x - y) <= 400",
        "constraint x <= y + 400 and y <= x + 400",
        "constraint (x - y)**2 <= 90000 and abs(x - y) > 295",
        "constraint (7 * x) % 2001 < (11 * y) % 2001",
        "constraint x < y -> y % 2 == 0",
        "factor -0.01 * abs(x - y)",
        "factor if x < y then 0.01 * (y - x) else sqrt(x)",
    ],
)
def test_a_step_with_structure_has_arcs_in_proportion_to_its_width(step):
    model = ground(f"var x: 0..2000 var y: 0..2000 {step}")
    assert find_paths(model, model.start, Budget()).network(Budget()).graph.arc_count < 16 * 2000


@pytest.mark.parametrize("weight", ["-1e20", "never"])
@pytest.mark.parametrize(
    ("text", "broken", "kept"),
    [
        (FLOW + 'factor 2 * z[1, 1, "match"]', '(not z[2, 2, "match"])', 'z[2, 2, "match"]'),
        (
            FLOW + 'factor 2 * z[1, 1, "match"]',
            'max(z[2, 2, "match"] + z[2, 2, "down"] - 1, 1 - z[2, 2, "down"])',
            'z[2, 2, "down"]',
        ),
        ("var x: 0..30 var y: 0..30 factor 0.1 * x", "abs(x - y)", "x == y"),
        ("var x: 0..30 var y: 0..30 factor 0.1 * x", "max(x - y - 3, 0)", "x <= y + 3"),
    ],
)
def test_a_huge_penalty_acts_as_a_constraint(text, broken, kept, weight):
    soft, hard = (
        engine_for(f"param never\n{text}\n{line}") for line in (f"factor {weight} * {broken}", f"constraint {kept}")
    )
    theta = np.array([-1e20])
    assert soft.count(theta, SEED).log_z == pytest.approx(hard.count(theta, SEED).log_z, rel=1e-12)
    scores = [hard.model.score(engine.best(theta, SEED).row[None], theta)[0] for engine in (soft, hard)]
    assert scores[0] == pytest.approx(scores[1])
