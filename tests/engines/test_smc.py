import math
import pickle
from dataclasses import replace

import numpy as np
import pytest
from exact_checks import assert_marginals, shown_nodes
from goodness import assert_follows
from scipy.special import logsumexp, softmax
from support import MODELS, ground, solutions

from xcd.dsl.errors import OutOfBudget, Unsupported
from xcd.engines.base import Settings
from xcd.engines.smc.engine import SmcEngine
from xcd.engines.smc.sweep import resample

SEED = np.random.SeedSequence(11)


def route(n, scale=1.0):
    model = ground((MODELS / "route.xcd").read_text(), n=n)
    return model, scale * np.random.default_rng(n).normal(size=len(model.start))


def test_thinning_keeps_each_state_with_its_stated_chance():
    rng = np.random.default_rng(0)
    priority, total = np.exp(1.5 * rng.normal(size=30)), np.zeros(30)
    for _ in range(4000):
        kept, chances = resample(priority, 10, rng)
        assert len(kept) <= 11
        total[kept] += 1 / chances
    assert total / 4000 == pytest.approx(np.ones(30), abs=0.3)
    assert total.mean() / 4000 == pytest.approx(1, abs=0.02)


def test_the_interval_covers_and_z_is_unbiased():
    model, theta = route(5, 1.5)
    truth, engine = logsumexp(model.score(solutions(model), theta)), SmcEngine(model, Settings(), width=3)
    counts = [engine.count(theta, seed) for seed in np.random.SeedSequence(3).spawn(50)]
    assert sum(counted.interval[0] <= truth <= counted.interval[1] for counted in counts) >= 48
    ratios = np.exp([counted.log_z - truth for counted in counts])
    assert ratios.std() > 0.01
    assert abs(ratios.mean() - 1) < 4 * ratios.std() / math.sqrt(50)


def test_latin_squares_of_order_six():
    model = ground((MODELS / "latin.xcd").read_text(), n=6)
    counted = SmcEngine(model, Settings()).count(model.start, SEED)
    assert counted.report.guarantee == "estimate"
    assert counted.count == pytest.approx(812_851_200, rel=0.05)


def test_the_look_ahead_finds_a_rare_sum():
    model = ground("var x[1..60]: 0..9\nconstraint sum(x) == 9")
    counted = SmcEngine(model, Settings(), width=3).count(model.start, SEED)
    assert counted.log_z == pytest.approx(math.log(math.comb(68, 9)), abs=1)


def test_samples_marginals_and_weighted_rows_follow_the_model():
    model, theta = route(6, 0.5)
    rows, engine = solutions(model), SmcEngine(model, Settings(), width=30)
    chances = softmax(model.score(rows, theta))
    drawn = next(engine.sample(theta, 1500, SEED))
    assert drawn.report.guarantee == "estimate"
    assert 500 < drawn.report.details["effective_size"] < 1500
    assert_follows(drawn.rows, rows, chances)
    assert_marginals(engine.marginals(theta, shown_nodes(model), SEED), shown_nodes(model), rows, chances, 0.03)
    weighted = engine.weighted_sample(theta, 3000, SEED)
    means = softmax(weighted.log_weights) @ model.features(weighted.rows)
    assert means == pytest.approx(chances @ model.features(rows), abs=0.06)


def test_samples_of_a_large_model_do_not_repeat():
    model = ground((MODELS / "latin.xcd").read_text(), n=7)
    rows = next(SmcEngine(model, Settings(), width=600).sample(model.start, 300, SEED)).rows
    assert model.valid(rows).all()
    assert len(np.unique(rows, axis=0)) == 300


def test_a_poor_effective_size_is_warned_of():
    model, theta = route(12)
    report = next(SmcEngine(model, Settings(), width=2).sample(theta, 1000, SEED)).report
    assert report.details["effective_size"] < 200
    assert "independent samples" in report.warnings[0]


def test_best_is_unproven():
    model, theta = route(6)
    best = SmcEngine(model, Settings(), width=20).best(theta, SEED)
    assert not best.optimal
    assert model.score(best.row[None, :], theta)[0] == pytest.approx(model.score(solutions(model), theta).max())


def test_dying_out_proves_nothing():
    model = ground("var x[1..6]: 1..5\nconstraint x[i] != x[j] for i in 1..6, j in 1..6 where i < j")
    with pytest.raises(OutOfBudget, match="does not prove"):
        SmcEngine(model, Settings(), width=3).count(model.start, SEED)
    assert SmcEngine(model, Settings()).count(model.start, SEED).count == 0


def test_a_projection_is_refused():
    with pytest.raises(Unsupported, match="projection"):
        SmcEngine(replace(ground("var x[1..2]: bool"), projection=(0,)), Settings())


def test_a_seed_gives_the_same_rows_through_pickling():
    class Pickling:
        def map(self, work, tasks):
            return map(pickle.loads(pickle.dumps(work)), tasks)

    model, theta = route(9)
    here, there = (SmcEngine(model, s, width=30) for s in (Settings(), Settings(executor=Pickling())))
    assert np.array_equal(next(here.sample(theta, 50, SEED)).rows, next(there.sample(theta, 50, SEED)).rows)
