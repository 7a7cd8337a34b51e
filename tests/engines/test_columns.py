"""Column generation against brute force: its solutions, its bounds and its proofs."""

import numpy as np
import pytest
from exact_checks import SEED
from hypothesis import strategies as st
from properties.effort import hold_of_some, patched
from support import ground, solutions

from xcd.compiler.budget import Budget
from xcd.compiler.structure.recognise import normalised
from xcd.compiler.structure.score import flattened
from xcd.dsl.errors import NoSolution, OutOfBudget, Unsupported
from xcd.engines.base import Settings
from xcd.engines.columns.engine import ColumnsEngine
from xcd.engines.columns.split import split

OWN_RULES = [
    "not (x[n, d] == 2 and x[n, d + 1] == 1) for n in N, d in 1..2",
    "1 <= sum(x[n, d] != 0 for d in D) <= 2 for n in N",
    "sum(x[n, :]) in {1, 3, 4} for n in N",
    "x[n, 1] * x[n, 3] != 2 for n in N",
    "alldifferent(x[n, 1], x[n, 2]) for n in N",
    "x[1, 2] != 1",
    "x[3, 1] == 2",
]
TYING_RULES = [
    "count(x[:, d], 1) >= 1 for d in D",
    "count(x[:, d], 2) == 1 for d in D",
    "sum(x[:, 2]) in {1, 4}",
    "2 * x[1, 3] - x[2, 3] + 3 * (x[3, 3] == 0) <= 2",
    "count(x[:, d], 0) >= 2 for d in D",
]
FACTORS = [
    "-max(0, 2 - count(x[:, d], 1)) for d in D",
    "-max(0, count(x[:, d], 1) - 1) for d in D",
    "-abs(sum(x[:, d]) - 3) for d in D",
    "(count(x[:, d], 2) - 1) ** 2 for d in D",
    "(sum(x[:, 1]) % 2)",
    "any(x[n, 3] == 1 for n in N)",
    "all(x[n, 2] != 1 for n in N)",
    "(x[n, 1] == x[n, 3]) for n in N",
    "((n + 2 * d) % 3 - 1) * (x[n, d] == n % 3) for n in N, d in D",
    "x[2, 2]",
]
ROSTER = """
set N = 1..6  set D = 1..10
var x[N, D]: 0..2
constraint rest: not (x[n, d] == 2 and x[n, d + 1] == 1) for n in N, d in 1..9
constraint load: 4 <= sum(x[n, d] != 0 for d in D) <= 6 for n in N
constraint cover: count(x[:, d], s) >= 1 for d in D, s in 1..2
factor -abs(count(x[:, d], 1) - 2) for d in D
"""


@st.composite
def rosters(draw):
    def some(texts, least, most):
        return draw(st.lists(st.sampled_from(texts), min_size=least, max_size=most, unique=True))

    rules = [OWN_RULES[0], *some(OWN_RULES[1:], 1, 3), *some(TYING_RULES, 0, 3)]
    weights = st.sampled_from(["1", "3", "-2", "0.1", "0.35", "sqrt(2)", "100", "1e-4"])
    lines = ["set N = 1..3  set D = 1..3  var x[N, D]: 0..2", *(f"constraint {rule}" for rule in rules)]
    return "\n".join([*lines, *(f"factor {draw(weights)} * {factor}" for factor in some(FACTORS, 1, 4))])


def prepared(text):
    return flattened(normalised(ground(text)))


@pytest.mark.parametrize("stretch", [0.0, 0.5], ids=["with neighbourhoods", "the tree alone"])
def test_every_bound_holds_and_the_end_is_the_optimum(stretch):
    def check(text):
        model = prepared(text)
        scores = model.score(solutions(model), model.start)
        try:
            engine = ColumnsEngine(model, Settings())
        except Unsupported:
            return False
        for turn in range(1000):
            try:
                found = engine.resumed(Settings(budget=Budget(work=1e-9 if turn < 20 else 0.05))).best(
                    model.start, SEED
                )
            except OutOfBudget:
                continue
            except NoSolution:
                assert not len(scores)
                return False
            assert model.valid(found.row[None]).all()
            if found.optimal:
                assert model.score(found.row[None], model.start)[0] == pytest.approx(scores.max(), abs=1e-7)
                return found.report.details["branches"] > 0
            assert found.bound >= scores.max() - 1e-9
        pytest.fail("the search does not end")

    with patched({"engines.columns.search._STRETCH_SECONDS": stretch}):
        hold_of_some(rosters(), check, 30)


def test_the_parts_are_the_nurses_and_the_cover_ties_them():
    cut = split(prepared(ROSTER))
    assert cut.groups == [list(range(first, first + 10)) for first in range(0, 60, 10)]
    assert {row.constraint.origin.name for row in cut.rows} == {"cover"}
    assert len(cut.terms) == 10


@pytest.mark.parametrize(
    "text",
    [
        "var x[1..8]: 1..4\nconstraint x[i] != x[i + 1] for i in 1..7\nfactor sum(x)",
        "var x[1..4, 1..4]: bool\nconstraint sum(x[i, :]) == 2 for i in 1..4\n"
        "constraint sum(x[:, j]) == 2 for j in 1..4\nfactor x[1, 1]",
        ROSTER + "var s[1..2]: bool\ndata L[i in 1..2, j in 1..2]: real = if i == j then 2 else 1\nfactor logdet(L, s)",
    ],
    ids=["one piece", "plain margins", "a determinant"],
)
def test_a_model_that_would_gain_nothing_is_refused(text):
    with pytest.raises(Unsupported):
        split(prepared(text))


def test_it_keeps_a_start_that_it_cannot_better():
    model = prepared(ROSTER)
    best = ColumnsEngine(model, Settings()).best(model.start, SEED)
    early = ColumnsEngine(model, Settings(budget=Budget(work=1e-9), starts=best.row[None])).best(model.start, SEED)
    assert best.optimal
    assert np.array_equal(early.row, best.row)
