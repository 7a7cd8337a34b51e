"""The exact engine on models too large to list, with answers known in closed form."""

import math
import time

import numpy as np
import pytest
from exact_checks import SEED, diagram_of, exact_engine, shown_nodes
from support import ground

import xcd
from xcd.compiler.budget import Budget
from xcd.dsl.errors import OutOfBudget
from xcd.engines.base import Settings
from xcd.engines.exact import listing
from xcd.engines.exact.elimination.engine import EliminationEngine
from xcd.engines.shared.race import Cost
from xcd.engines.smc.engine import SmcEngine

GRID = """
    data n: int
    var x[1..n, 1..n]: bool
    constraint not (x[i, j] and x[i + 1, j]) for i in 1..n - 1, j in 1..n
    constraint not (x[i, j] and x[i, j + 1]) for i in 1..n, j in 1..n - 1
"""


def independent_sets(n):
    rows = [row for row in range(2**n) if not row & row >> 1]
    ways = dict.fromkeys(rows, 1)
    for _ in range(n - 1):
        ways = {row: sum(count for above, count in ways.items() if not above & row) for row in rows}
    return sum(ways.values())


def test_a_long_chain_has_a_fibonacci_number_of_solutions():
    model = ground("var x[1..3000]: bool\nconstraint not (x[i] and x[i + 1]) for i in 1..2999")
    a, b = 1, 2
    for _ in range(3000):
        a, b = b, a + b
    engine = exact_engine(model, Settings())
    assert engine.count(model.start, SEED).count == a
    rows = next(engine.sample(model.start, 200, SEED)).rows
    assert model.valid(rows).all()
    assert rows.mean() == pytest.approx(0.5 - 0.5 / math.sqrt(5), abs=0.003)


def test_a_count_beyond_64_bits_is_put_together_from_residues():
    model = ground(GRID, n=13)
    assert EliminationEngine(model, Settings()).count(model.start, SEED).count == independent_sets(13) > 2**96


def test_a_state_that_underflows_on_the_way_can_still_win():
    model = ground("var x[1..60]: bool\nconstraint x[i] == x[i + 1] for i in 1..59\nfactor -3000 * x[1] + 3001 * x[60]")
    engine = EliminationEngine(model, Settings())
    assert engine.count(model.start, SEED).log_z == pytest.approx(math.log(1 + math.e))
    (middle,) = engine.marginals(model.start, [model.variables[30]], SEED).distributions
    assert middle[1] == pytest.approx(math.e / (1 + math.e))


def test_a_long_clause_is_cut_into_links():
    model = ground("var x[1..200]: bool\nconstraint any(x)")
    assert EliminationEngine(model, Settings()).count(model.start, SEED).count == 2**200 - 1


def test_parts_that_need_different_methods_are_solved_apart():
    model = ground(
        """
        var stop[1..12]: 1..12
        var wide: 0..2**40
        var x[1..100]: bool
        constraint alldifferent(stop)
        constraint wide % 4 == 0
        constraint x[i] -> x[i + 1] for i in 1..99
        output both = stop[1] + x[50]
        """
    )
    engine = exact_engine(model, Settings())
    count = engine.count(model.start, SEED)
    assert count.count == math.factorial(12) * (2**38 + 1) * 101
    assert count.report.details["parts"] == 3
    assert model.valid(next(engine.sample(model.start, 50, SEED)).rows).all()
    (both,) = engine.marginals(model.start, model.outputs["both"].nodes, SEED).distributions
    assert both[13] == pytest.approx(50 / 101 / 12)


def test_the_sum_of_many_variables_has_an_exact_distribution():
    model = ground("var x[1..400]: bool\nfactor 0.3 * x[i] for i in 1..400\noutput total = sum(x)")
    found = exact_engine(model, Settings()).marginals(model.start, shown_nodes(model), SEED)
    p = 1 / (1 + math.exp(-0.3))
    assert found.report.guarantee == "exact"
    assert found.distributions[-1][230] == pytest.approx(math.comb(400, 230) * p**230 * (1 - p) ** 170)


def test_an_output_beyond_every_method_is_estimated_and_says_so():
    model = ground(
        """
        var x[1..40]: 0..3
        output spread = sum(sqrt(i + x[i]) for i in 1..40) > 185
        """
    )
    found = exact_engine(model, patience=1.0).marginals(model.start, shown_nodes(model), SEED)
    assert found.report.guarantee == "estimate"
    assert "`spread`" in found.report.warnings[0]
    assert found.distributions[0] == pytest.approx(dict.fromkeys(range(4), 0.25), abs=1e-12)


def test_new_params_refill_the_tables():
    model = ground("var x[1..50]: bool\nparam w\nfactor w * (x[i] == x[i + 1]) for i in 1..49")
    engine = exact_engine(model, Settings())
    for w in 0.0, 1.5, -800.0:
        moments = engine.moments(np.array([w]))
        assert moments.log_z == pytest.approx(math.log(2) + 49 * np.logaddexp(0, w))
        assert moments.features == pytest.approx([49 * math.exp(w - np.logaddexp(0, w))])


def test_tables_beyond_the_memory_limit_are_refused_before_they_are_made():
    with pytest.raises(OutOfBudget, match="memory limit"):
        EliminationEngine(ground(GRID, n=18), Settings(budget=Budget(memory=1 << 20)))


def test_tables_a_little_beyond_the_memory_limit_are_taken_in_cases():
    model = ground("var x[1..18]: bool\nfactor 0.1 * (x[i] and x[j]) for i in 1..18, j in 1..18 where i < j")
    count = exact_engine(model, Settings(budget=Budget(memory=4 << 20))).count(model.start, SEED)
    assert count.report.details["cases"] > 1
    assert count.log_z == pytest.approx(
        math.log(sum(math.comb(18, k) * math.exp(0.05 * k * (k - 1)) for k in range(19)))
    )


def test_a_spent_time_limit_is_not_taken_for_a_large_model():
    with pytest.raises(OutOfBudget, match="time limit"):
        exact_engine(ground(GRID, n=10), Settings(budget=Budget(deadline=time.time() - 1)))


TOP = 2**63 - 1
NEAR_TOP = f"var a: {TOP - 3}..{TOP}"
SLOPE = [0, -0.3, -0.6, -0.9]


@pytest.mark.parametrize(
    ("text", "scores"),
    [
        (f"{NEAR_TOP} factor 0.3 * (a - {TOP})", SLOPE),
        (f"{NEAR_TOP} param w = 0.3 factor w * (a - {TOP})", SLOPE),
        (f"{NEAR_TOP} factor log(2) * (a - {TOP}) + log(8)", np.log([1, 2, 4, 8])),
        (f"{NEAR_TOP} factor -((a - {TOP}) / 2) ** 2", [0, -0.25, -1, -2.25]),
        (f"{NEAR_TOP} factor sqrt(({TOP} - a) / 2)", np.sqrt([0, 0.5, 1, 1.5])),
        (f"{NEAR_TOP} factor max((a - {TOP}) / 2, -1)", [0, -0.5, -1, -1]),
        (f"{NEAR_TOP} factor abs((a - {TOP}) / 2 + 1)", [1, 0.5, 0, 0.5]),
        (f"var a: 0..{TOP} constraint a >= {TOP - 3} factor 0.3 * (a - {TOP})", SLOPE),
        (f"var a: {-TOP}..0 factor a", -np.arange(50.0)),
        (
            f"var a: 0..{TOP} var b: 0..{TOP} constraint 0 <= b - a <= 3 factor 0.3 * (a - b)",
            np.add(SLOPE, math.log(TOP)),
        ),
        (
            f"var x[1..60]: {TOP - 1}..{TOP} constraint sum(x) == {60 * TOP - 20} factor 0.1 * (x[1] - {TOP})",
            [math.log(math.comb(59, 20)), math.log(math.comb(59, 19)) - 0.1],
        ),
    ],
)
@pytest.mark.parametrize("method", [exact_engine, diagram_of])
def test_large_integers_cancel_before_a_score_is_rounded(method, text, scores):
    model = ground(text)
    log_z = method(model, Settings()).count(model.start, SEED).log_z
    assert log_z == pytest.approx(np.logaddexp.reduce(scores), abs=1e-9)


@pytest.mark.parametrize(
    ("factors", "count_guarantee", "guarantee"),
    [
        ("factor -1e18 * a", "exact", "exact"),
        ("factor -1e18 * (not a)", "exact", "exact"),
        ("factor 1e18 * a", "exact", "estimate"),
        ("factor 1e18 * a factor -1e18", "estimate", "estimate"),
    ],
)
@pytest.mark.parametrize("method", [exact_engine, SmcEngine])
def test_scores_that_rounding_swamps_are_not_called_exact(method, factors, count_guarantee, guarantee):
    model = ground(f"var a: bool var b: bool factor b {factors}")
    engine = method(model, Settings())
    assert engine.count(model.start, SEED).report.guarantee == count_guarantee
    for answer in engine.marginals(model.start, model.variables, SEED), next(engine.sample(model.start, 1, SEED)):
        assert answer.report.guarantee == guarantee
        assert bool(answer.report.warnings) == (guarantee == "estimate")


def test_the_named_engine_goes_on_with_a_method_that_the_race_puts_last(monkeypatch):
    """As listing is for a DPP of 100 items in five groups, which no other method takes."""

    def attempt(task):
        yield Cost(100.0, risk=30.0)
        return (yield from listing.attempt(task))

    monkeypatch.setattr("xcd.engines.exact.methods.solve", attempt)
    assert xcd.parse("var x: 1..3").count(engine="exact").count == 3
