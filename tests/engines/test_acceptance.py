"""The interval on an acceptance rate, held against the exact chance that it misses."""

import numpy as np
import pytest
from scipy.stats import binom, nbinom

import xcd
from xcd.engines.shared.acceptance import kept_for, kept_to_prove, rate_interval, until_kept


def misses(rate, kept, drawn):
    lo, hi = rate_interval(kept, drawn, 0.05)
    return not lo <= rate <= hi


@pytest.mark.parametrize("rate", [0.01, 0.2, 0.5, 0.97])
@pytest.mark.parametrize(("wanted", "most"), [(1, 40), (5, 1500), (30, 100), (200, 200)])
def test_it_misses_at_most_delta_when_drawing_stops_at_a_kept_draw_or_a_cap(rate, wanted, most):
    stopped = [drawn for drawn in range(wanted, most + 1) if misses(rate, wanted, drawn)]
    capped = [kept for kept in range(wanted) if misses(rate, kept, most)]
    assert nbinom.pmf(np.array(stopped) - wanted, wanted, rate).sum() + binom.pmf(capped, most, rate).sum() <= 0.05


def test_enough_kept_draws_give_the_error_asked_for():
    kept = kept_for(0.01, 0.05)
    assert rate_interval(kept, kept * 10**7, 0.05) == pytest.approx((0.99e-7, 1.01e-7), rel=2e-4)


def test_draws_after_the_last_wanted_one_do_not_count():
    batches = [np.array([False, True, False]), np.array([True, False, True, True])]
    assert [until_kept(wanted, batches) for wanted in (1, 3, 9)] == [(1, 2), (3, 6), (4, 7)]


@pytest.mark.parametrize("delta", [0.9, 0.05, 1e-12])
@pytest.mark.parametrize("epsilon", [5, 0.1, 1e-3])
@pytest.mark.parametrize("rate", [1e-5, 0.5, 0.99])
def test_the_kept_draws_for_an_epsilon_prove_it(rate, epsilon, delta):
    kept = kept_to_prove(epsilon, delta, rate)
    drawn = int(kept / rate)
    lo, hi = rate_interval(kept, drawn, delta)
    assert max(hi * drawn / kept, kept / drawn / lo) <= 1 + epsilon


PRODUCTS = "var x[1..{0}]: unsigned(32) var y[1..{0}]: unsigned(32) constraint x[i] * y[i] <= 2**60 for i in 1..{0}"


@pytest.mark.parametrize("parts", [1, 2])
def test_a_count_by_rejection_meets_epsilon(parts, monkeypatch):
    monkeypatch.setattr("xcd.engines.exact.proposals._HEAD_START", 0.0)
    found = xcd.parse(PRODUCTS.format(parts)).count(epsilon=0.004, seed=1)
    low, high = found.interval
    assert max(high - found.log_z, found.log_z - low) <= np.log1p(0.004) and not found.warnings
    assert low < parts * np.log(2.0**60 * (1 + np.log(16))) < high


def test_a_count_by_rejection_says_when_it_falls_short(monkeypatch):
    monkeypatch.setattr("xcd.engines.exact.proposals._HEAD_START", 0.0)
    monkeypatch.setattr("xcd.engines.exact.proposals._SECONDS_FOR_EPSILON", 0.05)
    with pytest.warns(xcd.XcdWarning, match=r"not the 1 \+ 1e-06 that `--epsilon` asks for"):
        assert xcd.parse(PRODUCTS.format(1)).count(epsilon=1e-6, seed=1).guarantee == "bounded"
