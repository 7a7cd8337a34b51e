"""Each library function against its meaning in plain Python, on every input of a small size."""

import itertools
import statistics

import numpy as np
import pytest
from support import assignments, ground

import xcd
from xcd.compiler.evaluate import evaluate

DISTANCE = [[0, 2, 7], [1, 0, 4], [9, 5, 0]]


def pairs(xs):
    return list(itertools.pairwise(xs))


def longest_run(bs):
    return max((len(list(run)) for value, run in itertools.groupby(bs) if value), default=0)


MEANINGS = {
    "count(x, 1)": lambda x: x.count(1),
    "exactly(2, [v > 0 for v in x])": lambda x: sum(v > 0 for v in x) == 2,
    "at_most(2, [v > 0 for v in x])": lambda x: sum(v > 0 for v in x) <= 2,
    "at_least(2, [v > 0 for v in x])": lambda x: sum(v > 0 for v in x) >= 2,
    "odd(v > 0 for v in x)": lambda x: sum(v > 0 for v in x) % 2,
    "count_distinct(x, 0..2)": lambda x: len(set(x)),
    "mean(x)": statistics.mean,
    "variance(x)": statistics.pvariance,
    "increasing([x[0], x[1], x[2]])": lambda x: x[0] < x[1] < x[2],
    "nondecreasing(x)": lambda x: x == sorted(x),
    "lex_less([x[0], x[1]], [x[2], x[3]])": lambda x: x[:2] < x[2:],
    "lex_less([x[0]], [x[1], x[2]])": lambda x: x[:1] < x[1:3],
    "lex_less([x[0], x[1]], [x[2]])": lambda x: x[:2] < x[2:3],
    "changes(x)": lambda x: sum(a != b for a, b in pairs(x)),
    "follows(x, 2, 0)": lambda x: pairs(x).count((2, 0)),
    "max(window_sums(x, 2))": lambda x: max(a + b for a, b in pairs(x)),
    "runs_at_most(2, [v > 0 for v in x])": lambda x: longest_run([v > 0 for v in x]) <= 2,
    "runs_at_least(2, [v > 0 for v in x])": lambda x: not any(x[i] and not x[i - 1] + x[i + 1] for i in (1, 2)),
    "balanced(x, 0..2)": lambda x: sorted(map(x.count, range(3))) == [1, 1, 2],
    "path_length(d, x)": lambda x: sum(DISTANCE[a][b] for a, b in pairs(x)),
    "tour_length(d, x)": lambda x: sum(DISTANCE[a][b] for a, b in pairs([*x, x[0]])),
    "if count(x, 2) == 1 then position(x, 2) else 0": lambda x: x.index(2) + 1 if x.count(2) == 1 else 0,
    "count(x, 0) == 1 and count(x, 2) == 1 and before(x, 2, 0)": lambda x: [v for v in x if v != 1] == [2, 0],
}


@pytest.mark.parametrize("call", MEANINGS)
def test_function_on_every_sequence(call):
    model = ground(f"data d[0..2, 0..2]: int  var x[0..3]: 0..2  output y = {call}", d=DISTANCE)
    rows = assignments(model)
    (values,) = evaluate(model.outputs["y"].nodes, rows)
    np.testing.assert_allclose(values, [float(MEANINGS[call](row)) for row in rows.tolist()], atol=1e-12)


OF_ANY_LENGTH = ["count(x, 1)", "count_distinct(x, 0..2)", "nondecreasing(x)", "changes(x)", "follows(x, 2, 0)"]
OF_ANY_LENGTH += ["odd(v > 0 for v in x)", "runs_at_most(2, [v > 0 for v in x])", "path_length(d, x)"]


@pytest.mark.parametrize("cells", ["0..n", "i in 0..3 where i != n", "n..3"])
def test_functions_skip_absent_cells(cells):
    outputs = "".join(f"output y{at} = {call}\n" for at, call in enumerate(OF_ANY_LENGTH))
    model = xcd.parse(
        f"data d[0..2, 0..2]: int  var n: -1..3  var x[{cells}]: 0..2  draw n  {outputs}", {"d": DISTANCE}
    )
    for record in model.sample(200, seed=1):
        there = [value for value in record["x"] if value is not None]
        found = [record[f"y{at}"] for at in range(len(OF_ANY_LENGTH))]
        assert found == [MEANINGS[call](there) for call in OF_ANY_LENGTH], record


@pytest.mark.parametrize(
    ("text", "solutions"),
    [
        ("var g[1..4, 1..4]: 1..4  constraint latin(g)", 576),
        # Only the two chessboards have all seven edges mixed.
        ('var g[1..2, 1..3]: {"a", "b"}  constraint adjacent(g, "a", "b") == 7', 2),
        # The four triples of four treatments, in any order.
        ("var m[1..4, 1..4]: bool  constraint block_design(m, 3, 2)", 24),
    ],
)
def test_designs_have_their_known_counts(text, solutions):
    assert xcd.parse(text).count().count == solutions


def test_a_model_may_shadow_a_name_that_the_library_uses():
    model = xcd.parse("data count: int = 3  data steps: int = 2  var x[1..4]: 1..2  constraint balanced(x, 1..2)")
    assert model.given("changes(x) == count").count().count == 2
