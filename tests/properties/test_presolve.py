"""Each pass of presolve, and all together, keep the solutions, their weights and every answer."""

import itertools
import math
from dataclasses import replace

import numpy as np
import pytest
from exact_checks import shown_nodes
from hypothesis import given
from hypothesis import strategies as st
from properties import forms
from properties.checks import assert_answers, assert_scores, listed, multiset
from properties.effort import budget, examples, hold_of_some, patched
from properties.models import models
from properties.shapes import formulas
from properties.words import BOUNDS, EQUATIONS, EVERY_VARIABLE_WIDE, STRIDES, choices, distinct, words

from xcd.compiler.evaluate import evaluate, positions
from xcd.compiler.pipeline import Presolved, presolve
from xcd.compiler.presolve.choices import join_choices
from xcd.compiler.presolve.classes import Merging, merge_values
from xcd.compiler.presolve.definitions import define_variables
from xcd.compiler.presolve.distinct import gather_all_different
from xcd.compiler.presolve.domains import tighten
from xcd.compiler.presolve.recoding import drop_idle_columns
from xcd.compiler.presolve.strides import apply_strides
from xcd.compiler.structure.recognise import normalised, structure_of
from xcd.dsl.errors import NoSolution
from xcd.engines.exact.listing import ListingEngine
from xcd.engines.shared.decoded import Decoded

ANY = models(logdet=True) | words() | words() | choices() | distinct()
THRESHOLDS = st.sampled_from([EVERY_VARIABLE_WIDE, {}])


def in_steps(*rewrites):
    def run(model):
        steps = []
        for rewrite in rewrites:
            if not structure_of(model).impossible and (step := rewrite(model)):
                steps.append(step)
                model = normalised(step.recoding.model if isinstance(step, Merging) else step.model)
        return Presolved(model, steps)

    return run


def derived_nodes(model):
    return [node for node in shown_nodes(model) if node not in model.variables]


PASSES = {
    "choices": (in_steps(join_choices), choices()),
    "distinct": (lambda model: Presolved(gather_all_different(model), []), distinct()),
    "strides": (in_steps(apply_strides), words(STRIDES)),
    "definitions": (in_steps(define_variables), words(EQUATIONS)),
    "domains": (in_steps(tighten), words(BOUNDS)),
    "idle columns": (in_steps(tighten, drop_idle_columns), models()),
    "classes": (in_steps(lambda model: merge_values(model, True, derived_nodes(model))), words(BOUNDS + STRIDES)),
    "all": (lambda model: presolve(model, budget(), asked=shown_nodes(model)), ANY),
}


def originals(presolved, rows):
    """Every assignment of the original that some rows stand for, and the row that each came from."""
    sources = np.arange(len(rows))
    for step in reversed(presolved.steps):
        if not isinstance(step, Merging):
            rows = step.decode(rows)
            continue
        members = []
        for row, least in zip(rows.tolist(), step.recoding.decode(rows).tolist(), strict=True):
            axes = [step.classes[at][row[at]] if at in step.classes else [value] for at, value in enumerate(least)]
            members.append(list(itertools.product(*axes)))
        sources = sources.repeat([len(own) for own in members])
        rows = np.array([*itertools.chain(*members)], dtype=step.recoding.dtype).reshape(len(sources), rows.shape[1])
    return rows, sources


def assert_same_model(case, presolved):
    model, rows = presolved.model, listed(presolved.model)
    decoded, sources = originals(presolved, rows)
    assert multiset(decoded) == multiset(case.solutions)
    if not len(rows):
        return
    assert presolved.encode(decoded).tolist() == rows[sources].tolist()
    sizes, counts = np.bincount(sources), np.full(len(rows), presolved.multiplicity, dtype=object)
    for term in model.terms:
        if term.counts is not None:
            counts *= term.counts[positions(term.keys, evaluate(term.keys, rows))]
    assert counts.tolist() == sizes.tolist()
    scores = model.score(rows, case.theta) + math.log(presolved.multiplicity) - np.log(sizes)
    assert_scores(case, decoded, scores[sources])
    features = case.model.features(decoded).toarray()
    np.testing.assert_allclose(model.features(rows).toarray()[sources], features, rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("name", PASSES)
def test_a_pass_keeps_each_solution_and_its_weight(name):
    run, suited = PASSES[name]

    def check(drawn):
        case, thresholds = drawn
        with patched(thresholds):
            model = normalised(case.model)
            try:
                presolved = run(model)
            except NoSolution:
                assert not len(case.solutions)
                return False
            assert_same_model(case, presolved)
        return presolved.model is not model and len(case.solutions) > 1

    hold_of_some(st.tuples(st.booleans().flatmap(lambda free: ANY if free else suited), THRESHOLDS), check, 24)


@examples(40)
@given(ANY | formulas() | words(weights=forms.LARGE_WEIGHTS), THRESHOLDS)
def test_answers_about_the_presolved_model_decode_to_those_about_the_original(case, thresholds):
    def open_engine(task):
        presolved = presolve(task.model, task.settings.budget, weighted=task.question != "map", asked=task.asked)
        model, rows = presolved.model, listed(presolved.model)
        if model.projection is not None:
            rows = rows[np.unique(rows[:, model.projection], axis=0, return_index=True)[1]]
        return Decoded(task, presolved, ListingEngine(model, task.settings, rows))

    with patched(thresholds):
        guarantees = assert_answers(open_engine, case)
    assert len(guarantees) == 5 or not len(case.solutions) or "logdet" in case.text


@examples(15)
@given(words() | choices(), st.sets(st.integers(0, 4), min_size=1, max_size=4), THRESHOLDS)
def test_a_projection_keeps_its_columns(case, shown, thresholds):
    shown = sorted(shown)
    with patched(thresholds):
        try:
            presolved = presolve(replace(case.model, terms=(), projection=tuple(shown)), budget())
        except NoSolution:
            assert not len(case.solutions)
            return
    rows, expected = listed(presolved.model), multiset(case.solutions[:, shown]).keys()
    assert len(multiset(rows[:, presolved.model.projection])) == len(expected)
    assert multiset(presolved.decode(rows, None)[:, shown]).keys() == expected
