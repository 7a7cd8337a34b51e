"""Rejection and cases, alone and together, by the frequencies of their samples."""

import re
from dataclasses import replace

import numpy as np
import pytest
from exact_checks import assert_exact, task_of
from goodness import assert_follows
from scipy.special import logsumexp, softmax
from support import ground, solutions

from xcd.compiler.pipeline import presolve
from xcd.engines.exact import cases, methods
from xcd.engines.exact.proposals import Piloted, ProposalEngine
from xcd.engines.exact.rejection import attempt as rejection
from xcd.engines.exact.rejection.relaxation import Relaxation
from xcd.engines.exact.rejection.sieve import Group, Sieve
from xcd.engines.shared.decoded import Decoded, inner_task
from xcd.engines.shared.race import within

# `size` scales `count`, so its values are cases. The loose rule keeps all of the first, and a fifth of the last.
BURST = """
var size: 1..3
var count: -20..300
var start: -2..3
constraint tight: size * count <= 40 and size * count >= -30
constraint loose: size == 1 or (count * count + start) % (2 * size - 1) == 0
factor 0.6 * size - 0.02 * count
factor 0.8 * (count > start)
"""


def finished(attempt):
    return within(attempt, lambda cost: cost.seconds <= 40)


def by_listing(task):
    presolved = presolve(task.model, task.settings.budget, asked=task.asked)
    engine = yield from methods.solve(inner_task(task, presolved), [methods.LISTING])
    return Decoded(task, presolved, engine)


def by_cases(task):
    return cases.attempt(task, by_listing)


def rejecting(model, solve):
    """Rejection with the rule `loose` and the last factor dropped, whatever a pilot would choose."""
    loose = tuple(rule for rule in model.constraints if rule.origin.name == "loose")
    kept = replace(model, constraints=tuple(set(model.constraints) - set(loose)), terms=model.terms[:-1])
    sieve = Sieve(model, [Group(rules=loose), Group(terms=model.terms[-1:])], dict.fromkeys(loose, 1.0))
    relaxation = Relaxation(finished(solve(task_of(kept))), sieve, model.start)
    source = relaxation.relaxed.count(model.start, np.random.SeedSequence(0)).report.method
    return ProposalEngine(task_of(model), None, Piloted(relaxation, source, draws=3, seconds=2.5e-5))


def assert_samples_follow(engine, model, seed):
    batches = list(engine.sample(model.start, 30_000, np.random.SeedSequence(seed)))
    drawn, rows = np.concatenate([batch.rows for batch in batches]), solutions(model)
    assert (len(drawn), batches[-1].report.guarantee) == (30_000, "exact")
    chances = softmax(model.score(rows, model.start))
    assert_follows(drawn, rows, chances)
    # The first rows alone are a fair sample too, and the cases' shares have a sharper test of their own.
    shares = np.bincount(rows[:, 0], chances)[1:]
    for part in drawn, drawn[:1000]:
        assert_follows(part[:, :1], [[1], [2], [3]], shares)
    return batches[-1].report


@pytest.mark.parametrize("seed", [1, 2])
def test_rejection_as_its_pilots_choose(seed):
    model = ground(BURST)
    engine = finished(rejection.attempt(task_of(model), by_listing))
    report = assert_samples_follow(engine, model, seed)
    assert 0 < float(re.search(r"keeps about (.*)%", report.method)[1]) < 100


@pytest.mark.parametrize("seed", [1, 2])
@pytest.mark.parametrize(("solve", "source"), [(by_listing, "listing"), (by_cases, "3 cases")])
def test_cases_keep_their_true_weights_though_rejection_thins_them_unevenly(solve, source, seed):
    model = ground(BURST)
    assert source in assert_samples_follow(rejecting(model, solve), model, seed).method


@pytest.mark.parametrize("solve", [by_listing, by_cases])
def test_the_interval_on_z_holds_as_often_as_it_says(solve):
    model = ground(BURST)
    engine, truth = rejecting(model, solve), logsumexp(model.score(solutions(model), model.start))
    counts = [engine.count(model.start, np.random.SeedSequence(seed)) for seed in range(20)]
    assert {count.report.guarantee for count in counts} == {"bounded"}
    assert sum(count.interval[0] <= truth <= count.interval[1] for count in counts) >= 17
    assert max(count.interval[1] - count.interval[0] for count in counts) < 0.03


def test_cases_alone_are_exact():
    model = ground(BURST)
    assert_exact(finished(by_cases(task_of(model))), model.start)


def test_cases_mix_ranges_of_different_widths_exactly():
    model = ground("var size: 1..5\nvar x: -900..20000\nconstraint size * x <= 17000\nfactor x / 9000 + size / 3")
    rows = solutions(model)
    chances, x = softmax(model.score(rows, model.start)), rows[:, 1]
    engine = finished(by_cases(task_of(model)))
    answer = engine.marginals(model.start, model.variables[1:], np.random.SeedSequence(1))
    (found,) = answer.distributions
    assert answer.report.guarantee == "exact" and sum(found.values()) == pytest.approx(1)
    assert found == pytest.approx({(lo, hi): chances[(lo <= x) & (x <= hi)].sum() for lo, hi in found})


def test_a_case_that_picks_more_than_a_kernels_rank_has_no_weight(monkeypatch):
    monkeypatch.setattr(cases, "_switches", lambda model: model.variables[:1])
    model = ground(
        """
        data L[1..6, 1..6]: real = [[1 + i * j for j in 1..6] for i in 1..6]
        var size: 1..3
        var s[1..6]: bool
        constraint sum(s) == size
        factor logdet(L, s)
        """
    )
    assert_exact(finished(by_cases(task_of(model))), model.start)
