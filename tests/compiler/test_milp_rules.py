"""Conditions that are written in one direction only: the rows are few, and each solution is still one point."""

import random
import runpy
from collections import Counter
from pathlib import Path

import numpy as np
import pulp
import pytest
from scipy.optimize import milp
from scipy.sparse import csr_array
from support import ground, solutions

from xcd.backends.isolated import Isolated
from xcd.backends.solver import MilpProblem
from xcd.compiler.milp.export import exported
from xcd.compiler.milp.matrix import as_matrix

CLASSICS = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "classics.py"))["CLASSICS"]
HEAD = """
var b[1..3]: bool  var c[1..2]: 1..3  var x: 0..7  var y: {0, 3..6}
data t[1..3]: int = [2, 5, 3]
def v(k) = [x, y, 3][k]
"""
FORMS = {
    "B": [
        *["b[K]", "not b[K]", "c[J] == K", "c[J] != K", "b[c[J]]", "c[1] != c[2]", "c[1] == c[2]", "t[c[1]] < t[c[2]]"],
        *["I <= I", "I > I", "I == I", "I != I", "x > 0", "y == 0", "K <= x <= 5", "(x + K <= y or y + K <= x)"],
        *["(x + t[c[1]] <= y or y + t[c[2]] <= x)", "sum(b) == K", "sum(b) > 0", "x + y == 0", "b[K] + b[K] <= 1"],
        *["(c[1] == K) * 2 + (c[2] == K) * 3 <= K + 1", "alldifferent(c[1], c[2], y)", "x % 3 == 1"],
    ],
    "R": [
        *["B", "B -> B", "b[K] -> B", "c[J] == K -> B", "B or B", "B or B or B", "B <-> B", "b[K] == (B)"],
        *["if B then B else B", "(B and B) or (B and B)", "B -> (B <-> B)", "B and B -> B", "(B) + (B) + (B) >= J"],
        *["(x + K <= y) xor (y + K <= x)", "B xor B", "(B) + (B) == J", "(B) <= (B)", "b[K] -> (B) + 2 * (B) != J"],
        *["all(c[j] == k -> b[k] for j in 1..2, k in 1..3)", "all(c[J] == k -> I <= t[k] for k in 1..3)"],
    ],
    "I": [
        *["x", "y", "x", "y", "K", "x + K", "x - y", "t[c[J]]", "c[J]", "v(c[J])", "9 * b[K]", "b[K] * x"],
        *["max(x, y)", "min(x, y, K + 2)", "max(0, x - K)", "abs(x - y)", "(if b[K] then x else y)"],
    ],
    "J": ["1", "2"],
    "K": ["1", "2", "3"],
}


def drawn(rng, form):
    parts = (drawn(rng, rng.choice(FORMS[letter])) if letter in FORMS else letter for letter in form)
    return "".join(f"({part})" if letter == "B" else part for letter, part in zip(form, parts, strict=True))


def assert_one_point_each(text):
    model = ground(text)
    export = exported(model, model.start)
    outcome = Isolated("xcd.backends.cpsat")(MilpProblem(export.milp.program, None, 60, wanted=10**4, hashed=True))
    assert outcome.status == "exhausted", text
    rows = [export.milp.decode(point.astype(int).tolist()) for point in outcome.points]
    assert Counter(tuple(row.tolist()) for row in rows) == Counter(map(tuple, solutions(model).tolist())), text
    if rows:
        assert outcome.points @ export.objective == pytest.approx(model.score(np.array(rows), model.start)), text


def random_model(seed):
    rng = random.Random(seed)
    rules = [drawn(rng, "constraint R") for _ in range(rng.randint(2, 5))]
    factors = [drawn(rng, rng.choice(["factor I", "factor B"])) for _ in range(rng.randint(0, 2))]
    return "\n".join([HEAD, *rules, *factors])


def test_each_solution_of_random_conditions_is_one_point():
    for seed in range(15):
        assert_one_point_each(random_model(seed))


def size(text):
    model = ground(text)
    program = exported(model, model.start).milp.program
    return len(program.columns) - 1, len(program.rows), sum(len(row.terms) for row in program.rows)


@pytest.mark.parametrize(
    ("rule", "helpers", "rows", "nonzeros"),
    [
        ("a -> x + y <= 50", 0, 1, 3),
        ("a and b -> x + y <= 50", 0, 1, 4),
        ("not a -> x + y == 0", 0, 1, 3),
        ("x > 0 -> a", 0, 1, 2),
        ("a <-> x > 0", 0, 2, 4),
        ("a == (x > y)", 0, 2, 6),
        ("if a then 20 <= x <= 60 else x == 0", 0, 2, 4),
        ("x + 5 <= y or y + 7 <= x", 1, 2, 6),
        ("(x + 5 <= y) xor (y + 7 <= x)", 1, 2, 6),
        ("(x + 5 <= y) + (y + 7 <= x) >= 1", 1, 2, 6),
        ("max(x, y) >= min(x + 5, y + 7)", 1, 2, 6),
        ("abs(x - y) >= 2 and abs(x - z) >= 2 and abs(y - z) >= 2", 3, 6, 18),
        ("x == 0 or x >= 20", 1, 2, 4),
        ("a -> x + 5 <= y or y + 7 <= x", 1, 3, 9),
        ("z == x + 5 and (z <= y or y + 7 <= x)", 1, 3, 8),
        ("max(x, y) <= z", 0, 2, 4),
        ("abs(x - y) <= z", 0, 2, 6),
        ("x <= 40", 0, 0, 0),
    ],
)
def test_a_condition_takes_the_rows_that_a_modeller_would_write(rule, helpers, rows, nonzeros):
    text = f"var a: bool  var b: bool  var x: 0..100  var y: 0..100  var z: 0..100  constraint {rule}"
    assert size(text) == (5 + helpers, rows, nonzeros)


@pytest.mark.parametrize(("rule", "big_m"), [("x <= 10**12 * a", 100), ("x < 41 and (x > 0 -> a)", 40)])
def test_a_big_m_is_the_least_that_serves(rule, big_m):
    model = ground(f"var a: bool  var x: 0..100  constraint {rule}")
    (row,) = exported(model, model.start).milp.program.rows
    assert sorted(map(abs, row.terms.values())) == [1, big_m]


def test_queens_in_pairs_are_three_all_different_rules():
    rule = "q[i] != q[j] and abs(q[i] - q[j]) != j - i for i in 1..8, j in 1..8 where i < j"
    assert size(f"var q[1..8]: 1..8  constraint {rule}") == (64, 42, 252)


def test_an_index_of_many_values_needs_no_helper():
    text = "var open[1..300]: bool  var at: 1..300  constraint at == f -> open[f] for f in 1..300"
    assert size(text) == (600, 301, 900)


@pytest.mark.parametrize("name", CLASSICS)
def test_each_spelling_of_a_classic_is_as_small_and_tight_as_the_plain_milp(name):
    classic, lp = CLASSICS[name], pulp.LpProblem()
    data = classic.plain(np.random.default_rng(1), lp)
    nonzeros = sum(len(row) for row in lp.constraints())
    lp.solve(pulp.HiGHS(mip=False, msg=False))
    for text in classic.spellings.values():
        model = ground(f"{classic.head}\n{text}", **data)
        export = exported(model, model.start)
        m = as_matrix(export.milp.program)
        assert np.count_nonzero(m.hi) <= 1.05 * len(lp.variables()) and len(m.values) <= 1.2 * nonzeros
        rows = csr_array((m.values, m.indices, m.starts), shape=(len(m.row_lo), len(m.lo)))
        relaxed = milp(-export.objective, bounds=(m.lo, m.hi), constraints=(rows, m.row_lo, m.row_hi))
        assert relaxed.fun >= lp.objective.value() - 1e-4
