"""Mini-buckets, and the oracle and the engine on them, against brute force. Tiny tables make small models split."""

import math
from contextlib import contextmanager

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from properties.checks import assert_answers, multiset, parities, truth, xors
from properties.effort import budget, examples, hold_of_some, patched, unless_refused
from properties.models import models
from properties.shapes import Written, cliques, formulas

from xcd.backends.bnb import BranchAndBound
from xcd.compiler.budget import Budget
from xcd.compiler.evaluate import evaluate
from xcd.compiler.tables.buckets import MiniBuckets, assignment_order, rounding_error
from xcd.compiler.tables.factors import FactorGraph
from xcd.dsl.errors import Unsupported
from xcd.engines.buckets.engine import BucketsEngine
from xcd.engines.xor.support import ranked_bits


@st.composite
def arrangements(draw):
    """Overlapping `alldifferent`s, whose variables are hashed by their ranks."""
    lines = [f"var x{at}: {draw(st.sampled_from(['1..5', '1..5', '1..4', '{1, 2, 3, 5, 9}']))}" for at in range(5)]
    names = st.lists(st.sampled_from(["x0", "x1", "x2", "x3", "x4", "3"]), min_size=3, unique=True)
    lines += [
        f"constraint alldifferent([{', '.join(group)}])" for group in draw(st.lists(names, min_size=1, max_size=2))
    ]
    lines += [f"constraint x{draw(st.integers(0, 4))} {draw(st.sampled_from(['== 2', '!= 1', '< 9', '<= x2']))}"]
    return Written([*lines, "factor 0.3 * x0 * (x1 < x4) - 0.7 * abs(x2 - x3)"])


CASES = models(wide=False) | cliques() | formulas() | arrangements()


def refusing_at_first():
    """Tables as if the whole model had none, so that all but its smallest parts are left to the evaluator."""
    seen = []

    def graph(*arguments):
        seen.append(arguments)
        if len(seen) % 2:
            raise Unsupported("left out of this test")
        return FactorGraph(*arguments)

    return graph


@contextmanager
def walking(way):
    ways = {
        "growing tables": {"backends.bnb_tree._CAPS": (2, 8, 32), "backends.bnb_tree._SECONDS_A_STEP": 1.0},
        "helpers": {"backends.bnb_tree._CAPS": (4,), "compiler.passes.narrow.WHOLE": 2},
        "parts left out": {"backends.bnb_tree.FactorGraph": refusing_at_first(), "backends.bnb_tree._SMALL_TABLE": 9},
    }
    with patched(ways[way] | {"backends.bnb_tree._CELLS_A_BATCH": 200}), unless_refused():
        yield


@pytest.mark.parametrize("way", ["growing tables", "helpers", "parts left out"])
@examples(10)
@given(case=CASES, patterns=xors(), shares=st.lists(st.integers(0, 10), min_size=4, max_size=4))
def test_a_weighted_cell_and_the_optimum_are_those_of_brute_force(way, case, patterns, shares):
    (bits, ranks), known = ranked_bits(case.model), truth(case)
    cell = parities(patterns, bits)
    # Ceilings that are scores themselves put solutions on the very edge.
    edges = np.append(np.sort(known.scores), np.inf)
    ceilings = np.sort(edges[np.array(shares) * (len(edges) - 1) // 10])[::-1][: len(patterns)]
    truths = np.array(evaluate(bits, known.rows), dtype=np.int64).reshape(len(bits), len(known.rows))
    excused = (cell.odd == (cell.matrix @ truths).T % 2) | (known.scores[:, None] > ceilings)
    expected = multiset(known.rows[excused.all(axis=1)][:, known.shown])
    # No deadline, since the first walk may have to be compiled.
    with walking(way):
        oracle = BranchAndBound(case.model, bits, ranks)
        whole = oracle.list_weighted_cell(case.theta, cell, ceilings, len(expected), Budget())
        short = oracle.list_weighted_cell(case.theta, cell, ceilings, len(expected) // 2, Budget())
        best = oracle.optimise(case.theta, Budget())
    assert (whole.status, multiset(whole.rows[:, known.shown])) == ("complete", expected)
    if expected:
        assert (short.status, short.rows.tolist()) == ("overflow", whole.rows[: len(expected) // 2 + 1].tolist())
    assert best.verdict == ("yes" if len(known.rows) else "no")
    if len(known.rows):
        assert case.model.score(best.row[None], case.theta)[0] >= known.scores.max() - 1e-6


def test_the_bounds_hold_and_are_met_where_no_bucket_splits():
    def check(case):
        scores = truth(case).scores
        with unless_refused():
            graph, error = FactorGraph(case.model, budget()), rounding_error(case.model, case.theta) + 1e-9
        if not graph.feasible:
            return False
        order, tables = assignment_order(graph, budget()), graph.log_tables(case.theta)
        split, whole = (MiniBuckets(graph, order, cap, budget()) for cap in (9, math.inf))
        for maximise, join in (True, np.maximum), (False, np.logaddexp):
            value = join.reduce(scores, initial=-np.inf)
            assert split.fill(tables, maximise, budget())[-1] >= value - error
            assert whole.fill(tables, maximise, budget())[-1] == pytest.approx(value, abs=error)
        return split.splits

    hold_of_some(models(wide=False) | cliques(), check, 15)


def test_the_engine_keeps_its_promises():
    def check(case):
        with patched({"engines.buckets.proposal.STAGES": ((9, False),)}):
            found = assert_answers(
                lambda task: BucketsEngine(task.model, task.settings), case, ["count", "sample", "map"]
            )
        return found == {"count": "bounded", "sample": "exact", "map": "exact"}

    hold_of_some(models(wide=False) | cliques() | arrangements(), check, 6)
