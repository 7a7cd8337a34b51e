"""A loop that is grounded by copying a pattern means what it would step by step."""

import numpy as np
import pytest
from support import assignments, ground

from xcd.compiler.ground import stencil
from xcd.dsl.errors import ModelError

HEAD = """set S = {"a", "b"}
var x[i in 1..6]: 0..1 + (i > 4)
var c[1..3]: S
param w[0..2, 0..2]
param u[1..6]
data h[1..6]: real = [0.5, 0, -1.5, 2, 0.5, -0.25]
data t[S, S]: real = [[0.5, 0], [0.2, 0.8]]
data partner[1..6]: int = [2, 2, 1, 6, 5, 4]
"""


def both_ways(text):
    found = []
    for plain_steps in (0, 10**9):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(stencil, "PLAIN_STEPS", plain_steps)
            model = ground(text)
        rows = assignments(model)
        valid = model.valid(rows)
        weights = np.sin(np.arange(len(model.start)))
        origins = {str(part.origin) for part in (*model.constraints, *model.terms)}
        found.append((valid.tolist(), model.score(rows[valid], weights), origins))
    assert found[0][0] == found[1][0]
    assert found[0][1] == pytest.approx(found[1][1])
    return found[0][2], found[1][2]


@pytest.mark.parametrize(
    "rule",
    [
        "constraint x[i] != x[i + 1] for i in 1..5",
        "constraint x[i] + x[partner[i]] <= 2 for i in 1..6",
        "constraint 3 * x[i] <= sum(x) for i in 1..6",
        "constraint x[i] <= x[2] + 1 for i in 1..6",
        "constraint i < 6 -> x[i] + x[i + 1] < 3 for i in 1..6",
        "constraint any(x[i] == i for i in 1..2) or x[i] == 0 for i in 1..6",
        "constraint v < 2 or x[1] == 0 for v in x",
        "constraint x[x[i] + 1] <= x[j] + 1 for i in 1..6, j in 1..6 where i != j",
        "factor w[x[i], x[partner[i]]] for i in 1..6",
        "factor u[i] * x[i] for i in 1..6",
        "factor -h[i] * (x[i] == x[partner[i]]) * i for i in 1..6",
        "factor h[i] * w[x[i], 1] for i in 1..6",
        "factor abs(h[i]) * log(x[i]) for i in 1..6",
        "factor log(t[c[i], c[i + 1]]) for i in 1..2",
        "factor log(h[i] ** 2) * x[i] for i in 1..6",
    ],
)
def test_copied_steps(rule):
    copied, plain = both_ways(HEAD + rule)
    assert copied == plain


def test_a_fault_late_in_a_loop_names_its_step():
    with pytest.raises(ModelError, match=r"(?s)the index 101 is outside.*with i = 100"):
        ground("var x[1..100]: bool constraint x[i] or x[i + 1] for i in 1..100")


def test_steps_share_one_table():
    model = ground("var x[1..100]: 1..3 param w[1..3, 1..3] factor w[x[i], x[i + 1]] for i in 1..99")
    assert len({id(term.slot) for term in model.terms}) == 1
