"""The learner, held against likelihoods worked out by listing in plain Python."""

import itertools
import json
import math

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import logsumexp
from support import MODELS

import xcd
from xcd.learning import cases, lasso
from xcd.learning.expectations import Expectations

pytestmark = pytest.mark.filterwarnings("ignore::xcd.XcdWarning")

ORDERS = list(itertools.permutations(range(1, 5)))
COIN = "var s: bool\nparam w\nfactor w * s"
PICKS = """
data n: int
data cost[1..n]: real
var pick[1..n]: bool
constraint some: sum(pick) >= 1
param thrift
param plenty
factor thrift * cost[i] * pick[i] + plenty * pick[i] for i in 1..n
"""


@pytest.fixture(scope="module")
def ranking():
    return xcd.load(MODELS / "ranking.xcd", {"n": 4})


@pytest.fixture(scope="module")
def ballots():
    noisy = np.arange(4) + np.random.default_rng(0).normal(0, 1.3, (300, 4))
    return [{"choice": order} for order in (noisy.argsort(axis=1) + 1).tolist()]


@pytest.fixture
def sampled(monkeypatch):
    """Has the learner treat the exact engine as one that can only sample."""
    return lambda: monkeypatch.setattr(Expectations, "exact", lambda *_: False)


def flat(fit):
    return np.concatenate([values.ravel() for values in fit.params.values()])


def plain_objective(examples, l2):
    features = np.zeros((24, 2, 4, 4))
    for at, order in enumerate(ORDERS):
        items = np.array(order) - 1
        features[at, 0, range(4), items] = features[at, 1, items[:-1], items[1:]] = 1
    agrees = np.array(
        [[all(a in (None, b) for a, b in zip(e["choice"], o, strict=True)) for o in ORDERS] for e in examples]
    )

    def objective(theta):
        scores = features.reshape(24, -1) @ theta
        return np.log(agrees @ np.exp(scores - logsumexp(scores))).mean() - l2 / 2 * theta @ theta

    return objective


def best_of(objective, size=32):
    return -minimize(lambda theta: -objective(theta), np.zeros(size)).fun


def test_the_exact_fit_is_the_maximum(ranking, ballots):
    fit, objective = ranking.learn(ballots), plain_objective(ballots, 0.01)
    assert fit.guarantee == "exact"
    assert objective(flat(fit)) == pytest.approx(best_of(objective), abs=1e-6)
    likelihood = plain_objective(ballots, 0)(flat(fit))
    assert fit.model.score(ballots).mean_log_likelihood == pytest.approx(likelihood)
    assert fit.history[-1].log_likelihood == pytest.approx(likelihood)
    assert fit.history[0].log_likelihood == pytest.approx(-math.log(24))


@pytest.mark.parametrize("most_listed", [4096, 1])
def test_missing_values_are_summed_over(ranking, ballots, monkeypatch, most_listed):
    monkeypatch.setattr(cases, "_MOST_COMPLETIONS", most_listed)
    tops = [{"choice": e["choice"][: at % 3 + 1] + [None] * (3 - at % 3)} for at, e in enumerate(ballots[:40])]
    fit, objective = ranking.learn(tops, l2=0.1), plain_objective(tops, 0.1)
    assert objective(flat(fit)) == pytest.approx(best_of(objective), abs=1e-5)
    assert fit.model.score(tops).mean_log_likelihood == pytest.approx(plain_objective(tops, 0)(flat(fit)))


@pytest.mark.parametrize("most_listed", [4096, 1])
def test_missing_values_are_learned_from_samples(ranking, ballots, monkeypatch, sampled, most_listed):
    monkeypatch.setattr(cases, "_MOST_COMPLETIONS", most_listed)
    sampled()
    tops = [{"choice": [*e["choice"][:2], None, None]} for e in ballots]
    objective = plain_objective(tops, 0.01)
    assert objective(flat(ranking.learn(tops, seed=1))) > best_of(objective) - 0.05


def test_xor_cd_comes_near_the_exact_fit(ranking, ballots):
    fit, objective = ranking.learn(ballots, engine="xor", seed=1), plain_objective(ballots, 0.01)
    assert (fit.engine, fit.guarantee) == ("xor", "estimate")
    assert objective(flat(fit)) > objective(flat(ranking.learn(ballots))) - 0.04


def test_a_smaller_tolerance_buys_a_better_fit(ranking, ballots, sampled):
    objective, exact = plain_objective(ballots, 0.01), ranking.learn(ballots)
    sampled()
    fit = ranking.learn(ballots, tolerance=0.002, seed=2)
    assert objective(flat(fit)) > objective(flat(exact)) - 0.006
    assert fit.history[-1].log_likelihood == pytest.approx(exact.history[-1].log_likelihood + math.log(24), abs=0.15)
    assert np.array_equal(flat(fit), flat(ranking.learn(ballots, tolerance=0.002, seed=2)))


def test_the_papers_rule_follows_its_schedule_and_averages():
    model = xcd.parse("var s: bool\nconstraint s\nparam w = 1\nfactor w * s")
    fit = model.learn([{"s": True}], rule="paper", l2=1, steps=3, eta="0.5,2:0.1")
    assert fit.params["w"] == pytest.approx((0.5 + 0.25 + 0.225) / 3)


@pytest.mark.parametrize(
    "options", [{"rule": "paper"}, {"baseline": "gibbs"}, {"engine": "bp"}, {"baseline": "bp-chain"}]
)
def test_plain_rules_find_a_coins_bias(options):
    fit = xcd.parse(COIN).learn([{"s": at < 8} for at in range(10)], l2=0, eta=2, steps=150, seed=1, **options)
    assert fit.params["w"] == pytest.approx(math.log(4), abs=0.1)
    assert fit.guarantee == "estimate"


def test_single_site_gibbs_is_stuck_on_permutations_where_valid_moves_are_not(ranking, ballots):
    options = {"steps": 40, "eta": 0.5, "seed": 1}
    objective = plain_objective(ballots, 0.01)
    stuck, free = (
        objective(flat(ranking.learn(ballots, baseline=name, **options))) for name in ("gibbs", "gibbs-valid")
    )
    assert free > objective(flat(ranking.learn(ballots))) - 0.05 > stuck


def conditional_examples(scale):
    random, examples = np.random.default_rng(3), []
    for _ in range(12):
        cost = random.random(random.integers(2, 6))
        for _ in range(5):
            pick = random.random(len(cost)) < 1 / (1 + np.exp(4 * cost - 2))
            examples += [{"n": len(cost), "cost": (scale * cost).tolist(), "pick": pick.tolist()}] if pick.any() else []
    return examples


def conditional_likelihood(examples, theta):
    def one(example):
        gains = theta[0] * np.array(example["cost"]) + theta[1]
        subsets = np.array(list(itertools.product([0, 1], repeat=example["n"]))[1:])
        return gains @ example["pick"] - logsumexp(subsets @ gains)

    return np.mean([one(example) for example in examples])


@pytest.mark.parametrize("scale", [1, 1e5, 1e-4])
def test_conditional_examples_share_params_whatever_their_units(scale, sampled):
    model, examples = xcd.parse(PICKS), conditional_examples(scale)
    unscaled = conditional_examples(1)
    best = best_of(lambda theta: conditional_likelihood(unscaled, theta), 2)
    assert conditional_likelihood(examples, flat(model.learn(examples, l2=0))) == pytest.approx(best, abs=1e-6)
    sampled()
    assert conditional_likelihood(examples, flat(model.learn(examples, l2=0, seed=1))) > best - 0.05


def test_workers_give_the_same_fit():
    model, examples = xcd.parse(PICKS), conditional_examples(1)[:15]
    assert np.array_equal(flat(model.learn(examples)), flat(model.learn(examples, jobs=2)))


def test_params_must_keep_their_index_sets():
    model = xcd.load(MODELS / "ranking.xcd")
    with pytest.raises(xcd.DataError, match="example 2: the param `at` has other index sets"):
        model.learn([{"n": 2, "choice": [1, 2]}, {"n": 3, "choice": [1, 2, 3]}])


@pytest.mark.parametrize("most_listed", [4096, 1])
@pytest.mark.parametrize("choice", [[1, 1, 2, 3], [1, 1, None, None]])
def test_a_broken_constraint_is_named_with_the_line(ranking, tmp_path, monkeypatch, choice, most_listed):
    monkeypatch.setattr(cases, "_MOST_COMPLETIONS", most_listed)
    path = tmp_path / "votes.jsonl"
    path.write_text(f'{{"choice": [1, 2, 3, 4]}}\n\n{json.dumps({"choice": choice})}\n')
    for question in ranking.learn, ranking.score:
        with pytest.raises(
            xcd.DataError, match=r"votes.jsonl:3: .*breaks the constraint .*alldifferent.*ranking.xcd:6"
        ):
            question(path)


def test_a_weight_counts_as_repeats():
    model = xcd.parse(COIN)
    weighted = [{"s": True, "times": 3}, {"s": False, "times": 1}]
    assert model.learn(weighted, weight="times", l2=0).params["w"] == pytest.approx(math.log(3), abs=1e-4)
    assert model.with_params({"w": 1}).score(weighted, weight=[1, 0]).mean_log_likelihood == pytest.approx(
        -0.31326, 1e-4
    )
    with pytest.raises(xcd.DataError, match="example 2: the weight `times` must be a number from 0 up"):
        model.learn([weighted[0], {"s": False, "times": -1}], weight="times")


def test_validation_keeps_the_best_step(ranking, ballots):
    few, rest = ballots[:8], ballots[8:]
    fit = ranking.learn(few, validation=rest, l2=0)
    assert fit.report["stopped_early"]
    held_out = fit.model.score(rest).mean_log_likelihood
    assert held_out == pytest.approx(max(step.validation for step in fit.history))
    assert held_out > ranking.learn(few, l2=0).model.score(rest).mean_log_likelihood + 1
    assert ranking.learn(ballots, validation=0.2).report["examples"] == 240


def test_l1_by_cvxpy_and_by_bounds_agree_and_give_zeros(ranking, ballots, monkeypatch):
    convex = ranking.learn(ballots, l1=0.03)
    monkeypatch.setattr(lasso, "_MOST_SOLUTIONS", 1)
    bounded = ranking.learn(ballots, l1=0.03)
    assert (convex.report.get("solver"), bounded.report.get("solver")) == ("cvxpy", None)
    assert flat(convex) == pytest.approx(flat(bounded), abs=2e-3)
    assert 10 < (flat(convex) == 0).sum() < 32
    for row in convex.features:
        slope = row["data"] - row["model"] - 0.01 * row["weight"]
        assert (
            abs(slope) < 0.0301
            if row["weight"] == 0
            else slope == pytest.approx(0.03 * np.sign(row["weight"]), abs=1e-3)
        )


def interrupt_at(number):
    def progress(step):
        if step.step == number:
            raise KeyboardInterrupt

    return progress


@pytest.mark.parametrize(
    ("options", "apart"), [({}, 0.01), ({"rule": "paper", "steps": 12}, 0), ({"engine": "xor"}, 1.5)]
)
def test_an_interrupted_fit_resumes(ranking, ballots, tmp_path, options, apart):
    path = tmp_path / "state.json"
    with pytest.raises(xcd.Interrupted) as stop:
        ranking.learn(ballots, checkpoint=path, progress=interrupt_at(2), seed=1, **options)
    assert stop.value.partial.guarantee == "estimate"
    assert np.array_equal(ranking.with_params(path).params["at"], stop.value.partial.params["at"])
    with pytest.raises(xcd.DataError, match="other examples"):
        ranking.learn(ballots[1:], checkpoint=path, resume=True, **options)
    resumed = ranking.learn(ballots, checkpoint=path, resume=True, seed=1, **options)
    assert resumed.history[:3] == stop.value.partial.history
    assert abs(flat(resumed) - flat(ranking.learn(ballots, seed=1, **options))).max() <= apart
    assert not path.exists()


def test_a_checkpoint_of_another_format_is_refused(ranking, ballots, tmp_path):
    path = tmp_path / "state.json"
    path.write_text('{"fit": {"checkpoint": 99}}')
    with pytest.raises(xcd.DataError, match="has format 99"):
        ranking.learn(ballots, checkpoint=path, resume=True)


def test_params_that_the_examples_cannot_determine_are_named():
    text = "var x: 0..3\nparam a\nparam b\nparam idle\nparam rare\nparam fine\n"
    text += "factor a * x + b * (2 * x + 1) + idle + rare * (x == 3) + fine * (x == 1)"
    warnings = "\n".join(xcd.parse(text).learn([{"x": x} for x in (0, 1, 2, 2, 0)]).warnings)
    assert "cannot determine `idle`" in warnings
    assert "no example shows `rare`" in warnings
    assert "cannot determine `a` or `b`" in warnings
    assert "fine" not in warnings


def test_few_examples_do_not_make_params_look_tangled():
    model = xcd.parse("var x[1..2]: bool\nparam a\nparam b\nfactor a * x[1] + b * x[2]")
    assert not model.learn([{"x": [True, False]}, {"x": [False, True]}]).warnings


def test_the_closing_table_has_means_and_standard_errors():
    fit = xcd.parse(COIN).learn([{"s": at < 30} for at in range(100)], l2=0)
    (row,) = fit.features
    assert (row["data"], row["model"]) == pytest.approx((0.3, 0.3), abs=1e-5)
    assert row["standard_error"] == pytest.approx(math.sqrt(0.21 / 99))
    assert "0.04606" in str(fit)


OPCODES = """
set Op = {"add", "load", "halt"}
var op: Op
var operand: 0..999
constraint op == "halt" -> operand == 0
constraint op == "load" -> operand < 100
output small = operand < 100
param w[Op]
factor w[op]
"""


@pytest.mark.parametrize(
    "wanted",
    [{"op": {"add": 0.33, "load": 0.33, "halt": 0.33}}, {"op": {"halt": 0.9}}, {"marginals": {"small": {"true": 0.5}}}],
)
def test_targets_are_met(wanted):
    fit = xcd.parse(OPCODES).learn(targets=wanted)
    found = fit.model.marginals(["op", "small"])
    for name, shares in wanted.get("marginals", wanted).items():
        for value, share in shares.items():
            assert found[name][True if value == "true" else value] == pytest.approx(share, abs=0.004)
    assert fit.report["targets_met"]


@pytest.mark.parametrize(
    "wanted", [{"op": {"halt": 0.8}, "small": {"false": 0.8}}, {"operand": {"5": 0.5}}, {"operand": {"1000": 0.5}}]
)
def test_targets_that_cannot_be_met_are_reported(wanted):
    fit = xcd.parse(OPCODES).learn(targets=wanted)
    assert not fit.report["targets_met"]
    assert any("cannot be met" in warning for warning in fit.warnings)


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"targets": {"op": {"ad": 0.5}}}, xcd.DataError, "did you mean"),
        ({"targets": {"op": {"add": 0.7, "halt": 0.7}}}, xcd.DataError, "at most 1"),
        ({"targets": {"opp": {"add": 0.5}}}, xcd.DataError, "did you mean `op`"),
        ({}, xcd.UsageError, "either examples or targets"),
        ({"examples": [{"op": "add"}], "l2": -1}, xcd.UsageError, "l2 must be"),
        ({"examples": [{"op": "add"}], "eta": 0.1}, xcd.UsageError, "paper's rule"),
        ({"examples": [{"op": "add"}], "rule": "paper", "eta": "5:1"}, xcd.UsageError, "schedule"),
        ({"examples": [{"op": "add"}], "rule": "paper", "l1": 1}, xcd.Unsupported, "L1"),
        ({"examples": [{"op": "add"}], "baseline": "gibbs", "engine": "xor"}, xcd.UsageError, "own sampler"),
    ],
)
def test_bad_requests_are_explained(options, error, words):
    with pytest.raises(error, match=words):
        xcd.parse(OPCODES).learn(**options)


def test_a_bounded_score_has_an_interval_round_the_truth():
    model = xcd.parse("var x[1..14]: bool\nconstraint sum(x) <= 5")
    found = model.score([{"x": [False] * 14}], engine="xor", seed=1)
    assert found.guarantee == "bounded"
    assert found.interval[0] <= -math.log(sum(math.comb(14, k) for k in range(6))) <= found.interval[1]


def test_targets_are_met_from_samples(sampled):
    sampled()
    fit = xcd.parse(OPCODES).learn(targets={"op": {"add": 0.2, "load": 0.3, "halt": 0.5}}, seed=1)
    assert fit.model.marginals("op")["op"] == pytest.approx({"add": 0.2, "load": 0.3, "halt": 0.5}, abs=0.03)


@pytest.mark.parametrize("highest", [4 * 10**9, 2**63 - 1])
def test_a_fit_goes_on_when_the_start_was_on_another_scale(highest):
    model = xcd.parse(f"var x: 0..{highest}\nparam w\nfactor w * x")
    fit = model.learn([{"x": 1}, {"x": 3}], l2=0)
    assert fit.guarantee == "exact"
    assert fit.params["w"] == pytest.approx(math.log(2 / 3), abs=1e-4)
