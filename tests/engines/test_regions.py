"""Connected regions and reachability: their folds, diagrams up to renaming, and the moves on districts."""

import numpy as np
import pytest
from goodness import assert_follows
from properties.effort import patched
from support import ground, solutions
from transitions import assert_equal_flow_both_ways

import xcd
from xcd.compiler.structure.symmetry import interchangeable
from xcd.engines.base import Settings, Task
from xcd.engines.exact import methods
from xcd.engines.mcmc.districts import district_moves
from xcd.engines.mcmc.plan import MovePlan
from xcd.engines.shared.race import within

GRID = """data rows: int  data columns: int  set Unit = 0..rows * columns - 1
    set Border: (Unit, Unit) = {(a, b) for a in Unit, b in Unit
        where b == a + columns or b == a + 1 and b % columns > 0}
"""
DISTRICTS = """data k: int  data slack: int = 0  var district[Unit]: 1..k
    def members(d) = {u for u in Unit where district[u] == d}
    constraint abs(len(members(d)) - len(Unit) // k) <= slack for d in 1..k
    constraint connected(members(d), Border) for d in 1..k
"""
SEED = np.random.SeedSequence(1)


def on_a_diagram(model, question="count"):
    with patched({"engines.exact.layers.attempt._SMALL_SECONDS": -1}):
        task = Task(model, Settings(), question, model.start)
        return within(methods.solve_whole(task, [methods.DIAGRAM]), lambda cost: True)


# Tilings of a square by equal polyominoes, which are A172477 in the OEIS, times the ways to name them.
@pytest.mark.parametrize(("side", "count"), [(3, 10 * 6), (4, 117 * 24), (5, 4006 * 120)])
def test_equal_districts_of_a_square(side, count):
    found = xcd.parse(GRID + DISTRICTS, {"rows": side, "columns": side, "k": side}).count()
    assert (found.count, found.guarantee) == (count, "exact")


@pytest.mark.parametrize(
    "rules",
    [
        "var b[Unit]: bool  constraint connected({u for u in Unit where b[u]}, Border)",
        "var b[Unit]: bool  constraint not connected({u for u in Unit where not b[u] or u == 4}, Border)",
        "var b[Unit]: bool  constraint connected({u for u in Unit where b[u]}, Border)"
        "  constraint sum((u % 3) * b[u] for u in Unit) in {0, 3, 4}",
        "var up[Border]: bool  constraint reachable(Unit, Border, up, 0, 8)",
        "var up[Border]: bool  var b: 2..8  constraint not reachable(Unit, Border, up, 1, b)",
        "var up[Border]: bool  set Arc = {Border, {(b, a) for (a, b) in Border}}"
        "  constraint reachable(Unit, Arc, [up[min(a, b), max(a, b)] for (a, b) in Arc], 7, 2)",
    ],
)
def test_a_fold_counts_what_the_evaluator_allows(rules):
    model = ground(GRID + rules, rows=3, columns=3)
    assert on_a_diagram(model).count(model.start, SEED).count == len(solutions(model))


COLOURS = "var c[1..5]: 1..3  constraint c[i] != c[i + 1] for i in 1..4  "


@pytest.mark.parametrize(
    ("more", "symmetric"),
    [
        ("", True),
        ("constraint count(c, v) <= 2 for v in 1..3  factor 0.5 * (c[1] == c[5])", True),
        ("constraint alldifferent(c[1], c[3], c[5])", True),
        ("constraint c[1] != 2", False),
        ("constraint c[1] <= c[5]", False),
        ("constraint count(c, v) <= 2 for v in 1..2", False),
        ("factor c[1] - c[2]", False),
        ("data w[1..3]: real = [0, 0, 1]  factor w[c[2]]", False),
    ],
)
def test_values_are_renamed_only_if_that_changes_nothing(more, symmetric):
    model = ground(COLOURS + more)
    assert (interchangeable(model) is not None) == symmetric
    rows = solutions(model)
    scores, engine = model.score(rows, model.start), on_a_diagram(model)
    found = engine.count(model.start, SEED)
    assert found.log_z == pytest.approx(np.logaddexp.reduce(scores))
    assert ("renaming" in found.report.method) == symmetric
    drawn = np.concatenate([batch.rows for batch in engine.sample(model.start, 2000, SEED)])
    assert_follows(drawn, rows, np.exp(scores))
    best = on_a_diagram(model, "map").best(model.start, SEED)
    assert model.score(best.row[None, :], model.start)[0] == pytest.approx(scores.max())


@pytest.mark.parametrize(("columns", "k", "slack"), [(3, 2, 1), (3, 3, 1), (4, 2, 0)])
@pytest.mark.parametrize("pair_share", [0.0, 1.0])
def test_flips_and_recombination_are_each_reversible(columns, k, slack, pair_share):
    text = GRID + DISTRICTS + "factor 0.6 * (district[0] == district[4]) - 0.3 * (district[2] == 1)"
    plan = MovePlan(ground(text, rows=2, columns=columns, k=k, slack=slack))
    (move,) = district_moves(plan.problem)
    move.pair_share = pair_share
    assert_equal_flow_both_ways(plan, move, 300_000)
