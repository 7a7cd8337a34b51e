"""Each form of a model that an engine makes for itself means what the evaluator says."""

import itertools

import numpy as np
import pytest
from hypothesis import assume, given
from properties import forms
from properties.checks import bits_of, rounding
from properties.effort import budget, examples, patched, unless_refused
from properties.models import models

from xcd.compiler.build import Builder
from xcd.compiler.evaluate import evaluate
from xcd.compiler.passes.rounding import addends, rounded_up
from xcd.engines.base import Settings
from xcd.engines.queries.top import within_gap
from xcd.engines.xor import space


@examples(20)
@given(models(logdet=True))
def test_codes_tell_solutions_apart(case):
    bits, rows = bits_of(case.model), case.solutions
    assert len(set(zip(*evaluate(bits, rows), strict=True))) == len(rows) if bits else len(rows) <= 1


@examples(20)
@given(models(weights=forms.WEIGHTS))
def test_a_rounded_score_is_never_too_low_and_at_most_two_units_an_addend_too_high(case):
    with unless_refused():
        parts, constant = addends(case.model, case.theta)
    builder, rows, unit = Builder(), case.solutions, 0.05
    (units,) = evaluate([builder.total(rounded_up(builder, part, unit) for part in parts)], rows)
    excess = constant + unit * units.astype(float) - case.model.score(rows, case.theta)
    error = rounding(case, rows) + 1e-13 * abs(constant)
    assert ((-error <= excess) & (excess <= 2 * unit * len(parts) + error)).all()


@examples(16)
@given(models(wide=False, logdet=True))
def test_a_gap_keeps_the_solutions_near_the_best(case):
    rows = case.solutions
    assume(len(rows))
    scores, errors = case.model.score(rows, case.theta), rounding(case, rows)
    below, errors = scores.max() - scores, errors + errors[scores.argmax()]
    for gap in 0, 0.5:
        kept = within_gap(case.model, case.theta, rows[scores.argmax()], gap).valid(rows)
        assert kept[below <= gap].all()
        assert not kept[below > gap + 100 * errors].any()


@examples(16)
@given(models(room=32, wide=False, weights=forms.WEIGHTS))
def test_the_copies_of_each_solution_add_up_to_its_weight(case):
    pytest.importorskip("pycryptosat")
    model, rows = case.model, case.solutions
    with patched({"engines.xor.space.PIVOT": 1}), unless_refused():
        spaces = space.Spaces(model, Settings("cms", budget=budget()))
        found = spaces.under(case.theta, np.random.default_rng(0), space.Progress())
    assume(isinstance(found, space.Hashed))
    assume(np.prod([float(variable.domain.size) for variable in found.hasher.model.variables]) <= 1 << 15)
    copies = np.array(list(itertools.product(*(variable.domain for variable in found.hasher.model.variables))))
    copies = copies[found.hasher.model.valid(copies)]
    assert len(set(zip(*evaluate(found.hasher.bits, copies), strict=True))) == len(copies)
    weights = dict.fromkeys(map(tuple, rows.tolist()), 0.0)
    for row, chance in zip(found.embedding.solutions(copies).tolist(), found.embedding.acceptance(copies), strict=True):
        weights[tuple(row)] += chance
    due = np.exp(model.score(rows, case.theta) - found.embedding.log_scale)
    assert list(weights.values()) == pytest.approx(due, rel=1e-9, abs=found.tail * due.sum())
