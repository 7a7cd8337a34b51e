"""The margin rule, bounds under every rule, and minibatches."""

import itertools
import json
from pathlib import Path

import cvxpy as cp
import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import logsumexp

import xcd

pytestmark = pytest.mark.filterwarnings("ignore::xcd.XcdWarning")

CHOICES = """
data feature[1..5, 1..3]: real  data toll[1..5]: real = 0
var take[1..5]: bool  constraint sum(take) == 2
param worth[1..3]  factor worth[k] * feature[i, k] * take[i] for i in 1..5, k in 1..3
factor -toll[i] * take[i] for i in 1..5
"""
PAIRS = np.array([row for row in itertools.product([0, 1], repeat=5) if sum(row) == 2])
WORTH = np.array([2.0, -1.0, 0.5])


def decisions(count, noise=0.0, unit=0.0, seed=0):
    """Gumbel noise of 1 makes them samples of the model."""
    rng, found = np.random.default_rng(seed), []
    for _ in range(count):
        feature, toll = rng.random((5, 3)).round(2), unit * rng.random(5).round(2)
        scores = PAIRS @ (feature @ WORTH * (unit or 1) - toll) + noise * rng.gumbel(size=len(PAIRS))
        found.append(
            {"feature": feature.tolist(), "toll": toll.tolist(), "take": (PAIRS[scores.argmax()] > 0).tolist()}
        )
    return found


def leads(example):
    """Of each solution over the example, in features."""
    return (PAIRS - example["take"]) @ np.array(example["feature"])


@pytest.mark.parametrize("options", [{}, {"engine": "exact", "max": {"worth[1]": 3}, "l1": 0.02}])
def test_the_margin_fit_is_the_optimum_over_all_rivals(options):
    examples, theta = decisions(12, noise=0.2), cp.Variable(3)
    fit = xcd.parse(CHOICES).learn(examples, rule="margin", l2=0.01, tolerance=1e-6, **options)
    loss = sum(cp.max(abs(PAIRS - one["take"]).sum(axis=1) + leads(one) @ theta) for one in examples) / 12
    cost = loss + 0.005 * cp.sum_squares(theta) + options.get("l1", 0) * cp.norm1(theta)
    cp.Problem(cp.Minimize(cost), [theta[0] <= 3] if options else []).solve(solver="CLARABEL")
    assert fit.params["worth"] == pytest.approx(theta.value, abs=1e-3)
    reproduced = np.mean([(leads(one) @ fit.params["worth"]).max() < 1e-9 for one in examples])
    assert fit.report["reproduced"] == pytest.approx(reproduced) and fit.stopped is None
    assert f"{reproduced:.1%} of the examples reproduced" in str(fit)


def test_a_margin_fit_takes_its_units_from_the_fixed_factors():
    fit = xcd.parse(CHOICES).learn(decisions(25, unit=0.001), rule="margin", engine="exact", l2=1e-6, validation=0.2)
    assert fit.params["worth"] == pytest.approx(0.001 * WORTH, abs=7e-4)
    assert fit.report["validation_reproduced"] >= 0.6


def test_a_margin_fit_goes_on_from_its_checkpoint(cli):
    Path("m.xcd").write_text(CHOICES)
    Path("e.jsonl").write_text("\n".join(map(json.dumps, decisions(6))))
    words = "learn", "m.xcd", "e.jsonl", "-o", "w.json", "--rule", "margin", "--engine", "exact", "--min", "worth[3]=1"
    assert "had not converged" in cli(*words, "--steps", 1).err
    done = json.loads(cli(*words, "--resume", "--json").out)
    assert done["converged"] and done["steps"] > 1 and done["min"] == {"worth[3]": 1}
    assert done["features"][2]["weight"] >= 1


def bounded_optimum(examples, lower, upper, l1=0.0):
    def loss(theta):
        return np.mean([logsumexp(leads(one) @ theta) for one in examples]) + 0.005 * theta @ theta + l1 * theta @ signs

    signs = np.sign(WORTH)
    return minimize(loss, WORTH.clip(lower, upper), bounds=list(zip(lower, upper, strict=True)), tol=1e-13).x


@pytest.mark.parametrize(("options", "error"), [({}, 1e-3), ({"l1": 0.002}, 1e-3), ({"engine": "smc"}, 0.25)])
def test_bounds_give_the_constrained_maximum(options, error):
    examples = decisions(8, noise=0.3)
    bounds = {"min": {"worth": 0.25, "worth[2]": -0.1}, "max": {"worth[1]": 0.7}}
    fit = xcd.parse(CHOICES).learn(
        examples, seed=1, tolerance=1e-3 if "engine" in options else None, **bounds, **options
    )
    wanted = bounded_optimum(examples, [0.25, -0.1, 0.25], [0.7, 99, 99], options.get("l1", 0))
    assert fit.params["worth"][:2].tolist() == [0.7, -0.1] and fit.stopped is None
    assert fit.params["worth"] == pytest.approx(wanted, abs=error)


def test_the_papers_rule_keeps_within_bounds():
    model = xcd.parse("var b[1..2]: bool  param w[1..2]  factor w[i] * b[i] for i in 1..2")
    examples = [{"b": [True, True]}, {"b": [True, False]}]
    fit = model.learn(examples, rule="paper", steps=40, eta=1, max={"w": 0.25}, seed=1)
    assert fit.params["w"] == pytest.approx([0.25, 0], abs=0.1) and fit.params["w"][0] <= 0.25


def test_bounds_hold_for_targets():
    model = xcd.parse("var b[1..2]: bool  param w[1..2]  factor w[i] * b[i] for i in 1..2")
    fit = model.learn(targets={"b[1]": {"true": 0.9}, "b[2]": {"true": 0.6}}, max={"w": 1})
    assert fit.params["w"] == pytest.approx([1, np.log(1.5)], abs=1e-3) and not fit.report["targets_met"]


def test_a_sampled_fit_steps_on_minibatches_and_ends_on_all_examples():
    examples, model = decisions(14, noise=1.0), xcd.parse(CHOICES)
    fit = model.learn(examples, engine="xor", batch=3, seed=1)
    # The engine lists each model's ten solutions, and the start is judged on three models.
    assert fit.history[0].samples == 30
    gains = [step.log_likelihood for step in fit.history[:4]]
    assert gains == sorted(set(gains))
    assert fit.params["worth"] == pytest.approx(bounded_optimum(examples, [-99] * 3, [99] * 3), abs=0.1)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--min", "wrth=0"], "did you mean `worth`"),
        (["--min", "worth[4]=0"], "no such param or cell"),
        (["--min", "worth"], "as in `w=0`"),
        (["--max", "worth=nan"], "must be a finite number"),
        (["--min", "worth=2", "--max", "worth[2]=1"], "the min of `worth[2]` is 2, which is above its max of 1"),
        (["--rule", "margin", "--baseline", "bp"], "does not go with the margin rule"),
        (["--rule", "margin"], "needs every variable's value"),
    ],
)
def test_bad_options_are_named(cli, flags, message):
    Path("m.xcd").write_text(CHOICES)
    Path("e.jsonl").write_text(json.dumps(decisions(1)[0] | {"take": [None, None, True, False, False]}))
    done = cli("learn", "m.xcd", "e.jsonl", "-o", "w.json", *flags)
    assert done.status and message in done.err
