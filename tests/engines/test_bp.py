import numpy as np
import pytest
from goodness import assert_follows
from numpy.random import SeedSequence
from scipy.special import logsumexp, softmax
from support import ground, solutions

from xcd.dsl.errors import NoSolution, OutOfBudget, Unsupported
from xcd.engines.base import Settings
from xcd.engines.bp.engine import BpEngine
from xcd.engines.shared.tally import tally

TREE = """
var x[1..5]: {0, 2, 5}
var free: bool
constraint x[1] <= x[2]
constraint x[2] != x[4]
param pair[2..5, {0, 2, 5}, {0, 2, 5}]
param own
factor pair[i, x[i // 2], x[i]] for i in 2..5
factor own * x[3] + 1.5
output gap = x[2] - x[1]
"""
BUDGET = "var x[1..10]: bool\nconstraint sum(x) == 4\nparam w[1..10]\nfactor w[i] * x[i] for i in 1..10"
SEED = SeedSequence(0)


@pytest.mark.parametrize(("text", "scale"), [(TREE, 1), (TREE, 10_000), (BUDGET, 1), ("param w\nfactor w", 1)])
def test_trees_are_exact(text, scale):
    model = ground(text)
    theta, rows = scale * np.random.default_rng(0).normal(size=len(model.start)), solutions(model)
    scores, engine = model.score(rows, theta), BpEngine(model, Settings())
    found = engine.bethe(theta)
    assert found.log_z == pytest.approx(logsumexp(scores), abs=1e-5)
    assert found.features == pytest.approx(softmax(scores) @ model.features(rows), abs=1e-6)
    assert found.report.guarantee == "estimate"
    nodes = [*model.variables, *(block.nodes[0] for block in model.outputs.values())]
    truths = tally(nodes, rows, softmax(scores))
    for shares, truth in zip(engine.marginals(theta, nodes, SEED).distributions, truths, strict=True):
        assert [shares.get(value, 0) for value in truth] == pytest.approx(list(truth.values()), abs=1e-6)


def test_samples_of_a_tree_follow_it():
    model = ground(TREE)
    theta, rows = 0.3 * np.random.default_rng(1).normal(size=len(model.start)), solutions(model)
    drawn = np.concatenate([batch.rows for batch in BpEngine(model, Settings()).sample(theta, 6000, SEED)])
    assert_follows(drawn, rows, softmax(model.score(rows, theta)))


def test_a_weakly_coupled_grid_is_close():
    model = ground(
        "var s[1..4, 1..4]: bool\n"
        "factor 0.3 * (s[r, c] == s[r, c + 1]) + 0.3 * (s[c, r] == s[c + 1, r]) + 0.1 * s[r, c]\n"
        "for r in 1..4, c in 1..3"
    )
    truth = logsumexp(model.score(solutions(model), model.start))
    assert BpEngine(model, Settings()).count(model.start, SEED).log_z == pytest.approx(truth, abs=0.02)


def test_invalid_samples_are_dropped_and_counted():
    model = ground(
        "var q[1..6]: 1..6\n" + "".join(f"constraint alldifferent(q[i] + {k} * i for i in 1..6)\n" for k in (-1, 0, 1))
    )
    batches = list(BpEngine(model, Settings()).sample(model.start, 40, SEED))
    rows = np.concatenate([batch.rows for batch in batches])
    assert len(rows) == 40
    assert model.valid(rows).all()
    assert batches[-1].report.details["dropped"] > 0


def test_failing_to_find_a_solution_is_no_proof():
    model = ground("var x[1..3]: bool\nconstraint x[1] != x[2] and x[2] != x[3] and x[1] != x[3]")
    with pytest.raises((OutOfBudget, Unsupported)):
        list(BpEngine(model, Settings()).sample(model.start, 1, SEED))
    with pytest.raises(NoSolution):
        BpEngine(ground("var x: 1..3\nvar y: 1..3\nconstraint x < y\nconstraint y < x"), Settings())
