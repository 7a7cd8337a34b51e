import itertools
import math
import time

import numpy as np
import pytest
from exact_checks import assert_marginals, diagram_of, shown_nodes
from goodness import assert_follows
from scipy.special import logsumexp, softmax
from support import MODELS, ground, solutions

from xcd.compiler.budget import Budget
from xcd.compiler.presolve.choices import one_hot_groups
from xcd.dsl.errors import NoSolution, OutOfBudget, Unsupported
from xcd.engines.base import Settings
from xcd.engines.diagram import states
from xcd.engines.exact.layers import engine as exact

SEED = np.random.SeedSequence(7)
SQUARE = "var c[1..n, 1..n]: 1..n\nconstraint alldifferent(c[i, :]) and alldifferent(c[:, i]) for i in 1..n"


def square(n):
    return ground(f"data n: int\n{SQUARE}", n=n)


def hold_against_evaluator(model, theta):
    rows, engine = solutions(model), diagram_of(model, Settings())
    scores = model.score(rows, theta)
    counted = engine.count(theta, SEED)
    if not (scores > -np.inf).any():
        assert (counted.log_z, counted.count) == (-math.inf, 0)
        with pytest.raises(NoSolution):
            engine.best(theta, SEED)
        return
    assert counted.log_z == pytest.approx(logsumexp(scores), abs=1e-9)
    assert counted.count == (len(rows) if model.unweighted(theta) else None)
    assert engine.moments(theta).features == pytest.approx(softmax(scores) @ model.features(rows), abs=1e-9)
    best = engine.best(theta, SEED).row[None, :]
    assert model.valid(best).all()
    assert model.score(best, theta)[0] == pytest.approx(scores.max())
    found = engine.marginals(theta, shown_nodes(model), SEED)
    assert found.report.guarantee == "exact"
    assert_marginals(found, shown_nodes(model), rows, softmax(scores), 1e-9)
    assert model.valid(next(engine.sample(theta, 50, SEED)).rows).all()


def test_samples_follow_the_model():
    model = ground((MODELS / "route_binary.xcd").read_text(), n=4)
    theta, rows = 0.5 * np.random.default_rng(0).normal(size=len(model.start)), solutions(model)
    drawn = np.concatenate([batch.rows for batch in diagram_of(model, Settings()).sample(theta, 8000, SEED)])
    assert_follows(drawn, rows, softmax(model.score(rows, theta)))
    hold_against_evaluator(model, theta)


def test_huge_scores_do_not_overflow():
    model = ground((MODELS / "route.xcd").read_text(), n=5)
    hold_against_evaluator(model, 10_000 * np.random.default_rng(0).normal(size=len(model.start)))


@pytest.mark.parametrize(
    ("text", "count"),
    [
        (f"data n: int = 5\n{SQUARE}", 161_280),
        ("var x[1..200]: bool\nconstraint sum(x) == 100", math.comb(200, 100)),
        ("var x[1..4]: 0..2**64 - 1\nconstraint sum(x) == 2**63", math.comb(2**63 + 3, 3)),
        ("var x: 5..10**15\nconstraint x % 7 == 3", (10**15 - 3) // 7),
        ("var x[1..3]: {1, 2**62, 2**63}\nconstraint alldifferent(x)", 6),
        ("var q[1..8]: 1..8\nconstraint alldifferent(q[i] + k * i for i in 1..8) for k in -1..1", 92),
        ("var x[1..30]: 1..29\nconstraint alldifferent(x)", 0),
        ("param w\nfactor w", 1),
    ],
)
def test_known_counts(text, count):
    model = ground(text)
    engine = diagram_of(model, seconds=1)
    assert engine.count(model.start, SEED).count == count
    if count:
        assert model.valid(next(engine.sample(model.start, 20, SEED)).rows).all()


def test_spanning_trees_of_a_grid():
    edges = [(v, w) for v in range(25) for w in (v + 1, v + 5) if w < 25 and (w == v + 5 or w % 5)]
    text = f"set E: (0..24, 0..24) = {set(edges)}\nvar p[(a, b) in E]: bool\n"
    model = ground(text + "constraint sum(p) == 24 and connected(0..24, E, [p[a, b] for (a, b) in E])")
    assert diagram_of(model, seconds=0.3).count(model.start, SEED).count == 557_568_000


def test_the_order_is_the_engines_own():
    model = ground("var a[1..40]: bool\nvar b[1..40]: bool\nconstraint a[i] + b[i] + a[i + 1] <= 2 for i in 1..39")
    assert diagram_of(model, seconds=0.3).count(model.start, SEED).count > 2**70


def test_an_output_is_carried_when_solutions_are_too_many_to_list():
    model = ground("var x[1..60]: bool\nconstraint x[1] or x[60]\noutput size = sum(x)")
    found = diagram_of(model, Settings()).marginals(model.start, model.outputs["size"].nodes, SEED)
    assert found.report.guarantee == "exact"
    assert found.distributions[0][30] == pytest.approx((math.comb(60, 30) - math.comb(58, 30)) / (3 * 2**58))


def test_an_output_too_wide_to_carry_is_called_an_estimate(monkeypatch):
    monkeypatch.setattr(exact, "_ESTIMATE_SAMPLES", 30_000)
    model = ground("var x[1..40]: bool\noutput code = sum(3 ** i * x[i] for i in 1..40) // 3 ** 40")
    found = diagram_of(model, seconds=0.3).marginals(model.start, model.outputs["code"].nodes, SEED)
    assert found.report.guarantee == "estimate"
    assert "`code`" in found.report.warnings[0]
    assert found.distributions[0][1] == pytest.approx(0.5, abs=0.01)


def test_limits_are_kept():
    with pytest.raises(OutOfBudget, match="would take"):
        diagram_of(square(7), seconds=0.3)
    with pytest.raises(OutOfBudget, match="memory"):
        diagram_of(square(7), Settings(budget=Budget(memory=10_000_000)))
    with pytest.raises(OutOfBudget, match="time"):
        diagram_of(square(7), Settings(budget=Budget(deadline=time.time())))


def test_logdet_is_refused():
    model = ground("data L[1..2, 1..2]: real = [[2, 1], [1, 2]]\nvar p[1..2]: bool\nfactor logdet(L, p)")
    with pytest.raises(Unsupported, match="logdet"):
        diagram_of(model, Settings())


def test_one_hot_groups_are_disjoint_rows():
    model = ground((MODELS / "route_binary.xcd").read_text(), n=3)
    assert [[v.index for v in group] for group in one_hot_groups(model)] == [[0, 1, 2], [3, 4, 5], [6, 7, 8]]


def test_states_with_one_hash_stay_apart(monkeypatch):
    monkeypatch.setattr(states, "_MIXER", np.uint64(0))
    words = np.array(list(itertools.product([0, 5, 2**63], range(40), range(3))), dtype=np.uint64).T[:2].copy()
    order, groups, members = states.group(words)
    assert len(members) == 120
    assert (words[:, order] == words[:, members[groups]]).all()
