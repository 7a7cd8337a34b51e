"""Many targets, fitted from one stream of samples, against the exact fit."""

import pytest

import xcd

pytestmark = pytest.mark.filterwarnings("ignore::xcd.XcdWarning")

PANEL = """var pick[0..17]: bool
    constraint sum(pick) == 6
    constraint 3 <= sum(pick[p] for p in 0..17 where p < 5) <= 4
    constraint 2 <= sum(pick[p] for p in 0..17 where p % 3 == 0) <= 3
    constraint pick[6] + pick[7] <= 1
    param boost[0..17]
    factor boost[p] * pick[p] for p in 0..17
    factor {hurdle} * pick[17]"""
EQUAL = {f"pick[{person}]": {"true": 1 / 3} for person in range(18)}


def chances(fit):
    found = fit.model.marginals(engine="exact")
    return [found[name].get(True, 0) for name in EQUAL]


@pytest.mark.parametrize("hurdle", [0, -12])
def test_a_lottery_gets_as_even_as_its_quotas_allow(hurdle):
    model = xcd.parse(PANEL.format(hurdle=hurdle))
    fit = model.learn(targets=EQUAL, engine="mcmc", seed=1)
    assert (fit.report["rule"], fit.report["converged"], fit.report["targets_met"]) == ("shares", True, False)
    # Five people share at least three seats, and the other thirteen the rest.
    assert chances(fit) == pytest.approx([3 / 5] * 5 + [3 / 13] * 13, abs=0.025)
