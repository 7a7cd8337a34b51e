"""Each backend's cell under drawn XORs, and its optimum, against brute force."""

import pytest
from hypothesis import assume, given
from properties import forms
from properties.checks import bits_of, in_cell, multiset, parities, truth, xors
from properties.effort import budget, examples, unless_refused
from properties.models import models
from properties.shapes import formulas

from xcd.backends.registry import open_oracle

BACKENDS = ["cms", "cpsat", "highs", "cbc", "bnb", "cvxpy:HIGHS", "pulp:PULP_CBC_CMD"]


@pytest.fixture(params=BACKENDS)
def backend(request):
    if request.param == "cms":
        pytest.importorskip("pycryptosat")
    return request.param


@examples(8)
@given(case=models(room=16, factors=0) | formulas(), patterns=xors())
def test_a_cell_holds_the_solutions_that_meet_its_xors(backend, case, patterns):
    bits, known = bits_of(case.model), truth(case)
    cell, limit = parities(patterns, bits), 6
    expected = multiset(in_cell(known.rows, bits, cell)[:, known.shown])
    with unless_refused():
        listed = open_oracle(backend, case.model, bits, "cells").list_cell(cell, limit, budget())
    found = multiset(listed.rows[:, known.shown])
    assert case.model.valid(listed.rows).all()
    assert found <= expected
    assume(listed.status != "unknown")
    assert (listed.status, found.total()) == (
        ("complete", len(expected)) if len(expected) <= limit else ("overflow", limit + 1)
    )


@examples(10)
@given(case=models(weights=forms.ALL_WEIGHTS))
def test_a_proven_optimum_is_the_best_score(backend, case):
    known = truth(case)
    with unless_refused():
        answer = open_oracle(backend, case.model, purpose="optimise").optimise(case.theta, budget())
    assume(answer.verdict != "unknown")
    assert answer.verdict == ("yes" if len(known.rows) else "no")
    if len(known.rows):
        assert case.model.valid(answer.row[None]).all()
        assert case.model.score(answer.row[None], case.theta)[0] >= known.scores.max() - 1e-6 - 2 * known.error
