"""An exact fit is within the tolerance of the maximum, however the features are correlated, or else says not."""

import itertools
import math

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import logsumexp

import xcd
from xcd.learning import lasso

pytestmark = pytest.mark.filterwarnings("ignore::xcd.XcdWarning")

STEPS = np.arange(101)


def bell(least):
    return xcd.parse(f"var x: {least}..{least + 100}  param a  param b  factor a*x + b*x*x")


def likelihood(fit, least, offsets):
    """Worked out about the domain's start, where nothing cancels."""
    a, b = (np.longdouble(fit.params[name]) for name in "ab")
    scores = float(a + 2 * least * b) * STEPS + float(b) * STEPS**2
    return scores[offsets].mean() - logsumexp(scores)


# A Gaussian of variance 25, one deviation from its mean.
TOP = -0.5 - math.log(math.sqrt(50 * math.pi))


@pytest.mark.parametrize("least", [0, 10**3, 10**6])
@pytest.mark.parametrize("tolerance", [1e-8, 1e-3])
def test_nearly_collinear_features_reach_the_top(least, tolerance):
    fit = bell(least).learn([{"x": least + 40}, {"x": least + 50}], l2=0, tolerance=tolerance)
    assert (fit.guarantee, fit.stopped) == ("exact", None)
    assert likelihood(fit, least, [40, 50]) == pytest.approx(TOP, abs=tolerance)


@pytest.mark.parametrize("least", [10**8, 10**13])
def test_a_top_that_rounding_hides_is_not_called_exact(least, tmp_path):
    fit = bell(least).learn([{"x": least + 40}, {"x": least + 50}], l2=0, checkpoint=tmp_path / "state")
    assert (fit.guarantee, fit.stopped, fit.report["converged"]) == ("estimate", "precision", False)
    assert "could not be shown" in fit.warnings[-1]
    assert not (tmp_path / "state").exists()


@pytest.mark.parametrize("most_solutions", [2048, 1])
def test_an_l1_fit_of_collinear_features_reaches_the_top(monkeypatch, most_solutions):
    monkeypatch.setattr(lasso, "_MOST_SOLUTIONS", most_solutions)
    least, l1 = 10**5, 1e-6
    fit = bell(least).learn([{"x": least + 40}, {"x": least + 50}], l2=0, l1=l1)

    def loss(slope_and_b):
        slope, b = slope_and_b / [10, 100]
        scores = slope * (STEPS - 45) + b * (STEPS - 45) ** 2
        return logsumexp(scores) - scores[[40, 50]].mean() + l1 * (abs(slope - 2 * (least + 45) * b) + abs(b))

    reached = likelihood(fit, least, [40, 50]) - l1 * (abs(fit.params["a"]) + abs(fit.params["b"]))
    assert fit.guarantee == "exact"
    assert reached == pytest.approx(-minimize(loss, [0, -2], method="Nelder-Mead", tol=1e-12).fun, abs=1e-8)


def test_conditional_examples_with_collinear_data_reach_the_top():
    model = xcd.parse("data year: int  var s: bool  param a  param b  factor (a + b * year) * s")
    tosses = [(10**6, True), *[(10**6, False)] * 3, *[(10**6 + 1, True)] * 3, (10**6 + 1, False)]
    fit = model.learn([{"year": year, "s": s} for year, s in tosses], l2=0)
    assert fit.guarantee == "exact"
    assert fit.params["b"] == pytest.approx(2 * math.log(3), abs=1e-3)


def test_targets_are_met_through_collinear_features():
    model = xcd.parse("var x: 100000..100002  param a  param b  factor a*x + b*x*x")
    fit = model.learn(targets={"x": {"100000": 0.1, "100001": 0.8}}, l2=0)
    assert (fit.guarantee, fit.report["targets_met"]) == ("exact", True)


@pytest.mark.parametrize("unit", [1e-15, 1e15])
def test_the_units_of_a_feature_do_not_matter(unit):
    fit = xcd.parse(f"var s: bool  param w  factor w * {unit} * s").learn([{"s": at < 3} for at in range(4)], l2=0)
    assert (fit.guarantee, fit.params["w"] * unit) == ("exact", pytest.approx(math.log(3), abs=1e-3))


def test_a_top_at_infinity_is_neared_within_the_tolerance():
    fit = xcd.parse("var x[1..6]: 1..3  param w[1..6, 1..3]  factor w[i, x[i]] for i in 1..6").learn(
        [{"x": [2] * 6}], l2=0
    )
    assert fit.guarantee == "exact"
    assert fit.report["log_likelihood"] > -1e-8


def test_a_symmetric_start_with_a_hidden_variable_is_no_maximum():
    model = xcd.parse("var h: bool  var x[1..2]: bool  param w[1..2]  factor w[i] * (x[i] == h) for i in 1..2")
    fit = model.learn([{"x": x} for x in [[True, True], [False, False]] * 4 + [[True, False], [False, True]]], l2=0)
    assert fit.guarantee == "exact"
    assert fit.report["log_likelihood"] == pytest.approx(0.8 * math.log(0.4) + 0.2 * math.log(0.1), abs=1e-8)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("penalty", [{"l2": 0}, {"l2": 1e-9}, {"l2": 0, "l1": 1e-3}])
def test_mixing_features_changes_nothing_but_the_penalty(seed, penalty, monkeypatch):
    """The features are a badly conditioned mixture of plain ones, in which a plain optimiser finds the top."""
    monkeypatch.setattr(lasso, "_MOST_SOLUTIONS", 1)
    random = np.random.default_rng(seed)
    left, right = (np.linalg.qr(random.normal(size=(4, 4)))[0] for _ in range(2))
    mixture = left @ np.diag(np.geomspace(1e3, 1e-2, 4)) @ right
    text = "data m[1..4, 1..4]: real  var x[1..4]: bool  constraint sum(x) <= 3  param w[1..4]"
    model = xcd.parse(f"{text}  factor w[k] * m[i, k] * x[i] for i in 1..4, k in 1..4", {"m": mixture})
    rows = np.array(list(itertools.product([0, 1], repeat=4))[:-1])
    counts = random.integers(1, 30, len(rows))
    fit = model.learn([{"x": row.astype(bool)} for row in rows], weight=counts, **penalty)

    def loss(gains):
        theta = np.linalg.solve(mixture, gains)
        price = penalty["l2"] / 2 * theta @ theta + penalty.get("l1", 0) * abs(theta).sum()
        return logsumexp(rows @ gains) - counts @ rows @ gains / counts.sum() + price

    reached = mixture @ fit.params["w"]
    assert fit.guarantee == "exact"
    for start in reached, np.zeros(4):
        assert loss(reached) <= minimize(loss, start, method="Nelder-Mead", tol=1e-11).fun + 1e-8
