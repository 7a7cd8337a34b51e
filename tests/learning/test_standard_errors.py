"""The weights' standard errors, held against closed forms and likelihoods written out in plain Python."""

import itertools
import json
import math

import numpy as np
import pytest
from scipy.special import expit, logsumexp, softmax
from support import MODELS

import xcd
from xcd.learning import cases, information
from xcd.learning.expectations import Expectations

pytestmark = pytest.mark.filterwarnings("ignore::xcd.XcdWarning")

COIN = "var s: bool\nparam w\nfactor w * s"
TOSSES = [{"s": at < 30} for at in range(100)]
DIE = "var x: 1..3\nparam w[1..3]\nfactor w[x]"
LOGISTIC = "data x: real\nvar y: bool\nparam a\nparam b\nfactor a * y + b * x * y"
CLASSES = """
var h: bool
var x[1..3]: bool
param prior
param base[1..3]
param link
factor prior * h
factor base[i] * x[i] + link * (x[i] == h) for i in 1..3
"""


def errors(fit):
    return [row["weight_error"] for row in fit.features]


def notes(fit):
    return [row["weight_error_note"] for row in fit.features]


def weights(fit):
    return np.array([row["weight"] for row in fit.features])


def rolls(*counts):
    return [{"x": face} for face, count in enumerate(counts, 1) for _ in range(count)]


def curvature_errors(log_likelihood, theta):
    steps = 1e-3 * np.eye(len(theta))
    signs = list(itertools.product((1, -1), repeat=2))
    hessian = [[sum(s * t * log_likelihood(theta + s * u + t * v) for s, t in signs) for u in steps] for v in steps]
    return np.sqrt(np.diag(np.linalg.inv(-np.array(hessian) / 4e-6)))


@pytest.fixture(params=["differences", "exact samples", "sampled fit"])
def route(request, monkeypatch):
    """Sends a small model down each way to the information. Gives the options of the fit, and the accuracy."""
    if request.param == "differences":
        return {}, 1e-3
    if request.param == "sampled fit":
        monkeypatch.setattr(Expectations, "exact", lambda *_: False)
        return {"seed": 1, "samples": 20_000, "tolerance": 1e-3}, 0.12
    monkeypatch.setattr(information, "_differences_are_cheap", lambda *_: False)
    monkeypatch.setattr(information, "_LEAST_SAMPLES", 20_000)
    return {}, 0.08


def test_a_coin_has_the_error_of_its_log_odds():
    fit = xcd.parse(COIN).learn(TOSSES, l2=0)
    assert (errors(fit), notes(fit)) == ([pytest.approx(21**-0.5, rel=1e-4)], [None])
    assert "0.218" in str(fit)


@pytest.mark.parametrize("unit", [1e5, 1e-4])
def test_a_logistic_regression_has_the_textbook_errors(route, unit):
    random = np.random.default_rng(0)
    x = np.repeat(np.linspace(0, 3, 6), 20)
    examples = [{"x": unit * at, "y": bool(random.random() < expit(at - 1))} for at in x]
    fit = xcd.parse(LOGISTIC).learn(examples, l2=0, **route[0])
    design = np.column_stack([np.ones(len(x)), unit * x])
    chances = expit(design @ weights(fit))
    covariance = np.linalg.inv(design.T * chances * (1 - chances) @ design)
    assert errors(fit) == pytest.approx(np.sqrt(np.diag(covariance)), rel=route[1])


def test_a_multinomial_has_the_errors_of_its_centred_logs_and_says_so(route):
    fit = xcd.parse(DIE).learn(rolls(50, 30, 20), l2=0, **route[0])
    assert errors(fit) == pytest.approx(np.sqrt((np.eye(3) - 1 / 3) ** 2 @ [1 / 50, 1 / 30, 1 / 20]), rel=route[1])
    assert all(note.startswith("only relative") for note in notes(fit))
    assert "(a) only relative" in str(fit)


def test_a_value_that_is_never_seen_has_no_error_and_spoils_no_other():
    fit = xcd.parse(DIE).learn(rolls(60, 40, 0), l2=1e-6)
    half_the_gap = pytest.approx(math.sqrt(1 / 60 + 1 / 40) / 2, rel=1e-3)
    assert errors(fit) == [half_the_gap, half_the_gap, None]


def test_a_permutation_has_the_errors_of_the_least_weights():
    model = xcd.load(MODELS / "ranking.xcd", {"n": 4})
    orders = np.array(list(itertools.permutations(range(4))))
    fit = model.learn([{"choice": (order + 1).tolist()} for order in orders], weight=range(1, 25))
    features = np.zeros((24, 2, 4, 4))
    for at, items in enumerate(orders):
        features[at, 0, range(4), items] = features[at, 1, items[:-1], items[1:]] = 1
    features = features.reshape(24, -1)
    covariance = np.cov(features.T, aweights=np.exp(features @ weights(fit)), bias=True)
    wanted = np.sqrt(np.diag(np.linalg.pinv(300 * covariance, rcond=1e-9)))
    assert errors(fit) == [pytest.approx(one, rel=1e-3) if one > 1e-6 else None for one in wanted]


@pytest.mark.parametrize("most_listed", [4096, 1])
def test_a_hidden_variable_takes_its_share_of_the_information(route, monkeypatch, most_listed):
    monkeypatch.setattr(cases, "_MOST_COMPLETIONS", most_listed)
    patterns = np.array(list(itertools.product((0, 1), repeat=3)))
    counts = np.array([90, 14, 11, 16, 9, 13, 17, 130])
    examples = [{"x": pattern.astype(bool).tolist()} for pattern in patterns]
    model = xcd.parse(CLASSES).with_params({"prior": 0, "base": [0, 0, 0], "link": 2})
    fit = model.learn(examples, weight=counts, l2=0, **route[0])

    def log_likelihood(theta):
        scores = [theta[0] * h + patterns @ theta[1:4] + theta[4] * (patterns == h).sum(axis=1) for h in (0, 1)]
        return counts @ (logsumexp(scores, axis=0) - logsumexp(scores))

    wanted = curvature_errors(log_likelihood, weights(fit))
    assert errors(fit) == pytest.approx(wanted, rel=2 * route[1])


@pytest.mark.parametrize("l2", [0, 0.3])
def test_weights_that_a_hidden_variable_confounds_have_no_error(route, l2):
    text = "var h: bool\nvar x: bool\nvar s: bool\nparam a\nparam b\nparam w\nfactor a * x + b * (h and x) + w * s"
    examples = [{"x": at % 5 > 0, "s": at < 30} for at in range(100)]
    fit = xcd.parse(text).learn(examples, l2=l2, **route[0])
    assert errors(fit)[:2] == [None, None]
    if route[1] < 0.01:
        chance = expit(fit.params["w"])
        assert errors(fit)[2] == pytest.approx((100 * chance * (1 - chance)) ** -0.5, rel=1e-3)


def test_weights_that_the_examples_cannot_determine_have_no_error(route):
    text = "var x: 0..2\nvar s: bool\nvar t: bool\nparam a\nparam b\nparam idle\nparam always\nparam w\n"
    text += "factor a * x + b * (2 * x + 1) + 0.3 * idle + always * t + w * s"
    examples = [{"x": at % 3, "s": at < 50, "t": True} for at in range(100)]
    fit = xcd.parse(text).learn(examples, **route[0])
    assert errors(fit) == [None] * 4 + [pytest.approx(0.2, rel=route[1])]
    assert all(notes(fit)[:4])


def test_an_open_bin_takes_its_share_of_the_information(monkeypatch):
    text = "var k: 0..1  var x: 0..2  param w[0..1]  constraint x <= 1 + k  factor w[k] * x  draw k by {0: 1, 1: 3}"
    seen = {(0, 0): 5, (0, 1): 2, (1, 0): 1, (1, 2): 4, (None, 0): 3, (None, 1): 6}

    def log_likelihood(w):
        given = np.append(softmax(w[0] * np.arange(2)), 0) / 4, softmax(w[1] * np.arange(3)) * 3 / 4
        return sum(n * math.log((sum(given) if k is None else given[k])[x]) for (k, x), n in seen.items())

    for by_differences, accuracy in (True, 1e-3), (False, 0.08):
        monkeypatch.setattr(information, "_differences_are_cheap", lambda *_, cheap=by_differences: cheap)
        fit = xcd.parse(text).learn([{"k": k, "x": x} for k, x in seen], weight=list(seen.values()), l2=0)
        assert errors(fit) == pytest.approx(curvature_errors(log_likelihood, weights(fit)), rel=accuracy)


def test_a_value_that_the_samples_lack_does_not_make_weights_look_relative(monkeypatch):
    monkeypatch.setattr(information, "_differences_are_cheap", lambda *_: False)
    model = xcd.parse("var x: 1..3\nparam w[1..2]\nfactor w[1] * (x == 1) + w[2] * (x == 2)")
    fit = model.learn(rolls(1, 1, 1), weight=[1e6, 1e6, 1], l2=0)
    assert notes(fit) == ["there were too few samples to tell"] * 2


def test_whole_weights_count_as_repeats_and_others_by_their_effective_size():
    model = xcd.parse(COIN)
    counted = model.learn([{"s": True}, {"s": False}], weight=[30, 70])
    assert counted.features == [pytest.approx(row) for row in model.learn(TOSSES).features]
    assert "as 100 independent ones" in str(counted)
    assert errors(model.learn(TOSSES, weight=[0.01] * 100, l2=0)) == pytest.approx([21**-0.5], rel=1e-4)


def test_the_samples_own_noise_is_in_the_error(monkeypatch):
    monkeypatch.setattr(Expectations, "exact", lambda *_: False)
    fit = xcd.parse(COIN).learn([{"s": True}, {"s": False}], weight=[3e6, 7e6], l2=0, seed=1)
    assert errors(fit)[0] >= 0.9 * (0.21 * fit.report["effective_samples"]) ** -0.5


def test_a_weight_at_its_bound_has_no_error_and_the_others_take_it_as_fixed():
    fit = xcd.parse(DIE).learn(rolls(50, 30, 20), l2=0, min={"w[1]": 0}, max={"w[1]": 0})
    assert errors(fit) == [None, *(pytest.approx(math.sqrt(1 / 50 + 1 / count), rel=1e-3) for count in (30, 20))]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"examples": None, "targets": {"s": {"true": 0.3}}}, "targets"),
        ({"rule": "paper", "steps": 3}, "paper's rule"),
        ({"l1": 0.01, "validation": TOSSES}, "L1"),
        ({"steps": 1, "l2": 0, "tolerance": 1e-14}, "not converged"),
        ({"validation": [{"s": True}]}, "validation"),
    ],
)
def test_a_fit_that_is_no_maximum_of_a_likelihood_has_no_errors(options, words):
    fit = xcd.parse(COIN).learn(**{"examples": TOSSES, **options})
    assert errors(fit) == [None]
    assert words in notes(fit)[0]
    assert "weight's std. error" not in str(fit)


def test_very_many_weights_have_no_errors():
    fit = xcd.parse("var x: 1..600\nparam w[1..600]\nfactor w[x]").learn(rolls(2, 1))
    assert set(errors(fit)) == {None}
    assert "would cost too much" in str(fit)


def test_a_stop_during_the_errors_keeps_the_weights(monkeypatch):
    model, stops = xcd.parse(COIN), [KeyboardInterrupt(), xcd.OutOfBudget("the time limit was reached")]

    def stop(*_):
        raise stops.pop()

    monkeypatch.setattr(information, "_by_differences", stop)
    fit = model.learn(TOSSES)
    assert (fit.guarantee, errors(fit)) == ("exact", [None])
    with pytest.raises(xcd.Interrupted) as interrupt:
        model.learn(TOSSES)
    assert interrupt.value.partial.params == fit.params
    assert interrupt.value.partial.features == []


@pytest.mark.parametrize(
    ("scale", "l2", "warns"), [(1, None, False), (30, None, False), (40, None, True), (40, 0.01, False)]
)
def test_only_the_default_penalty_warns_and_only_beyond_the_error(scale, l2, warns):
    fit = xcd.parse(COIN).learn([{"s": True}, {"s": False}], weight=[30 * scale, 70 * scale], l2=l2)
    assert (abs(fit.params["w"] - math.log(3 / 7)) > errors(fit)[0]) == (scale == 40)
    assert ["moved `w`" in warning and "--l2" in warning for warning in fit.warnings] == [True] * warns


def test_the_command_gives_the_errors_and_warns_once(tmp_path, cli):
    (tmp_path / "die.xcd").write_text(DIE)
    (tmp_path / "rolls.csv").write_text("x,n\n1,50000\n2,30000\n3,2000\n")
    done = cli("learn", "die.xcd", "rolls.csv", "--weight", "n", "-o", "w.json", "--json")
    assert done.err.count("warning:") == done.err.count("the default penalty has moved") == 1
    assert all(0 < row["weight_error"] < 0.02 for row in json.loads(done.out)["features"])
    assert "weight_error" not in (tmp_path / "w.json").read_text()
