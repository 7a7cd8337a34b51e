"""The interval on an acceptance rate, held against the exact chance that it misses."""

import numpy as np
import pytest
from scipy.stats import binom, nbinom

from xcd.engines.shared.acceptance import kept_for, rate_interval, until_kept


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
