import time

import numpy as np
import pytest
from exact_checks import listing_of
from goodness import assert_follows
from numpy.random import SeedSequence
from support import MODELS, ground, solutions

from xcd.compiler.budget import Budget
from xcd.dsl.errors import DataError, NoSolution, OutOfBudget, Unsupported
from xcd.engines.base import Settings
from xcd.engines.mcmc import chains, sampler
from xcd.engines.mcmc.diagnostics import diagnose
from xcd.engines.mcmc.engine import McmcEngine
from xcd.engines.shared.executor import open_executor
from xcd.engines.shared.tally import normalised

FEATURES = np.random.default_rng(2).normal(size=(8, 8))
FULL, RANK_THREE = FEATURES @ FEATURES.T / 4, FEATURES[:, :3] @ FEATURES[:, :3].T
SETS = "data L[1..8, 1..8]: real\nvar x[1..8]: bool\n"
ROUTE = "data d[1..5, 1..5]: real\nvar stop[1..5]: 1..5\nconstraint alldifferent(stop)\n"
LEGS = FEATURES[:5, :5] / 2
SQUARE = "var x[1..3, 1..3]: 1..3\nconstraint alldifferent(x[i, :]) and alldifferent(x[:, i]) for i in 1..3\n"
CASES = {
    "nested quotas": (
        SETS + "constraint 2 <= sum(x) <= 4 and x[1] + x[2] + x[3] == 1 and x[4] + x[5] + x[6] <= 1\n"
        "param beta = 1.5\nfactor beta * logdet(L, x) + 0.5 * (x[1] and x[8])",
        {"L": FULL},
    ),
    "crossing quotas": (
        SETS
        + "constraint sum(x) in {2, 4} and x[1] + x[2] + x[3] <= 1 and x[3] + x[4] + x[5] >= 1\nfactor logdet(L, x)",
        {"L": FULL},
    ),
    "singular kernel": (SETS + "factor 0.2 * logdet(L, x)", {"L": RANK_THREE}),
    "tiny kernel": (SETS + "constraint sum(x) == 5 and x[2]\nfactor logdet(L, x)", {"L": FULL * 1e-150}),
    "two kernels": (SETS + "factor logdet(L, x) + logdet(L, [not b for b in x]) / 2", {"L": FULL}),
    "spanning trees": (
        "set E: (1..4, 1..4) = {(a, b) for a in 1..4, b in 1..4 where a < b}\nvar x[(a, b) in E]: bool\n"
        "constraint spanning_tree(1..4, E, x)\nfactor x[a, b] * a / b for (a, b) in E",
        {},
    ),
    "fixed first stop": (ROUTE + "constraint stop[1] == 3\nfactor tour_length(d, stop)", {"d": LEGS}),
    "precedence": (ROUTE + "constraint before(stop, 2, 4) and stop[3] != 1\nfactor path_length(d, stop)", {"d": LEGS}),
    "given cell": (SQUARE + "constraint x[2, 2] == 1\nfactor x[1, 1] / 2", {}),
    "far apart": ("var x[1..6]: bool\nvar y: 0..2\nconstraint x[i] <-> x[i + 1] for i in 1..5\nfactor x[1] * y", {}),
    "two free bits": ("var x[1..2]: bool", {}),
    "domains of their own": (
        "data d[1..5, 1..5]: real\nvar x[i in 1..4]: max(1, i - 2)..i + 1\n"
        "constraint alldifferent(x)\nfactor path_length(d, x)",
        {"d": LEGS},
    ),
    "square with a rider": (SQUARE + "var y: 1..4\nconstraint alldifferent(y, x[1, 1], x[2, 2])\nfactor y / 3", {}),
    "nothing free": ("var x: 1..3\nconstraint x == 2\nfactor x", {}),
}


def engine_for(text, chosen=None, **data):
    return McmcEngine(ground(text, **data), chosen or Settings())


def drawn(engine, count=2000):
    batches = list(engine.sample(engine.model.start, count, SeedSequence(1)))
    return np.concatenate([batch.rows for batch in batches]), batches[-1].report


@pytest.mark.parametrize("name", CASES)
def test_samples_count_and_best(name, monkeypatch):
    monkeypatch.setattr("xcd.engines.mcmc.anneal._PATIENCE", 0)
    monkeypatch.setattr("xcd.engines.mcmc.cooling._SEARCH_WORK", 2e6)
    engine = engine_for(CASES[name][0], **CASES[name][1])
    states, theta = solutions(engine.model), engine.model.start
    scores = engine.model.score(states, theta)
    rows, report = drawn(engine)
    assert_follows(rows, states, normalised(scores))
    assert (len(rows), report.guarantee, report.warnings) == (2000, "estimate", ())
    assert report.details["effective_size"] >= 1600 and report.details["r_hat"] <= 1.05
    low, high = engine.count(theta, SeedSequence(1)).interval
    assert low <= np.logaddexp.reduce(scores) <= high < low + 2
    best = engine.best(theta, SeedSequence(1))
    assert not best.optimal and engine.model.score(best.row[None], theta)[0] == pytest.approx(scores.max())


def test_marginals_of_an_output():
    engine = engine_for((MODELS / "latin.xcd").read_text(), n=4)
    nodes = engine.model.outputs["spatial_variance"].nodes
    found = engine.marginals(engine.model.start, nodes, SeedSequence(1))
    listed = listing_of(engine.model, Settings()).marginals(engine.model.start, nodes, SeedSequence(1))
    assert found.distributions[0] == pytest.approx(listed.distributions[0], abs=0.02)


BITS = "var x[1..80]: bool\nvar y[1..80]: bool\n"
ISLANDS = {
    "frozen": BITS + "constraint all(x) or not any(x)\nfactor 2 * x[1]",
    "with the same marginals": BITS + "constraint all(x[i] == y[i] for i in 1..80) or all(x[i] != y[i] for i in 1..80)",
    "too small to start in": "var a: 0..10**6\nvar b: 0..10**6\nvar c: 0..10**6\n"
    "constraint (a < 900000 and b < 900000) or (a == 987654 and b == 912345 and c == 5)\nfactor 45 * (a == 987654)",
    "of weight": "var x[1..30]: bool\nfactor 3 * (x[i] == x[j]) for i in 1..30, j in 1..30 where i < j\nfactor x[1]",
}


@pytest.mark.parametrize("name", ISLANDS)
def test_islands_are_reported(name, monkeypatch):
    monkeypatch.setattr(sampler, "_PATIENCE", 1e7)
    monkeypatch.setattr("xcd.engines.mcmc.starts._REPAIR_WORK", 1e4)
    (warning,) = drawn(engine_for(ISLANDS[name]), 100)[1].warnings
    assert "not mixed" in warning or "do not connect" in warning


def test_diagnostics_of_known_series():
    noise = np.random.default_rng(0).normal(size=(1, 8, 1000))
    assert diagnose(noise, Budget()).agreed and diagnose(noise, Budget()).efficiency > 0.9
    assert diagnose(np.repeat(noise, 4, axis=2), Budget()).efficiency == pytest.approx(0.25, abs=0.03)
    # Chains that differ only in spread fool the PSRF, but not ranks.
    wider = diagnose(noise * np.repeat([1, 5], 4)[:, None], Budget())
    assert wider.psrf < 1.01 and wider.r_hat > 1.1


@pytest.mark.parametrize(
    ("rule", "chain", "steps"),
    [
        ("sum(x) == 3", "uniform matroid", 4 * 3 * 2 * np.log(1000)),
        ("x[1] + x[2] == 1 and x[3] + x[4] + x[5] == 1", "partition matroid", 4 * 4 * 2 * np.log(600)),
        ("spanning_tree(1..4, {(1, 2), (2, 3), (3, 4), (1, 4), (1, 3)}, x)", "any matroid", 24 * 60 * np.log(1000)),
    ],
)
def test_mixing_bounds(rule, chain, steps):
    bound = drawn(engine_for(f"var x[1..5]: bool\nconstraint {rule}"), 10)[1].details["mixing_bound"]
    assert bound["for"] == chain and 10 ** bound["log10_steps"] == pytest.approx(steps, rel=0.02)


def test_no_mixing_bound_where_the_sets_are_no_matroid():
    text = "var x[1..5]: bool\nconstraint sum(x) == 2\nconstraint x[1] == x[2]"
    assert drawn(engine_for(text), 10)[1].details["mixing_bound"] is None


def test_persistent_chains_follow_changing_params():
    engine = engine_for(ROUTE + "param w\nfactor w * path_length(d, stop)", d=LEGS)
    states = solutions(engine.model)
    for step, theta in enumerate(np.array([[0.0], [1.0], [-1.0]])):
        rows = engine.weighted_sample(theta, 3000, SeedSequence(step)).rows
        expected = normalised(engine.model.score(states, theta)) @ engine.model.features(states)
        assert engine.model.features(rows).mean() == pytest.approx(expected[0], abs=0.08)


def test_a_seed_gives_the_same_rows_on_any_executor(monkeypatch):
    monkeypatch.setattr(chains, "_BRIEF_WORK", 0)
    text, data = CASES["nested quotas"]
    with open_executor(2, None) as executor:
        spread = drawn(engine_for(text, Settings(executor=executor), **data), 50)[0]
    assert (spread == drawn(engine_for(text, **data), 50)[0]).all()


@pytest.mark.parametrize(
    ("text", "error", "words"),
    [
        (SETS + "constraint sum(x) == 4\nfactor logdet(L, x)", DataError, "has rank 3, but at least 4"),
        (SETS + "factor -logdet(L, x)", DataError, "plus infinity"),
        (SETS + "constraint x[1] xor x[2]\nconstraint x[1] <-> x[2]", NoSolution, "no assignment"),
        (SETS + "constraint sum(x) >= 7 and x[1] + x[2] + x[3] <= 1", NoSolution, "contradict"),
        (SETS + "var wide: 0..2**60", Unsupported, "52 bits"),
    ],
)
def test_refusals(text, error, words, monkeypatch):
    monkeypatch.setattr("xcd.engines.mcmc.starts._REPAIR_WORK", 1e4)
    with pytest.raises(error, match=words):
        drawn(engine_for(text, L=RANK_THREE))


def test_a_spent_budget_is_not_an_answer():
    with pytest.raises(OutOfBudget):
        drawn(engine_for(SQUARE, Settings(budget=Budget(deadline=time.time()))))


TIGHT = {
    "degrees": "var e[a in 1..6, b in 1..6 where a < b]: bool\n"
    "constraint sum(e[min(a, b), max(a, b)] for b in 1..6 where b != a) == 1 + a % 3 for a in 1..6",
    "table": "var x[1..2, 1..3]: 0..5\nconstraint sum(x[i, :]) == 6 for i in 1..2\n"
    "constraint sum(x[:, j]) == 4 for j in 1..3\nfactor -0.2 * x[i, j] ** 2 for i in 1..2, j in 1..3",
    "transitions": "var t[0..8]: 0..1\nconstraint follows(t, a, b) == 2 for a in 0..1, b in 0..1",
    "roster": "var on[1..3, 1..4]: bool\nconstraint sum(on[n, :]) == 2 and (on[n, 1] -> on[n, 2]) for n in 1..3\n"
    "factor -4 * abs(sum(on[:, d]) - 1 - d % 2) for d in 1..4",
}


@pytest.mark.parametrize("name", TIGHT)
@pytest.mark.parametrize("slow", [sampler._SLOW, 0])
def test_samples_under_tight_rules_with_and_without_further_moves(name, slow, monkeypatch):
    monkeypatch.setattr(sampler, "_SLOW", slow)
    monkeypatch.setattr(sampler, "_SLOW_AN_ENTRY", 0)
    engine = engine_for(TIGHT[name])
    (rows, report), states = drawn(engine), solutions(engine.model)
    assert_follows(rows, states, normalised(engine.model.score(states, engine.model.start)))
    assert not report.warnings


def test_tempering_joins_two_modes():
    text = "var x[1..12]: bool\nfactor 0.9 * (x[i] == x[j]) for i in 1..12, j in 1..12 where i < j\nfactor x[1]"
    rows, report = drawn(engine_for(text), 300)
    assert report.details["temperatures"] > 1 and not report.warnings
    assert rows[:, 7].mean() == pytest.approx(1 / (1 + np.exp(-1)), abs=0.08)


def test_one_sample_is_judged_as_strictly_as_many():
    one, many = (drawn(engine_for(TIGHT["degrees"]), count)[1].details for count in (1, 200))
    assert (one["burn_in"], one["r_hat"]) == (many["burn_in"], many["r_hat"])


def test_chains_start_from_a_known_solution_where_no_search_finds_one(monkeypatch):
    def no_oracle(*_):
        raise Unsupported("no oracle")

    monkeypatch.setattr("xcd.engines.mcmc.starts._REPAIR_WORK", 0)
    monkeypatch.setattr("xcd.engines.mcmc.starts.open_oracle", no_oracle)
    model = ground(TIGHT["degrees"])
    rows, _ = drawn(McmcEngine(model, Settings(starts=solutions(model)[:1])))
    assert_follows(rows, solutions(model), np.ones(len(solutions(model))))
