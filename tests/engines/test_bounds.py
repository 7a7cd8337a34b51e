"""`bounded` is a promise at every setting."""

import math

import pytest
from numpy.random import SeedSequence
from support import ground

import xcd
from xcd.dsl.errors import OutOfBudget, UsageError
from xcd.engines.base import Settings
from xcd.engines.xor import engine as hashing
from xcd.engines.xor.cells import Hasher
from xcd.engines.xor.proofs import Median

SMALL = "var x[1..7]: bool  constraint x[1] or x[2]"
# The lone heavy solution lies in every cell of the hash that the seed 0 draws first.
PLANTED = """var x[0..29]: bool
constraint sum(x) <= 2 or all(x[i] == bits(90918968, i, i) for i in 0..29)
factor 0.1 * x[0]"""


@pytest.fixture(params=["cms"])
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

    keys, listed, model = [], Hasher.__call__, ground(PLANTED)
    monkeypatch.setattr(hashing, "measure", out_of_time)
    monkeypatch.setattr(Hasher, "__call__", recording)
    for seed in 1, 2:
        keys.append(set())
        with pytest.raises(OutOfBudget) as caught:
            hashing.XorEngine(model, Settings(backend=backend)).count(model.start, SeedSequence(seed))
        low, high = caught.value.partial.interval
        assert low <= math.log(437 + 30 * math.exp(0.1)) <= high
    assert keys[0] & keys[1] <= {()} and len(keys[0]) > 1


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
