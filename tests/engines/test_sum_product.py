"""The shared passes over sums and products, interpreted and compiled, and the circuit that stands on them."""

import math

import numpy as np
import pytest
from goodness import assert_follows
from numpy.random import SeedSequence
from support import ground

from xcd.compiler.budget import Budget
from xcd.engines.base import Settings
from xcd.engines.exact.clauses.engine import CircuitEngine, search_of
from xcd.engines.exact.clauses.reduction import Reduction
from xcd.engines.shared import sum_product
from xcd.engines.shared.sum_product import Lists, SumProduct, Weights

# Each graph has the solutions 00, 01, 10 and 11 on two variables. Its nodes are (is a product, inputs, variables set).
PATHS = [(True, [], []), (False, [0], [0]), (False, [0, 1], []), (False, [2], [1]), (False, [2, 3], [])]
TREES = [(True, [], []), (True, [], [0]), (False, [0, 1], []), (True, [], [1]), (False, [0, 3], []), (True, [2, 4], [])]


def graph_of(nodes):
    is_product, *lists = zip(*nodes, strict=True)
    arcs, sets = (Lists.of([len(one) for one in group], [x for one in group for x in one]) for group in lists)
    return SumProduct(arcs, np.array(is_product), sets, np.ones(len(nodes), dtype=np.int64))


@pytest.mark.parametrize("interpreted_steps", [0, math.inf], ids=["compiled", "interpreted"])
@pytest.mark.parametrize("nodes", [PATHS, TREES], ids=["paths", "trees"])
def test_two_independent_choices(nodes, interpreted_steps, monkeypatch):
    monkeypatch.setattr(sum_product, "_INTERPRETED_STEPS", interpreted_steps)
    graph = graph_of(nodes)
    scores = Weights(np.zeros(graph.node_count), np.zeros(graph.arc_count))
    scores.nodes[[1, 3]] = np.log([3, 0.25])
    total, shares = graph.weigh(scores)
    assert total == pytest.approx(math.log(5))
    assert graph.probabilities(shares).nodes[[1, 3]] == pytest.approx([0.75, 0.2])
    rows = np.zeros((4000, 2), dtype=np.int64)
    graph.draw(shares, rows, np.random.default_rng(1))
    assert_follows(rows, np.array([[0, 0], [0, 1], [1, 0], [1, 1]]), np.array([0.2, 0.05, 0.6, 0.15]))

    best, shares = graph.weigh(scores, maximise=True)
    row = np.zeros((1, 2), dtype=np.int64)
    graph.draw(shares, row, np.random.default_rng(1))
    assert (best, row.tolist()) == (pytest.approx(math.log(3)), [[1, 0]])

    assert graph.count(scores, Budget()) == 4
    scores.arcs[-1 if nodes is PATHS else 1] = -np.inf
    assert graph.count(scores, Budget()) == 2


def test_a_huge_weight_on_a_false_literal_leaves_the_small_ones_of_a_circuit():
    model = ground("param w var a: bool var b: bool var c: bool constraint a or b or c factor w * (not a) + 2 * b")
    reduction = Reduction(model, Budget())
    search = search_of(reduction, range(reduction.size), False, Budget())
    # It is paused after every decision, and must end as if it never had been.
    while not search.run(search.steps):
        continue
    engine = CircuitEngine(reduction, Settings(), range(reduction.size), search)
    assert engine.count(np.array([-1e20]), SeedSequence(1)).log_z == pytest.approx(math.log(2 + 2 * math.e**2))
