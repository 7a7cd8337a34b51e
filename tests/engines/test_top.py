import numpy as np
import pytest
from support import ground, solutions

import xcd
from xcd.dsl.errors import NoSolution
from xcd.engines.base import Settings
from xcd.engines.oracle.engine import OracleEngine
from xcd.engines.queries.top import k_best, within_gap


def best_by_cbc(theta):
    return lambda model: OracleEngine(model, Settings(backend="cbc")).best(theta, np.random.SeedSequence(0))


@pytest.mark.parametrize("k", [4, 20])
def test_the_k_best_come_in_order_without_repeats(k):
    model = ground("var x[1..3]: 1..3\nconstraint alldifferent(x)\nfactor x[1] - x[3] / 2")
    rows = np.array([best.row for best in k_best(model, model.start, k, best_by_cbc(model.start))])
    assert model.score(rows, model.start).tolist() == sorted(model.score(solutions(model), model.start))[::-1][:k]
    assert len(np.unique(rows, axis=0)) == min(k, 6)


def test_no_best_of_nothing():
    model = ground("var x[1..3]: 1..2\nconstraint alldifferent(x)")
    with pytest.raises(NoSolution):
        next(k_best(model, model.start, 2, best_by_cbc(model.start)))


def test_ties_survive_rounding_and_near_ties_do_not():
    model = ground("""
        var s[1..4]: bool
        constraint s[1] == s[2] and s[2] + s[3] + s[4] == 1
        factor log(2) * s[1] + log(3) * s[2] + log(6) * s[3] + (log(6) - 1e-7) * s[4]
    """)
    ties = [[0, 0, 1, 0], [1, 1, 0, 0]]
    assert solutions(within_gap(model, model.start, np.array(ties[0]), 0)).tolist() == ties


def test_ties_survive_large_factors_that_cancel():
    model = xcd.parse("""
        var s[1..4]: bool
        constraint s[1] == s[2] and s[3] == s[4] and s[1] != s[3]
        factor 100000000.4 * s[1] - 100000000.1 * s[2] + 200000000.7 * s[3] - 200000000.4 * s[4]
    """)
    assert 30 < model.sample(100, within=0, seed=1)["s"][:, 0].sum() < 70


def test_the_k_best_end_where_a_kernel_runs_out_of_rank():
    model = xcd.parse("var x[1..6]: bool data ones[1..6, 1..6]: real = 1 factor logdet(ones, x)")
    assert [best.score for best in model.map(10)] == [0] * 7
