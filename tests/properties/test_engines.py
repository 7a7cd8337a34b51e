"""Each engine as a user reaches it, with huge penalties set apart and the model presolved, against brute force."""

from fractions import Fraction

import numpy as np
import pytest
from hypothesis import assume, given
from properties import forms
from properties.checks import QUESTIONS, assert_answers, assert_distributions, is_sharp, seed, task_for, truth
from properties.effort import budget, examples, hold_of_some, unless_refused
from properties.models import models
from properties.shapes import chains, determinants, formulas
from properties.words import choices, words

from xcd.compiler.evaluate import evaluate, positions
from xcd.compiler.presolve.penalties import huge_penalties
from xcd.engines.base import Settings
from xcd.engines.choose import NAMES, choose
from xcd.engines.smc.engine import SmcEngine

HUGE = [*forms.HUGE_WEIGHTS, "-3e20", "-1e9", "0.7"]


def named(name):
    return lambda task: choose(name, task.model, task.settings, task.question, task.theta, task.samples)


@pytest.mark.parametrize("name", ["auto", "exact"])
@examples(16)
@given(case=models(weights=forms.ALL_WEIGHTS, logdet=True) | words() | choices() | chains() | formulas())
def test_a_small_model_gets_every_answer_exactly(name, case):
    guarantees = assert_answers(named(name), case)
    if len(truth(case).rows) and is_sharp(case):
        # `auto` may leave the best solution to a solver.
        assert guarantees == dict.fromkeys(QUESTIONS, "exact") | {"map": guarantees["map"]}


def test_huge_penalties_leave_the_small_weights_whole():
    """The evaluator's doubles would lose the small weights too, so the scores here are fractions."""

    def check(case):
        assert_answers(named("exact"), case, ["count", "map"])
        penalties, rows = huge_penalties(case.model, case.theta), truth(case).rows
        if penalties is None or not len(rows):
            return False
        exact = exact_scores(case, rows)
        top = max(exact)
        scores = np.array([float(max(score - top, -10_000)) for score in exact])
        task = task_for(case, "marginals")
        found = named("exact")(task).marginals(case.theta, task.asked, seed())
        if found.report.guarantee == "exact":
            assert_distributions(found, task.asked, rows, scores, 1e-3)
        return found.report.guarantee == "exact" and not is_sharp(case)

    hold_of_some(words(weights=HUGE) | choices(HUGE) | determinants(HUGE) | models(wide=False, weights=HUGE), check, 40)


def exact_scores(case, rows):
    """Sums of fractions, with each weight read as the decimal that it was written as."""
    scores = [Fraction(0)] * len(rows)
    for term in case.model.terms:
        *keys, values = evaluate(term.nodes, rows)
        weights = np.broadcast_to(term.weights(case.theta)[positions(term.keys, keys)], len(rows))
        pairs = list(zip(weights.tolist(), values.tolist(), strict=True))
        addends = {(weight, value): Fraction(repr(weight)) * Fraction(value) for weight, value in set(pairs)}
        scores = [score + addends[pair] for score, pair in zip(scores, pairs, strict=True)]
    return scores


@examples(8)
@given(case=models(room=32, weights=forms.ALL_WEIGHTS))
def test_hashing_keeps_its_promises(case):
    assume(assert_answers(named("xor"), case, ["count", "map", "sample"]) or not len(case.solutions))


@pytest.mark.parametrize("name", [name for name in NAMES if name not in ("auto", "exact", "xor")])
@examples(8)
@given(case=models(wide=False, weights=forms.WEIGHTS))
def test_an_estimating_engine_draws_solutions_and_denies_none(name, case):
    assume(len(case.solutions))
    with unless_refused():
        engine = choose(name, case.model, Settings(budget=budget()), "sample", case.theta, 5)
        rows = next(engine.sample(case.theta, 5, seed())).rows
    assert len(rows)
    assert case.model.valid(rows).all()


@examples(12)
@given(case=models(wide=False, logdet=True))
def test_an_uncapped_sweep_is_exact(case):
    guarantees = assert_answers(lambda task: SmcEngine(task.model, task.settings), case, ["count"])
    assume(guarantees)
    assert guarantees["count"] == "exact"


@examples(6)
@given(case=models(room=4096, wide=False, weights=forms.WEIGHTS))
def test_a_capped_sweep_comes_near_z(case):
    assume(len(case.solutions))
    with unless_refused():
        counted = SmcEngine(case.model, Settings(budget=budget()), width=12).count(case.theta, seed())
    known = truth(case)
    low, high = counted.interval or (counted.log_z, counted.log_z)
    slack = high - low + 10 * known.error
    assert low - slack <= np.logaddexp.reduce(known.scores) <= high + slack
