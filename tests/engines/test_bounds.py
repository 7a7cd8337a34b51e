"""`bounded` is a promise at every setting."""

import math

import numpy as np
import pytest
from numpy.random import SeedSequence
from support import ground

import xcd
from xcd.compiler.budget import Budget
from xcd.dsl.errors import OutOfBudget, UsageError
from xcd.engines.base import Settings
from xcd.engines.buckets import proposal
from xcd.engines.buckets.engine import BucketsEngine
from xcd.engines.buckets.interval import Evidence
from xcd.engines.choose import choose
from xcd.engines.xor import engine as hashing
from xcd.engines.xor.cells import Hasher
from xcd.engines.xor.ladder import Ladder
from xcd.engines.xor.proofs import Median

SMALL = "var x[1..7]: bool  constraint x[1] or x[2]"
# The lone heavy solution lies in every cell of the hash that the seed 0 draws first.
PLANTED = """var x[0..29]: bool
constraint sum(x) <= 2 or all(x[i] == bits(90918968, i, i) for i in 0..29)
factor 0.1 * x[0]"""
GLASS = """var s[1..6, 1..6]: bool
factor ((7 * i + 3 * j) % 5 - 2) * (s[i, j] == s[i % 6 + 1, j]) for i in 1..6, j in 1..6
factor ((2 * i + j * j) % 3 - 1.2) * (s[i, j] == s[i, j % 6 + 1]) for i in 1..6, j in 1..6"""


@pytest.fixture(params=["cms", "bnb"])
def backend(request):
    if request.param == "cms":
        pytest.importorskip("pycryptosat")
    return request.param


def test_the_interval_at_a_time_limit_rests_on_the_users_seed(backend, monkeypatch):
    def out_of_time(*_):
        raise OutOfBudget("the time limit was reached")

    def recording(self, request):
        keys[-1].add(request.key)
        return listed(self, request)

    cells = Ladder if backend == "bnb" else Hasher
    keys, listed, model = [], cells.__call__, ground(PLANTED)
    monkeypatch.setattr(hashing, "measure", out_of_time)
    monkeypatch.setattr(cells, "__call__", recording)
    for seed in 1, 2:
        keys.append(set())
        with pytest.raises(OutOfBudget) as caught:
            hashing.XorEngine(model, Settings(backend=backend)).count(model.start, SeedSequence(seed))
        low, high = caught.value.partial.interval
        assert low <= math.log(437 + 30 * math.exp(0.1)) <= high
    assert keys[0] & keys[1] <= {()} and keys[0] - {()}


@pytest.mark.parametrize("options", [{"epsilon": 1e9}, {"epsilon": 1e308}, {"epsilon": 9, "delta": 1e-50}])
def test_extreme_settings_get_an_interval(backend, options):
    found = xcd.parse(SMALL).count(backend=backend, seed=1, **options)
    assert found.interval[0] <= math.log(96) <= found.interval[1]
    assert "100%" not in found.report["method"] and "confidence" in found.report["method"]


@pytest.mark.parametrize("options", [{"epsilon": 1e-16}, {"epsilon": 1e-9}, {"delta": 5e-324}])
def test_settings_beyond_reach_are_usage_errors(options):
    with pytest.raises(UsageError, match=next(iter(options))):
        xcd.parse(SMALL).count(engine="xor", **options)


@pytest.mark.parametrize("delta", [0.9, 0.05, 1e-6, 1e-50, 1e-200])
def test_a_median_fails_no_more_often_than_delta(delta):
    from scipy.stats import binom

    rule = Median.cheapest(delta)
    assert binom.sf(rule.groups // 2, rule.groups, rule.miss) == pytest.approx(delta, rel=1e-6, abs=0)


@pytest.mark.parametrize(
    ("values", "chances"),
    [([0, 1], [0.99, 0.01]), ([1e-4, 1], [0.999, 0.001]), ([0.9, 1], [0.5, 0.5]), ([0, 1e-9, 1e-6], [0.9, 0.09, 0.01])],
)
def test_the_interval_on_a_mean_covers_it_at_all_times_at_once(values, chances):
    rng, log_mean, missed = np.random.default_rng(1), math.log(np.dot(values, chances)), 0
    for _ in range(100):
        evidence, intervals = Evidence(), []
        for count in 2 ** np.arange(2, 12):
            drawn = rng.choice(values, count, p=chances)
            evidence.add(count, np.log(drawn[drawn > 0]))
            intervals.append(evidence.log_interval(0.2))
        missed += not all(low <= log_mean <= high for low, high in intervals)
    assert missed <= 20 and intervals[-1][0] > log_mean - 3


@pytest.mark.parametrize("engine", [BucketsEngine, hashing.XorEngine])
def test_intervals_cover_z_as_often_as_they_say(engine, monkeypatch):
    monkeypatch.setattr(proposal, "STAGES", ((8, False),))
    model = ground(GLASS.replace("6", "4") if engine is hashing.XorEngine else GLASS)
    log_z = choose("exact", model, Settings(), "count", model.start).count(model.start, SeedSequence(0)).log_z
    counter = engine(model, Settings(epsilon=0.4, delta=0.2))
    counts = [counter.count(model.start, SeedSequence(seed)) for seed in range(20)]
    assert sum(count.interval[0] <= log_z <= count.interval[1] for count in counts) >= 16
    assert max(np.ptp(count.interval) for count in counts) <= 2 * math.log(1.4) + 1e-9
    assert np.mean([count.log_z for count in counts]) == pytest.approx(log_z, abs=0.1)


def test_the_interval_of_mini_buckets_narrows_with_work(monkeypatch):
    monkeypatch.setattr(proposal, "STAGES", ((8, False),))
    model, widths = ground(GLASS), []
    log_z = xcd.parse(GLASS).count().log_z
    for seconds in 0.01, 0.2:
        monkeypatch.setattr("xcd.engines.buckets.engine._PATIENCE", seconds)
        with pytest.raises(OutOfBudget) as caught:
            BucketsEngine(model, Settings(epsilon=1e-16)).count(model.start, SeedSequence(1))
        low, high = caught.value.partial.interval
        assert low <= log_z <= high and caught.value.partial.report.guarantee == "bounded"
        widths.append(high - low)
    assert widths[1] < widths[0] / 2


def test_auto_proves_what_it_can_where_no_exact_method_fits(monkeypatch):
    def refuse(task):
        raise OutOfBudget("left out of this test")

    log_z = xcd.parse(GLASS).count().log_z
    monkeypatch.setattr("xcd.engines.auto.exact_attempt", refuse)
    found = xcd.parse(GLASS).count(seed=1)
    assert (found.engine, found.guarantee) == ("buckets", "bounded") and found.interval[0] <= log_z <= found.interval[1]
    assert xcd.parse(GLASS).sample(10, seed=1).guarantee == "exact"


def test_a_hopeless_bound_is_refused_early_where_another_engine_waits(monkeypatch):
    monkeypatch.setattr(proposal, "STAGES", ((4, False),))
    model = ground(GLASS.replace("6", "12"))
    with pytest.raises(OutOfBudget, match="nats too high"):
        BucketsEngine(model, Settings(budget=Budget(work=1e3))).count(model.start, SeedSequence(1))
