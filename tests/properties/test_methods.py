"""Each exact method against brute force, on models as they are written and as presolve leaves them."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import strategies as st
from properties.checks import assert_answers, is_sharp
from properties.effort import SECONDS, hold_of_some, patched
from properties.models import models
from properties.shapes import chains, cliques, determinants, formulas
from properties.words import EVERY_VARIABLE_WIDE, choices, sums, words

from xcd.compiler.pipeline import presolve
from xcd.compiler.structure.recognise import normalised
from xcd.dsl.errors import Unsupported
from xcd.engines.exact import methods
from xcd.engines.exact.components import ProductEngine
from xcd.engines.exact.elimination.engine import EliminationEngine, TablesTooLarge
from xcd.engines.shared.decoded import Decoded, inner_task
from xcd.engines.shared.race import within

ANY = models(room=1024) | words()
# Narrow domains leave more room, and so more for a method to do.
NARROW = models(room=1024, wide=False)
FEW_DRAWS = {"engines.exact.proposals._FINE_ERROR": 0.03}


class Trial(NamedTuple):
    """`patches` send small models down the paths of large ones."""

    cases: st.SearchStrategy
    patches: dict = {}  # noqa: RUF012
    answers: frozenset = frozenset(["count", "sample"])


def refuse(*_):
    raise Unsupported("left out of this test")


def scrambled_order(rules, *_):
    return [np.random.default_rng(0).permutation(len(rules.local.values)).tolist()]


def too_large_at_first(model, settings, layout, total_only):
    """Only a case, whose pins come after the normal form, has room for its tables."""
    if normalised(model) is model and layout.graph.feasible:
        raise TablesTooLarge("left out of this test")
    return EliminationEngine(model, settings, layout, total_only)


# By the method's module. One that is not here is tried on `ANY`.
SUITED = {
    "listing": {"": Trial(models(logdet=True) | formulas() | words())},
    "spectral": {"": Trial(determinants())},
    "paths.engine": {"": Trial(chains())},
    "elimination.attempt": {
        "": Trial(ANY | cliques()),
        "every table large": Trial(
            NARROW | words(),
            {
                "compiler.passes.narrow.WHOLE": 2,
                "compiler.passes.narrow._LINK": 2,
                "engines.exact.elimination.plan._LARGEST_POOLED": 4,
                "compiler.tables.axes._SMALL": 1,
                "compiler.tables.axes._PRODUCT_BLOCK": 3,
                "compiler.tables.axes._SUM_BLOCK": 2,
            },
        ),
        "short rows in groups": Trial(
            ANY | formulas() | chains() | sums(), {"compiler.tables.factors.MANY_CONSTRAINTS": 0}
        ),
        "case by case": Trial(
            choices() | chains(),
            {
                "engines.exact.elimination.conditioning.EliminationEngine": too_large_at_first,
                "engines.exact.elimination.conditioning._cutset": lambda model, *_: range(len(model.variables))[:2],
            },
        ),
    },
    "layers.attempt": {
        "": Trial(ANY | choices()),
        "any order and coding": Trial(
            NARROW | words(),
            {
                "engines.diagram.prepared.orders": scrambled_order,
                "engines.diagram.recode._MOST_VALUES": 2,
                "engines.exact.layers.engine._QUICK_LISTING": 0,
            },
        ),
    },
    "clauses.attempt": {
        "": Trial(formulas() | choices()),
        "narrow search": Trial(
            models(wide=False) | formulas(),
            {"engines.exact.clauses.attempt._by_tables": lambda *_: map(refuse, [0])},
        ),
        "wide search": Trial(
            models(wide=False) | formulas(),
            {
                "engines.exact.clauses.attempt._by_tables": lambda *_: map(refuse, [0]),
                "engines.exact.clauses.attempt._NARROW_CELLS": 0,
            },
        ),
    },
    "ganak.attempt": {"": Trial(formulas(), answers=frozenset(["count"]))},
    "bdd.attempt": {"": Trial(ANY), "every product wide": Trial(words(), {"engines.exact.bdd.blast.WIDE": 2})},
    "boxes.attempt": {
        "": Trial(ANY),
        "too many to list": Trial(words(), {"engines.exact.boxes.engine.MOST_LISTED": 0}),
    },
    "boxes.rejection": {"": Trial(words(), FEW_DRAWS)},
    "tilting.attempt": {"": Trial(sums(), FEW_DRAWS | {"engines.exact.tilting.geometric._DIGIT": 2})},
    "cases": {
        "": Trial(
            ANY,
            {
                "engines.exact.cases._WIDE": 2,
                "engines.exact.cases._FEWEST_SWITCHED": 1,
                "engines.exact.cases._TIMES_THE_MEDIAN": 1,
                "engines.exact.cases._MOST_CASES": 6,
            },
        )
    },
    "rejection.attempt": {
        "": Trial(
            words() | NARROW,
            {"engines.exact.proposals._FINE_ERROR": 0.03, "engines.exact.rejection.attempt._PILOT_CELLS": 4000},
        )
    },
}
TRIALS = [
    pytest.param(name, trial, id=f"{name}, {way}" if way else name)
    for name, method in methods.METHODS.items()
    for way, trial in SUITED.get(method.module, {"": Trial(ANY)}).items()
]


def is_affordable(cost):
    return cost.seconds <= SECONDS


def by_method(name, task):
    """A compound method has all the others for the models that it makes."""
    attempt = methods._entrant(name, replace(task, model=normalised(task.model)), methods.METHODS)
    return within(attempt, is_affordable)


def test_each_line_of_the_table_is_for_a_method():
    assert SUITED.keys() <= {method.module for method in methods.METHODS.values()}


@pytest.mark.parametrize(("name", "trial"), TRIALS)
def test_a_method_keeps_its_promises(name, trial):
    def after_presolve(task):
        with patched(EVERY_VARIABLE_WIDE):
            presolved = presolve(task.model, task.settings.budget, weighted=task.question != "map", asked=task.asked)
        return Decoded(task, presolved, by_method(name, inner_task(task, presolved)))

    def check(drawn):
        case, presolved = drawn
        with patched(trial.patches):
            guarantees = assert_answers(after_presolve if presolved else lambda task: by_method(name, task), case)
        assert guarantees.get("sample", "exact") == "exact" or not is_sharp(case)
        assert guarantees.get("count") != "estimate" or not is_sharp(case)
        return trial.answers <= guarantees.keys() and len(case.solutions) > 1

    hold_of_some(st.tuples(trial.cases, st.booleans()), check, 10)


def test_independent_parts_multiply():
    def check(case):
        engines = []

        def in_parts(task):
            engines.append(within(methods.solve(replace(task, model=normalised(task.model))), is_affordable))
            return engines[-1]

        with patched({"engines.exact.components._NARROW": 0, "engines.exact.components._TINY": 1}):
            return assert_answers(in_parts, case) and isinstance(engines[0], ProductEngine)

    hold_of_some(NARROW | words() | choices() | formulas(), check, 12)
