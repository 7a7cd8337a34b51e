"""The MILP against the evaluator. Every point is listed, helpers included, so a loose helper shows as a repeat."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from support import MODELS, ground, solutions

from xcd.backends.isolated import Isolated
from xcd.backends.solver import MilpProblem
from xcd.compiler.milp import program
from xcd.compiler.milp.lower import lower
from xcd.dsl.errors import Unsupported


def points(milp):
    outcome = Isolated("xcd.backends.cpsat")(MilpProblem(milp.program, None, 60, wanted=10_000, hashed=True))
    assert outcome.status == "exhausted"
    return [point.astype(int).tolist() for point in outcome.points]


def assert_same(model, theta, expected=None):
    milp = lower(model)
    found = points(milp)
    expected = solutions(model).tolist() if expected is None else expected
    assert Counter(tuple(milp.decode(point).tolist()) for point in found) == Counter(map(tuple, expected))
    for point in found[::7]:
        assert milp.objective(theta) @ point == pytest.approx(model.score(milp.decode(point)[None], theta)[0])


@pytest.mark.parametrize(
    "rule",
    [
        "x * y % 7 == 3",
        "x // (y + 1) == -3 or max(x, y, 9) == 12",
        "bits(x - y, 3, 2) == 2 and abs(x + y) > 30",
        "(if x > y then x else 2 * y) in {3, 8..10, 40}",
        "alldifferent(20 * x, 21 * y, 0) <-> x > 15",
    ],
)
def test_arithmetic_on_integers_too_many_to_tabulate(rule):
    model = ground(f"var x: -20..20\nvar y: {{0..30, 33, 35}}\nconstraint {rule}\nfactor x * y / 7")
    assert_same(model, model.start)


def test_wide_integers_get_small_coefficients():
    model = ground("var x: 2**40..2**62\nvar y: -3..3\nconstraint x * y == -6 * 10**17 or (x == 2**62 and y == 0)")
    assert_same(model, model.start, [[6 * 10**17, -1], [3 * 10**17, -2], [2 * 10**17, -3], [2**62, 0]])
    assert max(abs(scale) for row in lower(model).program.rows for scale in row.terms.values()) <= program.WIDEST


@pytest.mark.parametrize("name", ["route", "route_binary"])
def test_products_of_one_hot_rows_share_a_table(name):
    model = ground((MODELS / f"{name}.xcd").read_text(), n=4)
    assert_same(model, np.random.default_rng(0).normal(size=len(model.start)))
    assert sum(column.integer for column in lower(model).program.columns) == 16


def test_tables_that_overlap():
    model = ground("var x[1..4]: 0..1\nparam t[0..1, 0..1, 0..1]\nfactor t[x[i], x[i + 1], x[4]] for i in 1..2")
    assert_same(model, np.arange(8.0))


@pytest.mark.parametrize("sign", ["", "not"])
def test_connectivity(sign):
    model = ground(f"""
        set Edge: (1..4, 1..4) = {{(1, 2), (2, 1), (2, 3), (3, 4), (4, 1), (1, 3)}}
        var on[(a, b) in Edge]: bool
        constraint {sign} connected(1..4, Edge, on)
    """)
    milp = lower(model)
    assert {tuple(milp.decode(point)) for point in points(milp)} == set(map(tuple, solutions(model)))


def test_a_real_function_of_a_wide_integer_is_refused():
    model = ground("var x: 1..2**40\nfactor wide: log(x)")
    with pytest.raises(Unsupported, match=r"`wide`.*too wide to tabulate"):
        lower(model)
    assert lower(replace(model, terms=())).variables[0].hi == 2**40
