"""The CNF has exactly one model for each solution, whichever encodings are chosen."""

from collections import Counter

import numpy as np
import pytest
from support import assignments, ground, solutions

from xcd.backends.cms_session import open_session
from xcd.compiler.budget import Budget
from xcd.compiler.build import Builder
from xcd.compiler.cnf import lower
from xcd.compiler.evaluate import evaluate
from xcd.compiler.passes.rounding import addends, rounded_up

pytest.importorskip("pycryptosat")


def multiset(rows):
    return Counter(map(tuple, rows.tolist()))


def formula_models(model):
    """Blocked on every variable of the formula, so a helper that is left free shows as a repeat."""
    cnf, found = lower.lower(model), []
    with open_session(cnf.formula, Budget()) as session:
        while (outcome := session.solve())[0]:
            found.append(outcome[1][1 : cnf.spelled + 1])
            session.solver.add_clause([-at if truth else at for at, truth in enumerate(outcome[1]) if at])
            assert len(found) < 2000
    return multiset(cnf.decode(np.array(found, dtype=bool).reshape(len(found), cnf.spelled)))


@pytest.mark.parametrize(
    "text",
    [
        "var x: -70..70 var y: -9..60 constraint x * y == 120 or x // 7 == y % 5 + 9",
        "var x: 1..30 var y: 1..30 var z: 1..30 constraint alldifferent([x, y, z]) and x + y + z == 9",
        "var x[1..18]: bool constraint sum(x) <= 1",
        "var x[1..9]: bool constraint (sum(x) % 2 == 1) -> x[1]",
        "var x: 0..3000 var y: 0..5 constraint alldifferent([x, y]) and max(x, 100 * y) < 101",
        "var x: -400..400 var y: 5..7 constraint x != 0 and y // x >= 2",
        "var x: 0..900 var y: 5..7 constraint x != 0 and y % x == 1",
    ],
)
def test_larger_domains_keep_the_solutions(text):
    model = ground(text)
    assert formula_models(model) == multiset(solutions(model))


def test_integers_of_64_bits_are_exact():
    model = ground("var x: 0..2**64 - 1 constraint x % 2**62 == 5 and x > 5")
    assert formula_models(model) == Counter((5 + k * 2**62,) for k in (1, 2, 3))


def test_a_clamped_wide_integer_indexes_a_table():
    model = ground("var x: 0..2**64 - 1 constraint [5, 9, 7][min(x, 2) + 1] == 9 or x == 2**63")
    assert formula_models(model) == Counter([(1,), (2**63,)])


@pytest.mark.parametrize("factor", ["0.37 * x", "-0.011 * x * (y - 1)", "0.3 * y - 0.2 * (y == 2)"])
def test_rounded_scores_are_never_too_low_and_at_most_two_units_an_addend_too_high(factor):
    model = ground(f"var x: -3000..6000 var y: 0..3 factor {factor}")
    parts, constant = addends(model, model.start)
    builder, rows = Builder(), assignments(model)
    (units,) = evaluate([builder.total(rounded_up(builder, part, 0.05) for part in parts)], rows)
    excess = (constant + 0.05 * units - model.score(rows, model.start)) / 0.05
    assert -1e-6 < excess.min() <= excess.max() < 2 * len(parts)
